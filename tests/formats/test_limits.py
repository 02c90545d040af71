"""Input past a limit is refused in little memory and time, and stored files never run code."""

import gzip
import io
import pickle
import struct
import subprocess
import sys
import zlib

import PIL.Image
import pytest
from support.records import blobs, example, field, framed, header, ints, numbered, write
from support.streams import column

import ingest
from ingest.formats.compression import zstd

CAPPED = r"""
import re, resource, sys
import ingest
from google.protobuf import struct_pb2

in_use = int(re.search(r"VmData:\s*(\d+)", open("/proc/self/status").read())[1]) << 10
resource.setrlimit(resource.RLIMIT_DATA, (in_use + (900 << 20),) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
try:
    ingest.stream(sys.argv[1], workers=1, **eval(f"dict({sys.argv[2]})")).to_table()
except ingest.IngestError as error:
    print(error)
"""


def gigabytes_of(byte, start=b""):
    """A gzip file of a few megabytes that holds 4 GiB."""
    return gzip.compress(start) + gzip.compress(byte * (4 << 20)) * 1024


def picture_that_claims(size, encoding):
    PIL.Image.new("RGB", (8, 8)).save(saved := io.BytesIO(), encoding)
    data = saved.getvalue()
    if encoding == "JPEG":
        at = data.index(b"\xff\xc0") + 5
        return data[:at] + struct.pack(">HH", size, size) + data[at + 4 :]
    chunk = b"IHDR" + struct.pack(">II", size, size) + data[24:29]
    return data[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + data[33:]


def lists_in_lists(depth):
    value = field(3, b"deep")
    for _ in range(depth):
        value = field(6, field(1, value))
    return value


def zlib_zeros(megabytes):
    deflater = zlib.compressobj()
    start, more = (deflater.compress(bytes(1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return start + more * (megabytes - 1)


def one(value):
    return framed([example(x=blobs(value))])


IMAGE = "schema={'x': ingest.Image(size=(8, 8))}"
PAST_A_LIMIT = {
    "record": (lambda: gigabytes_of(b"\0", header(2**30 + 1)), "", "Limits.record_bytes"),
    "no record at all": (lambda: gigabytes_of(b"\0"), "format='records'", "fails its checksum"),
    "CSV row": (lambda: gigabytes_of(b"x", b"a,b\n1,2\n3,"), "schema={'a': 'int64'}", "Limits.row_bytes"),
    "open quote": (lambda: gigabytes_of(b"x", b'a,b\n1,2\n3,"'), "schema={'a': 'int64'}", "quote"),
    "line": (lambda: gigabytes_of(b"x"), "format='text'", "Limits.row_bytes"),
    "features": (lambda: framed([example({f"f{n}": ints(n) for n in range(100_001)})]), "", "Limits.features"),
    "columns": (lambda: (b"1," * 1_000_000 + b"1\n") * 3, "", "Limits.features"),
    "nesting": (lambda: framed([lists_in_lists(40)]), "format=ingest.Proto(struct_pb2.Value)", "Limits."),
    "PNG": (lambda: one(picture_that_claims(60_000, "PNG")), IMAGE, "Limits.image_pixels"),
    "JPEG": (lambda: one(picture_that_claims(60_000, "JPEG")), IMAGE, "Limits.image_pixels"),
    "zlib value": (
        lambda: one(zlib_zeros(2048)),
        "schema={'x': ingest.Raw('uint8', -1, compression='zlib')}, limits=ingest.Limits(decompressed_bytes=1 << 26)",
        "inflates to more than the 67,108,864 bytes",
    ),
    "compressed record": (
        lambda: gigabytes_of(b"\0", header(2**30)),
        "format='records', limits=ingest.Limits(decompressed_bytes=1 << 26)",
        "Limits.decompressed_bytes",
    ),
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the caps are Linux's")
@pytest.mark.parametrize("case", PAST_A_LIMIT)
def test_refused_under_a_cap_on_memory_and_time(tmp_path, monkeypatch, case):
    content, arguments, words = PAST_A_LIMIT[case]
    (tmp_path / "file").write_bytes(content())
    monkeypatch.setenv("ARROW_DEFAULT_MEMORY_POOL", "system")  # The default reserves a gigabyte at its first use.
    done = subprocess.run([sys.executable, "-c", CAPPED, tmp_path / "file", arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert words in done.stdout


def test_zstd_history_is_limited(tmp_path):
    deflater = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 30})
    (tmp_path / "long").write_bytes(deflater.compress(framed(numbered(range(9)))) + deflater.flush())
    assert column(ingest.stream(tmp_path)) == list(range(9))
    with pytest.raises(ingest.CorruptRecordError, match=r"history .* \(Limits.decompressed_bytes\)"):
        list(ingest.stream(tmp_path, limits=ingest.Limits(decompressed_bytes=2**30 - 1)))


def test_a_raised_limit_does_not_use_the_survey_of_a_lower_one(tmp_path):
    path = write(tmp_path / "a", numbered(range(5), padding=1000))
    with pytest.raises(ingest.CorruptRecordError, match=r"Limits\.record_bytes"):
        ingest.stream(path, {"id": "int64"}, limits=ingest.Limits(record_bytes=1000)).count()
    stream = ingest.stream(path, {"id": "int64"})
    assert stream.count() == 5
    assert stream.stats.bytes == 0  # A survey that had noted damage would have it read the file.


class Touch:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_stored_files_never_run_code(tmp_path):
    data, marker, index = write(tmp_path / "a", numbered(range(5))), tmp_path / "ran", tmp_path / "index"
    call, pickled = f"!!python/object/apply:builtins.open ['{marker}', w]", pickle.dumps(Touch(marker))
    (tmp_path / "schema.yaml").write_text(f"id: {call}")
    with pytest.raises(ingest.IngestError, match="not valid YAML"):
        ingest.stream(data, tmp_path / "schema.yaml")
    for line in f"source: {call}", "proto: json:JSONDecoder":
        (tmp_path / "job.yaml").write_text(line)
        done = subprocess.run([sys.executable, "-m", "ingest", "run", tmp_path / "job.yaml"], capture_output=True)
        assert done.returncode and b"job.yaml" in done.stderr
    with pytest.raises(ingest.StateError):
        ingest.stream(data).load_state_dict(pickled)
    order = column(ingest.stream(data, index=index).shuffle())
    for path in index.glob("*/*"):
        body = pickled if path.parent.name == "_surveys" else f"id: {call}".encode()
        path.write_bytes(body + zlib.crc32(body).to_bytes(4, "little"))
    assert column(ingest.stream(data, index=index).shuffle()) == order
    assert not marker.exists()
