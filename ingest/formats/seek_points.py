"""Seek points: places in a gzip file at which inflating can begin.

One is the start of a member, or of a deflate block (RFC 1951) together with the 32 KiB of output before it. isal, which
inflates twice as fast as zlib, does not say where blocks begin. So a likely header is looked for in the stored bytes,
and it counts only if inflating from there gives just what inflating from the file's start gives.
"""

import struct
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from isal import igzip_lib, isal_zlib
from numpy.typing import NDArray

from ingest.formats.inflaters import Damaged, Gzip, Inflater

VERSION = 1
SMALLEST_FILE = 4 << 20

_HISTORY = 32 << 10
_FIELDS = struct.Struct("<BQQIII")
_MOST_POINTS, _STORED_BYTES_PER_POINT_BYTE = 1024, 120
_CHECKED_BYTES = 72 << 10  # More than the longest stored block, so that the next header is checked too.
_SEARCH_STEP, _TRIAL_BYTES = 16 << 10, 1 << 10
_SMALL_MEMBER = 1 << 20
_TRIES_BEFORE_PAUSE = 6


class Start(IntEnum):
    """What begins at a point."""

    MEMBER = 0
    CODED_BLOCK = 1
    STORED_BLOCK = 2
    """The point is at its length, since the header before that has any amount of padding."""


@dataclass(frozen=True)
class SeekPoint:
    start: Start
    bit: int
    """Its place in the file, in bits."""
    offset: int
    """Its place in the inflated content."""
    crc: int = 0
    member_bytes: int = 0
    """The CRC-32 and the size, modulo 2^32, of the member's output so far. The member's end is checked with them."""
    history: bytes = b""
    """The output before it, compressed."""

    def inflater(self) -> Inflater:
        """It takes the file's bytes from `bit // 8` on."""
        return Gzip() if self.start is Start.MEMBER else _Resumed(self)

    def encode(self) -> bytes:
        return (
            _FIELDS.pack(self.start, self.bit, self.offset, self.crc, self.member_bytes, len(self.history))
            + self.history
        )


def last_point_before(encoded: bytes, offset: int) -> SeekPoint | None:
    """Of a file's encoded points, the last that is not past `offset`."""
    at, found = 0, None
    while at < len(encoded):
        start, bit, own_offset, crc, member_bytes, size = _FIELDS.unpack_from(encoded, at)
        if own_offset > offset:
            break
        at += _FIELDS.size + size
        found = SeekPoint(Start(start), bit, own_offset, crc, member_bytes, encoded[at - size : at])
    return found


class PointFinder:
    """Notes points about `spacing` stored bytes apart while a file is inflated. They take under 1% of its size."""

    def __init__(self, file_size: int, spacing: int) -> None:
        self.encoded = bytearray()
        self.produced = 0
        self.due = self._spacing = max(spacing, file_size // _MOST_POINTS)
        self.failures = 0
        self._room = file_size // _STORED_BYTES_PER_POINT_BYTE

    def inflater(self, stored_offset: int) -> Inflater:
        """For the member that begins there."""
        if stored_offset >= self.due:
            self.add(SeekPoint(Start.MEMBER, 8 * stored_offset, self.produced))
        return _Watched(self, stored_offset)

    def add(self, point: SeekPoint) -> None:
        if len(self.encoded) + len(encoded := point.encode()) <= self._room:
            self.encoded += encoded
        self.due = point.bit // 8 + max(self._spacing, len(encoded) * _STORED_BYTES_PER_POINT_BYTE)
        self.failures = 0

    def failed(self, stored_offset: int) -> None:
        """Some writers make one endless block, so the search is tried ever more rarely."""
        self.failures += 1
        pauses, tries = divmod(self.failures, _TRIES_BEFORE_PAUSE)
        self.due = stored_offset + (0 if tries else self._spacing << pauses)


class _Watched(Gzip):
    """Inflates a member from its start, and looks for a point wherever one is due."""

    def __init__(self, finder: PointFinder, stored_offset: int) -> None:
        super().__init__()
        self._finder, self._stored_offset = finder, stored_offset
        # In a file of small members, the next one's start is a point that needs no search and no history.
        self._search_from = stored_offset + _SMALL_MEMBER * (stored_offset > 0)
        self._history, self._size, self._unfed = b"", 0, b""

    @property
    def rest(self) -> bytes | None:
        return None if (rest := super().rest) is None else rest + self._unfed

    def feed(self, data: bytes | memoryview, max_output: int) -> Iterator[bytes]:
        finder, at = self._finder, self._stored_offset
        self._stored_offset += len(data)
        if at >= max(finder.due, self._search_from) and len(data) > _CHECKED_BYTES + _SEARCH_STEP:
            point = None
            if (found := _likely_block(data, len(data) - _CHECKED_BYTES, finder.failures % 2 == 0)) is not None:
                start, bit = found
                edge, stop = -(-bit // 8), bit // 8 + _CHECKED_BYTES
                yield from self._output(data[:edge], max_output)
                history = isal_zlib.compress(self._history)
                point = SeekPoint(start, 8 * at + bit, finder.produced, self._crc, self._size % 2**32, history)
                yield from self._output(data[edge:stop], max_output)
                point = point if self._agrees_with(point, data[bit // 8 : stop], max_output) else None
                data = data[stop:]
            if point is None:
                finder.failed(at)
            else:
                finder.add(point)
        yield from self._output(data, max_output)

    @property
    def _crc(self) -> int:
        return int(self._decompressor.crc)

    def _output(self, data: bytes | memoryview, max_output: int) -> Iterator[bytes]:
        if self._decompressor.eof:
            self._unfed += data
            return
        for output in super().feed(data, max_output) if data else ():
            self._history = output[-_HISTORY:] if len(output) >= _HISTORY else (self._history + output)[-_HISTORY:]
            self._size += len(output)
            self._finder.produced += len(output)
            yield output

    def _agrees_with(self, point: SeekPoint, data: bytes | memoryview, max_output: int) -> bool:
        """Whether inflating `data` from the point ends as this inflater has, which was fed up to the same byte."""
        trial = _Resumed(point)
        try:
            size = sum(map(len, trial.feed(data, max_output)))
        except Damaged:
            return False
        has_ended = self._decompressor.eof or trial.has_ended
        return not has_ended and 0 < size == self._finder.produced - point.offset and trial.crc == self._crc


class _Resumed(Inflater):
    """Inflates the rest of a member from a block's start, and checks its CRC and size as gzip does."""

    def __init__(self, point: SeekPoint) -> None:
        history = isal_zlib.decompress(point.history)
        super().__init__(igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_DEFLATE, zdict=history))
        self._point: SeekPoint | None = point
        self.crc, self._size, self._tail = point.crc, point.member_bytes, b""

    @property
    def has_ended(self) -> bool:
        return bool(self._decompressor.eof)

    @property
    def rest(self) -> bytes | None:
        return self._tail[8:] if len(self._tail) >= 8 else None

    def feed(self, data: bytes | memoryview, max_output: int) -> Iterator[bytes]:
        if self.has_ended:
            self._tail += data
        else:
            if self._point is not None:
                data, self._point = _as_stream(self._point.start, self._point.bit % 8, data), None
            for output in super().feed(data, max_output):
                self.crc, self._size = isal_zlib.crc32(output, self.crc), self._size + len(output)
                yield output
            self._tail = super().rest or b""
        if len(self._tail) >= 8 and self._tail[:8] != struct.pack("<II", self.crc, self._size % 2**32):
            raise Damaged("its checksum does not match")


def _bits(*fields: tuple[int, int]) -> tuple[int, int]:
    """Values of so many bits each, joined as deflate joins them, and the number of bits in all."""
    joined = count = 0
    for value, size in fields:
        joined, count = joined | value << count, count + size
    return joined, count


_EMPTY_BLOCK = _bits(
    *[(0, 1), (2, 2), (0, 5), (1, 5), (15, 4)],  # Not the last, coded, with 257 symbols, 2 distances and 19 lengths.
    *[(int(place in (2, 17)), 3) for place in range(19)],  # The code of lengths: 0 is "1", and 1 is "a run of zeros".
    *[(0, 1), (1, 1), (127, 7), (1, 1), (106, 7), (0, 1), (0, 1), (0, 1)],  # 1, 138 and 117 zeros, 1, 1, 1.
    (1, 1),  # The end of the block.
)
"""A deflate block that gives no output. It is one bit short of 12 bytes."""


def _as_stream(start: Start, unused_bits: int, data: bytes | memoryview) -> bytes:
    """A deflate stream that goes on with the block in `data`.

    No library takes a first bit in mid-byte. Empty blocks are put in front until they end just where the block begins.
    """
    if start is Start.STORED_BLOCK:
        return b"\0" + data
    joined, count = _bits(*[_EMPTY_BLOCK] * (-unused_bits % 8), (data[0] >> unused_bits, 8 - unused_bits))
    return joined.to_bytes(count // 8, "little") + data[1:]


def _likely_block(data: bytes | memoryview, stop: int, prefers_stored: bool) -> tuple[Start, int] | None:
    """The kind and the bit of something before byte `stop` that looks like the start of a block.

    A stored block may hold other deflate data, such as a PNG file, so callers prefer each kind in turn.
    """
    values = np.frombuffer(data, np.uint8)
    # After a header and padding of zeros comes a length, and then its complement.
    at = np.flatnonzero((values[1:stop] ^ values[3 : stop + 2]) == 255) + 1
    at = at[((values[at + 1] ^ values[at + 3]) == 255) & (values[at - 1] < 32)]
    stored = (Start.STORED_BLOCK, 8 * int(at[0])) if len(at) else None
    if stored and prefers_stored:
        return stored
    for first in range(0, stop, _SEARCH_STEP):
        for bit in _coded_headers(values, first, min(first + _SEARCH_STEP, stop)).tolist():
            try:
                stream = _as_stream(Start.CODED_BLOCK, bit % 8, data[bit // 8 : bit // 8 + _TRIAL_BYTES])
                zlib.decompressobj(-15, _ANY_HISTORY).decompress(stream, _TRIAL_BYTES)
            except zlib.error:
                continue
            return Start.CODED_BLOCK, bit
    return stored


_ANY_HISTORY = bytes(_HISTORY)
_FOUR_LENGTHS = np.arange(1 << 12)[:, None] >> np.arange(0, 12, 3) & 7
_SHARE_OF_CODES = np.where(_FOUR_LENGTHS > 0, 128 >> _FOUR_LENGTHS, 0).sum(axis=1)
"""For four code lengths of three bits each, how many 128ths of all codes they take."""


def _coded_headers(values: NDArray[np.uint8], first: int, stop: int) -> NDArray[np.int64]:
    """The bits in these bytes at which a block that is not the last could begin, with a complete code of lengths."""
    words = np.ndarray(stop - first + 4, "<i8", values, first, (1,))  # The eight bytes from each one on.
    heads = (words[:-4].astype(np.uint32)[:, None] >> np.arange(8, dtype=np.uint32)).astype(np.uint16).ravel()
    bits = np.flatnonzero((heads & 7 == 4) & ((heads >> 3) & 31 < 30) & ((heads >> 8) & 31 < 30))

    def field(offset: int, size: int | NDArray[np.int64]) -> NDArray[np.int64]:
        return np.asarray((words[(bits + offset) >> 3] >> ((bits + offset) & 7)) & ((1 << size) - 1))

    lengths = field(17, 3 * (field(13, 4) + 4))
    share = sum(_SHARE_OF_CODES[lengths >> shift & 0xFFF] for shift in range(0, 60, 12))
    return bits[share == 128] + 8 * first
