"""Conversions of versions 1 and 2, one of them killed. Never write these samples anew: users have such folders.

A manifest knows its source by URL and ETag. On the test's S3 server neither depends on where the checkout lies.
"""

import shutil
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.dataset as ds
import pytest
from support.records import example, ints, write
from support.streams import column

import ingest

STORED = Path(__file__).parent / "stored" / "conversion-1"
GOOD_ROWS = [n for n in range(12) if n != 1]


@pytest.fixture
def convert_again(s3, tmp_path):
    def convert_again(source, sample, *more, **options):
        bucket, key = s3.server.bucket, f"conversion-1/{source}"
        s3.server.client.put_object(Bucket=bucket, Key=key, Body=(STORED / "source" / source).read_bytes())
        dest = shutil.copytree(STORED / sample, tmp_path / "dest")
        return ingest.convert([f"s3://{bucket}/{key}", *more], dest, storage_options=s3.options, **options), dest

    return convert_again


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_half_finished_one_resumes(convert_again, block_bytes):
    block_bytes(128)
    summary, dest = convert_again("rows.tfrecord", "half-finished", on_error="skip")
    assert (len(summary.parts), summary.parts_kept, summary.rows_skipped) == (3, 1, 1)
    assert column([ds.dataset(dest).to_table()]) == GOOD_ROWS
    assert contents(dest).keys() == contents(STORED / "finished").keys()


def test_a_finished_one_is_recognised(convert_again, block_bytes):
    block_bytes(128)
    summary, dest = convert_again("rows.tfrecord", "finished", on_error="skip")
    assert (summary.parts_kept, summary.rows_written, summary.rows_skipped) == (3, len(GOOD_ROWS), 1)
    assert contents(dest) == contents(STORED / "finished")


def test_a_finished_one_of_csv_is_recognised(convert_again):
    summary, dest = convert_again("table.csv", "finished-csv", format=ingest.Csv(record_defaults={"score": 0.0}))
    assert (summary.parts_kept, summary.rows_written) == (1, 3)
    assert contents(dest) == contents(STORED / "finished-csv")


@pytest.mark.parametrize("sample", ["finished", "half-finished"])
def test_files_can_be_appended_to_one(convert_again, block_bytes, s3, tmp_path, sample):
    block_bytes(128)
    new = write(tmp_path / "new", [example(id=ints(12))])
    summary, dest = convert_again("rows.tfrecord", sample, new, on_error="skip", append=True)
    assert (summary.new_files, summary.parts_kept) == (1, 3 if sample == "finished" else 1)
    assert column([ds.dataset(dest).to_table()]) == [*GOOD_ROWS, 12]
    sources = [f"s3://{s3.server.bucket}/conversion-1/rows.tfrecord", new]
    assert ingest.verify(dest, sources, storage_options=s3.options).rows == 12


def test_one_of_version_2_is_recognised_and_verified(s3, tmp_path):
    bucket, key = s3.server.bucket, "conversion-2/table.csv"
    s3.server.client.put_object(Bucket=bucket, Key=key, Body=(STORED / "source" / "table.csv").read_bytes())
    rows = ingest.stream(url := f"s3://{bucket}/{key}", storage_options=s3.options).filter(pc.field("id") > 1)
    sample = STORED.with_name("conversion-2")
    dest = shutil.copytree(sample, tmp_path / "dest")
    assert ingest.convert(rows, dest, partition_by="id", part_size="1MiB").parts_kept == 1
    assert ingest.verify(dest, url, storage_options=s3.options).rows == 1


def doubled(row):
    return {"id": 2 * row["id"]}


def convert_with_function(s3, dest, **options):
    bucket, key = s3.server.bucket, "conversion-2/rows.tfrecord"
    s3.server.client.put_object(Bucket=bucket, Key=key, Body=(STORED / "source" / "rows.tfrecord").read_bytes())
    rows = ingest.stream(f"s3://{bucket}/{key}", storage_options=s3.options, on_error="skip", workers=2).map(doubled)
    return ingest.convert(rows, dest, to="tfrecord", compression="gzip", **options)


def test_a_half_finished_one_of_version_2_resumes_and_mends_the_part_that_was_found_wrong(s3, tmp_path, block_bytes):
    """Of its three parts, `verify` has noted the first as wrong, and the last is not written yet."""
    block_bytes(128)
    dest = shutil.copytree(STORED.with_name("conversion-2-half-finished"), tmp_path / "dest")
    with pytest.raises(ingest.UsageError, match="another version of the function"):
        convert_with_function(s3, dest, function_version="2")
    summary = convert_with_function(s3, dest, function_version="1")
    assert (len(summary.parts), summary.parts_kept, summary.rows_skipped) == (3, 1, 1)
    assert column(ingest.stream(dest)) == [2 * n for n in GOOD_ROWS]
