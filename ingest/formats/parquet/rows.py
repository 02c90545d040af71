"""Rows of Parquet files, by where they lie."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.bad_row import BadRow
from ingest.formats.parquet.gather import PieceColumns

PIECE_BYTES = 8 << 20
"""How much is worth a load of its own, once it is decoded."""


class RowRanges(NamedTuple):
    """Ascending ranges of the rows of one row group."""

    file: storage.File
    group: int
    first_row: int
    """The number in the file of the group's first row."""
    rows: list[range]
    damage: str | None = None
    """Why the file has no footer. Such a file stands for one bad row."""

    @property
    def size(self) -> int:
        return sum(map(len, self.rows))


@dataclass(frozen=True)
class Parsed:
    """The rows of a piece as one parser wants them."""

    columns: PieceColumns
    faults: NDArray[np.int32] | None
    """For each row, its index in `bad_rows`, or -1 for a good one. None if all are good."""
    bad_rows: list[BadRow]

    def part(self, rows: NDArray[np.int64], of_rows: int) -> "Parsed":
        faults = None if self.faults is None else self.faults[rows]
        return Parsed(self.columns.part(rows, of_rows), faults, self.bad_rows)


@dataclass
class ParquetPiece:
    """A stream's load parses it at once. Elsewhere that is left to its first use, when the columns are known."""

    parts: list[RowRanges]
    size: int
    """About how many bytes all its columns take."""
    parsed: dict[str, Parsed] = field(default_factory=dict)
    """By the name of each parser that has read it."""
    kept: NDArray[np.int64] | None = None
    """Only in a `part`: which of the rows of `parts` it has."""
    rows: int = field(init=False)
    has_damaged_file: bool = field(init=False)

    def __post_init__(self) -> None:
        self.rows = sum(part.size for part in self.parts) if self.kept is None else len(self.kept)
        self.has_damaged_file = any(part.damage is not None for part in self.parts)

    def part(self, rows: NDArray[np.int64]) -> "ParquetPiece":
        """A piece of only these ascending rows. It must have been parsed."""
        parsed = {name: each.part(rows, self.rows) for name, each in self.parsed.items()}
        return ParquetPiece(self.parts, self.size * len(rows) // self.rows, parsed, rows)


class ParquetRows:
    """Rows picked, in any order, from pieces whose rows are numbered one after another."""

    def __init__(self, pieces: Sequence[ParquetPiece], picks: NDArray[np.int64] | None = None) -> None:
        self.pieces = pieces
        self._firsts = np.array(list(itertools.accumulate((piece.rows for piece in pieces), initial=0)))
        self._picks = np.arange(self._firsts[-1]) if picks is None else picks

    def __len__(self) -> int:
        return len(self._picks)

    @property
    def mean_bytes(self) -> float:
        return sum(piece.size for piece in self.pieces) / max(int(self._firsts[-1]), 1)

    def take(self, rows: NDArray[np.int64]) -> "ParquetRows":
        return ParquetRows(self.pieces, self._picks[rows])

    def damage(self) -> dict[int, str]:
        """The rows that stand for files with no footer. A damaged page matters only if it is read, to the parser."""
        if not any(piece.has_damaged_file for piece in self.pieces):
            return {}
        parts = [part for piece in self.pieces for part in piece.parts]
        firsts = itertools.accumulate((part.size for part in parts), initial=0)
        reasons = {first: part.damage for first, part in zip(firsts, parts, strict=False) if part.damage is not None}
        picks = self._picks_in_ranges()
        return {row: reasons[picks[row]] for row in np.flatnonzero(np.isin(picks, list(reasons))).tolist()}

    def _picks_in_ranges(self) -> NDArray[np.int64]:
        """The rows' numbers among all rows of the pieces' ranges, of which a part of a piece has only some."""
        if all(piece.kept is None for piece in self.pieces):
            return self._picks
        (owners, numbers), picks, first = self.in_pieces, np.empty_like(self._picks), 0
        for owner, piece in enumerate(self.pieces):
            own = numbers[is_own := owners == owner]
            picks[is_own] = first + (own if piece.kept is None else piece.kept[own])
            first += sum(part.size for part in piece.parts)
        return picks

    @functools.cached_property
    def in_pieces(self) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each row, its piece and its number there."""
        if len(self.pieces) == 1:
            return np.zeros(len(self), np.int64), np.ascontiguousarray(self._picks)
        owners = np.searchsorted(self._firsts, self._picks, "right") - 1
        return owners, self._picks - self._firsts[owners]

    def places(self) -> tuple[list[str], NDArray[np.int64], NDArray[np.int64]]:
        runs = [(part, rows) for piece in self.pieces for part in piece.parts for rows in part.rows]
        firsts = np.cumsum([0, *(len(rows) for _, rows in runs)])
        shifts = np.array([part.first_row + rows.start for part, rows in runs], np.int64) - firsts[:-1]
        picks = self._picks_in_ranges()
        owners = np.searchsorted(firsts, picks, "right") - 1
        return [part.file.url for part, _ in runs], owners, picks + shifts[owners]

    def locate(self, rows: Sequence[int]) -> dict[int, tuple[str, int, int | None]]:
        if not rows:
            return {}
        urls, owners, numbers = self.take(np.array(rows)).places()
        return {row: (urls[o], n, None) for row, o, n in zip(rows, owners.tolist(), numbers.tolist(), strict=True)}
