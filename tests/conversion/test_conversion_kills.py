"""SIGKILL at seeded points. Each run is killed a little further on, or the job starts over once one has ended."""

import json
import os
import random
import shutil
import signal
import subprocess
import sys

import pyarrow.dataset as ds
import pytest
from support.conversions import stamps
from support.killing import killed_on_s3, start_conversion
from support.records import blobs, example, flipped, framed, ints, numbered, write_numbered
from support.s3 import DROP_REQUEST

import ingest

pytestmark = pytest.mark.thorough

BLOCK = 32
ROWS = [n for n in range(760) if n != 1]


@pytest.fixture
def source(tmp_path, block_bytes):
    """A plain file to cut, a compressed one that gives several parts, small ones, and a damaged record."""
    block_bytes(BLOCK)
    folder = write_numbered(tmp_path / "source", [300, 5, 450, 5], [None, None, "gzip"], padding=20)
    first = folder / "part-000"
    first.write_bytes(flipped(first.read_bytes(), len(framed(numbered([0], 20))) + 14))
    return folder


def check_visible(folder):
    """Whatever a reader finds is whole rows, each once; all of them if `_SUCCESS` is there."""
    table = ds.dataset(folder).to_table() if folder.exists() else None
    rows = table["id"].to_pylist() if table else []
    assert rows == sorted(set(rows) & set(ROWS))
    if (folder / "_SUCCESS").exists():
        assert rows == ROWS
        assert len((folder / "_skipped.jsonl").read_text().splitlines()) == 1
        assert all(
            name.startswith(("part-", "_SUCCESS", "_skipped", "_ingest_manifest")) for name in os.listdir(folder)
        )


def test_twenty_kills_on_disk(source, tmp_path):
    rng, dest, kills = random.Random(0), tmp_path / "dest", 0
    options = {"on_error": "skip", "index": str(tmp_path / "index"), "engine": "local"}
    while kills < 20:
        before = stamps(dest)
        process = start_conversion(BLOCK, source, dest, rng.randint(1, 45), workers=rng.randint(1, 4), **options)
        process.join()
        assert process.exitcode in (0, -signal.SIGKILL)
        kills += process.exitcode != 0
        check_visible(dest)
        assert before.items() <= stamps(dest).items(), "a finished part was redone"

        # Every point is also followed by a run to the end, in a copy.
        copy = tmp_path / "copy"
        if dest.exists():
            shutil.copytree(dest, copy)
        summary = ingest.convert(source, copy, workers=rng.randint(1, 4), **options)
        assert (summary.rows_written, summary.rows_skipped, summary.parts_kept) == (759, 1, len(stamps(dest)))
        assert (copy / "_SUCCESS").exists()
        check_visible(copy)
        shutil.rmtree(copy)
        if process.exitcode == 0:
            shutil.rmtree(dest)


def test_kills_while_overwriting_never_mix_two_jobs(source, tmp_path):
    old = write_numbered(tmp_path / "old", [40])
    for point in range(2, 18, 3):
        ingest.convert(old, dest := tmp_path / f"dest-{point}", workers=2)
        options = {"on_error": "skip", "index": str(tmp_path / "index"), "engine": "local", "overwrite": True}
        start_conversion(BLOCK, source, dest, point, **options).join()
        if (dest / "_SUCCESS").exists():
            assert ds.dataset(dest).to_table()["id"].to_pylist() == list(range(40))
        assert ingest.convert(source, dest, **options).rows_written == 759
        check_visible(dest)


@pytest.mark.parametrize("kills", [2, pytest.param(20, marks=pytest.mark.slow)])
def test_kills_on_s3(source, s3, tmp_path, kills):
    rng, url = random.Random(kills), s3.upload(source, "source")
    options = {"on_error": "skip", "index": tmp_path / "index", "engine": "local"}
    ingest.convert(url, s3.url("unbroken"), workers=2, storage_options=s3.options, **options)
    writes = sum(request.is_write for request in s3.proxy.requests)
    for point in range(kills):
        # The points are spread over all of a run's writing requests, and the last one may or may not arrive.
        name, kill_at = f"dest-{point}", 1 + int((point + rng.random()) * writes / kills)
        killed_on_s3(s3, BLOCK, url, s3.url(name), kill_at, rng.choice([None, DROP_REQUEST]), workers=2, **options)
        check_visible(seen := s3.download(name, tmp_path / f"killed-{point}"))

        s3.proxy.reset()
        summary = ingest.convert(url, s3.url(name), workers=rng.randint(1, 4), storage_options=s3.options, **options)
        assert (summary.rows_written, summary.rows_skipped) == (759, 1)
        redone = {os.path.basename(each.path) for each in s3.proxy.requests if each.method == "POST"}
        assert not redone & set(stamps(seen))
        assert "_SUCCESS" in s3.names(name)
        check_visible(s3.download(name, tmp_path / f"finished-{point}"))
    assert s3.unfinished_uploads() == []


@pytest.mark.slow
def test_memory_is_flat_on_rows_of_a_megabyte(tmp_path):
    rng = random.Random(0)
    (tmp_path / "rows").write_bytes(framed(example(id=ints(n), blob=blobs(rng.randbytes(10**6))) for n in range(100)))
    script = """if True:
        import ingest, json, sys
        summary = ingest.convert([sys.argv[1]] * int(sys.argv[2]), sys.argv[3], workers=2, engine="local")
        peak = next(line for line in open("/proc/self/status") if line.startswith("VmHWM"))
        print(json.dumps([summary.rows_written, int(peak.split()[1]) << 10]))
    """
    if not os.path.exists("/proc/self/status"):
        pytest.skip("needs Linux")
    peaks = []
    for copies in (10, 30):
        command = [sys.executable, "-c", script, tmp_path / "rows", str(copies), tmp_path / "dest"]
        rows, peak = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
        assert rows == 100 * copies == ds.dataset(tmp_path / "dest").count_rows()
        peaks.append(peak)
        shutil.rmtree(tmp_path / "dest")
    assert peaks[1] < min(1.3 * peaks[0], 1 << 30)
