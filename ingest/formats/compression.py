"""Recognising, inflating and deflating gzip, zlib and zstd."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

from isal import igzip_lib, isal_zlib

from ingest import advice
from ingest.native import tfrecord as kernel

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SNIFF_BYTES = 4096
ANY_HISTORY = 2**31
_MIN_HISTORY_BITS = 10
_INPUT_STEP = 256 << 10
_OUTPUT_STEP = 1 << 20
_BYTEWISE_OUTPUT_STEP = 1 << 10
_ERRORS: tuple[Any, ...] = (igzip_lib.IsalError, zstd.ZstdError)

DEFLATERS: dict[str, Callable[[], Any]] = {
    "gzip": lambda: isal_zlib.compressobj(wbits=31),
    "zlib": lambda: isal_zlib.compressobj(wbits=15),
    "zstd": lambda: zstd.ZstdCompressor(options={zstd.CompressionParameter.checksum_flag: 1}),
}


ENDINGS = {"gzip": (".gz", ".gzip"), "zlib": (".zlib", ".zz"), "zstd": (".zst", ".zstd")}
"""The usual ends of file names. Reading never relies on them."""


def is_lost_archive(name: str, size: int) -> bool:
    """Whether a file that is named as compressed has no bytes. Compressing even nothing gives some."""
    return not size and any(name.lower().endswith(endings) for endings in ENDINGS.values())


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
    # Two bytes of text can pass for a zlib header ("x^", "80"), but zlib data soon holds a control byte.
    is_zlib_header = head[0] & 0x8F == 8 and not head[1] & 0x20 and int.from_bytes(head[:2]) % 31 == 0
    is_binary = any(byte < 32 and byte not in b"\t\n\r" for byte in head) or head[1] >= 0x80
    return "zlib" if is_zlib_header and is_binary and (head[0] == 0x78 or _inflates(head)) else None


def _inflater(compression: str, max_history: int) -> Any:
    if compression == "zstd":
        bits = max(max_history.bit_length() - 1, _MIN_HISTORY_BITS)
        return zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: bits})
    return igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP if compression == "gzip" else igzip_lib.DECOMP_ZLIB)


def _inflates(head: bytes) -> bool:
    try:
        _inflater("zlib", ANY_HISTORY).decompress(head, _OUTPUT_STEP)
    except _ERRORS:
        return False
    return True


def inflate(stored: Callable[[], Iterator[bytes]], compression: str, max_history: int = ANY_HISTORY) -> Iterator[bytes]:
    """Inflate all members of a compressed file. Each call of `stored` gives the file's bytes from the start."""
    produced = consumed = 0
    try:
        for data, consumed in _inflate(_slices(stored(), None), compression, max_history):  # noqa: B007
            produced += len(data)
            yield data
        return
    except _ERRORS as error:
        if "requires too much memory" in str(error):
            limit = f"the limit of {max_history:,} bytes" + advice.see_limit("decompressed_bytes")
            raise BrokenStream("the zstd stream needs more history than " + limit) from None
        reason = f"the {compression} stream is damaged ({error})"
    # The call that failed has lost its output. To save all that is good, start again and feed that part byte by byte.
    try:
        for data, _ in _inflate(_slices(stored(), max(consumed - _INPUT_STEP, 0)), compression, max_history):
            yield data[produced:]
            produced = max(produced - len(data), 0)
    except _ERRORS:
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


def _inflate(slices: Iterator[memoryview], compression: str, max_history: int) -> Iterator[tuple[bytes, int]]:
    """Yield the output in steps, each with the count of input bytes consumed so far."""
    inflater, consumed = None, 0
    for each in slices:
        consumed += len(each)
        data: bytes | memoryview = each
        # Each call allocates as much as it may return, so a call for one byte may return only a little.
        max_output = _OUTPUT_STEP if len(each) > 1 else _BYTEWISE_OUTPUT_STEP
        while data or (inflater is not None and not inflater.needs_input):
            if inflater is None:
                if not (data := bytes(data).lstrip(b"\0")):  # Tape and disk tools pad with zeros.
                    break
                inflater = _inflater(compression, max_history)
            if output := inflater.decompress(data, max_output):
                yield output, consumed
            data = b""
            if inflater.eof:
                data, inflater = inflater.unused_data, None
    if inflater is not None:
        raise BrokenStream(f"the file ends inside its {compression} stream: it was cut short")
