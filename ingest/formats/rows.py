"""Rows that are loaded but not yet parsed."""

import bisect
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import numpy as np
from numpy.typing import NDArray

from ingest import native
from ingest.engine.protocol import WholePiecesNeeded

# A piece of one row, which is gathered after the rows of a part to be its padding.
_PADDING = native.Piece(np.zeros(2 * native.PADDING, np.uint8), np.array([[0, native.PADDING]], np.uint32))


@dataclass(frozen=True)
class Head:
    """What the first bytes of a file say about the rest."""

    start: int = 0
    """The offset of the first row."""
    line: int = 1
    """The number of the line at `start`."""
    layout: Any = None
    """Whatever else the format needs to read this file. It is kept in the index, so it must be JSON data."""
    compression: str | None = None


class Framing(Protocol):
    """What rows need to know of their `Format`."""

    has_lines: ClassVar[bool]
    margins: ClassVar[tuple[int, int]]

    def count_lines(self, data: NDArray[np.uint8], head: Head) -> int: ...


@dataclass(frozen=True, slots=True)
class Origin:
    """The file and place that some consecutive rows of a piece came from."""

    first_row: int
    start: int
    """Where the run starts in the piece's data."""
    url: str
    offset: int
    """Where it starts in the file."""
    line: int
    head: Head


@dataclass(frozen=True)
class Piece:
    """The bytes that one task loaded, followed by padding, and the records in them."""

    data: NDArray[np.uint8]
    spans: NDArray[np.uint32]
    damage: dict[int, str]
    origins: list[Origin]
    starts_in_whole: NDArray[np.uint32] | None = None
    """Only in a `part`: where each row starts in the data of the whole piece, to which the origins refer."""

    @property
    def rows(self) -> int:
        return len(self.spans)

    @property
    def starts(self) -> NDArray[np.uint32]:
        """Where each row starts, as the origins count."""
        return self.spans[:, 0] if self.starts_in_whole is None else self.starts_in_whole

    def part(self, rows: NDArray[np.int64]) -> "Piece":
        """A piece of only these ascending rows."""
        data, offsets = native.Rows((self.for_kernel, _PADDING), np.append(rows, self.rows), 0, 0).join()
        spans = np.column_stack([offsets[:-2], np.diff(offsets[:-1])]).astype(np.uint32)
        damaged = np.flatnonzero(np.isin(rows, list(self.damage))).tolist() if self.damage else []
        bounds = np.searchsorted(rows, [*(origin.first_row for origin in self.origins), self.rows]).tolist()
        runs = zip(self.origins, itertools.pairwise(bounds), strict=True)
        origins = [replace(origin, first_row=first) for origin, (first, stop) in runs if first < stop]
        return Piece(data, spans, {row: self.damage[rows.item(row)] for row in damaged}, origins, self.starts[rows])

    @property
    def size(self) -> int:
        return len(self.data)

    @functools.cached_property
    def for_kernel(self) -> native.Piece:
        """The piece as the kernel takes it. It is kept, because every task of a shuffled window reads every piece."""
        return native.Piece(self.data, self.spans)

    @functools.cached_property
    def layouts(self) -> frozenset[Any]:
        return frozenset(origin.head.layout for origin in self.origins)

    def __reduce__(self) -> tuple[Any, ...]:
        return Piece, (self.data, self.spans, self.damage, self.origins, self.starts_in_whole)

    @classmethod
    def join(cls, data: NDArray[np.uint8], pieces: Sequence["Piece"], starts: Sequence[int]) -> "Piece":
        """Make one piece of several, whose bytes already lie in `data` at the offsets `starts`."""
        firsts = list(itertools.accumulate((len(piece.spans) for piece in pieces), initial=0))
        spans = np.empty((firsts[-1], 2), np.uint32)
        damage: dict[int, str] = {}
        origins = []
        for piece, start, first in zip(pieces, starts, firsts, strict=False):
            # Taken as one 64-bit word, a span has its start in the low half. Adding to that is faster than to a column.
            np.add(piece.spans.view(np.uint64), start, out=spans[first : first + len(piece.spans)].view(np.uint64))
            damage |= {first + row: reason for row, reason in piece.damage.items()}
            origins += [replace(o, first_row=first + o.first_row, start=start + o.start) for o in piece.origins]
        return cls(data, spans, damage, origins)


@dataclass(frozen=True)
class Pieces:
    """Several pieces that one task loaded. They stand for one, which saves copying them together."""

    each: Sequence[Piece]

    @property
    def rows(self) -> int:
        return sum(piece.rows for piece in self.each)

    def part(self, rows: NDArray[np.int64]) -> "Pieces":
        firsts = list(itertools.accumulate((piece.rows for piece in self.each), initial=0))
        owned = zip(self.each, firsts, np.split(rows.astype(np.int64), rows.searchsorted(firsts[1:-1])), strict=False)
        return Pieces([piece.part(own - first) for piece, first, own in owned if len(own)])


class Rows(Protocol):
    """Rows of any format, picked in any order from loaded pieces. Only their format's parser sees their values."""

    def __len__(self) -> int: ...

    @property
    def mean_bytes(self) -> float: ...

    def take(self, rows: NDArray[np.int64]) -> "Rows": ...

    def damage(self) -> dict[int, str]: ...

    def locate(self, rows: Sequence[int]) -> dict[int, tuple[str, int, int | None]]: ...

    def places(self) -> tuple[list[str], NDArray[np.int64], NDArray[np.int64]]:
        """Some URLs and, for each row, the index of its file's URL and its offset there."""


class EncodedRows:
    """Records picked, in any order, from pieces whose rows are numbered one after another."""

    def __init__(self, format: Framing, pieces: Sequence[Piece], picks: NDArray[np.int64] | None = None) -> None:
        self._format, self._pieces = format, pieces
        self._picks = np.arange(self._firsts[-1]) if picks is None else picks

    @functools.cached_property
    def _firsts(self) -> list[int]:
        """The number of each piece's first row, and then the number of rows in all."""
        return list(itertools.accumulate((len(piece.spans) for piece in self._pieces), initial=0))

    def __len__(self) -> int:
        return len(self._picks)

    @property
    def mean_bytes(self) -> float:
        """The loaded bytes for each row of the pieces, picked or not."""
        return sum(piece.size for piece in self._pieces) / max(self._firsts[-1], 1)

    def take(self, rows: NDArray[np.int64]) -> "EncodedRows":
        return EncodedRows(self._format, self._pieces, self._picks[rows])

    def native(self, leaves_unread: bool = False) -> native.Rows:
        """The rows for the kernel. There must be no damage among them.

        Rows that are still in their files are read now, unless the parser `leaves_unread` to read them itself.
        """
        pieces = tuple([piece.for_kernel for piece in self._pieces])
        return native.Rows(pieces, self._picks, *self._format.margins, leaves_unread)

    def damage(self) -> dict[int, str]:
        """Why each damaged row is damaged."""
        if not [piece for piece in self._pieces if piece.damage]:
            return {}
        reasons = {first + row: why for first, piece in self._numbered() for row, why in piece.damage.items()}
        rows = np.flatnonzero(np.isin(self._picks, list(reasons))).tolist()
        return {row: reasons[self._picks[row]] for row in rows}

    def intact(self) -> "EncodedRows":
        damage = self.damage()
        return self.take(np.delete(np.arange(len(self)), list(damage))) if damage else self

    def layouts(self) -> set[Any]:
        """The distinct `Head.layout`s of the pieces."""
        return set().union(*[piece.layouts for piece in self._pieces])

    def origins(self) -> list[Origin]:
        """The origins of all the pieces' rows, picked or not."""
        return [origin for piece in self._pieces for origin in piece.origins]

    def origin_indexes(self) -> NDArray[np.int64]:
        """For each row, its index in `origins()`."""
        firsts = [first + origin.first_row for first, piece in self._numbered() for origin in piece.origins]
        return np.searchsorted(firsts, self._picks, "right") - 1

    def places(self) -> tuple[list[str], NDArray[np.int64], NDArray[np.int64]]:
        order = np.argsort(self._picks)
        picks, starts = self._picks[order], np.empty(len(self), np.int64)
        bounds = itertools.pairwise(np.searchsorted(picks, self._firsts).tolist())
        for (first, piece), (start, stop) in zip(self._numbered(), bounds, strict=True):
            starts[order[start:stop]] = piece.starts[picks[start:stop] - first]
        origins, indexes = self.origins(), self.origin_indexes()
        shifts = np.array([origin.offset - origin.start for origin in origins], np.int64)
        return [origin.url for origin in origins], indexes, starts + shifts[indexes]

    def url(self, row: int) -> str:
        return self._find(row)[1].url

    def locate(self, rows: Sequence[int]) -> dict[int, tuple[str, int, int | None]]:
        """The file, offset and line of each of `rows`."""
        places: dict[int, tuple[str, int, int | None]] = {}
        current, counted, line = None, 0, 0
        # The rows are visited in file order, so that the lines of each stretch of data are counted only once.
        for row in sorted(rows, key=lambda row: self._picks[row]):
            piece, origin, start = self._find(row)
            if self._format.has_lines and piece.starts_in_whole is not None:
                raise WholePiecesNeeded  # The lines before the row have to be counted.
            if origin is not current:
                current, counted, line = origin, origin.start, origin.line
            line += self._format.count_lines(piece.data[counted:start], origin.head)
            counted = start
            places[row] = origin.url, origin.offset + start - origin.start, line if self._format.has_lines else None
        return places

    def _numbered(self) -> Iterator[tuple[int, Piece]]:
        return zip(self._firsts, self._pieces, strict=False)

    def _find(self, row: int) -> tuple[Piece, Origin, int]:
        pick = int(self._picks[row])
        index = bisect.bisect_right(self._firsts, pick) - 1
        piece, row = self._pieces[index], pick - self._firsts[index]
        origin = piece.origins[bisect.bisect_right(piece.origins, row, key=lambda each: each.first_row) - 1]
        return piece, origin, int(piece.starts[row])
