"""Cutting a window into decode tasks, and the task itself."""

import bisect
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.plan.positions import Positions, as_array, below, shifted
from ingest.runtime.chunk import MOST_BATCHES_SHARING_MEMORY, Chunk
from ingest.runtime.estimate import SizeEstimate
from ingest.runtime.request import Request
from ingest.runtime.windows import Window
from ingest.schema.views import taken
from ingest.sources.source import RowDecoder
from ingest.transforms.functions import Failure
from ingest.transforms.steps import Outcome, Step, run_steps

TASK_BYTES = 8 << 20

# Each column has a cost in each task, so wide rows go in larger tasks.
_BYTES_PER_COLUMN = 64 << 10
_LARGEST_TASK = 128 << 20
_SMALLEST_WORTHWHILE_TASK = 2 << 20
TRIAL_ROWS = 4
_SMALL_BATCH, _MOST_LARGE_BATCHES_IN_TASK = 2 << 20, 4
_LARGEST_SHARED_TASK = 64 << 20
_LONGEST_SHARED_TASK = 0.04  # in seconds


def task_rows(steps: Sequence[Step], row_bytes: float, columns: int = 1) -> int:
    """The rows of a task of the usual size. The chunks that `map_batches` sees follow from it, so it may not change."""
    size = min(max(columns * _BYTES_PER_COLUMN, TASK_BYTES), _LARGEST_TASK)
    return min([max(int(size / max(row_bytes, 1)), 1), *(step.task_rows for step in steps)])


@dataclass(frozen=True)
class Task:
    positions: Positions
    """The positions to decode."""
    size: int
    """About how many bytes its result takes."""
    delivered: NDArray[np.int64] | None = None
    """Which of `positions` to deliver, if not all: `map_batches` must also see the rows that other ranks get."""
    edges: Sequence[int] = ()
    """Where the result is split into chunks."""


@dataclass
class RowsCut:
    """The rows of all tasks so far. The passes of a `repeat` share it, since a batch may reach into the next."""

    count: int = 0


@dataclass
class TaskCutter:
    request: Request
    decoder: RowDecoder
    estimate: SizeEstimate
    batch_size: int | None
    most_bytes: int
    rows_cut: RowsCut

    def tasks(self, window: Window, most_merged: int) -> Iterator[Task]:
        steps = [step for step, _ in self.request.steps]
        row_bytes = self.decoder.row_bytes(window.bytes_per_row)
        is_chunk_seen = any(step.whole_chunks for step in steps)
        cuts = self._fixed_cuts(window, steps, is_chunk_seen) if is_chunk_seen or not self.batch_size else []
        position, row_bytes = window.positions.start, row_bytes + self.decoder.default_bytes
        while len(wanted := below(self.request.wanted(position), window.positions.stop)):
            delivered, edges, first = None, [], int(wanted[0])
            after = bisect.bisect_right(cuts, first)
            if is_chunk_seen:
                wanted, span = below(wanted, cuts[after]), self.request.span
                positions: Positions = range(max(cuts[after - 1], span.start), min(cuts[after], span.stop))
                delivered = (
                    None if len(wanted) == len(positions) else as_array(wanted) - max(cuts[after - 1], span.start)
                )
            elif cuts:
                rows = task_rows(steps, self.estimate.row_bytes(row_bytes), self.decoder.columns)
                last = max(bisect.bisect_right(cuts, first + rows) - 1, after)
                positions = wanted = below(wanted, cuts[last])
                edges = [len(below(wanted, cut)) for cut in cuts[after:last]]
            else:
                positions = wanted = wanted[: self._rows_for_batches(steps, row_bytes, most_merged)]
            position = int(wanted[-1]) + 1
            self.rows_cut.count += len(wanted)
            yield Task(positions, self.estimate.task_bytes(len(positions), row_bytes), delivered, edges)

    def _rows_for_batches(self, steps: Sequence[Step], row_bytes: float, most_merged: int) -> int:
        """Nobody sees where these tasks end, so they can be sized for speed and memory alone."""
        assert self.batch_size is not None
        batch_size, row_bytes = self.batch_size, self.estimate.row_bytes(row_bytes)
        rows = min(task_rows(steps, row_bytes, self.decoder.columns), max(int(self.most_bytes / row_bytes), 1))
        if self.estimate.is_unknown and self.decoder.is_size_uncertain:
            return min(rows, TRIAL_ROWS)
        # A task of only a few batches need not be copied apart afterwards; see `Chunk.compacted`.
        if (few_batches := MOST_BATCHES_SHARING_MEMORY * batch_size) * row_bytes >= _SMALLEST_WORTHWHILE_TASK:
            rows = min(rows, few_batches)
        rows *= 1 if steps else most_merged
        rows = max(rows, 0 if steps else self._batches_worth_sharing(batch_size, row_bytes) * batch_size)
        if batch_size > 4 * rows:
            return rows
        # Where a task ends with a batch, no batch has to be joined from two of them.
        return max(rows // batch_size, 1) * batch_size - self.rows_cut.count % batch_size

    def _batches_worth_sharing(self, batch_size: int, row_bytes: float) -> int:
        """The Python round each task holds the GIL, so batches that are quick to make share a task, even large ones."""
        most_rows = min(
            min(self.most_bytes, _LARGEST_SHARED_TASK) / row_bytes, _LONGEST_SHARED_TASK / self.estimate.row_seconds
        )
        are_small = batch_size * self.estimate.latest_row_bytes <= _SMALL_BATCH
        return min(
            int(most_rows / batch_size), MOST_BATCHES_SHARING_MEMORY if are_small else _MOST_LARGE_BATCHES_IN_TASK
        )

    def _fixed_cuts(self, window: Window, steps: Sequence[Step], is_chunk_seen: bool) -> list[int]:
        """Without `batch`, and in `map_batches`, users see where chunks end. So only the data may decide that."""
        sections = [(len(window.positions), window.bytes_per_row)]
        if window.block_rows is not None and window.block_sizes is not None:
            per_row = window.block_sizes / np.maximum(window.block_rows, 1)
            sections = list(zip(window.block_rows.tolist(), per_row.tolist(), strict=True))
        cuts, defaults = [window.positions.start], 0 if is_chunk_seen else self.decoder.default_bytes
        for rows, bytes_per_row in sections:
            if rows:
                each = task_rows(steps, self.decoder.row_bytes(bytes_per_row) + defaults, self.decoder.columns)
                start, count = cuts[-1], -(-rows // each)
                cuts += [start + rows * (number + 1) // count for number in range(count)]
        return cuts


@dataclass(frozen=True)
class Recipe:
    """What all decode tasks of a request share."""

    decoder: RowDecoder
    steps: Sequence[tuple[Step, int]]
    key: int


@dataclass
class Decoded:
    chunk: Chunk
    """It ends early where a function raised."""
    bad_rows: dict[int, BadRow]
    """By slot."""
    failure: Failure | None
    seconds: dict[str, float] = field(default_factory=dict)
    """The time that decoding took, and each function."""


def arguments_of(task: Task, window: Window) -> tuple[Any, ...]:
    """What `decode` takes after the recipe."""
    return task, window.positions.start, window.unused_rows, window.permutation, *window.pieces


def picks_of(
    recipe: Recipe, task: Task, window_start: int, unused_rows: int, permutation: NDArray[Any] | None
) -> NDArray[np.int64]:
    """The numbers of the task's rows among those of the window's pieces."""
    picks = shifted(task.positions, -window_start)
    if permutation is not None:
        index = slice(picks.start, picks.stop, picks.step) if isinstance(picks, range) else picks
        picks = permutation[index] + np.int64(unused_rows)
    return as_array(picks)


def decode(
    recipe: Recipe,
    task: Task,
    window_start: int,
    unused_rows: int,
    permutation: NDArray[Any] | None,
    *pieces: Any,
    picks: NDArray[np.int64] | None = None,
) -> Decoded:
    """Runs on a worker: picks the task's rows out of the window's pieces, decodes them and applies the functions."""
    began = time.perf_counter()
    picks = picks_of(recipe, task, window_start, unused_rows, permutation) if picks is None else picks
    seeds = (recipe.key, as_array(task.positions)) if recipe.decoder.needs_seeds else None
    rows, bad_rows = recipe.decoder(pieces, picks, seeds)
    slots, failure, seconds = len(picks), None, {"decoding": time.perf_counter() - began}
    kept = np.delete(np.arange(slots), list(bad_rows)) if bad_rows else None
    if recipe.steps:
        outcome = run_steps(recipe.steps, Outcome(rows, kept), as_array(task.positions))
        rows, kept, failure, seconds = outcome.rows, outcome.sources, outcome.failure, seconds | outcome.seconds
        slots = slots if failure is None else outcome.failed_row
    if task.delivered is not None:
        slot_of = np.full(len(picks), -1)
        slot_of[task.delivered] = np.arange(len(task.delivered))
        slots = int(np.searchsorted(task.delivered, slots))
        bad_rows = {int(slot_of[slot]): each for slot, each in bad_rows.items() if slot_of[slot] >= 0}
        kept = slot_of if kept is None else slot_of[kept]
        rows, kept = taken(rows, np.flatnonzero(kept >= 0)), kept[kept >= 0]
    chunk = Chunk(rows, 0, rows.num_rows, slots, None if rows.num_rows == slots else kept)
    return Decoded(chunk, {slot: each for slot, each in bad_rows.items() if slot < slots}, failure, seconds)
