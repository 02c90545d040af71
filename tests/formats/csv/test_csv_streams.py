"""CSV has all that TFRecord has: compression, both engines, order, ranks, resuming, skipping and conversion."""

import csv
import io
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
from support.records import COMPRESSORS
from support.streams import check_resumes_at_every_step, column, rows, through_json

import ingest

ROWS = [{"id": n, "text": f'größe "{n}"\n{n};x', "x": n / 4 if n % 5 else None} for n in range(120)]
BAD = {17, 75}
GOOD_ROWS = [row for row in ROWS if row["id"] not in BAD]

pytestmark = pytest.mark.filterwarnings("ignore:.*mix only locally")


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def engine(request):
    if request.param == "ray":
        request.getfixturevalue("embedded_ray")
    return request.param


@pytest.fixture
def shards(save, block_bytes):
    """Writes `ROWS` as German Excel would, in a plain, a gzip, a zlib and a zstd file. Those in `bad` lack a cell."""
    block_bytes(128)

    def write(bad=(), encoding="utf-8-sig"):
        files = []
        for number, compression in enumerate([None, "gzip", "zlib", "zstd"]):
            writer = csv.writer(text := io.StringIO(newline=""), delimiter=";")
            writer.writerow(ROWS[0])
            for row in ROWS[30 * number : 30 * number + 30]:
                cells = [row["id"], row["text"], str(row["x"] or "").replace(".", ",")]
                writer.writerow(cells[:2] if row["id"] in bad else cells)
            files.append(COMPRESSORS[compression](text.getvalue().encode(encoding)))
        return save(*files)

    return write


def by_id(found):
    return sorted(found, key=lambda row: row["id"])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_each_engine_gives_the_rows_in_the_same_order(shards, engine, tmp_path, encoding):
    folder, options = shards(encoding=encoding), ingest.Csv(encoding=encoding)
    one_thread = ingest.stream(folder, format=options, workers=1, index=tmp_path / "own")
    with ingest.stream(folder, format=options, engine=engine, workers=2) as stream:
        assert rows(stream) == ROWS
        batches = list(stream.shuffle(seed=1, buffer="1KiB").batch(16))
    assert batches == list(one_thread.shuffle(seed=1, buffer="1KiB").batch(16))
    assert rows(batches) != ROWS == by_id(rows(batches))


@pytest.mark.parametrize("strided", [False, True])
def test_ranks_get_equal_shares_and_resume_on_fewer(shards, strided):
    folder = shards()

    def build(rank, world_size):
        return ingest.stream(folder).shuffle(buffer="1KiB").shard(rank, world_size, strided=strided).batch(6)

    seen = []
    for rank in range(4):
        batches = iter(stream := build(rank, 4))
        seen += rows([next(batches), next(batches)])
        state = through_json(stream.state_dict())
    for rank in range(3):
        (resumed := build(rank, 3)).load_state_dict(state)
        share = rows(resumed)
        assert len(share) == 24
        seen += share
    assert by_id(seen) == ROWS


@pytest.mark.parametrize("is_shuffled", [False, True])
def test_it_resumes_at_every_step_among_bad_rows(shards, is_shuffled):
    folder = shards(BAD)

    def build():
        stream = ingest.stream(folder, on_error="skip")
        return (stream.shuffle(seed=3, buffer="1KiB") if is_shuffled else stream).batch(25)

    assert by_id(row for batch in check_resumes_at_every_step(build) for row in batch) == GOOD_ROWS


def test_bad_rows_are_skipped_or_raised_with_their_lines(shards, engine):
    folder = shards(BAD)
    with ingest.stream(folder, engine=engine, workers=2, on_error="skip") as stream:
        assert rows(stream) == GOOD_ROWS
    assert [(Path(each.file).name, each.line) for each in stream.stats.skipped] == [
        ("part-0.csv", 36),
        ("part-2.csv", 32),
    ]
    seen = []
    with ingest.stream(folder, engine=engine, workers=2) as stream, pytest.raises(ingest.DataError, match="line 36"):
        for batch in stream:
            seen += column([batch])
    assert seen == list(range(17))


def test_conversion(shards, engine, tmp_path):
    ingest.convert(shards(BAD), tmp_path / "out", engine=engine, workers=2, on_error="skip")
    assert pq.read_table(tmp_path / "out").to_pylist() == GOOD_ROWS


def test_conversion_matches_shards_by_name(save, tmp_path):
    ingest.convert(save("id,x\n1,007\n", "X,ID\nb,2\n"), tmp_path / "out", engine="local")
    assert pq.read_table(tmp_path / "out").to_pydict() == {"id": [1, 2], "x": ["007", "b"]}


READ_PAST_A_QUOTE = """
import re, sys, ingest
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
before = peak()
stream = ingest.stream(sys.argv[1], on_error="skip", workers=1, limits=ingest.Limits(row_bytes=1 << 20))
print(sum(batch.num_rows for batch in stream), *(each.line for each in stream.stats.skipped), peak() - before)
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_an_unclosed_quote_costs_one_row_and_bounded_memory(save):
    megabyte = COMPRESSORS["gzip"]((b"1," + b"x" * 997 + b"\n") * 1000)
    folder = save(COMPRESSORS["gzip"](b"id,text\n" + b"1,x\n" * 20_000 + b'2,"open\n') + megabyte * 1000)
    done = subprocess.run([sys.executable, "-c", READ_PAST_A_QUOTE, folder], capture_output=True, check=True)
    count, line, growth = map(int, done.stdout.split())
    assert (count, line) == (1_020_000, 20_002)
    assert growth < 300_000_000, "the text after the quote is a gigabyte"
