"""Large records in the page cache are read only as they are decoded, and straight into their column."""

import os
import random
import resource

import pytest
from support import oracle
from support.counting import bytes_read, needs_io_counts, size_of
from support.records import blobs, entry, example, field, flipped, ints, write

import ingest

LARGE = 40_000
SCHEMA = {
    "id": "int64",
    "picture": ingest.Fixed("binary", default=b"none"),
    "note": ingest.Fixed("binary", default=b""),
}


def surveyed(folder, schema=SCHEMA, **options):
    """A new stream that finds the survey in the index, as all but the first do."""
    ingest.stream(folder, format="records").count()
    return ingest.stream(folder, schema, **options)


def rows_of(stream):
    return sorted((row for batch in stream for row in batch.to_pylist()), key=lambda row: row["id"])


def write_alike(folder, files=4, rows=12):
    rng = random.Random(0)
    records = [example(id=ints(n), picture=blobs(rng.randbytes(LARGE))) for n in range(files * rows)]
    for number in range(files):
        write(folder / f"part-{number}", records[number * rows :][:rows])
    return records


def damage_unnoticed(path, offset):
    """The file keeps its size and time, so its survey still counts as current."""
    before = path.stat()
    path.write_bytes(flipped(path.read_bytes(), offset))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def expected(records):
    parsed = [oracle.parse(record)[0] for record in records]
    defaults = {"picture": [b"none"], "note": [b""]}
    return [{name: (each.get(name) or (0, defaults[name]))[1][0] for name in SCHEMA} for each in parsed]


def any_layout(rng, number):
    """An Example whose large value may lie anywhere, be absent, be replaced or be given in two parts."""
    large, note = blobs(rng.randbytes(rng.randint(LARGE, 2 * LARGE))), blobs(rng.randbytes(rng.choice([0, 5, 300])))
    entries = rng.choice(
        [
            [entry("picture", large)],
            [entry("picture", large), entry("note", note)],
            [entry("note", note), entry("picture", large)],
            [entry("note", large), entry("picture", note)],
            [entry("note", large)],
            [entry("unread", large)],
            [entry("picture", large), entry("picture", note)],
            [entry("picture", note), entry("picture", large)],
            [field(1, field(1, b"picture") + field(2, blobs()) + field(2, large))],
            [field(1, field(2, large) + field(1, b"picture"))],
            [entry("picture", note)],
        ]
    )
    entries.insert(rng.randrange(len(entries) + 1), entry("id", ints(number)))
    return field(1, b"".join(entries))


@pytest.mark.parametrize("seed", range(4))
def test_any_layout_gives_protobufs_values(tmp_path, seed):
    # Runs of one layout come between changes of layout, since each record's place is guessed from the one before.
    rng, records = random.Random(seed), []
    while len(records) < 150:
        layout = rng.random()
        records += [any_layout(random.Random(layout), len(records) + n) for n in range(rng.randint(1, 4))]
    write(tmp_path / "large", records[:100])
    write(tmp_path / "more", records[100:])
    for chain in (lambda stream: stream.shard(0, 1), lambda stream: stream.shuffle(seed=seed)):
        assert rows_of(chain(surveyed(tmp_path)).batch(50)) == expected(records)


def test_a_row_that_does_not_fit_spoils_no_neighbour(tmp_path):
    rng = random.Random(0)
    values = [[rng.randbytes(LARGE)] + [b"more"] * (n % 7 == 3) for n in range(30)]
    records = [example(picture=blobs(*each), id=ints(*[n] * (1 + (n % 5 == 2)))) for n, each in enumerate(values)]
    stream = surveyed(write(tmp_path / "a", records), on_error="skip").shard(0, 1, remainder="keep").batch(30)
    assert rows_of(stream) == expected(each for n, each in enumerate(records) if n % 7 != 3 and n % 5 != 2)


def test_a_window_may_mix_large_small_and_compressed_records(tmp_path, block_bytes):
    block_bytes(64 << 10)
    records = write_alike(tmp_path, rows=30)
    for name, compression, size, count in ("part-1a", None, 900, 3000), ("part-2a", "gzip", LARGE, 20):
        more = [example(id=ints(len(records) + n), picture=blobs(bytes([n % 256]) * size)) for n in range(count)]
        write(tmp_path / name, more, compression)
        records += more
    assert rows_of(surveyed(tmp_path).shuffle().batch(64)) == expected(records)
    whole = surveyed(tmp_path, None, format="records").shuffle().to_table()
    assert sorted(whole["record"].to_pylist()) == sorted(records)


def test_origin_leads_to_the_record(tmp_path):
    records = write_alike(tmp_path)
    for row in rows_of(surveyed(tmp_path, origin=True).shuffle()):
        with open(row["origin_file"], "rb") as file:
            file.seek(row["origin_offset"] + 12)
            assert file.read(len(records[row["id"]])) == records[row["id"]]


def test_damage_since_the_survey_is_found_and_costs_one_row(tmp_path):
    records = write_alike(tmp_path)
    raising, skipping = surveyed(tmp_path).shuffle(), surveyed(tmp_path, on_error="skip").shuffle()
    path, offset = tmp_path / "part-0", 2 * (len(records[0]) + 16)
    damage_unnoticed(path, offset + LARGE // 2)
    with pytest.raises(ingest.CorruptRecordError, match="fail their checksum") as caught:
        list(raising)
    assert (caught.value.file, caught.value.offset) == (str(path), offset)
    assert rows_of(skipping) == expected(records[:2] + records[3:])


@pytest.mark.parametrize("change", ["other rows", "cut", "removed"])
def test_a_file_that_changes_in_mid_window_gives_no_wrong_row(tmp_path, change):
    records = write_alike(tmp_path, rows=50)
    # The function holds the workers back, so most rows of the window are still unread after the first batch.
    batches = iter(surveyed(tmp_path, workers=1).shuffle().map(lambda row: row).batch(2))
    delivered = [next(batches)]
    path = tmp_path / "part-2"
    if change == "other rows":
        write(path, [example(id=ints(n), picture=blobs(bytes(LARGE))) for n in range(100, 150)])
    else:
        os.truncate(path, 5 * LARGE) if change == "cut" else path.unlink()
    try:
        delivered.extend(batches)
    except ingest.StorageError as error:
        assert "part-2" in str(error)
    else:
        assert len(delivered) == 100
    right = expected(records)
    assert all(row == right[row["id"]] for row in rows_of(delivered))


def test_many_files_need_few_descriptors(tmp_path):
    records = write_alike(tmp_path, files=100, rows=1)
    stream, limits = surveyed(tmp_path).shuffle().batch(200), resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(map(int, os.listdir("/dev/fd"))) + 40, limits[1]))
    try:
        assert rows_of(stream) == expected(records)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_no_file_is_left_open(tmp_path, is_damaged):
    records = write_alike(tmp_path, files=10)
    stream = surveyed(tmp_path, on_error="skip").shuffle()
    if is_damaged:
        damage_unnoticed(tmp_path / "part-0", LARGE // 2)
    assert rows_of([stream.to_table()]) == expected(records[is_damaged:])
    opened = [os.path.realpath(f"/dev/fd/{number}") for number in os.listdir("/dev/fd")]
    assert not [path for path in opened if path.startswith(str(tmp_path / "part-"))]


@needs_io_counts
def test_a_strided_rank_reads_only_its_rows_from_the_cache_and_whole_blocks_from_the_disk(tmp_path):
    records = write_alike(tmp_path, rows=50)
    stream = surveyed(tmp_path).shuffle().shard(3, 8, strided=True).batch(5)

    def is_cached(path):
        with open(path, "rb") as file:
            try:
                return bool(os.preadv(file.fileno(), [bytearray(1)], LARGE * 20, os.RWF_NOWAIT))
            except BlockingIOError:
                return False
            except OSError:
                pytest.skip("this file system cannot tell what is in the page cache")

    assert is_cached(tmp_path / "part-0")
    cached = []
    assert bytes_read(lambda: cached.extend(stream.epoch(0))) < size_of(tmp_path) / 5
    for path in tmp_path.iterdir():
        with open(path, "rb") as file:
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    if is_cached(tmp_path / "part-3"):
        pytest.skip("this file system keeps its files in memory")
    from_disk = []
    assert bytes_read(lambda: from_disk.extend(stream.epoch(0))) > size_of(tmp_path) / 2
    assert from_disk == cached
    assert all(row == expected([records[row["id"]]])[0] for row in rows_of(cached))
