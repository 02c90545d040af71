import json
import shutil
import signal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.conversions import event, ids_in, read, snapshot, stamps, write_day
from support.killing import start_conversion
from support.records import example, flipped, floats, ints, write

import ingest


@pytest.fixture
def source(tmp_path, block_bytes):
    block_bytes(512)
    return tmp_path / "source"


@pytest.mark.parametrize("partition_by", [None, "country"])
def test_each_day_adds_only_its_own_files(source, dest, partition_by):
    wanted = []
    for day in (2, 3, 1):
        wanted, before = sorted(wanted + write_day(source, day)), stamps(dest)
        summary = ingest.convert(source, dest, append=True, partition_by=partition_by)
        assert (summary.new_files, summary.parts_kept, summary.rows_written) == (2, len(before), len(wanted))
        assert before.items() <= stamps(dest).items()
        assert ids_in(dest) == wanted
    before = snapshot(dest)
    assert ingest.convert(source, dest, append=True, partition_by=partition_by).new_files == 0
    assert snapshot(dest) == before
    assert json.loads((dest / "_ingest_manifest.json").read_text())["version"] == (2 if partition_by else 1)
    assert ingest.verify(dest, source).rows == 180


def test_a_missing_file_is_reported_and_a_changed_one_refused(source, dest):
    first = write_day(source, 1)
    ingest.convert(source, dest)
    shutil.rmtree(source)
    second = write_day(source, 2)
    with pytest.raises(ingest.UsageError, match="append=True"):
        ingest.convert(source, dest)
    summary = ingest.convert(source, dest, append=True)
    assert [url.rpartition("source/")[2] for url in summary.missing_files] == [f"2024-01-01/events-{n}" for n in (0, 1)]
    assert "not in the source now: 2 files" in str(summary)
    assert ids_in(dest) == first + second
    verdict = ingest.verify(dest, source)
    assert (verdict.ok, verdict.rows, verdict.files_not_compared) == (True, 60, summary.missing_files)

    write_day(source, 2, count=62)
    before = snapshot(dest)
    with pytest.raises(ingest.UsageError, match="events-0 has changed"):
        ingest.convert(source, dest, append=True)
    assert snapshot(dest) == before


def test_a_moved_source_is_not_appended_again(source, dest, tmp_path):
    write_day(source, 1)
    ingest.convert(source, dest)
    with pytest.raises(ingest.UsageError, match="twice"):
        ingest.convert(source.rename(tmp_path / "moved"), dest, append=True)
    assert ingest.verify(dest, tmp_path / "moved").rows == 60


def test_a_lost_part_whose_source_is_gone_is_an_error(source, dest):
    write_day(source, 1)
    (dest / ingest.convert(source, dest).parts[0]).unlink()
    shutil.rmtree(source)
    write_day(source, 2)
    with pytest.raises(ingest.DataError, match=r"2024-01-01.*Restore"):
        ingest.convert(source, dest, append=True)


def test_files_that_do_not_fit_the_inferred_schema_leave_the_output_whole(source, dest):
    write_day(source, 1)
    ingest.convert(source, dest)
    before = snapshot(dest)
    write(source / "new", [*map(event, range(50)), event(50, device=ints(1))])
    with pytest.raises(ingest.SchemaError, match=r"new, feature 'device'.*nullable=True"):
        ingest.convert(source, dest, append=True)
    with pytest.raises(ingest.UsageError, match=r"without 'device'.*nullable=True"):
        ingest.convert(source, dest, ingest.stream(source).schema, append=True)
    write(source / "new", [example(id=floats(0.5))])
    with pytest.raises(ingest.SchemaError, match=r"'id'.*does not fit"):
        ingest.convert(source, dest, append=True)
    assert snapshot(dest) == before


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_new_column_of_a_table_is_refused(source, dest, suffix):
    def add(name, **columns):
        rows = [columns, *zip(*(map(str, each) for each in columns.values()), strict=True)]
        if suffix == "csv":
            (source / f"{name}.csv").write_text("".join(",".join(row) + "\n" for row in rows))
        else:
            pq.write_table(pa.table(columns), source / f"{name}.parquet")

    source.mkdir()
    for day in (1, 2):
        add(day, id=[day], x=[5])
        ingest.convert(source, dest, append=True)
    add(3, id=[3], x=[5], late=[1])
    with pytest.raises(ingest.SchemaError, match=r"'late'.*nullable"):
        ingest.convert(source, dest, append=True)
    assert read(dest).to_pydict() == {"id": [1, 2], "x": [5, 5]}


@pytest.mark.parametrize("repair", ["upload again", "remove"])
def test_a_bad_file_stops_an_append_only_until_it_is_repaired(source, dest, repair):
    wanted = write_day(source, 1)
    ingest.convert(source, dest)
    before, wanted = stamps(dest), wanted + write_day(source, 2)
    good = (last := source / "2024-01-02" / "events-1").read_bytes()
    last.write_bytes(flipped(good, len(good) - 9))
    with pytest.raises(ingest.CorruptRecordError):
        ingest.convert(source, dest, append=True)
    assert not (dest / "_SUCCESS").exists()
    if repair == "remove":
        last.unlink()
        with pytest.warns(ingest.IngestWarning, match="events-1; their rows are left out"):
            ingest.convert(source, dest, append=True)
    else:
        with pytest.raises(ingest.UsageError, match="did not finish"):
            ingest.convert(write(source.parent / "tomorrow", [event(1)]), dest, append=True)
        last.write_bytes(good)
        ingest.convert(source, dest, append=True)
    assert ids_in(dest) == (wanted[:90] if repair == "remove" else wanted)
    assert before.items() <= stamps(dest).items()
    assert ingest.verify(dest, source)


def test_a_first_day_with_no_rows_does_not_fix_an_inferred_schema(source, dest):
    write(source / "empty", [])
    ingest.convert(source, dest, append=True)
    wanted = write_day(source, 1)
    ingest.convert(source, dest, append=True)
    assert ids_in(dest) == wanted


def test_one_day_of_folders_that_name_a_column(source, dest):
    options = {"append": True, "partitions": True, "partition_by": "day"}
    for day in (1, 2):
        write(source / f"day={day}" / "events", [event(day)])
        ingest.convert(source / f"day={day}*", dest, **options)
    assert read(dest, "day")["day"].to_pylist() == ["1", "2"]
    assert ingest.verify(dest, source / "day=2*").rows == 1
    with pytest.raises(ingest.UsageError, match="folders below the given one"):
        ingest.verify(dest, source / "day=2")


def test_max_errors_counts_only_this_appends_records(source, dest):
    for day in (1, 2):
        write_day(source, day)
        (file := source / f"2024-01-0{day}" / "events-0").write_bytes(flipped(file.read_bytes(), 14))
        assert ingest.convert(source, dest, append=True, on_error="skip", max_errors=1).rows_skipped == day
    write_day(source, 3)
    assert ingest.convert(source, dest, append=True).rows_written == 178
    assert len((dest / "_skipped.jsonl").read_text().splitlines()) == ingest.verify(dest, source).rows_skipped == 2


@pytest.mark.parametrize("partition_by", [None, "country"])
def test_the_empty_part_goes_when_rows_come(source, dest, partition_by):
    schema = {"id": "int64", "country": "string", "score": "float32"}
    write(source / "empty", [])
    (empty,) = ingest.convert(source, dest, schema, append=True, partition_by=partition_by).parts
    assert ingest.verify(dest, source)
    wanted = write_day(source, 1)
    assert empty not in ingest.convert(source, dest, schema, append=True, partition_by=partition_by).parts
    assert ids_in(dest) == wanted
    assert not (dest / empty).exists()


@pytest.mark.slow
def test_appends_that_are_killed_give_each_row_once(source, dest, tmp_path):
    options = {"append": True, "partition_by": "country", "engine": "local", "index": str(tmp_path / "index")}
    wanted, kills = write_day(source, 1), 0
    ingest.convert(source, dest, **options)
    for day, point in enumerate((4, 11, 19, 30, 47, 8), 2):
        wanted, before = wanted + write_day(source, day), stamps(dest)
        process = start_conversion(512, source, dest, point, workers=2, **options)
        process.join()
        kills += process.exitcode == -signal.SIGKILL
        assert len(seen := ids_in(dest)) == len(set(seen))
        assert not (dest / "_SUCCESS").exists() or seen in (wanted, wanted[:60])
        assert stamps(dest).items() >= {name: before[name] for name in before if "part-00000" in name}.items()
    ingest.convert(source, dest, **options)
    assert kills >= 5
    assert ids_in(dest) == wanted
    assert ingest.verify(dest, source)


def append_parquet(source, dest, name, columns, **options):
    source.mkdir(exist_ok=True)
    pq.write_table(pa.table(columns), source / f"{name}.parquet")
    return ingest.convert(source, dest, append=True, **options)


REQUIRED = pa.table({"x": [1], "y": [1]}, pa.schema([pa.field("x", pa.int64(), False), ("y", pa.int64())]))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        ({"x": pa.array([0.5], "float32")}, {"x": [0.1]}),
        ({"x": pa.array([1], "int32")}, {"x": [2**40, 3]}),
        ({"x": [[{"a": 1}]]}, {"x": [[{"a": 1, "b": 2}]]}),
        ({"x": [None], "y": [1]}, {"x": [1], "y": [1]}),
        (REQUIRED, {"x": [None, 2], "y": [1, 2]}),
        (REQUIRED, {"y": [1]}),
    ],
)
def test_a_parquet_file_whose_values_the_inferred_types_may_not_hold_is_refused(source, dest, first, later):
    append_parquet(source, dest, "first", first)
    before = snapshot(dest)
    with pytest.raises(ingest.SchemaError, match=r"later.parquet, feature 'x': it does not fit the schema"):
        append_parquet(source, dest, "later", later, on_error="skip")
    assert snapshot(dest) == before


def test_a_parquet_file_with_narrower_types_or_another_layout_is_appended(source, dest):
    tags = pa.array(["a"]).dictionary_encode()
    append_parquet(source, dest, "first", {"n": [1], "s": [{"a": 1, "b": 2}], "t": [["x"]], "tag": tags, "gone": [1]})
    texts = pa.array([["y"]], pa.large_list(pa.large_string()))
    append_parquet(source, dest, "later", {"n": pa.array([2], "int8"), "s": [{"a": 3}], "t": texts, "tag": ["b"]})
    assert pq.read_table(dest).to_pylist()[1] == {
        "n": 2,
        "s": {"a": 3, "b": None},
        "t": ["y"],
        "tag": "b",
        "gone": None,
    }


def test_a_new_csv_file_with_more_digits_than_the_inferred_floats_hold_gives_a_warning(source, dest):
    source.mkdir()
    (source / "first.csv").write_text("id,amount\n1,0.5\n")
    ingest.convert(source, dest)
    (source / "later.csv").write_text("id,amount\n2,12345678901234567890.25\n")
    with pytest.warns(ingest.IngestWarning, match="'amount' will be stored as float64"):
        ingest.convert(source, dest, append=True)


def test_no_message_advises_overwriting_the_only_copy_of_deleted_files(source, dest):
    write_day(source, 1)
    ingest.convert(source, dest, append=True)
    write_day(source, 2, device=ints(1))
    with pytest.raises(ingest.SchemaError, match="convert all files again with overwrite=True"):
        ingest.convert(source, dest, append=True)
    shutil.rmtree(source / "2024-01-01")
    loss = "overwrite=True would remove the rows of 2 files that this source lacks"
    for arguments in {"append": True}, {"append": True, "schema": {"device": "int64"}}, {}:
        with pytest.raises(ingest.IngestError, match=f"another folder.* {loss}"):
            ingest.convert(source, dest, **arguments)
    with pytest.warns(ingest.IngestWarning, match=loss):
        ingest.convert(source, dest, overwrite=True, dry_run=True)
