"""Recognising, inflating and deflating whole files."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from isal import isal_zlib

from ingest import advice
from ingest.formats.inflaters import Damaged, inflater_for, zstd
from ingest.formats.seek_points import PointFinder, SeekPoint
from ingest.native import tfrecord as kernel

SNIFF_BYTES = 4096
ANY_HISTORY = 2**31
_INPUT_STEP = 256 << 10
_OUTPUT_STEP = 1 << 20
_BYTEWISE_OUTPUT_STEP = 1 << 10
_MAGIC_NUMBERS = {
    "bzip2": [b"BZh%d%s" % (level, mark) for level in range(1, 10) for mark in (b"1AY&SY", b"\x17rE8P\x90")],
    "xz": [b"\xfd7zXZ\0"],
    "zip": [b"PK\x03\x04", b"PK\x05\x06"],
}

DEFLATERS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: isal_zlib.compressobj(wbits=31),
    "zlib": lambda: isal_zlib.compressobj(wbits=15),
    "zstd": lambda: zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1}),
}


ENDINGS = {"gzip": (".gz", ".gzip"), "zlib": (".zlib", ".zz"), "zstd": (".zst", ".zstd")}
"""The usual ends of the names of files that can be written. Reading never relies on them."""
_READ_ONLY_ENDINGS = ".bz2", ".xz", ".zip"


def is_lost_archive(name: str, size: int) -> bool:
    """Whether a file that is named as compressed has no bytes. Compressing even nothing gives some."""
    return not size and any(name.lower().endswith(endings) for endings in (*ENDINGS.values(), _READ_ONLY_ENDINGS))


class BrokenStream(Exception):
    """The stream cannot be read any further. The data before this place is good."""


def compression_of(head: bytes) -> str | None:
    """How a file that starts with `head` is compressed."""
    # The length at the start of a plain TFRecord file can look like any magic number, but its checksum leaves no doubt.
    if len(head) < 2 or kernel.find_record_header(head[:12], 0) == 0:
        return None
    if b"\x1f\x8b\x08".startswith(head[:3]):
        return "gzip"
    if head[:4] == b"\x28\xb5\x2f\xfd" or (head[0] >> 4 == 5 and head[1:4] == b"\x2a\x4d\x18"):
        return "zstd"
    for name, numbers in _MAGIC_NUMBERS.items():
        # A file may have been cut short even inside its magic number.
        if len(head) > 2 and any(number.startswith(head[: len(number)]) for number in numbers):
            return name
    # Two bytes of text can pass for a zlib header ("x^", "80"), but zlib data soon holds a control byte.
    is_zlib_header = head[0] & 0x8F == 8 and not head[1] & 0x20 and int.from_bytes(head[:2]) % 31 == 0
    is_binary = any(byte < 32 and byte not in b"\t\n\r" for byte in head) or head[1] >= 0x80
    return "zlib" if is_zlib_header and is_binary and (head[0] == 0x78 or _inflates(head)) else None


def _inflates(head: bytes) -> bool:
    try:
        next(inflater_for("zlib", ANY_HISTORY).feed(head, _OUTPUT_STEP), None)
    except Damaged:
        return False
    return True


def inflate(
    stored: Callable[[], Iterator[bytes]],
    compression: str,
    max_history: int = ANY_HISTORY,
    point: SeekPoint | None = None,
    finder: PointFinder | None = None,
) -> Iterator[bytes]:
    """Inflate all members of a compressed file. Each call of `stored` gives its bytes from `point` or its start."""
    produced = consumed = 0
    try:
        for data, consumed in _inflate(_slices(stored(), None), compression, max_history, point, finder):  # noqa: B007
            produced += len(data)
            yield data
        return
    except Damaged as error:
        if re.search("requires too much memory|Memory usage limit", str(error)):
            limit = f"the limit of {max_history:,} bytes" + advice.see_limit("decompressed_bytes")
            raise BrokenStream(f"the {compression} stream needs more history than " + limit) from None
        reason = f"the {compression} stream is damaged ({error})"
    # The call that failed has lost its output. To save all that is good, start again and feed that part byte by byte.
    try:
        for data, _ in _inflate(
            _slices(stored(), max(consumed - _INPUT_STEP, 0)), compression, max_history, point, None
        ):
            yield data[produced:]
            produced = max(produced - len(data), 0)
    except Damaged:
        pass
    raise BrokenStream(reason)


def _slices(chunks: Iterator[bytes], bytewise_from: int | None) -> Iterator[memoryview]:
    offset = 0
    for chunk in chunks:
        at = 0
        while at < len(chunk):
            step = _INPUT_STEP if bytewise_from is None else min(max(bytewise_from - offset - at, 1), _INPUT_STEP)
            yield memoryview(chunk)[at : at + step]
            at += step
        offset += len(chunk)


def _inflate(
    slices: Iterator[memoryview],
    compression: str,
    max_history: int,
    point: SeekPoint | None,
    finder: PointFinder | None,
) -> Iterator[tuple[bytes, int]]:
    """Yield the output in steps, each with the count of input bytes consumed so far."""
    inflater, consumed = None if point is None else point.inflater(), 0
    for each in slices:
        consumed += len(each)
        data: bytes | memoryview = each
        # Each call allocates as much as it may return, so a call for one byte may return only a little.
        max_output = _OUTPUT_STEP if len(each) > 1 else _BYTEWISE_OUTPUT_STEP
        while data:
            if inflater is None:
                # Tape and disk tools pad with zeros. Only bare deflate data, as in a zip archive, can start with one.
                if not data[0] and compression != "deflate" and not (data := bytes(data).lstrip(b"\0")):
                    break
                inflater = finder.inflater(consumed - len(data)) if finder else inflater_for(compression, max_history)
            for output in inflater.feed(data, max_output):
                yield output, consumed
            if (rest := inflater.rest) is None:
                break
            data, inflater = rest, None
    if inflater is not None:
        raise BrokenStream(f"the file ends inside its {compression} stream: it was cut short")
