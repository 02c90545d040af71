"""Going through Parquet files by ranges of their stored bytes, as conversion and inspection do with every format.

A file's rows are cut into runs: a row group, or a part of a large one. Each run is given a byte of the file, in
proportion to what comes before it, and belongs to the extent that holds that byte. Where other formats count byte
offsets in an extent and its tally, Parquet counts rows.
"""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.engine.protocol import KeptOnWorker
from ingest.errors import CorruptRecordError
from ingest.formats.parquet import codecs
from ingest.formats.parquet.blocks import row_groups
from ingest.formats.parquet.footer import read_footer
from ingest.formats.parquet.rows import ParquetPiece, ParquetRows, RowRanges
from ingest.formats.rows import Head
from ingest.sources.extents import Extent, ExtentReader, Report, Tally

_RUN_BYTES = 64 << 20
_MOST_RUNS_IN_PIECE = 64


class _Run(NamedTuple):
    part: RowRanges
    size: int

    @property
    def first_row(self) -> int:
        return self.part.first_row + self.part.rows[0].start


@dataclass(frozen=True)
class ParquetReader(ExtentReader):
    block_bytes: int
    run_bytes: int = _RUN_BYTES
    """The most that a run takes once it is decoded, unless it is a single block."""

    @property
    def piece_bytes(self) -> int:
        return 8 * self.block_bytes

    def on_demand(self, block_bytes: int) -> Self:
        return replace(self, run_bytes=0)

    def head(self, file: storage.File) -> Head:
        return Head()

    def rows(self, pieces: Sequence[Any], picks: NDArray[np.int64] | None = None) -> ParquetRows:
        return ParquetRows(pieces, picks)

    def load(self, extents: Sequence[Extent], budget: int) -> KeptOnWorker:
        """Only footers are read here. The piece reads its columns when it is first decoded."""
        taken, tallies, rest = list[_Run](), list[Tally](), list(extents)
        while rest and budget > 0 and len(taken) < _MOST_RUNS_IN_PIECE:
            extent = rest.pop(0)
            file, (runs, head) = extent.file, self._runs(extent.file)
            places, first_rows = _places(file, runs), [run.first_row for run in runs]
            first_rows.append(first_rows[-1] + runs[-1].part.size if runs else 0)
            first = at = bisect.bisect_left(
                *(places, extent.start) if extent.first is None else (first_rows, extent.first)
            )
            end = bisect.bisect_left(places, extent.stop)
            while at < end and budget > 0 and len(taken) < _MOST_RUNS_IN_PIECE:
                taken.append(runs[at])
                at, budget = at + 1, budget - runs[at].size
            stop = places[at] if at < end else min(extent.stop, file.size)
            offsets, is_last = np.array([first_rows[first], first_rows[at]]), at >= end and stop == file.size
            tally = Tally(file, head, extent.start, stop, is_last, np.diff(offsets), offsets, 0 * offsets, False, stop)
            tallies.append(tally)
            if at < end:
                rest.insert(0, replace(extent, start=stop, first=first_rows[at]))
        piece = ParquetPiece([run.part for run in taken], sum(run.size for run in taken))
        return KeptOnWorker(piece, Report(tallies, rest))

    def _runs(self, file: storage.File) -> tuple[list[_Run], Head]:
        if not file.size:
            return [], Head()
        try:
            footer = read_footer(file)
        except CorruptRecordError as error:
            return [_Run(RowRanges(file, 0, 0, [range(1)], error.reason), 1)], Head()
        runs, first_row = [], 0
        for number, (rows, size, block_rows) in enumerate(row_groups(footer)):
            step = rows if size <= self.run_bytes else max(self.run_bytes * rows // size // block_rows, 1) * block_rows
            for start in range(0, rows, step):
                part = range(start, min(start + step, rows))
                runs.append(_Run(RowRanges(file, number, first_row, [part]), max(size * len(part) // rows, 1)))
            first_row += rows
        return runs, Head(compression=codecs.name(int(footer.of_chunks("codec").max(initial=0))))


def _places(file: storage.File, runs: list[_Run]) -> list[int]:
    """The byte of the file that stands for each run. They start at 1, since 0 would be taken for the file's start."""
    before = list(itertools.accumulate((run.size for run in runs), initial=0))
    return [1 + (file.size - 2) * size // before[-1] if file.size > 1 else 0 for size in before[:-1]]
