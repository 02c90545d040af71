"""The windows of a shuffle whose source is surveyed as it is read.

Which blocks make a window depends only on the files' sizes. Its positions also depend on the rows of all windows before
it, so those are loaded in order, even where none of their rows is wanted, unless their rows are known already.
"""

import logging
from collections.abc import Generator, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ingest.engine.future import Future
from ingest.engine.pipeline import merged
from ingest.engine.protocol import Engine
from ingest.errors import printable
from ingest.plan.hashing import Purpose, derive
from ingest.plan.order import Shuffle, plan_windows
from ingest.plan.positions import Wanted, all_from
from ingest.runtime.budget import Budget
from ingest.runtime.windows import MOST_PIECES_IN_LOAD, Window, Windows, about_files, submit_permutation
from ingest.sources.lazy import LazyLoader
from ingest.sources.source import Load

_log = logging.getLogger("ingest")

_MOST_BLOCKS_PROBED_AT_ONCE = 64

T = TypeVar("T")
_Work = Generator[Future | Window | None, None, T]
"""It yields a task that it waits for, None while it may submit no more, and each window that is ready."""


class LazyWindows(Windows):
    def __init__(self, engine: Engine, loader: LazyLoader, shuffle: Shuffle, key: int) -> None:
        self._engine, self._loader, self._guesses = engine, loader, loader.guesses
        self._work: Iterator[Future | Window | None] = self._windows(shuffle.buffer, key)
        self._wanted: Wanted = all_from(0)
        self._room, self._fraction = 0, 0.0
        self._position = self._windows_given = 0
        self._running: list[Future] = []
        self._ready: Window | None = None
        self._failure: Exception | None = None
        self._has_ended = self._has_reported_doubt = False

    def next(self, wanted: Wanted, budget: Budget) -> Window | None:
        self._work_on(wanted, 2**62, 1.0)
        if self._failure is not None:
            raise self._failure
        window, self._ready = self._ready, None
        self._windows_given += window is not None
        return window

    def load_ahead(self, wanted: Wanted, budget: Budget, room: int, fraction: float) -> None:
        if room > 0:
            self._work_on(wanted, room, fraction)

    def has_more(self, wanted: Wanted) -> bool:
        is_waiting = self._ready is not None or self._failure is not None
        return is_waiting or (not self._has_ended and bool(len(wanted(self._position))))

    def close(self) -> None:
        for task in self._running:
            task.cancel()
        self._running, self._ready, self._has_ended = [], None, True
        self._work = iter(())

    def _work_on(self, wanted: Wanted, room: int, fraction: float) -> None:
        self._wanted, self._room, self._fraction, self.blocked_on = wanted, room, fraction, None
        if self._ready is not None or self._failure is not None or not self.has_more(wanted):
            return
        try:
            step = next(self._work, None)
        except Exception as error:
            self._failure = error  # The window before is still good, so it is raised after that.
            return
        self._ready, self.blocked_on = (step, None) if isinstance(step, Window) else (None, step)

    def _windows(self, buffer: int, key: int) -> _Work[None]:
        guesses = self._guesses
        order, bounds = plan_windows(guesses.blocks, range((yield from self._count_blocks_in_use())), key, buffer)
        for index in range(len(bounds) - 1):
            numbers = np.sort(order[bounds[index] : bounds[index + 1]]).astype(np.int64)
            size = int(guesses.blocks.sizes[numbers].sum())
            if not guesses.are_known(numbers).all() or self._is_wanted(numbers):
                yield from self._load(numbers)
            rows = int(guesses.rows[numbers].sum())
            positions = range(self._position, self._position + rows)
            if self._is_wanted(numbers):
                about = about_files([guesses.files[file].url for file in np.unique(guesses.blocks.files_of(numbers))])
                window = Window(positions, size, about, size / rows, self._running)
                window.permutation = submit_permutation(self._engine, derive(key, Purpose.ROWS, index), window, None)
                if isinstance(window.permutation, Future):
                    yield from _finished([window.permutation])
                self._position, self._running, self._has_ended = positions.stop, [], index == len(bounds) - 2
                waiting = [window]
                del window  # Its memory is freed when its rows are used, not when the next one is asked for.
                yield waiting.pop()
            self._position, self._running = positions.stop, []
        self._has_ended = True

    def _is_wanted(self, numbers: NDArray[np.int64]) -> bool:
        """Whether the window of these known blocks, which comes next, has a wanted position."""
        wanted = self._wanted(self._position)
        return bool(len(wanted)) and wanted[0] < self._position + self._guesses.rows[numbers].sum()

    def _count_blocks_in_use(self) -> _Work[int]:
        """The blocks after the one in which the last record starts take no part in the order."""
        stop, count = len(self._guesses.rows), 1
        while True:
            numbers = np.arange(max(stop - count, 0), stop)
            if not self._guesses.are_known(numbers).all():
                yield from self._load(numbers)
                self._running = []
            if len(filled := numbers[self._guesses.rows[numbers] > 0]):
                return int(filled[-1]) + 1
            stop, count = int(numbers[0]), min(2 * count, _MOST_BLOCKS_PROBED_AT_ONCE)

    def _load(self, numbers: NDArray[np.int64]) -> _Work[None]:
        """Load these blocks into `_running`, and make their rows known."""
        guesses, loader = self._guesses, self._loader
        pieces = int(guesses.blocks.sizes[numbers].sum()) // loader.reader.piece_bytes
        while True:
            exact = {file for file in np.unique(guesses.blocks.files_of(numbers)).tolist() if guesses.is_exact(file)}
            loads, submitted_bytes = list(loader.loads(numbers, merged(self._engine, pieces, MOST_PIECES_IN_LOAD))), 0
            self._running = []
            for load, _ in loads:
                submitted_bytes += load.size
                while submitted_bytes > self._room or self._is_early(load, len(self._running) / len(loads)):
                    yield None
                self._running.append(self._submit(load))
            yield from _finished(self._running)
            firsts = [first for _, each in loads for first in each]
            tallies = [tally for task in self._running for tally in task.result()]
            if not (doubted := guesses.add(list(zip(firsts, tallies, strict=True)))):
                break
            for file in exact.intersection(doubted):
                raise guesses.changed(file)
            yield from self._survey(doubted)
        if guesses.is_complete:
            loader.finish()
        else:
            guesses.save()

    def _is_early(self, load: Load, done: float) -> bool:
        """A local load takes a worker's time, so those are spread out. So are all while a first batch may be all."""
        return done >= self._fraction and (not load.is_remote or self._windows_given < 2)

    def _survey(self, files: list[int]) -> _Work[None]:
        if not self._has_reported_doubt:
            self._has_reported_doubt = True
            _log.warning(
                "%s is damaged, or has a record that holds other TFRecord data. It is read whole to find its rows, and "
                "so is any other such file.",
                printable(self._guesses.files[files[0]].url),
            )
        self._running = [self._submit(self._loader.survey_task(file)) for file in files]
        yield from _finished(self._running)
        for file, task in zip(files, self._running, strict=True):
            self._guesses.correct(file, task.result())

    def _submit(self, load: Load) -> Future:
        return self._engine.submit(load.task.func, *load.task.args, about=load.urls[0], waits=load.is_remote)


def _finished(tasks: list[Future]) -> _Work[None]:
    for task in reversed(tasks):
        while not task.done():
            yield task
    for task in tasks:
        task.result()
