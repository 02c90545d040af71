"""gzip headers, bzip2, xz and zip archives."""

import bz2
import gzip
import io
import lzma
import random
import re
import struct
import zipfile
import zlib

import pyarrow.parquet as pq
import pytest
from support.records import flipped, framed, numbered
from support.streams import check_resumes_at_every_step, column

import ingest
from ingest import storage
from ingest.formats.compression import inflate

pytestmark = pytest.mark.filterwarnings("ignore:.*mix only locally")

TABLE = b"id,name\n" + b"".join(b"%d,n%d\n" % (n, n) for n in range(30))


class Unseekable(io.BytesIO):
    """zipfile cannot go back in it to write a member's sizes, so it writes a data descriptor."""

    def seek(self, *_):
        raise OSError


def zipped(files, method=zipfile.ZIP_DEFLATED, sink=io.BytesIO, zip64=False, level=None):
    with zipfile.ZipFile(data := sink(), "w", method, compresslevel=level) as archive:
        for name, content in files.items():
            with archive.open(name, "w", force_zip64=zip64) as member:
                member.write(content)
    return data.getvalue()


CLUTTER = {"d/": b"", "__MACOSX/d/._t.csv": b"\0\5", "d/.DS_Store": b"\0", "d/README.md": b"# a", "LICENSE": b"CC0"}
PACKERS = {
    "bzip2": bz2.compress,
    "bzip2 streams": lambda data: bz2.compress(data[:25]) + bz2.compress(b"") + bz2.compress(data[25:]),
    "xz": lambda data: lzma.compress(data, preset=0),
    "xz streams": lambda data: lzma.compress(data[:25], preset=0) + bytes(8) + lzma.compress(data[25:], preset=0),
    "zip": lambda data: zipped({"t": data}),
    "zip stored": lambda data: zipped({"t": data}, zipfile.ZIP_STORED, Unseekable),
    "zip64": lambda data: zipped({"t": data}, sink=Unseekable, zip64=True),
    "zip bzip2": lambda data: zipped({"_t": data}, zipfile.ZIP_BZIP2),
    "zip from a Mac": lambda data: zipped(CLUTTER | {"d/t.csv": data, "d/z.md5": b"0"}),
}


def saved(folder, data, name="data"):
    (folder / name).write_bytes(data)
    return folder / name


def gzip_member(data, flags):
    header = b"\x1f\x8b\x08" + bytes([flags]) + bytes(6)
    header += b"\6\0AB\2\0\0x" * bool(flags & 4) + b"a.csv\0" * bool(flags & 8) + b"note\0" * bool(flags & 16)
    header += struct.pack("<H", zlib.crc32(header) & 0xFFFF) * bool(flags & 2)
    return header + gzip.compress(data)[10:]


@pytest.mark.parametrize("flags", range(0, 32, 2))
def test_a_gzip_file_may_be_split_anywhere_between_reads(flags):
    whole = gzip_member(b"one", flags) + gzip_member(b"two", flags)
    splits = [[whole[:at], whole[at:]] for at in range(len(whole))] + [[bytes([byte]) for byte in whole]]
    for parts in splits:
        assert b"".join(inflate(parts.__iter__, "gzip")) == gzip.decompress(whole) == b"onetwo"


@pytest.mark.parametrize(("flags", "start"), [(2, 262_139), (12, 262_132), (24, 262_126)])
def test_a_gzip_header_across_the_first_read(tmp_path, flags, start):
    path = saved(tmp_path, gzip.compress(b"first\n").ljust(start, b"\0") + gzip_member(b"second\n", flags))
    assert column(ingest.stream(path, format="text"), "line") == ["first", "second"]


@pytest.mark.parametrize("packer", PACKERS)
def test_each_format_is_read_and_shuffled_as_if_it_were_gzip(tmp_path, block_bytes, packer):
    block_bytes(64)
    for number, (data, format) in enumerate([(TABLE, None), (framed(numbered(range(30))), None), (TABLE, "text")]):
        ours = ingest.stream(saved(tmp_path, PACKERS[packer](data), f"a{number}"), format=format)
        theirs = ingest.stream(saved(tmp_path, gzip.compress(data), f"b{number}"), format=format)
        assert ours.to_table() == theirs.to_table()
        assert ours.shuffle(seed=1).to_table() == theirs.shuffle(seed=1).to_table() != ours.to_table()


@pytest.mark.parametrize("packer", ["bzip2", "xz", "zip"])
def test_resuming_and_converting(tmp_path, block_bytes, packer):
    block_bytes(64)
    path = saved(tmp_path, PACKERS[packer](TABLE))
    check_resumes_at_every_step(lambda: ingest.stream(path).shuffle().batch(12))
    ingest.convert(path, tmp_path / "out", engine="local")
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == list(range(30))


def test_a_zip_of_many_reads_whose_deflate_data_starts_with_a_zero(tmp_path):
    records = [random.Random(n).randbytes(100_000) for n in range(15)]
    path = saved(tmp_path, zipped({"README": bytes(300_000), "t": framed(records)}, level=0))
    assert column(ingest.stream(path, format="records"), "record") == records


@pytest.mark.parametrize("packer", ["bzip2", "xz", "zip", "zip stored"])
def test_a_cut_file_is_an_error(tmp_path, packer):
    whole = PACKERS[packer](TABLE)
    for size in (3, 12, len(whole) // 2, len(whole) - 1):
        path = saved(tmp_path, whole[:size], f"{size}.csv.packed")
        for format in (None, "text"):
            with pytest.raises(ingest.CorruptRecordError, match="cut short"):
                list(ingest.stream(path, format=format))


def test_a_cut_first_file_does_not_decide_the_format(tmp_path):
    saved(tmp_path, bz2.compress(TABLE)[:50], "a")
    saved(tmp_path, bz2.compress(TABLE), "b")
    stream = ingest.stream(tmp_path, on_error="skip")
    assert column(stream) == list(range(30))
    assert len(stream.stats.skipped) == 1


def test_a_changed_byte_in_a_stored_zip_is_an_error(tmp_path):
    path = saved(tmp_path, PACKERS["zip stored"](TABLE).replace(b"n17", b"n71"))
    with pytest.raises(ingest.CorruptRecordError, match="checksum"):
        list(ingest.stream(path))


def test_no_row_of_a_damaged_bzip2_block_is_delivered(tmp_path):
    # The twelfth byte of a stream is in the checksum of its first block.
    path = saved(tmp_path, bz2.compress(b"good\n") + flipped(bz2.compress(b"doubtful\n" * 999), 11))
    assert column(ingest.stream(path, format="text", on_error="skip"), "line") == ["good"]


def test_xz_history_is_limited(tmp_path):
    path = saved(tmp_path, lzma.compress(framed(numbered(range(3))), preset=1))
    with pytest.raises(ingest.CorruptRecordError, match=r"history .* \(Limits.decompressed_bytes\)"):
        list(ingest.stream(path, limits=ingest.Limits(decompressed_bytes=100_000)))


def test_a_zip_of_several_files_shows_how_to_read_one(tmp_path):
    path = saved(tmp_path, zipped(CLUTTER | {"d/train.csv": TABLE, "test.csv": b"id\n1\n"}), "all.zip")
    with pytest.raises(ingest.DataError, match=r"2 files \(d/train.csv, test.csv\)") as caught:
        ingest.stream(path, on_error="skip")
    assert column(ingest.stream(re.search('as in "(.*)"', str(caught.value))[1])) == list(range(30))


def with_field(archive, offset, value):
    at = archive.rindex(b"PK\1\2") + offset
    return archive[:at] + bytes([value]) + archive[at + 1 :]


REFUSED = {
    "holds no file": zipped({"d/": b""}),
    "password": with_field(zipped({"t": TABLE}), 8, 1),
    "Deflate64": with_field(zipped({"t": TABLE}), 10, 9),
    "OpenDocument": zipped({"mimetype": b"", "content.xml": b""}),
    "Parquet file.*unpack": zipped({"t.parquet": b"PAR1\x15\x04"}),
    "compressed twice": zipped({"t.bz2": bz2.compress(TABLE)}),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_zip_that_cannot_be_read_says_why(tmp_path, words):
    with pytest.raises(ingest.DataError, match=words):
        ingest.stream(saved(tmp_path, REFUSED[words]))


def test_a_failure_of_storage_in_a_zip_directory_is_not_skipped(tmp_path, monkeypatch):
    path = saved(tmp_path, zipped({f"_{n:0200}": b"" for n in range(400)} | {"t": TABLE}))
    read, directory = storage.read, path.read_bytes().index(b"PK\1\2")

    def failing(file, offset, size):
        if offset == directory:
            raise ingest.StorageError("the disk is gone")
        return read(file, offset, size)

    monkeypatch.setattr(storage, "read", failing)
    with pytest.raises(ingest.StorageError, match="the disk is gone"):
        list(ingest.stream(path, on_error="skip"))
