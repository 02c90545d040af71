import itertools
import os
import subprocess
import sys

import pytest
from support.counting import bytes_read, files_in, needs_io_counts, size_of
from support.records import framed, numbered, write, write_numbered
from support.streams import column

import ingest

ID = {"id": "int64"}

pytestmark = needs_io_counts


@pytest.fixture
def data(tmp_path, block_bytes):
    """4 MB in 8 files, which is 42 windows of `BUFFER`."""
    block_bytes(4096)
    return write_numbered(tmp_path / "data", [500] * 8, padding=1000)


BUFFER = 100_000


def test_ranks_together_read_the_data_little_more_than_once(data):
    def build(rank):
        return ingest.stream(data).shuffle(buffer=f"{BUFFER}B").shard(rank, 8).batch(10)

    list(build(0))
    assert size_of(data) >= 40 * BUFFER
    ranks = [build(rank) for rank in range(8)]
    read = bytes_read(lambda: [list(each) for each in ranks]) / size_of(data)
    print(f"8 ranks read {read:.2f} times the data")
    assert 1 <= read < 1.3


@pytest.mark.parametrize("steps", range(357, 367))
@pytest.mark.thorough
def test_a_late_resume_reads_at_most_three_windows(data, steps):
    def build():
        return ingest.stream(data, ID).shuffle(buffer=f"{BUFFER}B").batch(10)

    saving, resumed = build(), build()
    list(itertools.islice(saving, steps))
    resumed.load_state_dict(saving.state_dict())
    # A window may be a block larger than the buffer, and the index is read too.
    assert bytes_read(lambda: next(iter(resumed))) <= 3.3 * BUFFER


def test_file_order_needs_no_survey_and_nothing_is_written_beside_the_data(data):
    before = files_in(data)
    assert bytes_read(lambda: list(ingest.stream(data, ID).batch(5).take(2))) < size_of(data) / 4
    list(ingest.stream(data, ID).batch(100))
    assert files_in(os.environ["XDG_CACHE_HOME"]) == []
    assert ingest.stream(data, ID).count() == 4000
    assert files_in(os.environ["XDG_CACHE_HOME"]) and files_in(data) == before


def test_only_new_and_changed_files_are_surveyed_again(data, tmp_path):
    index = tmp_path / "index"
    ingest.stream(data, ID, index=index).count()
    write(data / "part-003", numbered(range(7)))
    write(data / "part-100", numbered(range(2)))
    stream = ingest.stream(data, ID, index=index)
    assert bytes_read(stream.count) < size_of(data) / 100
    assert stream.count() == 3509
    assert files_in(os.environ["XDG_CACHE_HOME"]) == []


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[: len(d) // 2], lambda d: d[:-9] + b"\7" + d[-8:]])
def test_a_damaged_index_is_rebuilt(data, tmp_path, damage):
    expected = column(ingest.stream(data, index=tmp_path / "index").shuffle())
    whole = {path: path.read_bytes() for path in files_in(tmp_path / "index")}
    for path, content in whole.items():
        path.write_bytes(damage(content))
    assert column(ingest.stream(data, index=tmp_path / "index").shuffle()) == expected
    assert {path: path.read_bytes() for path in files_in(tmp_path / "index")} == whole


def test_an_unwritable_index_costs_one_warning(data, tmp_path):
    (tmp_path / "file").touch()
    with pytest.warns(ingest.IngestWarning, match="index cannot be written") as caught:
        assert len(column(ingest.stream(data, index=tmp_path / "file" / "index").shuffle())) == 4000
    assert len(caught) == 1


def test_an_index_among_the_data_is_not_data(data):
    assert [ingest.stream(data, index=data / "index").count() for _ in range(2)] == [4000, 4000]


@pytest.mark.parametrize("chain", [lambda s: s, lambda s: s.shuffle(buffer=f"{BUFFER}B")])
@pytest.mark.parametrize("change", [lambda d: d[:-2000], lambda d: d + d, lambda d: d[::-1]])
def test_a_file_that_changes_under_a_stream_is_an_error(data, chain, change):
    batches = iter(chain(ingest.stream(data, ID, on_error="skip")).batch(10))
    next(batches)
    (data / "part-007").write_bytes(change((data / "part-007").read_bytes()))
    with pytest.raises(ingest.StorageError, match="part-007 changed"):
        list(batches)


def test_a_change_that_keeps_size_and_time_is_noticed_and_mended(tmp_path):
    path = write(tmp_path / "a", numbered(range(10)))
    assert ingest.stream(path, format="records").count() == 10
    before = path.stat()
    path.write_bytes(framed([bytes(before.st_size - 16)]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ingest.StorageError, match="changed after it was surveyed"):
        list(ingest.stream(path, format="records").shuffle())
    assert ingest.stream(path, format="records").shuffle().to_table().num_rows == 1


@pytest.mark.thorough
def test_eight_ranks_that_start_at_once_share_an_index(tmp_path):
    data = write_numbered(tmp_path / "data", [40] * 24, [None, "gzip"])
    program = f"""
import ingest
stream = ingest.stream({str(data)!r}, index={str(tmp_path / "index")!r}).shuffle().shard()
print(*stream.to_table()["id"].to_pylist())
"""
    ranks = [
        subprocess.Popen(
            [sys.executable, "-W", "error::UserWarning", "-c", program],
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "8"},
            stdout=subprocess.PIPE,
        )
        for rank in range(8)
    ]
    rows = [int(row) for rank in ranks for row in rank.communicate()[0].split()]
    assert rows == column(ingest.stream(data).shuffle(seed=0))
    assert not [path for path in files_in(tmp_path / "index") if path.suffix == ".tmp"]
