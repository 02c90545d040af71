import datetime
import gzip
import warnings
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import flat_image
from support.conversions import event, ids_in, read, snapshot, write_day
from support.records import blobs, example, flipped, floats, framed, ints, write

import ingest


@pytest.fixture
def noise(tmp_path, block_bytes):
    """1 MB that does not compress."""
    block_bytes(4096)
    rng = np.random.default_rng(0)
    return write(tmp_path / "noise", [example(id=ints(n), blob=blobs(rng.bytes(500))) for n in range(2000)])


@pytest.mark.parametrize("to", ["parquet", "tfrecord"])
@pytest.mark.parametrize("size", [50_000, 400_000])
def test_parts_are_about_as_large_as_asked_and_keep_the_order(noise, dest, size, to):
    summary = ingest.convert(noise, dest, part_size=f"{size}B", to=to, workers=4)
    sizes = [(dest / name).stat().st_size for name in summary.parts]
    assert 0.6 * size < np.median(sizes) <= max(sizes) < 1.1 * size
    assert list(summary.parts) == sorted(summary.parts)
    assert ingest.stream(dest).to_table()["id"].to_pylist() == list(range(2000))
    assert ingest.verify(dest, noise).rows == 2000


def test_row_group_size_and_compression(noise, dest):
    summary = ingest.convert(noise, dest, row_group_size="100kB", compression="Snappy", workers=1)
    footer = pq.read_metadata(dest / summary.parts[0])
    assert 190 <= footer.row_group(0).num_rows <= 250
    assert footer.row_group(0).column(0).compression == "SNAPPY"
    with pytest.raises(ingest.UsageError, match='which is compression="snappy"'):
        ingest.convert(noise, dest, row_group_size="100kB")


@pytest.mark.parametrize(
    "options",
    [
        {"to": "csv"},
        {"part_size": 512},
        {"compression": "zlib"},
        {"to": "tfrecord", "compression": "snappy"},
        {"to": "tfrecord", "compat": "spark"},
        {"compat": "hive"},
        {"compat": "spark", "compression": "brotli"},
        {"append": True, "overwrite": True},
        {"append": "yes"},
        {"function_version": "1"},
    ],
    ids=str,
)
def test_wrong_options_write_nothing(tmp_path, dest, options):
    with pytest.raises(ingest.UsageError):
        ingest.convert(write(tmp_path / "in", [event(1)]), dest, **options)
    assert not dest.exists()


def test_the_way_back_and_resharding(tmp_path, dest):
    write_day(source := tmp_path / "source", 1, tags=ints(1, 2))
    ingest.convert(source, dest)
    summary = ingest.convert(dest, tmp_path / "back", to="tfrecord", compression="gzip")
    assert summary.parts == ("part-00000-00000.tfrecord.gz",) and "1 TFRecord part" in str(summary)
    assert ingest.stream(tmp_path / "back").to_table() == ingest.stream(source).to_table()

    (name,) = ingest.convert(source, tmp_path / "raw", format="records", to="tfrecord").parts
    assert (tmp_path / "raw" / name).read_bytes() == b"".join(
        map(bytes, filter(None, dict(sorted(snapshot(source).items())).values()))
    )
    assert ingest.verify(tmp_path / "raw", source)
    with pytest.raises(ingest.UsageError, match="within the source"):
        ingest.convert(source, source / "again", to="tfrecord")


def test_doubles_go_to_tfrecord_only_if_they_may_be_rounded(tmp_path, dest):
    (source := tmp_path / "table.csv").write_text("id,x\n1,0.1\n")
    with pytest.raises(ingest.SchemaError, match="round_floats=True"):
        ingest.convert(source, dest, to="tfrecord")
    ingest.convert(source, dest, to="tfrecord", round_floats=True)
    assert ingest.stream(dest).to_table()["x"].to_pylist() == [np.float32(0.1)]


def test_images_can_stay_encoded(tmp_path, dest):
    source = write(tmp_path / "in", [example({"image": blobs(png := flat_image("red"))}, {"clip": [blobs(png)]})])
    schema = {"image": ingest.Image(), "clip": ingest.Steps(ingest.Image())}
    ingest.convert(source, dest, schema, decode=False)
    assert pq.read_table(dest).to_pylist() == [{"image": png, "clip": [png]}]
    assert ingest.verify(dest, source)
    assert ingest.stream(dest, schema).to_table() == ingest.stream(source, schema).to_table()


def test_a_tfds_folder_can_keep_its_images_encoded(corpus, dest):
    source = corpus / "tfrecord" / "tfds_bridge_dataset"
    ingest.convert(source, dest, split="train", decode=False)
    assert pq.read_table(dest)["steps/observation/image_0"][0][0].as_py().startswith((b"\xff\xd8", b"\x89PNG"))
    assert ingest.verify(dest, source, split="train")


def test_spark_gets_only_types_that_it_reads(tmp_path, dest):
    noon, half = datetime.datetime(2024, 1, 2, 12, 0, 0, 1), np.array([[0.5, 2]], np.float16)
    table = pa.table(
        {
            "at": pa.array([noon], pa.timestamp("ns", "UTC")),
            "time": [noon.time()],
            "nothing": [None],
            "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(half),
            "nested": pa.array([[{"at": noon}]], pa.list_(pa.struct({"at": pa.timestamp("ns")}))),
            "long": pa.array([Decimal(10**40)], pa.decimal256(50, 0)),
        }
    )
    pq.write_table(table, source := tmp_path / "table.parquet")
    ingest.convert(source, dest, compat="spark")
    found = pq.read_table(dest)
    assert found.to_pylist() == [table.to_pylist()[0] | {"time": "12:00:00.000001", "long": str(10**40)}]
    assert not any(word in str(found.schema.types) for word in ("[ns", "time64", "halffloat", "(null)", "decimal256"))
    assert ingest.verify(dest, source)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("id,at\n1,2024-01-02 03:04:05.123456789\n", {}, "'at'.*would change"),
        ("id,ID\n1,2\n", {}, "ignores case"),
        ("id,key\n1,\n2,a\n", {"partition_by": "key"}, "empty value"),
    ],
)
def test_what_spark_would_change_is_an_error(tmp_path, dest, text, options, message):
    (tmp_path / "table.csv").write_text(text)
    with pytest.raises(ingest.SchemaError, match=message):
        ingest.convert(tmp_path / "table.csv", dest, compat="spark", **options)


def test_a_dry_run_writes_nothing_and_estimates_the_size(noise, dest, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    before = snapshot(tmp_path)
    plan = ingest.convert(noise, dest, dry_run=True)
    assert snapshot(tmp_path) == before
    assert (plan.files, plan.schema.names) == ((str(noise),), ["blob", "id"])
    summary = ingest.convert(noise, dest)
    assert plan.estimated_bytes == pytest.approx(summary.bytes_written, rel=0.1)
    assert plan.estimated_rows == pytest.approx(2000, rel=0.05)

    new = write(tmp_path / "new", [example(id=ints(1))])
    before = snapshot(tmp_path)
    plan = ingest.convert([noise, new], dest, append=True, dry_run=True)
    assert (plan.files, plan.parts_kept) == ((str(new),), len(summary.parts))
    with pytest.warns(ingest.IngestWarning, match="would remove the rows of 1 file"):
        assert ingest.convert(new, dest, overwrite=True, dry_run=True).parts_removed == len(summary.parts)
    with pytest.raises(ingest.UsageError, match="another conversion"):
        ingest.convert(new, dest, dry_run=True)
    assert snapshot(tmp_path) == before


# What a conversion must never lose in silence


def test_a_flipped_byte_fails_its_page_checksum(noise, dest):
    part = dest / ingest.convert(noise, dest).parts[0]
    part.write_bytes(flipped(part.read_bytes(), part.stat().st_size // 2))
    with pytest.raises(OSError, match="checksum"):
        pq.read_table(part, page_checksum_verification=True)


@pytest.mark.parametrize(
    ("dtype", "exact", "inexact"),
    [
        ("float16", 2048, 2049),
        ("float16", 65504, 65536),
        ("float32", -(2**63), 2**24 + 1),
        ("float64", 2**53, 2**53 + 1),
    ],
)
def test_a_float_schema_takes_the_whole_numbers_that_it_holds_exactly(tmp_path, dest, dtype, exact, inexact):
    values = [ints(0), ints(-3), floats(2.5), ints(exact), ints(inexact)]
    source = write(tmp_path / "in", [example(id=ints(n), x=x, xs=x) for n, x in enumerate(values)])
    schema = {"id": "int64", "x": dtype, "xs": ingest.Ragged(dtype)}
    with pytest.raises(ingest.SchemaError, match="cannot hold exactly"):
        ingest.convert(source, dest, schema)
    ingest.convert(source, dest, schema, on_error="skip")
    assert read(dest)["x"].to_pylist() == read(dest)["xs"].combine_chunks().flatten().to_pylist() == [0, -3, 2.5, exact]


def test_a_feature_that_the_schema_leaves_out_is_named_however_rare(tmp_path, dest):
    source = write(tmp_path / "in", [example(id=ints(n), **{"rare": ints(1)} if n == 777 else {}) for n in range(1000)])
    with pytest.warns(ingest.IngestWarning, match="'rare'"):
        assert ingest.convert(source, dest, {"id": "int64"}).left_out == ("rare",)
    assert ids_in(dest) == list(range(1000))


def test_columns_that_the_schema_leaves_out_of_tables(tmp_path):
    (tmp_path / "table.csv").write_text("ID,label,a,b\n1,2,3,4\n")
    pq.write_table(pa.table({"id": [1], "label": [2], "a": [3], "b": [4]}), tmp_path / "table.parquet")
    for name in ("csv", "parquet"):
        with pytest.warns(ingest.IngestWarning, match="have 'label', which"):
            ingest.convert(
                tmp_path / f"table.{name}", tmp_path / name, {"id": "int64", "x": ingest.Stack(["a", "b"], "int64")}
            )


def test_decimals_that_floats_cannot_hold_give_a_warning(tmp_path, dest):
    (source := tmp_path / "table.csv").write_text(f"short,printed,long\n0.1,{0.1:.18e},1234567890.12345678901234\n")
    with pytest.warns(ingest.IngestWarning, match="^'long' will be stored"):
        ingest.convert(source, dest)
    with warnings.catch_warnings(action="error"):
        ingest.convert(source, dest, {"short": "float64", "printed": "float64", "long": "string"}, overwrite=True)


def test_a_job_that_skips_every_record_fails(tmp_path, dest):
    source = write(tmp_path / "in", map(event, range(5)))
    for _ in range(2):
        with pytest.raises(ingest.DataError, match="all 5 records were skipped"):
            ingest.convert(source, dest, {"id": "string"}, on_error="skip")
    assert not (dest / "_SUCCESS").exists()
    assert ingest.convert(source, dest).rows_written == 5


def test_a_compressed_file_of_no_bytes_is_named(tmp_path, dest, cli):
    (source := tmp_path / "in").mkdir()
    (source / "whole.tfrecord.gz").write_bytes(gzip.compress(framed([event(1)])))
    (source / "lost.tfrecord.gz").touch()
    assert "lost.tfrecord.gz" in cli("verify", source, "--json").json(status=1)["faults"][0]["file"]
    assert "lost.tfrecord.gz has no bytes" in cli("convert", source, dest).err
