"""The engine of threads in this process. The kernel and Arrow release the GIL, so they run in parallel."""

import atexit
import contextlib
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ingest.engine.protocol import KeptOnWorker
from ingest.errors import WorkerError
from ingest.storage.retries import take_retries

_WAITING_THREADS = 16
_GRACE_SECONDS = 1.0

_open_engines: "weakref.WeakSet[Threads]" = weakref.WeakSet()
_this_thread = threading.local()
_counting = threading.Lock()


def is_abandoned() -> bool:
    """Whether nobody waits for the task on this thread any more. Long loops ask, so that closing is prompt."""
    check = getattr(_this_thread, "check", None)
    return check is not None and check()


@contextlib.contextmanager
def abandoned_when(check: Callable[[], bool]) -> Iterator[None]:
    """Around a task, it gives `is_abandoned` its answer."""
    _this_thread.check = check
    try:
        yield
    finally:
        _this_thread.check = None


def check_usable(is_closed: bool, pid: int) -> None:
    """Refuse an engine that is closed, or whose threads stayed behind in process `pid`."""
    if os.getpid() != pid:
        raise WorkerError("an iterator cannot go on in a forked process; begin a new pass there")
    if is_closed:
        raise WorkerError("the stream was closed")


def wait_for(finished: threading.Event, pid: int) -> None:
    if not finished.is_set():
        check_usable(False, pid)
        finished.wait()


class _Job:
    def __init__(self, task: Callable[..., Any], args: tuple[Any, ...], retried: Callable[[int], None]) -> None:
        self._retried, self._pid = retried, os.getpid()
        self._call: Any = task, [arg.returned.value if isinstance(arg, _Job) else arg for arg in args]
        self._finished = threading.Event()
        self._error: BaseException | None = None
        self.is_cancelled = False
        self.returned: Any = None

    def run(self) -> None:
        (task, args), self._call = self._call, None
        try:
            if self.is_cancelled:
                raise WorkerError("the stream was closed")
            with abandoned_when(lambda: self.is_cancelled):
                self.returned = task(*args)
        except BaseException as error:
            self._error = error
        if retries := take_retries():
            with _counting:
                self._retried(retries)
        self._finished.set()

    def done(self) -> bool:
        return self._finished.is_set()

    def result(self) -> Any:
        wait_for(self._finished, self._pid)
        if self._error is not None:
            raise self._error
        return self.returned.summary if isinstance(self.returned, KeptOnWorker) else self.returned

    def cancel(self) -> None:
        self.is_cancelled = True


class _Pool:
    """Unlike `ThreadPoolExecutor`, it does not keep the process alive to finish work that nobody wants."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._queue: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._unfinished: set[_Job] = set()
        self.threads: list[threading.Thread] = []

    def put(self, job: _Job) -> None:
        self._unfinished.add(job)
        self._queue.put(job)
        if len(self.threads) < min(self._size, len(self._unfinished)):
            self.threads.append(threading.Thread(target=self._work, name="ingest-worker", daemon=True))
            self.threads[-1].start()

    def stop(self) -> None:
        for job in self._unfinished.copy():
            job.cancel()
        for _ in self.threads:
            self._queue.put(None)

    def _work(self) -> None:
        while (job := self._queue.get()) is not None:
            job.run()
            self._unfinished.discard(job)
            job = None


class Threads:
    most_merged = 1

    def __init__(self, slots: int, retried: Callable[[int], None] = lambda _: None) -> None:
        self.slots, self._retried, self._pid = slots, retried, os.getpid()
        self._computing, self._waiting = _Pool(slots), _Pool(max(slots, _WAITING_THREADS))
        self._is_closed = False
        _open_engines.add(self)

    def share(self, value: Any) -> Any:
        return value

    def submit(
        self, task: Callable[..., Any], *args: Any, about: str, affinity: Hashable = None, waits: bool = False
    ) -> _Job:
        check_usable(self._is_closed, self._pid)
        job = _Job(task, args, self._retried)
        (self._waiting if waits else self._computing).put(job)
        return job

    def close(self) -> None:
        self._is_closed = True
        _open_engines.discard(self)
        self._computing.stop()
        self._waiting.stop()
        deadline = time.monotonic() + _GRACE_SECONDS
        for thread in self._computing.threads + self._waiting.threads:
            if thread is not threading.current_thread():
                thread.join(max(deadline - time.monotonic(), 0))


@atexit.register
def _close_all() -> None:
    # A thread that is still inside the kernel when the interpreter goes would abort the process.
    for engine in list(_open_engines):
        engine.close()
