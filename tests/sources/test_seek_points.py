"""A rank or a resume starts near its place in a large gzip file."""

import gzip
import os
import shutil
import zlib

import numpy as np
import pytest
from isal import igzip
from support.counting import bytes_fetched, bytes_read, needs_io_counts, size_of
from support.records import flipped, framed
from support.streams import column

import ingest
from ingest.formats.compression import inflate
from ingest.formats.seek_points import PointFinder, last_point_before

pytestmark = needs_io_counts
ROWS = 48_000


def texts(count):
    """Lines of 400 bytes, which compress to about half and refer back to one another."""
    words = np.random.default_rng(0).integers(97, 123, (3000, 5), np.uint8)
    return words[np.random.default_rng(1).integers(0, 3000, (count, 80))].reshape(count, -1)


def in_members(data, size):
    return b"".join(igzip.compress(data[at : at + size], 1) + bytes(at % 3) for at in range(0, len(data), size))


def flushed(data):
    deflater = zlib.compressobj(1, wbits=31)
    parts = (
        deflater.compress(data[at : at + 50_000]) + deflater.flush(zlib.Z_SYNC_FLUSH)
        for at in range(0, len(data), 50_000)
    )
    return b"".join(parts) + deflater.flush()


WRITERS = {
    "zlib": lambda data: gzip.compress(data, 1),
    "isal": lambda data: igzip.compress(data, 2),
    "stored": lambda data: gzip.compress(data, 0),
    "stored, of deflate data": lambda data: gzip.compress(zlib.compress(data, 1), 0),
    "flushed": flushed,
    "small members": lambda data: in_members(data, 65_000),
    "large members": lambda data: gzip.compress(data[:900_000], 1) + gzip.compress(data[900_000:], 1),
}


@pytest.mark.parametrize("writer", WRITERS.values(), ids=WRITERS)
def test_inflating_from_each_point_gives_what_zlib_gives(writer, monkeypatch):
    monkeypatch.setattr("ingest.formats.seek_points._STORED_BYTES_PER_POINT_BYTE", 1)
    stored = writer(texts(9000).tobytes())
    content, finder = gzip.decompress(stored), PointFinder(len(stored), 100_000)
    assert b"".join(inflate(lambda: iter([stored]), "gzip", finder=finder)) == content
    points = {last_point_before(bytes(finder.encoded), at) for at in range(0, len(content), 100_000)} - {None}
    assert len(points) >= 3
    for point in points:
        rest = stored[point.bit // 8 :]
        assert b"".join(inflate(lambda: iter([rest[:-5], rest[-5:]]), "gzip", point=point)) == content[point.offset :]  # noqa: B023


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """About 10 MB each."""
    folder, lines = tmp_path_factory.mktemp("gzip"), list(map(bytes, texts(ROWS)))
    table = b"id,text\n" + b"".join(b"%d,%s\n" % each for each in enumerate(lines))
    (folder / "csv").write_bytes(gzip.compress(table, 1))
    (folder / "members").write_bytes(in_members(table, 200_000))
    (folder / "records").write_bytes(gzip.compress(framed(lines), 1))
    return folder


def rows(path, **options):
    read_as = {"format": "records"} if str(path).endswith("records") else {"schema": {"id": "int64"}, "format": "csv"}
    return ingest.stream(path, workers=2, **read_as, **options)


@pytest.mark.filterwarnings("ignore:.*mix only locally")
@pytest.mark.parametrize(
    "name", ["csv", *(pytest.param(each, marks=pytest.mark.thorough) for each in ("members", "records"))]
)
def test_the_last_of_eight_ranks_reads_under_a_quarter(files, tmp_path, name):
    path, index = files / name, tmp_path / "index"
    assert rows(path, index=index).count() == ROWS
    assert 0 < size_of(index) < path.stat().st_size / 100

    def last_rank():
        return rows(path, index=index).shuffle(buffer="1MiB").shard(7, 8).batch(50)

    stream = last_rank()
    assert bytes_read(lambda: next(iter(stream))) < path.stat().st_size / 4
    with_points = stream.to_table()
    shutil.rmtree(index / "_seeks")  # That leaves the index that the first release wrote.
    assert last_rank().to_table() == with_points


@pytest.mark.thorough
def test_a_load_that_finds_no_inflater_does_not_begin_at_the_start(files, tmp_path, monkeypatch):
    """That happens where an actor has died, and in a pass that is being closed."""
    assert rows(files / "csv", index=tmp_path).count() == ROWS
    monkeypatch.setattr("ingest.sources.reader.MOST_PARKED", 0)
    stream = rows(files / "csv", index=tmp_path).shuffle(buffer="1MiB").shard(7, 8).batch(50)
    assert bytes_read(lambda: list(stream)) < (files / "csv").stat().st_size


@pytest.mark.slow
def test_the_same_from_s3_and_for_a_resume(files, s3):
    s3.put("records", (files / "records").read_bytes())
    saving, resumed = (rows(s3.url("records"), storage_options=s3.options).batch(500) for _ in range(2))
    assert saving.count() == ROWS // 500
    saved = [(batch, saving.state_dict()) for batch in saving]
    resumed.load_state_dict(saved[-4][1])
    batches = []
    assert bytes_fetched(s3, lambda: batches.extend(resumed)) < (files / "records").stat().st_size / 4
    assert batches == [batch for batch, _ in saved[-3:]]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-3000], pytest.param(lambda data: flipped(data, len(data) - 6), marks=pytest.mark.thorough)],
)
def test_a_cut_or_damaged_file_is_still_an_error_for_the_last_rank(files, tmp_path, damage):
    (path := tmp_path / "csv").write_bytes(damage((files / "csv").read_bytes()))
    with pytest.raises(ingest.DataError, match="gzip stream"):
        column(rows(path).shard(7, 8, remainder="keep").batch(999))


@pytest.mark.thorough
def test_damage_after_the_survey_fails_the_checksum(files, tmp_path):
    (path := tmp_path / "csv").write_bytes(data := (files / "csv").read_bytes())
    rows(path).count()
    before = path.stat()
    path.write_bytes(flipped(data, len(data) - 6))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(ingest.StorageError, match="changed after it was surveyed"):
        column(rows(path).shard(7, 8).batch(999))
