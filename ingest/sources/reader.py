"""Opening files of records, and loading extents of them that have not been surveyed. This runs on workers."""

import itertools
import threading
import uuid
from collections import OrderedDict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ingest import native, storage
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.base import FramedFormat
from ingest.formats.content import Content, Plain, Sequential, open_content, open_gzip, open_on_demand, sniff
from ingest.formats.rows import EncodedRows, Head, Origin, Piece, Pieces
from ingest.formats.seek_points import SMALLEST_FILE, PointFinder, SeekPoint
from ingest.sources.extents import Extent, ExtentReader, Report, Tally

_MOST_BLOCKS_PER_PIECE = 64
_COLUMNS_PER_BLOCK = 16
MOST_PARKED = 128
_LOCAL_SLACK = 16 << 10
_REMOTE_SLACK = 256 << 10
_LARGEST_LEAP = 64 << 20

_parked: OrderedDict[tuple[str, storage.File], Sequential] = OrderedDict()
_parked_lock = threading.Lock()


@dataclass(frozen=True)
class Reader(ExtentReader):
    """All that a task must know to frame a data set's files."""

    format: FramedFormat
    block_bytes: int
    blocks_per_piece: int = 8
    seek_spacing: int = 0
    """If not 0, it notes seek points in large gzip files, about that many stored bytes apart."""
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Tells one pass's open inflaters from another's."""

    @property
    def piece_bytes(self) -> int:
        return self.blocks_per_piece * self.block_bytes

    def for_new_pass(self) -> "Reader":
        return Reader(self.format, self.block_bytes, self.blocks_per_piece, self.seek_spacing)

    def for_columns(self, count: int) -> "Reader":
        """Each column costs some Python in each task, so wide rows go in larger pieces."""
        blocks = min(max(count // _COLUMNS_PER_BLOCK, self.blocks_per_piece), _MOST_BLOCKS_PER_PIECE)
        return Reader(self.format, self.block_bytes, blocks)

    def on_demand(self, block_bytes: int) -> "Reader":
        return _OnDemandReader(self.format, block_bytes)

    def head(self, file: storage.File) -> Head:
        return self.open(file)[1]

    def load(self, extents: Sequence[Extent], budget: int) -> KeptOnWorker:
        return _load(self, extents, budget)

    def rows(self, pieces: Sequence[Piece | Pieces], picks: NDArray[np.int64] | None = None) -> EncodedRows:
        flat = [piece for each in pieces for piece in (each.each if isinstance(each, Pieces) else (each,))]
        return EncodedRows(self.format, flat, picks)

    def is_sequential(self, head: Head) -> bool:
        return head.compression is not None or self.format.encoding is not None

    def may_have_seek_points(self, file: storage.File, compression: str | None) -> bool:
        return compression == "gzip" and self.format.encoding is None and file.size >= SMALLEST_FILE

    def open(self, file: storage.File, stored: bytes = b"") -> tuple[Content, Head]:
        """A file of which nothing is known yet. `stored` is its bytes, where they are at hand."""
        plain, compression = sniff(file, stored)
        content = self._content(plain, compression)
        return content, replace(self.format.read_head(content.peek, file.url), compression=compression)

    def reopen(
        self, file: storage.File, head: Head, offset: int, stored: bytes = b"", point: SeekPoint | None = None
    ) -> Content:
        """A file to read from `offset`. A compressed one goes on from a parked inflater, `point` or its start."""
        with _parked_lock:
            parked = _parked.pop((self.token, file), None)
        if parked is not None and (point.offset if point else 0) <= parked.position <= offset:
            return parked
        if point is not None:
            return open_gzip(Plain(file, stored), point, None)
        return self._content(Plain(file, stored), head.compression)

    def _content(self, stored: Plain, compression: str | None) -> Content:
        if self.seek_spacing and self.may_have_seek_points(stored.file, compression):
            return open_gzip(stored, None, PointFinder(stored.file.size, self.seek_spacing))
        return open_content(stored, compression, self.format.encoding, self.format.limits.decompressed_bytes)

    def park(self, file: storage.File, content: Content) -> None:
        """Keep an inflater for the task that reads on. It is only a cache."""
        if isinstance(content, Sequential) and content.position != content.size:
            with _parked_lock:
                _parked[self.token, file] = content
                if len(_parked) > MOST_PARKED:
                    _parked.popitem(last=False)

    def end_pass(self) -> None:
        """Drop the inflaters that are parked in this process."""
        for key in list(_parked):
            if key[0] == self.token:
                _parked.pop(key, None)


class _OnDemandReader(Reader):
    """Unlike a stream's reader, it fetches no more of a compressed file than it inflates."""

    def open(self, file: storage.File, stored: bytes = b"") -> tuple[Content, Head]:
        if stored:
            return super().open(file, stored)
        content, compression = open_on_demand(file, self.format.encoding, self.format.limits.decompressed_bytes)
        return content, replace(self.format.read_head(content.peek, file.url), compression=compression)


def _load(reader: Reader, extents: Sequence[Extent], budget: int) -> KeptOnWorker:
    pieces, tallies, rest = [], [], []
    fetched: deque[bytes] = deque()
    for index, extent in enumerate(extents):
        if not fetched and not extent.stored and not extent.file.store.is_local:
            fetched += _fetch_small(extents[index:], budget)
        piece, tally = load_extent(reader, extent, budget, fetched.popleft() if fetched else extent.stored)
        pieces.append(piece)
        tallies.append(tally)
        budget -= tally.stop - tally.start
        if not tally.is_last and tally.stop < extent.stop:
            first = None if tally.offsets is None else int(tally.offsets[-1])
            rest = [Extent(extent.file, tally.stop, extent.stop, tally.head, first, int(tally.lines[-1]))]
        if rest or budget <= 0:
            later = extents[index + 1 :]
            rest += [replace(each, stored=stored) for each, stored in zip(later, fetched, strict=False)]
            rest += later[len(fetched) :]
            break
    return KeptOnWorker(joined(pieces), Report(tallies, rest))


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


def joined(pieces: Sequence[Piece]) -> Piece:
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


def load_extent(
    reader: Reader, extent: Extent, budget: int, stored: bytes, slack: int | None = None, head_start: int = 0
) -> tuple[Piece, Tally]:
    """It reads `slack` bytes more at once, for the last record. A guess begins `head_start` bytes before the extent."""
    file, block, format = extent.file, reader.block_bytes, reader.format
    if extent.head is None:
        content, head = reader.open(file, stored)
    else:
        content, head = reader.reopen(file, extent.head, extent.first or 0), extent.head
    first, line = (head.start, head.line) if extent.start == 0 else (extent.first, extent.line)
    origin = extent.start - 1 - head_start if first is None else first
    stop = min(extent.stop, extent.start + -(-budget // block) * block)
    slack = slack or (_LOCAL_SLACK if file.store.is_local else _REMOTE_SLACK)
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
    marks[inside], early = spans[first_rows[inside], 0], int(first_rows[0])
    marks[0] = marks[0] if early else begin
    counts = (format.count_lines(buffer.data[a:b], head) for a, b in itertools.pairwise(marks.tolist()))
    lines = np.cumsum([line, *counts])
    offsets = marks + origin if is_found else None
    tally = Tally(
        file, head, extent.start, stop, stop == content.size, np.diff(first_rows), offsets, lines, bool(damage), block
    )
    if tally.is_last and isinstance(content, Sequential):
        tally = replace(tally, seek_points=content.seek_points)
    damage = {row - early: reason for row, reason in damage.items() if row >= early}
    origins = [Origin(0, begin, file.url, origin + begin, line, head)]
    return Piece(buffer.padded(at), spans[early:], damage, origins), tally
