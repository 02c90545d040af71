import errno
import itertools
import json
import os
import shutil

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from support.conversions import stamps
from support.records import blobs, example, flipped, floats, framed, ints, numbered, write, write_numbered

import ingest
from ingest.engine.threads import Threads

MANIFEST = "_ingest_manifest.json"


def ids(folder):
    """In the order of the parts' names."""
    return [each for part in sorted(folder.glob("*.parquet")) for each in pq.read_table(part)["id"].to_pylist()]


def damage(path, *records):
    """Flip a payload bit in those records of a file whose records are of one size."""
    data = path.read_bytes()
    size = int.from_bytes(data[:8], "little") + 16
    for record in records:
        data = flipped(data, record * size + 14)
    path.write_bytes(data)
    return [record * size for record in records]


@pytest.fixture
def source(tmp_path, block_bytes):
    block_bytes(256)
    return write_numbered(tmp_path / "source", [900, 7, 0, 600, 3, 90], [None, "zstd", None, "gzip", None, "zlib"])


@pytest.mark.parametrize(
    ("engine", "workers"),
    [("local", 1), ("local", 3), pytest.param("ray", 2, marks=pytest.mark.slow)],
    indirect=["engine"],
)
def test_parts_keep_the_order_and_have_one_schema(source, dest, workers, engine):
    summary = ingest.convert(source, dest, workers=workers, engine=engine)
    assert ids(dest) == list(range(1600))
    assert sorted(os.listdir(dest)) == ["_SUCCESS", MANIFEST, *summary.parts]
    assert len(summary.parts) > workers
    assert {pq.read_schema(dest / name) for name in summary.parts} == {pa.schema({"id": pa.int64()})}
    assert pq.read_metadata(dest / summary.parts[0]).row_group(0).column(0).compression == "ZSTD"
    assert (dest / "_SUCCESS").stat().st_mtime_ns >= max(each.stat().st_mtime_ns for each in dest.iterdir())
    assert "1,600 rows read = 1,600 written + 0 skipped" in str(summary)
    assert summary.bytes_written == sum((dest / name).stat().st_size for name in summary.parts)


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("files", [1, 25])
def test_a_part_comes_from_about_256_blocks(tmp_path, dest, block_bytes, compression, files):
    block_bytes(64)
    source = write_numbered(tmp_path / "source", [1000 // files] * files, compression, padding=80)
    part_rows = 256 * 64 / len(framed(numbered([999], 80)))
    summary = ingest.convert(source, dest, workers=1)
    rows = [pq.read_metadata(dest / name).num_rows for name in summary.parts]
    assert ids(dest) == list(range(1000))
    assert max(rows) <= 1.1 * part_rows
    assert len(rows) <= 1000 / part_rows + 3


def test_files_that_hide_records_inside_records_give_each_row_once(tmp_path, dest, block_bytes):
    block_bytes(128)
    inner = framed(numbered(range(-300, 0)))
    write(tmp_path / "nested", [example(id=ints(n), file=blobs(inner[: 900 * n])) for n in range(9)])
    summary = ingest.convert(tmp_path / "nested", dest, workers=8)
    assert ids(dest) == list(range(9))
    assert sorted(os.listdir(dest)) == ["_SUCCESS", MANIFEST, *summary.parts]


def test_quoted_line_breaks_and_line_numbers_survive_the_cuts(tmp_path, dest, block_bytes):
    block_bytes(128)
    rows = [f'{n},"x\n{n},y"\n' if n != 450 else "450\n" for n in range(500)]
    (tmp_path / "table.csv").write_text("id,text\n" + "".join(rows))
    with pytest.raises(ingest.DataError, match="line 902"):
        ingest.convert(tmp_path / "table.csv", dest, workers=4)
    summary = ingest.convert(tmp_path / "table.csv", dest, workers=2, on_error="skip")
    assert ids(dest) == [n for n in range(500) if n != 450]
    assert [each.line for each in summary.skipped] == [902]


def test_a_feature_first_seen_in_the_last_file_is_in_every_part(tmp_path, dest, block_bytes):
    block_bytes(64)
    write(tmp_path / "in/a", [example(id=ints(n), v=ints(1)) for n in range(20)])
    write(tmp_path / "in/b", [example(id=ints(20), v=ints(1, 2), late=blobs(b"a\0")), example(id=ints(21), v=ints())])
    summary = ingest.convert(tmp_path / "in", dest)
    assert len({pq.read_schema(dest / name) for name in summary.parts}) == 1 < len(summary.parts)
    assert ds.dataset(dest).to_table().to_pylist()[-3:] == [
        {"id": 19, "late": None, "v": [1]},
        {"id": 20, "late": b"a\0", "v": [1, 2]},
        {"id": 21, "late": None, "v": []},
    ]


@pytest.mark.parametrize("schema", [None, {"id": "int64"}])
def test_an_empty_input_gives_a_readable_folder(tmp_path, dest, schema):
    write(tmp_path / "in/a", [])
    write(tmp_path / "in/b", [], "gzip")
    for kept in (0, 1):
        summary = ingest.convert(tmp_path / "in", dest, schema)
        assert (summary.rows_read, len(summary.parts), summary.parts_kept) == (0, 1, kept)
    assert ds.dataset(dest).to_table().shape == (0, len(schema or ()))
    assert (dest / "_SUCCESS").exists()


def test_rows_with_no_columns_are_not_lost_quietly(tmp_path, dest):
    with pytest.raises(ingest.SchemaError, match='format="records"'):
        ingest.convert(write(tmp_path / "in", [example(), example()]), dest)
    assert ingest.convert(tmp_path / "in", dest, format="records").rows_written == 2


def test_a_repeated_task_and_a_late_zombie_add_nothing(source, dest, monkeypatch):
    submit, tasks = Threads.submit, []

    def submit_twice(self, task, *args, **options):
        if task.__name__ == "write_part":
            tasks.append((task, args))
            submit(self, task, *args, **options).result()
        return submit(self, task, *args, **options)

    monkeypatch.setattr(Threads, "submit", submit_twice)
    summary = ingest.convert(source, dest)
    with pytest.raises(ingest.StorageError):
        tasks[0][0](*tasks[0][1])
    assert ids(dest) == list(range(1600))
    assert sorted(os.listdir(dest)) == ["_SUCCESS", MANIFEST, *summary.parts]


def test_a_bad_record_stops_the_job_and_skipping_goes_on_from_there(tmp_path, dest, block_bytes, engine):
    block_bytes(256)
    source = write(tmp_path / "in", numbered(range(1000, 2000)))
    offsets = damage(source, 600, 601, 990)
    with pytest.raises(ingest.CorruptRecordError) as caught:
        ingest.convert(source, dest, workers=3, engine=engine)
    assert (caught.value.file, caught.value.offset) == (str(source), offsets[0])
    assert not (dest / "_SUCCESS").exists()
    finished = stamps(dest)
    assert ds.dataset(dest).to_table()["id"].to_pylist() == list(range(1000, 1000 + len(ids(dest))))

    with pytest.raises(ingest.CorruptRecordError, match="max_errors=2"):
        ingest.convert(source, dest, on_error="skip", max_errors=2, engine=engine)
    summary = ingest.convert(source, dest, on_error="skip", max_errors=3, engine=engine)
    assert finished and finished.items() <= stamps(dest).items()
    assert ids(dest) == [n for n in range(1000, 2000) if n not in (1600, 1601, 1990)]
    listed = [json.loads(line) for line in (dest / "_skipped.jsonl").read_text().splitlines()]
    assert [(each["file"], each["offset"]) for each in listed] == [(str(source), offset) for offset in offsets]
    assert "1,000 rows read = 997 written + 3 skipped" in str(summary)
    assert ingest.convert(source, dest, on_error="skip").skipped == summary.skipped
    with pytest.raises(ingest.UsageError, match="skipped 3 of its records"):
        ingest.convert(source, dest)


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
def test_a_full_disk_or_ctrl_c_costs_no_finished_part(source, dest, monkeypatch, failure):
    rename, renames = os.replace, itertools.count()

    def failing(old, new):
        if str(new).endswith(".parquet") and next(renames) >= 2:
            raise failure
        rename(old, new)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", failing)
        with pytest.raises(type(failure), match="dest/part-.*No space" if failure.args else None):
            ingest.convert(source, dest, workers=3)
    assert not (dest / "_SUCCESS").exists()
    assert ingest.convert(source, dest).parts_kept == 2
    assert ids(dest) == list(range(1600))


@pytest.mark.parametrize("schema", [None, {"id": "int32"}])
def test_a_second_run_in_the_same_folder_never_leaves_a_mixture(source, dest, monkeypatch, schema):
    submit, second = Threads.submit, []

    def submit_and_intrude(self, task, *args, **options):
        job = submit(self, task, *args, **options)
        if task.__name__ == "write_part" and not second:
            second.append(job.result())
            second.append(ingest.convert(source, dest, schema, overwrite=True, workers=3))
        return job

    monkeypatch.setattr(Threads, "submit", submit_and_intrude)
    with pytest.raises(ingest.StorageError, match="something else"):
        ingest.convert(source, dest, workers=1)
    assert ids(dest) == list(range(1600))
    assert ingest.convert(source, dest, schema).parts_kept == len(second[1].parts)


def test_a_finished_job_is_left_alone_and_a_lost_part_is_made_again(tmp_path, dest, block_bytes, monkeypatch):
    block_bytes(64)
    source = write_numbered(tmp_path / "source", [1500, 1500], [None, "gzip"], padding=9)
    parts = ingest.convert(source, dest, workers=1).parts
    before = stamps(dest)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another machine"))
    assert ingest.convert(source, dest, workers=5).parts_kept == len(parts)
    assert stamps(dest) == before
    assert not (tmp_path / "another machine").exists()

    assert parts[-2].split("-")[2] != "00000.parquet", "it should lie in the middle of the compressed file"
    (dest / parts[1]).unlink()
    (dest / parts[-2]).write_bytes(b"cut")
    assert ingest.convert(source, dest).parts == parts
    assert {name for name in parts if stamps(dest)[name] != before[name]} == {parts[1], parts[-2]}
    assert ids(dest) == list(range(3000))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda source: write(source / "part-001", numbered([5])) and {}, "part-001 has changed"),
        (lambda source: write(source / "new", numbered([5])) and {}, "new was not among its files"),
        (lambda source: (source / "part-004").unlink() or {}, "part-004 was among its files"),
        (lambda source: {"schema": {"id": "int32"}}, "another schema"),
        (lambda source: {"format": "records"}, "another format"),
    ],
)
def test_another_jobs_output_is_refused_and_then_overwritten(source, dest, change, reason):
    ingest.convert(source, dest, workers=4)
    (dest / "notes.txt").write_text("mine")
    (dest / "more").mkdir()
    (dest / "more/part-00000-00000.parquet").write_text("mine too")
    before, options = stamps(dest), change(source)
    with pytest.raises(ingest.UsageError, match=f"{reason}.*overwrite=True"):
        ingest.convert(source, dest, **options)
    assert stamps(dest) == before
    summary = ingest.convert(source, dest, workers=1, overwrite=True, **options)
    assert sorted(os.listdir(dest)) == ["_SUCCESS", MANIFEST, "more", "notes.txt", *summary.parts]
    assert (dest / "more/part-00000-00000.parquet").read_text() == "mine too"
    written = pa.concat_tables(pq.read_table(dest / name) for name in summary.parts)
    assert written.to_pylist() == ingest.stream(source, **options).to_table().to_pylist()


def test_other_files_are_refused_and_never_removed(source, dest):
    dest.mkdir()
    (dest / "part-0.parquet").write_text("mine")
    with pytest.raises(ingest.UsageError, match=r"not empty.*part-0\.parquet"):
        ingest.convert(source, dest)
    with pytest.warns(ingest.IngestWarning, match=r"part-0\.parquet"):
        ingest.convert(source, dest, overwrite=True)
    assert (dest / "part-0.parquet").read_text() == "mine"
    (dest / MANIFEST).unlink()
    with pytest.raises(ingest.UsageError, match="no conversion may replace them"):
        ingest.convert(source, dest, overwrite=True)


def test_a_job_that_cannot_start_costs_the_old_output_nothing(source, dest, tmp_path):
    ingest.convert(source, dest)
    before = stamps(dest)
    write(source / "clash", [example(id=floats(0.5))])
    for bad in (tmp_path / "missing", source):
        with pytest.raises(ingest.IngestError):
            ingest.convert(bad, dest, overwrite=True)
    assert stamps(dest) == before
    assert (dest / "_SUCCESS").exists()


def test_a_job_that_wrote_nothing_may_be_replaced(source, dest):
    with pytest.raises(ingest.SchemaError):
        ingest.convert(source, dest, {"id": "string"})
    assert ingest.convert(source, dest, {"id": "int64"}).rows_written == 1600


def test_a_damaged_or_newer_manifest(source, dest):
    ingest.convert(source, dest)
    manifest = json.loads((dest / MANIFEST).read_text())
    (dest / MANIFEST).write_text(json.dumps(manifest | {"version": 3}))
    with pytest.raises(ingest.UsageError, match="upgrade"):
        ingest.convert(source, dest)
    for damaged in (
        "{",
        "[]",
        json.dumps(manifest | {"groups": [[99, 1, 0, None]]}),
        json.dumps(manifest | {"files": 3}),
    ):
        (dest / MANIFEST).write_text(damaged)
        with pytest.raises(ingest.UsageError, match="damaged"):
            ingest.convert(source, dest)
    assert ingest.convert(source, dest, overwrite=True).parts_kept == 0
    assert ids(dest) == list(range(1600))


@pytest.mark.parametrize("pattern", ["", "*", "**/part-*"])
def test_a_destination_inside_the_source(source, pattern):
    for kept in (False, True):
        summary = ingest.convert(source / pattern, source / "parquet")
        assert (summary.files, bool(summary.parts_kept)) == (6, kept)
    assert ids(source / "parquet") == list(range(1600))


def test_a_destination_that_is_the_source_or_a_file(source):
    before = {path: path.read_bytes() for path in source.iterdir()}
    with pytest.raises(ingest.UsageError, match="not empty"):
        ingest.convert(source, source)
    with pytest.raises(ingest.IngestError, match=r"part-000.*a file"):
        ingest.convert(source, source / "part-000", overwrite=True)
    for _ in range(2):
        assert ingest.convert(source, source, overwrite=True).rows_written == 1600
    assert {path: path.read_bytes() for path in before} == before


def test_an_output_that_was_moved_is_still_finished(source, dest, tmp_path):
    parts = ingest.convert(source, dest).parts
    shutil.move(dest, tmp_path / "moved")
    assert ingest.convert(source, tmp_path / "moved").parts_kept == len(parts)


@pytest.fixture
def varied(tmp_path, dest, block_bytes):
    block_bytes(256)
    rows = [
        {"id": n, "name": f"é{n}", "box": [0.5, n], "blob": b"\0\xff", "tags": [n] * (n % 3), "steps": [[n], []]}
        for n in range(50)
    ]
    records = [
        example(
            {"id": ints(n), "name": blobs(row["name"].encode()), "box": floats(*row["box"]), "blob": blobs(b"\0\xff")},
            {"steps": [ints(n), ints()]},
            tags=ints(*row["tags"]),
        )
        for n, row in enumerate(rows)
    ]
    schema = {"id": "int32", "name": "string", "box": ingest.Fixed("float32", [2]), "blob": "binary"}
    schema |= {"tags": ingest.Ragged("int64"), "steps": ingest.Steps(ingest.Ragged("int64"))}
    ingest.convert(write(tmp_path / "in", records), dest, schema)
    return rows


def test_pyarrow_reads_the_output(varied, dest):
    table = ds.dataset(dest).to_table()
    assert table.to_pylist() == varied
    assert table["box"].type == pa.fixed_shape_tensor(pa.float32(), [2])


@pytest.mark.frameworks
def test_duckdb_and_polars_read_the_output(varied, dest):
    duckdb, polars = pytest.importorskip("duckdb"), pytest.importorskip("polars")
    assert pa.table(duckdb.read_parquet(f"{dest}/*.parquet")).to_pylist() == varied
    assert polars.read_parquet(dest / "*.parquet").to_dicts() == varied
