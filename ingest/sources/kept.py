"""Rows that a survey leaves in the workers' memory, so that a first shuffled pass need not read them again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.abandonment import is_abandoned
from ingest.bad_row import BadRow
from ingest.engine.future import Future
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.rows import Pieces
from ingest.plan.blocks import Blocks, totals_before
from ingest.sources.extents import Extent, ExtentReader, Report
from ingest.sources.scan import Scanned


def sweep_and_keep(
    reader: ExtentReader, extents: Sequence[Extent], budget: int, fold: Callable[..., Any] | None, most_growth: float
) -> KeptOnWorker:
    """As `extents.sweep`, but its pieces stay on the worker, unless they inflate to over `most_growth` times the files.

    Each task decides that alone, so all together keep a bounded amount without talking to one another.
    """
    room = most_growth * sum(min(each.stop, each.file.size) - each.start for each in extents)
    pieces: list[Any] = []
    tallies, value = [], None
    while extents and not is_abandoned():
        loaded = reader.load(extents, reader.piece_bytes)
        extents = loaded.summary.rest
        tallies += loaded.summary.tallies
        value = None if fold is None else fold(value, reader.rows([loaded.value]))
        room -= sum(tally.stop - tally.start for tally in loaded.summary.tallies)
        pieces = [*pieces, loaded.value] if room >= 0 else []
    return KeptOnWorker(Pieces(pieces), Report(tallies, [], value, is_kept=room >= 0))


@dataclass
class KeptRows:
    """The survey's tasks that still hold their rows, and where each block is in them."""

    tasks: list[Future]
    size: int
    task_of_block: NDArray[np.int64]
    """It is -1 for a block that was not kept."""
    row_in_task: NDArray[np.int64]
    """Of each block's first row."""
    task_rows: NDArray[np.int64]
    line_shifts: dict[str, list[tuple[range, int]]] = field(default_factory=dict)
    """A task that began in mid-file counted lines from there. For each URL: its offsets, and the lines before them."""
    passes: int = 0
    """How many passes have used the rows."""

    @classmethod
    def of(cls, scans: Sequence[Scanned], files: Sequence[storage.File], blocks: Blocks) -> "KeptRows":
        first_block = dict(zip(files, blocks.first_of_file.tolist(), strict=False))
        task_of_block, row_in_task = np.full((2, len(blocks.rows)), -1)
        kept = cls([each.job for each in scans], 0, task_of_block, row_in_task, np.zeros(len(scans), np.int64))
        for number, scanned in enumerate(scans):
            for tally in scanned.tallies:
                first = first_block[tally.file] + tally.start // tally.block_bytes
                own, rows_before = slice(first, first + len(tally.rows)), totals_before(tally.rows)
                task_of_block[own], row_in_task[own] = number, kept.task_rows[number] + rows_before[:-1]
                kept.task_rows[number] += rows_before[-1]
                kept.size += tally.stop - tally.start
                if scanned.line_shift and tally.offsets is not None:
                    offsets = range(tally.offsets[0], tally.offsets[-1])
                    kept.line_shifts.setdefault(tally.file.url, []).append((offsets, scanned.line_shift))
        return kept

    def window(
        self, numbers: NDArray[np.int64], rows: NDArray[Any]
    ) -> tuple[list[Future], NDArray[np.int64], NDArray[np.int64]]:
        """For a window of these blocks, which have so many rows: the tasks that hold some of them, the blocks that
        must still be loaded, and the number of each block's first row once those loads follow the tasks."""
        is_kept = self.task_of_block[numbers] >= 0
        tasks, among_them = np.unique(self.task_of_block[numbers[is_kept]], return_inverse=True)
        rows_before = totals_before(self.task_rows[tasks])
        firsts = np.empty(len(numbers), np.int64)
        firsts[is_kept] = rows_before[among_them] + self.row_in_task[numbers[is_kept]]
        firsts[~is_kept] = rows_before[-1] + totals_before(rows[~is_kept])[:-1]
        return [self.tasks[number] for number in tasks], numbers[~is_kept], firsts


def lines_before(line_shifts: dict[str, list[tuple[range, int]]], row: BadRow) -> int:
    return next((lines for offsets, lines in line_shifts.get(row.file or "", ()) if (row.offset or 0) in offsets), 0)
