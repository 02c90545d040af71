"""Ten gigabytes are made of links to one file, or made up by a file system, and the bytes read are counted."""

import functools
import os
import random

import fsspec
import pytest
from support.records import COMPRESSORS, blobs, example, flipped, framed, ints, numbered, write, write_numbered

FEW_MEGABYTES = 8_000_000
TEN_GB = 10**10


@functools.cache
def content(kind):
    """About a megabyte that may follow itself, and its rows."""
    rng = random.Random(0)
    if kind == "csv":
        return "".join(f"{n:06},{rng.random()},w{rng.randrange(99)}\n" for n in range(40_000)).encode(), 40_000
    rows, size = {"small": (4000, 250), "large": (1, 1_000_000)}[kind]
    return framed(example(id=ints(n), data=blobs(rng.randbytes(size))) for n in range(rows)), rows


class Repeating(fsspec.AbstractFileSystem):
    protocol = "repeating"
    cachable = False
    unit, times, read = b"", 0, 0

    def info(self, path, **_):
        return {"name": path, "type": "file", "size": len(self.unit) * self.times, "ETag": "1"}

    def cat_file(self, path, start=None, end=None, **_):
        Repeating.read += end - start
        first = start % len(self.unit)
        return (self.unit * ((end - start) // len(self.unit) + 2))[first : first + end - start]


def check(cli, source, rows, bytes_read):
    found = cli("inspect", source, "--json").json()
    assert 0 < bytes_read() < FEW_MEGABYTES
    assert found["bytes"] >= TEN_GB and found["sampled"] and found["rows_estimated"] and not found["faults"]
    assert found["rows"] == pytest.approx(rows, rel=0.05)
    before = bytes_read()
    result = cli("head", "-n", 2, source)
    assert len(result.rows) == 2 and "Sampled" in result.err
    assert bytes_read() - before < FEW_MEGABYTES


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("kind", ["small", "large", "csv"])
def test_one_remote_file(cli, monkeypatch, kind, compression):
    fsspec.register_implementation("repeating", Repeating, clobber=True)
    data, rows = content(kind)
    unit = COMPRESSORS[compression](data)
    for name, value in {"unit": unit, "times": TEN_GB // len(unit) + 1, "read": 0}.items():
        monkeypatch.setattr(Repeating, name, value)
    check(cli, "repeating://data", rows * Repeating.times, lambda: Repeating.read)


@pytest.mark.parametrize(("kind", "compression"), [("small", None), ("small", "zstd"), ("large", None), ("csv", None)])
def test_many_local_files(cli, monkeypatch, tmp_path, kind, compression):
    data, rows = content(kind)
    (tmp_path / "_one").write_bytes(COMPRESSORS[compression](data) * 25)
    files = TEN_GB // (tmp_path / "_one").stat().st_size + 1
    for number in range(files):
        os.link(tmp_path / "_one", tmp_path / f"part-{number}")
    counts, preadv = [], os.preadv
    monkeypatch.setattr(os, "preadv", lambda *arguments: counts.append(count := preadv(*arguments)) or count)
    check(cli, tmp_path, rows * 25 * files, lambda: sum(counts))


@pytest.fixture
def sorted_file(tmp_path):
    return write(tmp_path / "a", numbered(range(1234), 8000))


def test_the_sample_is_spread_and_all_counts(cli, sorted_file):
    sampled, whole = (cli("inspect", sorted_file, "--json", *flags).json() for flags in ([], ["--all"]))
    assert sampled["rows_read"] < 400 and sampled["features"]["id"]["range"] == [0, 1233]
    assert (whole["rows"], whole["rows_read"], whole["sampled"], whole["rows_estimated"]) == (1234, 1234, False, False)
    text = cli("inspect", sorted_file).text
    assert "about 1,230 (an estimate)" in text and "--all reads them all" in text


@pytest.mark.parametrize("count", [3, 40, 999])
def test_head_of_more_than_a_sample_gives_each_row_once(cli, tmp_path, count):
    folder = write_numbered(tmp_path / "data", [2] * 30, padding=150_000)
    assert cli("head", "-n", count, folder, "-c", "id").rows == [{"id": n} for n in range(min(count, 60))]


def test_an_index_makes_the_count_exact(cli, sorted_file):
    assert "1,234 rows" in cli("index", sorted_file).text
    assert "1,234 (counted in the index)" in cli("inspect", sorted_file).text


def test_damage_in_the_sample_is_reported(cli, sorted_file):
    sorted_file.write_bytes(flipped(sorted_file.read_bytes(), 100)[:-9])
    faults = cli("inspect", sorted_file, "--json").json()["faults"]
    assert [fault["offset"] for fault in faults] == [0, len(framed(numbered(range(1233), 8000)))]
