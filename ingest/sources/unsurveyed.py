"""Loading stretches of files that have not been surveyed. These are tasks: they run on workers."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import native, storage
from ingest.engine.protocol import KeptOnWorker
from ingest.engine.threads import is_abandoned
from ingest.formats.content import Content, Sequential
from ingest.formats.rows import EncodedRows, Head, Origin, Piece
from ingest.plan.positions import ENDLESS
from ingest.sources.reader import Reader

_LOCAL_SLACK = 16 << 10
_REMOTE_SLACK = 256 << 10
_LARGEST_LEAP = 64 << 20


@dataclass(frozen=True)
class Extent:
    """The records that start in a range of whole blocks."""

    file: storage.File
    start: int = 0
    stop: int = ENDLESS
    head: Head | None = None
    first: int | None = None
    """Where framing stands at `start`. Past a file's beginning, None means that it must be guessed."""
    line: int = 0
    """The line at `first`. Lines after a guess count from 0."""

    @property
    def is_guess(self) -> bool:
        return self.start > 0 and self.first is None


@dataclass(frozen=True)
class Tally:
    """What was found in the blocks from `start` to `stop`."""

    file: storage.File
    head: Head
    start: int
    stop: int
    is_last: bool
    """Whether the content ends at `stop`."""
    rows: NDArray[np.int64]
    offsets: NDArray[np.int64] | None
    """Where each block's rows begin, and then where framing goes on. None where a guess found no row."""
    lines: NDArray[np.int64]
    """The line at each of `offsets`."""
    is_damaged: bool
    block_bytes: int

    @property
    def block_sizes(self) -> NDArray[np.int64]:
        return np.minimum(self.stop - np.arange(self.start, self.stop, self.block_bytes), self.block_bytes)


@dataclass(frozen=True)
class Report:
    tallies: list[Tally]
    rest: list[Extent]
    """What is left of the task's extents."""
    value: Any = None


def load(reader: Reader, extents: Sequence[Extent], budget: int) -> KeptOnWorker:
    """Load about `budget` bytes from the start of `extents`: a `Piece`, and a `Report` for the driver."""
    pieces, tallies, rest = [], [], []
    fetched: deque[bytes] = deque()
    for index, extent in enumerate(extents):
        if not fetched and not extent.file.store.is_local:
            fetched += _fetch_small(extents[index:], budget)
        piece, tally = _load_one(reader, extent, budget, fetched.popleft() if fetched else b"")
        pieces.append(piece)
        tallies.append(tally)
        budget -= tally.stop - tally.start
        if not tally.is_last and tally.stop < extent.stop:
            first = None if tally.offsets is None else int(tally.offsets[-1])
            rest = [replace(extent, start=tally.stop, head=tally.head, first=first, line=int(tally.lines[-1]))]
        if rest or budget <= 0:
            rest += extents[index + 1 :]
            break
    return KeptOnWorker(_joined(pieces), Report(tallies, rest))


def each_piece(reader: Reader, extents: Sequence[Extent]) -> Iterator[tuple[EncodedRows, list[Tally]]]:
    """All of `extents`, a piece at a time."""
    while extents and not is_abandoned():
        loaded = load(reader, extents, reader.piece_bytes)
        extents = loaded.summary.rest
        yield EncodedRows(reader.format, [loaded.value]), loaded.summary.tallies


def sweep(reader: Reader, extents: Sequence[Extent], budget: int, fold: Callable[..., Any] | None) -> Report:
    """Go through all of `extents`, and keep only `fold(value so far or None, rows)`."""
    tallies, value = [], None
    for rows, found in each_piece(reader, extents):
        tallies += found
        value = None if fold is None else fold(value, rows)
    return Report(tallies, [], value)


def _fetch_small(extents: Sequence[Extent], budget: int) -> list[bytes]:
    """The small remote files at the start of `extents`, whole and at once rather than in two round trips each."""
    ranges, room = [], budget
    for each in extents:
        if room <= 0 or each.file.store.is_local or each.file.size > budget or each.start or each.head is not None:
            break
        ranges.append((each.file, 0, np.empty(each.file.size, np.uint8)))
        room -= each.file.size
    storage.read_ranges(ranges)
    return [out.tobytes() for _, _, out in ranges]


def _joined(pieces: Sequence[Piece]) -> Piece:
    if len(pieces) == 1:
        return pieces[0]
    starts = list(itertools.accumulate((len(piece.data) for piece in pieces), initial=0))
    data = np.concatenate([piece.data for piece in pieces], out=native.allocate(starts[-1]))
    return Piece.join(data, pieces, starts)


class _Buffer:
    """Content from `origin` on, read as far as it is needed."""

    def __init__(self, content: Content, origin: int) -> None:
        self._content, self._origin = content, origin
        self._memory = native.allocate(native.PADDING)
        self.data = self._memory[:0]

    @property
    def is_last(self) -> bool:
        return self._content.size is not None and self._origin + len(self.data) >= self._content.size

    def extend_to(self, size: int) -> None:
        have = len(self.data)
        # A length in a header may be a lie, so memory follows only what is really there.
        most = 2 * have + _LARGEST_LEAP if self._content.size is None else self._content.size - self._origin
        size = max(min(size, most), have)
        if size + native.PADDING > len(self._memory):
            self._memory = native.allocate(size + size // 16 + native.PADDING)
            self._memory[:have] = self.data
        self.data = self._memory[: have + self._content.read_into(self._origin + have, self._memory[have:size])]

    def padded(self, size: int) -> NDArray[np.uint8]:
        return self._memory[: size + native.PADDING]


def _load_one(reader: Reader, extent: Extent, budget: int, stored: bytes) -> tuple[Piece, Tally]:
    file, block, format = extent.file, reader.block_bytes, reader.format
    if extent.head is None:
        content, head = reader.open(file, stored)
    else:
        content, head = reader.reopen(file, extent.head, extent.first or 0), extent.head
    first, line = (head.start, head.line) if extent.start == 0 else (extent.first, extent.line)
    origin = extent.start - 1 if first is None else first
    stop = min(extent.stop, extent.start + -(-budget // block) * block)
    slack = _LOCAL_SLACK if file.store.is_local else _REMOTE_SLACK
    buffer = _Buffer(content, origin)
    if origin < stop:
        buffer.extend_to(stop - origin + slack)

    begin = format.guess_start(buffer.data, head) if first is None else 0
    is_found = begin is not None and (first is not None or origin + begin < stop)
    begin = at = begin if begin is not None and is_found else len(buffer.data)
    span_lists: list[NDArray[np.uint32]] = [np.empty((0, 2), np.uint32)]
    damage: dict[int, str] = {}
    while is_found and origin + at < stop:
        frames = format.frame(buffer.data, at, stop - origin, buffer.is_last, head)
        damage |= {sum(map(len, span_lists)) + row: reason for row, reason in frames.damage.items()}
        span_lists.append(frames.spans)
        at = frames.next
        if not frames.needed:
            break
        buffer.extend_to(max(frames.needed, 2 * len(buffer.data) - at) + slack)
    spans = span_lists[1] if len(span_lists) == 2 else np.concatenate(span_lists)

    if isinstance(content, Sequential):
        content.unread(buffer.data[at:])
        reader.park(file, content)
        if content.size is not None and origin + at >= content.size:
            stop = min(extent.stop, content.size)  # The blocks that the last record covers are empty.
            if content.fault and len(spans):
                damage[len(spans) - 1] = content.fault
    stop = stop if content.size is None else min(stop, content.size)

    first_rows = np.searchsorted(spans[:, 0], np.arange(extent.start, stop + block, block).clip(max=stop) - origin)
    marks = np.full(len(first_rows), at)
    inside = first_rows < len(spans)
    marks[inside], marks[0] = spans[first_rows[inside], 0], begin
    counts = (format.count_lines(buffer.data[a:b], head) for a, b in itertools.pairwise(marks.tolist()))
    lines = np.cumsum([line, *counts])
    offsets = marks + origin if is_found else None
    tally = Tally(
        file, head, extent.start, stop, stop == content.size, np.diff(first_rows), offsets, lines, bool(damage), block
    )
    return Piece(buffer.padded(at), spans, damage, [Origin(0, begin, file.url, origin + begin, line, head)]), tally
