"""Loading a source's windows, in order and ahead of their use.

A *window* is a run of an epoch's positions whose rows are in the workers' memory at the same time. Nothing here waits
for a task: where a method cannot go on, it leaves the task that it needs in `blocked_on`.
"""

import functools
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.engine.future import Future
from ingest.engine.pipeline import merged
from ingest.engine.protocol import Engine, KeptOnWorker
from ingest.plan.blocks import Blocks, totals_before
from ingest.plan.hashing import permutation
from ingest.plan.order import WindowPlan, narrowed, plan_epoch
from ingest.plan.positions import Wanted, listed, part
from ingest.runtime.budget import Budget
from ingest.runtime.request import Order
from ingest.sources.kept import KeptRows, lines_before
from ingest.sources.source import Load, Loader

_MOST_ROWS_PERMUTED_INLINE = 4096
# Each task costs some Python. A shuffled window is in memory as a whole anyway, so it is loaded by few, large ones.
MOST_PIECES_IN_LOAD = 4

LinesBefore = Callable[[BadRow], int]


@dataclass
class Window:
    positions: range
    size: int
    """The sum of its blocks' sizes."""
    about: str
    bytes_per_row: float
    """What a row takes of its block's size, on average."""
    pieces: list[Future] = field(default_factory=list)
    block_rows: NDArray[Any] | None = None
    """In file order, the rows of each block. A shuffled window has none, since its blocks are mixed."""
    block_sizes: NDArray[Any] | None = None
    permutation: Future | NDArray[Any] | None = None
    unused_rows: int = 0
    """Rows at the start of the first piece that the stream does not select."""
    lines_before: LinesBefore = field(default=lambda row: 0)
    """What to add to the line number that a row's load saw."""
    is_reused: bool = False
    """Whether its pieces were loaded for an earlier pass of a `repeat`."""


class Windows(ABC):
    blocked_on: Future | None = None

    @abstractmethod
    def next(self, wanted: Wanted, budget: Budget) -> Window | None:
        """The next window, if it is loaded. It is needed now, so its loads do not wait for room in the budget."""

    @abstractmethod
    def load_ahead(self, wanted: Wanted, budget: Budget, room: int, fraction: float) -> None:
        """Submit loads that fit `room` bytes: of a shuffled window on a local disk, only up to that `fraction`."""

    @abstractmethod
    def has_more(self, wanted: Wanted) -> bool: ...

    @abstractmethod
    def close(self) -> None: ...


class ScannedWindows(Windows):
    """File order with no survey. Rows that are not wanted are still loaded, to count them."""

    def __init__(self, engine: Engine, loader: Loader) -> None:
        self._loader, self._scan, self._position = loader, loader.scan(engine), 0

    def next(self, wanted: Wanted, budget: Budget) -> Window | None:
        scanned = self._scan.poll(budget.tasks)
        self.blocked_on = self._scan.blocked_on
        if scanned is None:
            return None
        rows = np.concatenate([tally.rows for tally in scanned.tallies])
        sizes = np.concatenate([tally.block_sizes for tally in scanned.tallies])
        positions = range(self._position, self._position + int(rows.sum()))
        self._position, url = positions.stop, scanned.tallies[0].file.url
        size, lines = int(sizes.sum()), scanned.line_shift
        window = Window(positions, size, url, size / max(len(positions), 1), [scanned.job], rows, sizes)
        window.lines_before = lambda row: lines
        return window

    def load_ahead(self, wanted: Wanted, budget: Budget, room: int, fraction: float) -> None:
        self._scan.submit_ahead(min(budget.tasks, room // self._loader.piece_bytes))

    def has_more(self, wanted: Wanted) -> bool:
        return bool(len(wanted(self._position))) and not self._scan.is_finished

    def close(self) -> None:
        self._scan.close()


@dataclass
class _Loading:
    window: Window
    unsubmitted: deque[Load]
    permutation_key: int | None
    submitted_bytes: int = 0
    layout: "_Layout | None" = None


class _Layout(NamedTuple):
    """Where a window's rows are, if its pieces do not hold just its blocks in order."""

    block_rows: NDArray[Any]
    first_rows: NDArray[np.int64]
    """The number of each block's first row, counted through the pieces."""
    unused: int


TinySources = dict[Hashable, tuple[int, list[Future]]]
"""The pieces of sources that fit one piece, and the epoch that loaded them. A `repeat` does not load them again."""


class PlannedWindows(Windows):
    """The windows of a source whose blocks are known: in file order a few ahead, and when shuffled one ahead."""

    def __init__(
        self,
        engine: Engine,
        loader: Loader,
        order: Order,
        blocks: Blocks,
        tiny: TinySources,
        is_scattered: bool,
        kept: KeptRows | None,
    ) -> None:
        self._kept, self._is_first_pass = kept, kept is not None and kept.passes == 1
        self._is_scattered = is_scattered
        self._engine, self._loader, self._order, self._blocks, self._tiny = engine, loader, order, blocks, tiny
        self._rows = part(range(blocks.total_rows), order.rows.start, order.rows.stop)
        self._planned_to = 0
        self._ahead: deque[_Loading] = deque()
        self._latest_in_sequence: dict[Hashable, Future] = {}

    def next(self, wanted: Wanted, budget: Budget) -> Window | None:
        if not self._ahead:
            self._plan_next(wanted, budget)
        window = self._ahead[0].window
        self.blocked_on = self._submit(self._ahead[0], 2**62, 1.0)
        tasks = [*window.pieces, *[window.permutation] * isinstance(window.permutation, Future)]
        self.blocked_on = self.blocked_on or next((task for task in reversed(tasks) if not task.done()), None)
        if self.blocked_on is not None:
            return None
        for piece in window.pieces:
            self._loader.check(piece.result())
        if isinstance(window.permutation, Future):
            window.permutation.result()
        if self._is_whole_and_tiny(window, budget) and self._ahead[0].layout is None:
            self._tiny[self._order.source, self._order.names] = self._order.epoch[0], window.pieces
        return self._ahead.popleft().window

    def load_ahead(self, wanted: Wanted, budget: Budget, room: int, fraction: float) -> None:
        most_windows, fraction = (budget.tasks, 1.0) if self._order.shuffle is None else (1, fraction)
        room -= sum(each.submitted_bytes for each in self._ahead)
        while True:
            if self._ahead:
                last = self._ahead[-1]
                room += last.submitted_bytes
                self._submit(last, room, fraction)
                room -= last.submitted_bytes
                if last.unsubmitted or len(self._ahead) >= most_windows:
                    return
            if room <= 0 or not self._has_unplanned(wanted):
                return
            self._plan_next(wanted, budget)

    def has_more(self, wanted: Wanted) -> bool:
        return bool(self._ahead) or self._has_unplanned(wanted)

    def close(self) -> None:
        for loading in self._ahead:
            for piece in loading.window.pieces:
                piece.cancel()
        self._ahead.clear()
        self._kept = None
        self._loader.close()

    def _has_unplanned(self, wanted: Wanted) -> bool:
        return bool(len(positions := wanted(self._planned_to))) and positions[0] < len(self._rows)

    @functools.cached_property
    def _shuffled_window_at(self) -> Callable[[int], WindowPlan]:
        assert self._order.shuffle is not None
        return plan_epoch(self._blocks, self._rows, self._order.key, self._order.shuffle.buffer).window_at

    def _plan_next(self, wanted: Wanted, budget: Budget) -> None:
        blocks, loader, position = self._blocks, self._loader, int(wanted(self._planned_to)[0])
        if self._order.shuffle is None:
            plan = loader.window_in_file_order(blocks, position, budget.task_bytes)
        else:
            plan = self._shuffled_window_at(position)
        self._planned_to, sizes = plan.positions.stop, blocks.sizes[plan.blocks]
        window = Window(plan.positions, size := int(sizes.sum()), "", size / max(len(plan.positions), 1))
        if plan.key is None:
            window.block_rows, window.block_sizes = blocks.rows[plan.blocks], sizes
        elif self._is_scattered and not self._is_whole_and_tiny(window, budget):
            plan, window.permutation = narrowed(plan, blocks, listed(wanted, plan.positions))
            window.size = int(blocks.sizes[plan.blocks].sum())
        window.unused_rows = plan.unused
        most_merged = merged(self._engine, window.size // loader.piece_bytes, MOST_PIECES_IN_LOAD)
        loads = deque(loader.loads(plan.blocks, most_merged, self._order.shuffle is not None))
        window.about = about_files([url for load in loads for url in load.urls] or [self._order.source.describe()])
        epoch, pieces = self._tiny.get((self._order.source, self._order.names), (None, []))
        if epoch == self._order.epoch[0] and self._is_whole_and_tiny(window, budget):
            window.pieces, window.is_reused, loads = pieces, True, deque()
        self._ahead.append(loading := _Loading(window, loads, plan.key))
        if (kept := self._kept) is not None and not window.is_reused:
            rows = blocks.rows[plan.blocks]
            window.pieces, missing, first_rows = kept.window(plan.blocks, rows)
            window.unused_rows, window.lines_before = 0, functools.partial(lines_before, kept.line_shifts)
            loading.unsubmitted = deque(loader.loads(missing, most_merged, True) if len(missing) else ())
            if len(plan.blocks) < len(blocks.rows) or plan.unused or (first_rows != totals_before(rows)[:-1]).any():
                loading.layout = _Layout(rows, first_rows, plan.unused)
        if not self._is_first_pass:
            self._kept = None

    def _is_whole_and_tiny(self, window: Window, budget: Budget) -> bool:
        is_whole = len(window.positions) == self._blocks.total_rows
        whole_size = window.bytes_per_row * len(window.positions)
        return is_whole and whole_size <= min(self._loader.piece_bytes, budget.task_bytes)

    def _submit(self, loading: _Loading, room: int, fraction: float) -> Future | None:
        """Submit a window's loads, up to `room` bytes of it. Returns the task that the next load has to wait for."""
        window, engine = loading.window, self._engine
        if loading.permutation_key is not None and window.permutation is None:
            window.permutation = submit_permutation(engine, loading.permutation_key, window, loading.layout)
        while loading.unsubmitted:
            load = loading.unsubmitted[0]
            # A local load takes a worker's time, so those are spread out between the decoding of the window before.
            is_early = len(window.pieces) >= fraction * (len(window.pieces) + len(loading.unsubmitted))
            if (is_early and not load.is_remote) or loading.submitted_bytes + load.size > room:
                break
            running = self._latest_in_sequence = {k: v for k, v in self._latest_in_sequence.items() if not v.done()}
            if load.sequence in running:
                return running[load.sequence]
            task, about = load.task, load.urls[0]
            piece = engine.submit(task.func, *task.args, about=about, affinity=load.sequence, waits=load.is_remote)
            window.pieces.append(piece)
            loading.submitted_bytes += loading.unsubmitted.popleft().size
            if load.sequence is not None:
                running[load.sequence] = piece
        return None


def about_files(urls: list[str]) -> str:
    urls = list(dict.fromkeys(urls))
    return ", ".join(urls[:3]) + (f" and {len(urls) - 3} more files" if len(urls) > 3 else "")


def submit_permutation(engine: Engine, key: int, window: Window, layout: _Layout | None) -> Future | NDArray[Any]:
    if len(window.positions) <= _MOST_ROWS_PERMUTED_INLINE:
        return np.asarray(_permute(key, len(window.positions), layout).value)
    return engine.submit(_permute, key, len(window.positions), layout, about=window.about)


def _permute(key: int, size: int, layout: _Layout | None) -> KeptOnWorker:
    order = permutation(key, size)
    if layout is not None:
        rows, firsts, unused = layout
        order += unused
        order += np.repeat(firsts - totals_before(rows)[:-1], rows)[order]
        size = int((firsts + rows).max())
    return KeptOnWorker(order.astype(np.uint32) if size < 2**32 else order)
