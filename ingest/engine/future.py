"""The result of a task that may not have finished yet."""

import os
import threading
import time
from collections.abc import Callable
from typing import Any

from ingest.errors import WorkerError


def closed_error() -> WorkerError:
    return WorkerError("the stream was closed")


def check_same_process(pid: int) -> None:
    """A fork copies no threads, so whoever waited for one in the child would wait for ever."""
    if os.getpid() != pid:
        raise WorkerError("an iterator cannot go on in a forked process; begin a new pass there")


class Future:
    """Any thread may finish it or wait for it.

    Unlike `concurrent.futures.Future`, finishing it waits for no lock, so a signal handler may close a stream while
    the thread that it interrupted is in `result`.
    """

    def __init__(self) -> None:
        self.is_cancelled = False
        self.seconds = 0.0
        """How long the task ran on its worker."""
        self.finished_at = 0.0
        self.is_pinned = False
        """Whether the result's arrays still lie in Ray's object store."""
        self._outcome: dict[None, tuple[Any, BaseException | None]] = {}
        self._callback: Callable[[], None] | None = None
        self._pid = os.getpid()
        self._unfinished = threading.Lock()
        self._unfinished.acquire()

    def finish(self, value: Any = None, error: BaseException | None = None) -> None:
        """Only the first call counts."""
        self.finished_at, outcome = time.monotonic(), (value, error)
        if self._outcome.setdefault(None, outcome) is outcome:
            self._unfinished.release()
            if self._callback is not None:
                self._callback()

    def done(self) -> bool:
        return bool(self._outcome)

    @property
    def error(self) -> BaseException | None:
        return self._outcome[None][1] if self._outcome else None

    def result(self) -> Any:
        """Wait, and then return what the task returned (of a `KeptOnWorker`, the summary) or raise what it raised."""
        if not self._outcome:
            check_same_process(self._pid)
            with self._unfinished:
                pass
        value, error = self._outcome[None]
        if error is not None:
            raise error
        return value

    def when_done(self, callback: Callable[[], None]) -> None:
        """Call `callback`, at least once, when the task has finished. It replaces an earlier callback."""
        self._callback = callback
        if self._outcome:
            callback()

    def cancel(self) -> None:
        """Drop the task if it has not begun, and else let `is_abandoned` tell it to stop."""
        self.is_cancelled = True
