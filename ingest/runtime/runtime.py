"""The engines and threads of one pass, and what it leaves loaded for the next."""

import atexit
import os
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any

from ingest.engine.future import closed_error
from ingest.engine.protocol import Engine
from ingest.engine.threads import join_briefly
from ingest.runtime.estimate import SizeEstimate
from ingest.runtime.feed import Preload
from ingest.runtime.request import Order
from ingest.runtime.scheduler import Scheduler
from ingest.runtime.windows import TinySources
from ingest.runtime.workers import Workers
from ingest.sources.kept import KeptRows
from ingest.sources.source import Source
from ingest.stats import Recorder

_runtimes: "weakref.WeakSet[Runtime]" = weakref.WeakSet()


class Runtime:
    """Engines and threads start when they are first needed.

    `close` takes no lock, so any thread may call it at any time, and so may a signal handler or a finalizer.
    """

    def __init__(self, recorder: Recorder) -> None:
        self.recorder, self.is_closed, self._pid = recorder, False, os.getpid()
        self.preloads: dict[Order, Preload] = {}
        self.tiny_sources: TinySources = {}
        self.kept_rows: dict[Source, KeptRows] = {}
        self.estimates: dict[Hashable, SizeEstimate] = {}
        self._engines: dict[tuple[str, int | None], Engine] = {}
        self._scheduler: Scheduler | None = None
        self._threads: list[threading.Thread] = []
        self._on_close: dict[Any, Callable[[], None]] = {}
        self._starting = threading.RLock()
        _runtimes.add(self)

    def engine(self, workers: Workers) -> Engine:
        with self._starting:
            if (key := (workers.engine, workers.count)) not in self._engines:
                self._check_open()
                self._engines[key] = workers.open(self.recorder)
                self._check_open()
            return self._engines[key]

    def scheduler(self) -> Scheduler:
        with self._starting:
            if (scheduler := self._scheduler) is None:
                scheduler = self._scheduler = Scheduler()
                self.start(scheduler.thread)
            return scheduler

    def start(self, thread: threading.Thread) -> None:
        with self._starting:
            self._threads = [*(each for each in self._threads if each.is_alive()), thread]
            thread.start()
        self._check_open()

    def call_on_close(self, owner: Any, call: Callable[[], None]) -> None:
        """`call` wakes whichever thread waits for `owner`."""
        self._on_close[owner] = call
        self._check_open()

    def forget(self, owner: Any) -> None:
        self._on_close.pop(owner, None)

    def pause(self) -> None:
        """The pass has ended well. Its threads end, and loads for the next epoch go on."""
        self._end_threads()
        self.tiny_sources.clear()
        for engine in self._engines.values():
            engine.pause()

    def resume(self, epoch: int) -> bool:
        """Whether a paused runtime can serve a pass of that epoch. If not, it is closed."""
        has_rows = bool(self.kept_rows) or any(order.epoch[0] == epoch for order in self.preloads)
        fits = self._pid == os.getpid() and has_rows
        if fits and not self.is_closed and all([engine.resume() for engine in self._engines.values()]):  # noqa: C419
            return True
        self.close(keeps_workers=True)
        return False

    def close(self, keeps_workers: bool = False, joins_threads: bool = True) -> None:
        self.is_closed = True
        if self._pid != os.getpid():
            return  # In a fork, the threads and workers are the parent's.
        for call in self._on_close.copy().values():
            call()
        for key in list(self._engines):
            if (engine := self._engines.pop(key, None)) is not None:
                engine.close(keeps_workers)
        self._end_threads(joins_threads)
        for order in list(self.preloads):
            if (preload := self.preloads.pop(order, None)) is not None:
                preload.windows.close()
        self.kept_rows.clear()
        self.tiny_sources.clear()

    def _end_threads(self, joins: bool = True) -> None:
        scheduler, self._scheduler = self._scheduler, None
        if scheduler is not None:
            scheduler.stop()
        if joins:
            join_briefly(self._threads)

    def _check_open(self) -> None:
        if self.is_closed:
            # What was started while another thread closed the runtime must end too. That thread waits for the pass's
            # threads; if they also waited for one another, closing would stall.
            self.close(joins_threads=False)
            raise closed_error()


@atexit.register
def _close_all() -> None:
    # A thread that is still inside Arrow when the interpreter goes would abort the process.
    for runtime in list(_runtimes):
        runtime.close()
