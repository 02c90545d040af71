"""One request's work in flight: which loads and decode tasks to submit next, within its budget."""

import functools
import math
import os
import queue
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ingest.engine.future import Future, check_same_process, closed_error
from ingest.engine.pipeline import merged
from ingest.engine.protocol import Engine
from ingest.plan.positions import Wanted
from ingest.runtime.budget import Budget
from ingest.runtime.scheduler import Scheduler
from ingest.runtime.tasks import Task, TaskCutter, arguments_of, decode, picks_of, task_rows
from ingest.runtime.windows import LinesBefore, Window, Windows
from ingest.stats import Recorder

_MOST_SECONDS_LOADING_LATE = 0.25
_MOST_LOADED_LATE = 0.5


@dataclass
class Preload:
    """The start of a pass that has not begun. Only its first window is loaded, and nothing is decoded."""

    windows: Windows
    first_position: int
    is_broken: bool = False

    def load(self, budget: Budget, room: int, fraction: float) -> None:
        first = self.first_position
        try:
            if not self.is_broken:
                self.windows.load_ahead(lambda start: range(max(start, first), first + 1), budget, room, fraction)
        except Exception:
            self.is_broken = True  # That pass starts afresh, and raises the error itself if it is still there.


@dataclass(frozen=True)
class InFlight:
    future: Future
    task: Task
    window: range
    """The positions of the task's window."""
    lines_before: LinesBefore


class Feed:
    """The reader's thread calls `take`, `release` and `wake`. Everything else runs on the scheduler's thread."""

    def __init__(
        self,
        scheduler: Scheduler,
        engine: Engine,
        windows: Windows,
        cutter: TaskCutter,
        recipe: Any,
        budget: Callable[[], Budget],
        recorder: Recorder,
    ) -> None:
        self._engine, self._windows, self._cutter, self._recipe = engine, windows, cutter, recipe
        self._scheduler, self._budget, self._recorder, self._pid = scheduler, budget, recorder, os.getpid()
        self._wanted: Wanted = cutter.request.wanted
        self._is_shuffled = cutter.request.order.shuffle is not None
        self._submitted: queue.SimpleQueue[InFlight | BaseException | None] = queue.SimpleQueue()
        self._in_flight: deque[InFlight] = deque()
        self._window: Window | None = None
        self._tasks: Iterator[Task] = iter(())
        self._windows_opened, self._latest = 0, range(1)
        self._used_to = 0
        """The position after the last result that the reader has taken."""
        self._has_ended = self._is_closed = False
        self._loading_until, self._seconds_to_load = 0.0, math.inf
        self.has_last_window = False
        self.successor: Preload | None = None
        """What to load once all of this request's windows are."""

    def take(self) -> InFlight | None:
        """Wait until the next task is submitted. None is the end."""
        if self._submitted.empty():
            check_same_process(self._pid)
        if isinstance(item := self._submitted.get(), BaseException):
            raise item
        return item

    def wake(self) -> None:
        self._scheduler.post(self._advance)

    def release(self) -> None:
        """Say that the oldest task's result has been taken, which makes room for another."""
        self._scheduler.post(functools.partial(self._advance, released=True))

    def interrupt(self) -> None:
        self._submitted.put(closed_error())

    def close(self) -> None:
        self._is_closed, self._window, self._tasks, self.successor = True, None, iter(()), None
        while self._in_flight:
            self._in_flight.pop().future.cancel()
        while not self._submitted.empty():
            self._submitted.get()
        self.interrupt()
        self._windows.close()

    def _advance(self, released: bool = False) -> None:
        if self._is_closed:
            return
        if released:
            self._used_to = int(self._in_flight.popleft().task.positions[-1]) + 1
        try:
            budget = self._budget()
            while not self._has_ended and budget.has_room(len(self._in_flight), self._bytes_in_flight):
                if not self._submit_task() and not self._open_window(budget):
                    break
            self._load_ahead(budget)
        except BaseException as error:
            self._has_ended = True
            self._submitted.put(error)  # The tasks before it are still good, so it waits behind them.

    @property
    def _bytes_in_flight(self) -> int:
        return sum(each.task.size for each in self._in_flight)

    @property
    def _holds_earlier_window(self) -> bool:
        """Whether tasks still need the shuffled window before the latest. A third must not be loaded beside them."""
        if not self._is_shuffled or not self._in_flight:
            return False
        # The third window also waits for the second to be in use, so that a first batch costs two windows at most.
        is_starting = self._windows_opened == 2 and self._used_to <= self._latest.start
        return is_starting or self._in_flight[0].window != self._latest

    def _submit_task(self) -> bool:
        window, task = self._window, next(self._tasks, None)
        if window is None or task is None:
            self._window = None  # Its memory is freed as soon as its tasks have run.
            return False
        arguments = arguments_of(task, window)
        future = self._engine.submit(decode, self._recipe, *arguments, about=window.about, picks_of=picks_of)
        self._in_flight.append(InFlight(future, task, window.positions, window.lines_before))
        self._submitted.put(self._in_flight[-1])
        return True

    def _open_window(self, budget: Budget) -> bool:
        if not self._windows.has_more(self._wanted):
            self._has_ended = self.has_last_window = True
            self._submitted.put(None)
            return False
        if self._holds_earlier_window:
            return False
        if (window := self._windows.next(self._wanted, budget)) is None:
            if self._windows.blocked_on is not None:
                self._windows.blocked_on.when_done(self.wake)
            return self._windows.blocked_on is None
        self._record(window)
        self._windows_opened += 1
        self.has_last_window = not self._windows.has_more(self._wanted)
        if window.positions:
            row_bytes = self._cutter.decoder.row_bytes(window.bytes_per_row)
            usual_tasks = len(window.positions) // task_rows([], row_bytes, self._cutter.decoder.columns)
            self._tasks = self._cutter.tasks(window, merged(self._engine, usual_tasks))
            self._window, self._latest = window, window.positions
        return True

    def _load_ahead(self, budget: Budget) -> None:
        if self._holds_earlier_window or not self._used_to:
            return
        # The next shuffled window should be complete when half of this one has been used.
        fraction = 2 * (self._used_to - self._latest.start) / len(self._latest) if self._is_shuffled else 1.0
        if self._is_shuffled:
            # From a fast disk, its last part can wait for this window's memory, since finished batches bridge the gap.
            fraction = min(fraction, 1 - min(_MOST_SECONDS_LOADING_LATE / self._seconds_to_load, _MOST_LOADED_LATE))
        room = budget.bytes - self._bytes_in_flight
        if self.successor is not None:
            self.successor.load(budget, room, fraction)
        elif not self._has_ended:
            self._windows.load_ahead(self._wanted, budget, room, fraction)

    def _record(self, window: Window) -> None:
        if window.is_reused:
            return
        self._recorder.loaded(window.size)
        self._seconds_to_load = sum(piece.seconds for piece in window.pieces) / self._engine.slots or math.inf
        # Loads overlap, and many wait for remote storage at once, so each moment is counted only once.
        for piece in sorted(window.pieces, key=lambda piece: piece.finished_at - piece.seconds):
            self._recorder.spent("loading", max(min(piece.seconds, piece.finished_at - self._loading_until), 0))
            self._loading_until = max(self._loading_until, piece.finished_at)
