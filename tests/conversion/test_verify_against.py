import datetime
import decimal
import os
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.conversions import event, ids_in, rewrite, snapshot, stamps, write_day
from support.records import flipped, framed, ints, write, write_numbered

import ingest


@pytest.fixture
def source(tmp_path, block_bytes):
    block_bytes(1024)
    write_day(tmp_path / "source", 1, 200)
    return tmp_path / "source"


def with_score(table, row, value):
    scores = table["score"].to_pylist()
    scores[row] = value
    return table.set_column(table.schema.get_field_index("score"), "score", pa.array(scores, pa.float32()))


def flip_in_place(part):
    """It changes neither the size nor the time."""
    status, chunk = part.stat(), pq.read_metadata(part).row_group(0).column(0)
    start = chunk.dictionary_page_offset or chunk.data_page_offset
    part.write_bytes(flipped(part.read_bytes(), start + chunk.total_compressed_size - 2))
    os.utime(part, ns=(status.st_atime_ns, status.st_mtime_ns))


HARMS = {
    "a changed value": (lambda part: rewrite(part, lambda t: with_score(t, 3, -1)), "score", "row 3 has another"),
    "a null": (lambda part: rewrite(part, lambda t: with_score(t, 0, None)), "score", "row 0 has another"),
    "a lost row": (lambda part: rewrite(part, lambda t: pa.concat_tables([t[:2], t[3:]])), None, "from row 2 on"),
    "a doubled row": (lambda part: rewrite(part, lambda t: pa.concat_tables([t, t[-1:]])), None, "the source gives"),
    "a lost column": (lambda part: rewrite(part, lambda t: t.drop_columns("score")), None, "'score'"),
    "a flipped bit": (flip_in_place, "id", "checksum"),
    "a cut part": (lambda part: part.write_bytes(part.read_bytes()[:-9]), None, "cannot be read"),
    "a lost part": (os.remove, None, "is missing"),
}


@pytest.mark.parametrize("partition_by", [None, "country"])
@pytest.mark.parametrize("harm", HARMS)
def test_it_names_the_part_and_a_rerun_mends_it(source, dest, harm, partition_by):
    schema, (do, column, reason) = {"id": "int64", "country": "string", "score": "float32"}, HARMS[harm]
    summary = ingest.convert(source, dest, schema, partition_by=partition_by, workers=2)
    before, name = stamps(dest), summary.parts[1]
    do(dest / name)
    (fault,) = (verdict := ingest.verify(dest, source)).faults
    assert (fault.file, fault.feature, verdict.can_be_mended) == (str(dest / name), column, True)
    assert reason in str(verdict)

    ingest.convert(source, dest, schema, partition_by=partition_by)
    changed = {each for each in before if stamps(dest)[each] != before[each]}
    assert {os.path.basename(each) for each in changed} == {os.path.basename(name)}
    whole = snapshot(dest)
    verdict = ingest.verify(dest, source)
    assert (verdict.ok, verdict.rows, verdict.parts, verdict.files) == (True, 200, len(before), 2)
    assert snapshot(dest) == whole
    assert sorted(path.name for path in dest.glob("_*")) == ["_SUCCESS", "_ingest_manifest.json"]


def test_a_part_in_the_wrong_folder_and_a_copied_part(source, dest):
    parts = ingest.convert(source, dest, partition_by="country").parts
    (dest / parts[0]).rename(dest / "swap")
    (dest / parts[1]).rename(dest / parts[0])
    (dest / "swap").rename(dest / parts[1])
    shutil.copy(dest / parts[2], copy := dest / "country=jp" / "copy.parquet")
    assert {each.file for each in ingest.verify(dest, source).faults} == {
        str(dest / parts[0]),
        str(dest / parts[1]),
        str(copy),
    }


def test_a_rerun_removes_a_stray_part(source, dest):
    shutil.copy(dest / ingest.convert(source, dest).parts[0], dest / "part-00077-00000.parquet")
    assert "did not write" in str(ingest.verify(dest, source))
    ingest.convert(source, dest)
    assert ids_in(dest) == list(range(1000, 1200))


def test_what_changed_in_the_source(source, dest):
    ingest.convert(source, dest)
    file, before = source / "2024-01-01" / "events-0", snapshot(dest)
    write(file, [event(1000 + n + 3 * (n == 7)) for n in range(100)])
    assert {each.feature for each in ingest.verify(dest, source).faults} == {"id", "score"}
    write(file, [event(1)])
    write_day(source, 2)
    text = str(ingest.verify(dest, source))
    assert "when it was converted" in text and text.count("has not been converted") == 2
    assert snapshot(dest) == before


def test_it_accounts_for_skipped_records(tmp_path, dest, block_bytes, engine):
    block_bytes(32)
    source = write_numbered(tmp_path / "source", [300, 5, 450], [None, None, "gzip"], padding=20)
    (first := source / "part-000").write_bytes(flipped(first.read_bytes(), 14))
    summary = ingest.convert(source, dest, on_error="skip", workers=2, engine=engine)
    verdict = ingest.verify(dest, source, engine=engine)
    assert (verdict.ok, verdict.rows, verdict.rows_skipped, verdict.parts) == (True, 754, 1, len(summary.parts))
    assert "1 bad record" in str(verdict)
    first.write_bytes(flipped(first.read_bytes(), 14))
    assert not ingest.verify(dest, source, engine=engine)


def test_an_unfinished_job_and_a_folder_of_no_job(source, dest):
    ingest.convert(source, dest)
    (dest / "_SUCCESS").unlink()
    assert "not finished" in str(ingest.verify(dest, source))
    with pytest.raises(ingest.UsageError, match="not the output"):
        ingest.verify(source, dest)


def test_a_file_that_shares_parts_with_one_that_is_gone_is_not_vouched_for(tmp_path, dest):
    write_day(tmp_path / "source", 1)
    ingest.convert(tmp_path / "source", dest)
    assert "must have both" in str(ingest.verify(dest, tmp_path / "source" / "2024-01-01" / "events-1").faults[0])


def test_every_kind_of_column_is_compared(tmp_path, dest):
    nan, day = float("nan"), datetime.datetime(2024, 1, 31)
    pairs = {
        "zero": (pa.float64(), 0.0, -0.0),
        "nan": (pa.float32(), nan, 1),
        "half": (pa.float16(), np.float16(nan), np.float16(2)),
        "list": (pa.list_(pa.float32()), [nan, None], [nan]),
        "empty": (pa.list_(pa.string()), [], None),
        "struct": (pa.struct({"a": pa.float64(), "b": pa.string()}), {"a": nan, "b": "x"}, {"a": nan, "b": "y"}),
        "map": (pa.map_(pa.string(), pa.float64()), [("k", nan)], [("j", nan)]),
        "words": (pa.dictionary(pa.int32(), pa.string()), "a", "b"),
        "time": (pa.timestamp("ms", "UTC"), day, day.replace(day=1)),
        "money": (pa.decimal128(9, 2), decimal.Decimal("1.10"), decimal.Decimal("1.11")),
    }
    table = pa.table({name: pa.array([None, good, good], kind) for name, (kind, good, _) in pairs.items()})
    pq.write_table(table, source := tmp_path / "table.parquet")
    (part,) = ingest.convert(source, dest).parts
    assert ingest.verify(dest, source).faults == ()
    pq.write_table(pa.table({name: pa.array([None, a, b], kind) for name, (kind, a, b) in pairs.items()}), dest / part)
    assert {(each.feature, each.reason[:5]) for each in ingest.verify(dest, source).faults} == {
        (n, "row 2") for n in pairs
    }


def test_tensors_and_seconds_survive_the_comparison(tmp_path, dest):
    source = write(
        tmp_path / "in", [event(0, box=ints(1, 2, 3, 4), at=ints(5)), event(1, box=ints(5, 6, 7, 8), at=ints(6))]
    )
    with pytest.warns(ingest.IngestWarning, match="country"):
        ingest.convert(source, dest, {"box": ingest.Fixed("int64", [2, 2]), "at": "timestamp[s]"})
    verdict = ingest.verify(dest, source)
    assert (verdict.faults, verdict.left_out) == ((), ("country", "id", "score"))


def test_tfrecord_output(source, dest):
    parts = ingest.convert(source, dest, to="tfrecord", workers=1).parts
    assert ingest.verify(dest, source).rows == 200
    rows = ingest.stream(dest / parts[0]).map(lambda row: row | {"score": row["score"] + (row["id"] == 1004)})
    rows.to_tfrecord(dest / parts[0], overwrite=True)
    (dest / parts[1]).write_bytes((dest / parts[1]).read_bytes() + framed([event(1)]))
    first, second = ingest.verify(dest, source).faults
    assert (first.feature, first.reason[:5], second.file) == ("score", "row 4", str(dest / parts[1]))
    ingest.convert(source, dest, to="tfrecord")
    assert ingest.verify(dest, source)


def test_csv_needs_the_options_that_it_was_converted_with(tmp_path, dest, cli):
    (source := tmp_path / "table.csv").write_text("id,name\n1,a\n2,-\n")
    assert cli("convert", source, dest, "--null-values", "-").status == 0
    assert "same source and options" in cli("verify", dest, "--against", source).error
    assert "Every value arrived: 2 rows" in cli("verify", dest, "--against", source, "--null-values", "-").text
