import os
import subprocess
import sys
import textwrap

import numpy as np
import pyarrow.compute as pc
import pytest
from support.conversions import ids_in, read, snapshot, write_day
from support.records import example, ints, write

import ingest


@pytest.fixture
def source(tmp_path, block_bytes):
    block_bytes(1024)
    write_day(tmp_path / "source", 1, 200)
    return tmp_path / "source"


def test_transforms_run_on_the_workers_and_can_be_verified(source, dest, engine):
    def fix(row):
        return {"id": row["id"], "country": row["country"].upper(), "pid": os.getpid() != driver}

    driver = os.getpid()
    rows = ingest.stream(source, engine=engine).select("id", "country").filter(lambda row: row["id"] % 2).map(fix)
    summary = ingest.convert(rows, dest, partition_by="country")
    assert (summary.rows_read, summary.rows_written, summary.left_out) == (200, 100, ())
    wanted = [{"id": n, "pid": engine == "ray", "country": ("DE", "FR", "JP")[n % 3]} for n in range(1001, 1200, 2)]
    assert read(dest, "country").to_pylist() == wanted
    assert ingest.convert(rows, dest, partition_by="country").parts_kept == len(summary.parts)
    assert ingest.verify(dest, rows).rows == 100
    with pytest.raises(ingest.UsageError, match=r"ingest\.verify\(dest, stream\)"):
        ingest.verify(dest, source)


def test_a_selection_needs_no_stream_to_be_verified_and_ignores_new_features(source, dest):
    ingest.convert(ingest.stream(source).select("score", "id"), dest)
    write_day(source, 2, device=ints(1))
    ingest.convert(ingest.stream(source).select("score", "id"), dest, append=True)
    assert read(dest).column_names == ["score", "id"]
    assert ingest.verify(dest, source).rows == 260
    with pytest.raises(ingest.UsageError, match="another select"):
        ingest.convert(ingest.stream(source).select("id"), dest, append=True)


def test_an_expression_is_kept_in_the_manifest(source, dest):
    def rows(least):
        return ingest.stream(source).filter(pc.field("score") >= least).select("id")

    ingest.convert(rows(275), dest)
    assert read(dest).to_pydict() == {"id": list(range(1100, 1200))}
    assert ingest.verify(dest, source).rows == 100
    with pytest.raises(ingest.UsageError, match="another select or filter"):
        ingest.convert(rows(276), dest)


def test_flat_map_and_the_steps_after_it_give_the_streams_rows(source, dest):
    rows = ingest.stream(source).flat_map(lambda row: [row | {"copy": n} for n in range(row["id"] % 3)])
    rows = rows.filter(pc.field("id") > 1050).map_batches(lambda batch: batch | {"score": batch["score"] * 2})
    ingest.convert(rows, dest, workers=3)
    assert read(dest).to_pylist() == rows.to_table().to_pylist()
    assert ingest.verify(dest, rows).rows == rows.count() == 150


def test_random_numbers_do_not_depend_on_the_workers(source, tmp_path):
    rows = ingest.stream(source).flat_map(lambda row: [row, row]).map(lambda row, rng: row | {"x": rng.random()})
    for workers in (1, 5):
        ingest.convert(rows, tmp_path / str(workers), workers=workers)
    assert read(tmp_path / "1").to_pydict() == read(tmp_path / "5").to_pydict()
    assert len(set(read(tmp_path / "1")["x"].to_pylist())) == 400


def test_a_function_that_failed_goes_on_from_there(source, dest, tmp_path):
    def fragile(row):
        calls.append(row["id"])
        if row["id"] == 1090 and broken.exists() and dest.exists():
            raise KeyError("mine")
        return row

    calls, broken = [], tmp_path / "broken"
    broken.touch()
    with pytest.raises(KeyError, match="mine"):
        ingest.convert(ingest.stream(source, workers=3).map(fragile), dest)
    broken.unlink()
    ingest.convert(ingest.stream(source).map(fragile), dest)
    assert ids_in(dest) == list(range(1000, 1200))


def test_a_column_that_is_null_in_the_first_rows_keeps_its_type(tmp_path, dest):
    source = write(
        tmp_path / "in", [example(id=ints(n), **{"late": ints(7)} if n == 5000 else {}) for n in range(5001)]
    )
    ingest.convert(ingest.stream(source).map(lambda row: row), dest)
    assert read(dest)["late"].drop_null().to_pylist() == [7]


PROGRAM = """
import functools, re, numpy as np
FACTOR, TABLE, WORDS, PATTERN = 2, np.arange(3), {"a", "b", "c"}, re.compile("x")
def helper(value): return value + 1
class Shift:
    def __init__(self, by): self.by = by
    def __call__(self, value): return value + self.by
def make(offset):
    shift = Shift(5)
    def fix(row, scale, extra=4):
        n = sum(helper(v) for v in [row["id"]]) * FACTOR + offset + scale + extra + TABLE[1] + len(WORDS)
        return {"id": shift(n) + bool(PATTERN.match("y")) + 7}
    return functools.partial(fix, scale=6)
function = make(3)
"""


def function_of(program):
    exec(compile(program, "job.py", "exec"), names := {"__name__": "__main__"})
    return names["function"]


@pytest.mark.parametrize(
    "edit",
    [
        ("+ 7}", "+ 8}"),
        ("* FACTOR", "+ FACTOR"),
        ("= 2,", "= 3,"),
        ("value + 1", "value - 1"),
        ("make(3)", "make(4)"),
        ("extra=4", "extra=5"),
        ("scale=6", "scale=7"),
        ("arange(3)", "arange(4)"),
        ('"c"}', '"d"}'),
        ('("x")', '("y")'),
        ("Shift(5)", "Shift(6)"),
        ("+ self.by", "- self.by"),
    ],
    ids=lambda edit: edit[1],
)
def test_another_version_of_a_function_is_refused(tmp_path, dest, edit):
    rows = ingest.stream(write(tmp_path / "in", [example(id=ints(1))]))
    ingest.convert(rows.map(function_of(PROGRAM)), dest)
    assert ingest.convert(rows.map(function_of("# A comment.\n\n" + PROGRAM)), dest).parts_kept == 1
    before = snapshot(dest)
    with pytest.raises(ingest.UsageError, match="another version of the function 'fix'"):
        ingest.convert(rows.map(function_of(PROGRAM.replace(*edit))), dest)
    assert snapshot(dest) == before


@pytest.mark.slow
def test_a_function_is_the_same_in_another_process(source, dest):
    script = PROGRAM + textwrap.dedent("""
        import ingest, sys
        print(ingest.convert(ingest.stream(sys.argv[1], engine="local").map(function), sys.argv[2]).parts_kept)
    """)
    command = [sys.executable, "-c", script, source, dest]
    runs = [subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": seed}) for seed in "12"]
    assert list(map(int, runs)) == [0, 1]


def test_a_given_version_replaces_the_digest(source, dest):
    ingest.convert(ingest.stream(source).map(lambda row: row), dest, function_version="1")
    assert ingest.convert(ingest.stream(source).map(dict), dest, function_version="1").parts_kept
    with pytest.raises(ingest.UsageError, match="another version"):
        ingest.convert(ingest.stream(source).map(dict), dest, function_version="2")


def test_other_streams_are_refused(source, dest):
    rows = ingest.stream(source)
    others = rows.shuffle(), rows.take(3), rows.batch(2), rows.shard(0, 2), rows.take(9).filter(bool)
    for other in (*others, ingest.from_tensor_slices({"id": np.arange(3)})):
        with pytest.raises(ingest.UsageError, match="to_parquet"):
            ingest.convert(other, dest)
    with pytest.raises(ingest.UsageError, match=r"to ingest\.stream"):
        ingest.convert(rows, dest, {"id": "int64"})
    assert not dest.exists()
