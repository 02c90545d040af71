"""The libraries' decompressors, made to behave alike."""

import re
import sys
from collections import deque
from collections.abc import Iterator
from typing import Any

from isal import igzip_lib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["Damaged", "Gzip", "Inflater", "inflater_for", "zstd"]

_MIN_HISTORY_BITS = 10
_LONGEST_GZIP_HEADER = 1 << 17
_LARGEST_BZIP2_BLOCK = 46_000_000
_FHCRC, _FEXTRA, _FNAME, _FCOMMENT = 2, 4, 8, 16
_NUL = re.compile(b"\0")


class Damaged(Exception):
    """A library has refused its input. Unlike the `OSError` of bz2, this cannot be taken for a failure of storage."""


class Inflater:
    """Inflates one *member*: a whole compressed stream, of which a file may have several in a row."""

    def __init__(self, decompressor: Any) -> None:
        self._decompressor = decompressor

    @property
    def rest(self) -> bytes | None:
        """The input after the member's end, or None until that is reached."""
        return self._decompressor.unused_data if self._decompressor.eof else None

    def feed(self, data: bytes | memoryview, max_output: int) -> Iterator[bytes]:
        """All the output that `data` completes, in steps of at most `max_output` bytes."""
        while True:
            try:
                output = self._decompressor.decompress(data, max_output)
            except MemoryError:
                raise
            except Exception as error:
                raise Damaged(str(error)) from None
            if output:
                yield output
            if self._decompressor.eof or (self._decompressor.needs_input and len(output) < max_output):
                return
            data = b""


class Gzip(Inflater):
    """isal misreads a header with optional fields if it arrives in parts, so the parts are joined first."""

    def __init__(self) -> None:
        super().__init__(igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP))
        self._header: bytearray | None = bytearray()

    def feed(self, data: bytes | memoryview, max_output: int) -> Iterator[bytes]:
        if self._header is not None:
            if self._header or _is_part_of_gzip_header(data):
                self._header += data
                if len(self._header) < _LONGEST_GZIP_HEADER and _is_part_of_gzip_header(self._header):
                    return iter(())
                data = bytes(self._header)
            self._header = None
        return super().feed(data, max_output)


def _is_part_of_gzip_header(data: bytes | bytearray | memoryview) -> bool:
    """Whether `data` starts as a gzip header does (RFC 1952, section 2.3), and ends before that is whole."""
    if not b"\x1f\x8b\x08".startswith(data[:3]):
        return False
    flags, end = data[3] if len(data) > 3 else 0, 10
    if flags & _FEXTRA:
        end += 2 + int.from_bytes(data[10:12], "little")
    for text_field in (_FNAME, _FCOMMENT):
        if flags & text_field:
            if (terminator := _NUL.search(data, end)) is None:
                return True
            end = terminator.end()
    return len(data) < end + (2 if flags & _FHCRC else 0)


class _Bzip2(Inflater):
    """Damage scrambles a whole block, and its checksum comes last. So output waits until its block has been checked."""

    def feed(self, data: bytes | memoryview, max_output: int) -> Iterator[bytes]:
        waiting: deque[bytes] = deque()
        size = 0
        for output in super().feed(data, max_output):
            waiting.append(output)
            size += len(output)
            if size - len(waiting[0]) > _LARGEST_BZIP2_BLOCK:
                size -= len(waiting[0])
                yield waiting.popleft()
        yield from waiting


def inflater_for(compression: str, max_history: int) -> Inflater:
    # Python may have been built without bz2 and lzma, which must not stop those who have no such files.
    match compression:
        case "gzip":
            return Gzip()
        case "zstd":
            bits = max(max_history.bit_length() - 1, _MIN_HISTORY_BITS)
            return Inflater(zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: bits}))
        case "bzip2":
            import bz2

            return _Bzip2(bz2.BZ2Decompressor())
        case "xz":
            import lzma

            return Inflater(lzma.LZMADecompressor(lzma.FORMAT_XZ, memlimit=max_history))
    flag = {"zlib": igzip_lib.DECOMP_ZLIB, "deflate": igzip_lib.DECOMP_DEFLATE}[compression]
    return Inflater(igzip_lib.IgzipDecompressor(flag=flag))
