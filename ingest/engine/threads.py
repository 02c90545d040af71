"""The engine of threads in this process. The kernel and Arrow release the GIL, so they run in parallel."""

import atexit
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from ingest.abandonment import abandoned_when
from ingest.engine.future import Future, check_same_process, closed_error
from ingest.engine.protocol import KeptOnWorker
from ingest.storage.retries import take_retries

_WAITING_THREADS = 16
_GRACE_SECONDS = 1.0

_open_engines: "weakref.WeakSet[Threads]" = weakref.WeakSet()


def join_briefly(threads: Iterable[threading.Thread]) -> None:
    """Wait for threads that were told to stop, but not for long: a user's function may hold one up for any time."""
    deadline = time.monotonic() + _GRACE_SECONDS
    for thread in threads:
        if thread is not threading.current_thread() and thread.is_alive():
            thread.join(max(deadline - time.monotonic(), 0))


class _Task(Future):
    def __init__(self, task: Callable[..., Any], args: tuple[Any, ...], retried: Callable[[int], None]) -> None:
        super().__init__()
        self._retried = retried
        self._call: Any = task, [arg.kept if isinstance(arg, _Task) else arg for arg in args]
        self.kept: Any = None

    def run(self) -> tuple[Any, BaseException | None]:
        (task, args), self._call = self._call, None
        began, value, failure = time.perf_counter(), None, None
        try:
            if self.is_cancelled:
                raise closed_error()
            with abandoned_when(lambda: self.is_cancelled):
                value = task(*args)
        except BaseException as error:
            failure = error
        if retries := take_retries():
            self._retried(retries)
        if isinstance(value, KeptOnWorker):
            self.kept, value = value.value, value.summary
        self.seconds = time.perf_counter() - began
        return value, failure

    def abort(self) -> None:
        self.cancel()
        self.finish(error=closed_error())


class _Pool:
    """Unlike `ThreadPoolExecutor`, it does not keep the process alive to finish work that nobody wants.

    Threads start as they are needed. Each ends when it takes a None from the queue.
    """

    def __init__(self, size: int) -> None:
        self._size, self._running = size, 0
        self._queue: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._starting = threading.Lock()
        self.unfinished: set[_Task] = set()
        self.threads: list[threading.Thread] = []

    def put(self, task: _Task) -> None:
        self.unfinished.add(task)
        self._queue.put(task)
        with self._starting:
            if self._running < min(self._size, len(self.unfinished)):
                thread = threading.Thread(target=self._work, name="ingest-worker", daemon=True)
                self.threads = [*(each for each in self.threads if each.is_alive()), thread]
                self._running += 1
                thread.start()

    def end_threads(self) -> None:
        """They end once they have run the tasks that are queued."""
        running, self._running = self._running, 0
        for _ in range(running):
            self._queue.put(None)

    def _work(self) -> None:
        while (task := self._queue.get()) is not None:
            outcome = task.run()
            self.unfinished.discard(task)
            task.finish(*outcome)
            del task, outcome  # An idle thread must not keep a result's memory.


class Threads:
    most_merged = 1

    def __init__(self, slots: int, retried: Callable[[int], None] = lambda _: None) -> None:
        self.slots, self._retried, self._pid = slots, retried, os.getpid()
        self._pools = _Pool(slots), _Pool(max(slots, _WAITING_THREADS))
        self._is_closed = False
        _open_engines.add(self)

    def share(self, value: Any) -> Any:
        return value

    def submit(
        self,
        task: Callable[..., Any],
        *args: Any,
        about: str,
        affinity: Hashable = None,
        waits: bool = False,
        picks_of: Callable[..., Any] | None = None,
    ) -> Future:
        check_same_process(self._pid)
        if self._is_closed:
            raise closed_error()
        self._pools[waits].put(future := _Task(task, args, self._retried))
        if self._is_closed:  # Another thread closed the engine just now, and may have missed this task.
            self.close()
        return future

    def pause(self) -> None:
        for pool in self._pools:
            pool.end_threads()
            if not pool.unfinished:
                join_briefly(pool.threads)

    def resume(self) -> bool:
        return not self._is_closed and self._pid == os.getpid()

    def close(self, keeps_workers: bool = False) -> None:
        self._is_closed = True
        _open_engines.discard(self)
        for pool in self._pools:
            for task in pool.unfinished.copy():
                task.abort()
            pool.end_threads()
        join_briefly(thread for pool in self._pools for thread in pool.threads)


@atexit.register
def _close_all() -> None:
    # A thread that is still inside the kernel when the interpreter goes would abort the process.
    for engine in list(_open_engines):
        engine.close()
