import gzip
import random
import zlib

import pytest
from support.records import (
    COMPRESSORS,
    blobs,
    example,
    flipped,
    framed,
    header,
    ints,
    numbered,
    write,
    write_numbered,
)
from support.streams import column

import ingest
from ingest import native

pytestmark = pytest.mark.filterwarnings("ignore:.*mix only locally")

ID = {"id": "int64"}
TEN = framed(numbered(range(10)))
SIZE = len(TEN) // 10


def saved(tmp_path, data, name="data.tfrecord"):
    (tmp_path / name).write_bytes(data)
    return tmp_path / name


@pytest.fixture(params=["special", "portable"])
def instructions(request):
    in_use = native.use_special_instructions(request.param == "special")
    assert request.param == "special" or not in_use
    yield
    native.use_special_instructions(True)


def test_checksums_of_every_length_match_the_crc32c_library(tmp_path, instructions):
    rng = random.Random(0)
    records = [rng.randbytes(size) for size in [*range(1300), 4096, 100_003]]
    assert column(ingest.stream(write(tmp_path / "a", records), format="records"), "record") == records


@pytest.mark.parametrize("within", range(SIZE))
def test_a_flipped_bit_anywhere_in_a_record_loses_only_that_record(tmp_path, within, instructions):
    path = saved(tmp_path, flipped(TEN, 3 * SIZE + within, within % 8))
    delivered = []
    with pytest.raises(ingest.CorruptRecordError, match=f"data.tfrecord, offset {3 * SIZE}") as caught:
        for batch in ingest.stream(path).batch(1):
            delivered += column([batch])
    assert (delivered, caught.value.file, caught.value.offset) == ([0, 1, 2], str(path), 3 * SIZE)

    stream = ingest.stream(path, on_error="skip")
    assert column(stream) == sorted(column(stream.shuffle())) == [0, 1, 2, 4, 5, 6, 7, 8, 9]
    assert [(each.file, each.offset) for each in stream.stats.skipped] == [(str(path), 3 * SIZE)]


@pytest.mark.parametrize("within", [0, 5, 9])
def test_a_damaged_first_header_is_still_found_to_be_tfrecord(tmp_path, within):
    assert column(ingest.stream(saved(tmp_path, flipped(TEN, within), "a"), on_error="skip")) == list(range(1, 10))


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.thorough
def test_a_file_cut_anywhere_is_an_error(tmp_path, compression):
    whole = COMPRESSORS[compression](TEN)
    for size in range(1, len(whole)):
        if compression is None and size % SIZE == 0:
            continue
        path = saved(tmp_path, whole[:size], f"{size}.tfrecord")
        for stream in ingest.stream(path, ID), ingest.stream(path, ID).shuffle():
            with pytest.raises(ingest.CorruptRecordError, match="cut short"):
                list(stream)
        with pytest.raises(ingest.CorruptRecordError):
            ingest.stream(path, ID).count()
        skipping = ingest.stream(path, ID, on_error="skip")
        assert (ids := column(skipping)) == list(range(len(ids)))
        assert len(skipping.stats.skipped) == 1


@pytest.mark.parametrize("rows", [10, 60_000])
@pytest.mark.thorough
def test_a_wrong_gzip_checksum_is_reported_and_loses_no_record(tmp_path, rows):
    data = gzip.compress(framed(numbered(range(rows), padding=20)), 1)
    path = saved(tmp_path, flipped(data, len(data) - 6))
    with pytest.raises(ingest.CorruptRecordError, match="gzip stream is damaged"):
        list(ingest.stream(path))
    stream = ingest.stream(path, on_error="skip")
    assert column(stream) == sorted(column(stream.shuffle())) == list(range(rows))
    assert len(stream.stats.skipped) == 1


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_an_absurd_length_is_refused(tmp_path, compression):
    path = saved(tmp_path, COMPRESSORS[compression](TEN[:SIZE] + header(2**60) + TEN[SIZE:]))
    with pytest.raises(ingest.CorruptRecordError, match=f"claims {2**60} bytes"):
        list(ingest.stream(path))
    assert column(ingest.stream(path, on_error="skip")) == list(range(10))


def test_compression_is_found_per_file_by_content(tmp_path):
    parts = [framed(numbered(range(start, start + 5))) for start in range(0, 45, 5)]
    zstd = COMPRESSORS["zstd"]
    files = {
        "a": gzip.compress(parts[0]),
        "b.tfrecord": gzip.compress(parts[1]) + bytes(100),
        "c.gz": parts[2],
        "d": zlib.compress(parts[3], 0),
        "e": zstd(parts[4]) + zstd(parts[5]),
        "f": gzip.compress(parts[6][:7]) + gzip.compress(b"") + gzip.compress(parts[6][7:] + parts[7]),
        "g": b"\x50\x2a\x4d\x18\x01\0\0\0x" + zstd(parts[8]),
    }
    for name, data in files.items():
        saved(tmp_path, data, name)
    assert column(ingest.stream(tmp_path)) == sorted(column(ingest.stream(tmp_path).shuffle())) == list(range(45))


@pytest.mark.parametrize("size", [35_615, 0x088B1F, 0x9C78, 0x0178])
def test_a_length_that_spells_a_magic_number_is_plain(tmp_path, size):
    path = write(tmp_path / "a", [bytes(size), b"next"])
    assert column(ingest.stream(path, format="records"), "record") == [bytes(size), b"next"]


def test_empty_files_give_no_rows_and_leave_the_schema_alone(tmp_path):
    for number, compression in enumerate(COMPRESSORS):
        write(tmp_path / f"a{number}", [], compression)
    assert list(ingest.stream(tmp_path)) == list(ingest.stream(tmp_path).shuffle().batch(2)) == []
    assert ingest.stream(tmp_path, ID).to_table().schema.names == ["id"]
    write(tmp_path / "b", numbered(range(3)))
    stream = ingest.stream(tmp_path)
    assert column(stream) == sorted(column(stream.shuffle())) == [0, 1, 2]
    assert stream.schema == ingest.stream(tmp_path / "b").schema


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize("block", [16, 100, 1000])
@pytest.mark.parametrize("workers", [1, 3])
def test_large_and_nested_records_are_each_read_once(tmp_path, block_bytes, block, workers, compression):
    block_bytes(block)
    inner = [framed(numbered(range(1000, 1000 + count))) for count in (0, 1, 90, 3, 400, 0, 0, 50)]
    path = write(tmp_path / "a", [example(id=ints(n), file=blobs(data)) for n, data in enumerate(inner)], compression)
    stream = ingest.stream(path, workers=workers)
    assert list(stream.schema) == ["file", "id"]
    assert column(stream, "file") == inner
    assert sorted(column(stream.shuffle(buffer="2KiB"))) == list(range(8)) == column(stream)


@pytest.mark.parametrize("damage", [lambda d, at: flipped(d, at + 1), lambda d, at: d[:at] + bytes(12) + d[at + 12 :]])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_damaged_header_does_not_expose_the_records_inside(tmp_path, damage, place):
    inner = framed(numbered(range(100, 120)))
    records = [example(id=ints(n), files=blobs(inner, inner)) for n in range(3)]
    stream = ingest.stream(saved(tmp_path, damage(framed(records), len(framed(records[:place])))), on_error="skip")
    assert column(stream) == sorted(column(stream.shuffle())) == [n for n in range(3) if n != place]
    assert len(stream.stats.skipped) == 1


@pytest.mark.parametrize("seed", range(40))
def test_damage_reads_the_same_however_the_file_is_cut_up(tmp_path, block_bytes, seed):
    rng = random.Random(seed)
    records = [bytes([n]) + rng.randbytes(rng.choice([0, 5, 60, 900])) for n in range(60)]
    data = framed(records)
    for _ in range(rng.randint(1, 6)):
        at, size = rng.randrange(len(data)), rng.choice([1, 20, 700])
        data = data[:at] + rng.choice([b"", bytes(size), rng.randbytes(size)]) + data[at + size :]
    path = saved(tmp_path, COMPRESSORS[rng.choice([None, "gzip"])](data))
    whole = ingest.stream(path, format="records", on_error="skip")
    expected = column(whole, "record")
    assert set(expected) <= set(records) and len(expected) > 20 and whole.stats.skipped

    block_bytes(rng.choice([17, 64, 500]))
    stream = ingest.stream(path, format="records", on_error="skip")
    assert column(stream, "record") == expected
    assert stream.stats.skipped == whole.stats.skipped
    shuffled = stream.shuffle(buffer="1KiB")
    assert sorted(column(shuffled, "record")) == expected
    assert set(shuffled.stats.skipped) == set(whole.stats.skipped)


def test_max_errors_caps_the_skipped_records(tmp_path, caplog):
    path = saved(tmp_path, flipped(flipped(TEN, SIZE + 14), 5 * SIZE + 14))
    stream = ingest.stream(path, on_error="skip", max_errors=2)
    assert len(column(stream)) == len(column(stream)) == 8
    assert [f"offset {n * SIZE}" in message for n, message in zip((1, 5), caplog.messages, strict=True)] == [True] * 2
    with pytest.raises(ingest.CorruptRecordError, match=f"offset {5 * SIZE}.*max_errors=1"):
        list(ingest.stream(path, on_error="skip", max_errors=1))


@pytest.mark.parametrize("compression", [None, "zstd", [None, "gzip"]])
def test_batches_do_not_depend_on_the_workers(tmp_path, block_bytes, compression):
    block_bytes(256)
    write_numbered(tmp_path, [700, 0, 3, 3, 90, 1], compression)
    for chain in lambda s: s, lambda s: s.batch(7), lambda s: s.shuffle(buffer="4KiB").batch(7):
        first, *others = (list(chain(ingest.stream(tmp_path, workers=count))) for count in (1, 2, 3))
        assert others == [first, first]
        assert sorted(column(first)) == list(range(797))


@pytest.mark.parametrize("block", [16, 1 << 20])
def test_damage_after_a_record_with_a_damaged_header_and_records_inside(tmp_path, block_bytes, block):
    """Found by fuzzing: where the outer record ends must not depend on whether the data goes on after it."""
    block_bytes(block)
    inner = framed([b"inner"])
    outer = flipped(framed([inner + header(4) + b"last"]), 9)
    path = saved(tmp_path, outer + flipped(framed([b"lost"]), 13) + framed([b"kept"]))
    stream = ingest.stream(path, format="records", on_error="skip")
    assert column(stream, "record") == column(stream.shuffle(buffer="1B"), "record") == [b"kept"]
    assert [each.offset for each in stream.stats.skipped] == [0, len(outer)]
