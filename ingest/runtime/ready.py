"""A thread that makes items ahead, and the queue in which they wait. It serves `prefetch`, and the end of each pass."""

import contextvars
import os
import queue
import threading
from collections.abc import Callable, Generator, Iterator
from typing import Any, Generic, TypeVar

from ingest.abandonment import abandoned_when
from ingest.engine.future import check_same_process, closed_error
from ingest.runtime.runtime import Runtime
from ingest.runtime.timing import waiting

T = TypeVar("T")

_END = object()


def made_ahead(
    runtime: Runtime, items: Iterator[T], weigh: Callable[[T], int], full: int, low: int
) -> Generator[T, None, None]:
    """`items`, drawn on a thread. It rests once those that wait weigh `full`, until they are down to `low`."""
    ready, pid = _ReadyQueue(weigh, full, low), os.getpid()
    # The thread takes the only reference to the items, so that they are closed when it ends.
    arguments = ready.fill, [items]
    thread = threading.Thread(target=contextvars.copy_context().run, args=arguments, name="ingest-ready", daemon=True)
    del items, arguments
    try:
        runtime.call_on_close(ready, ready.stop)
        runtime.start(thread)
        while True:
            if ready.items.empty():
                check_same_process(pid)
                with waiting():
                    item, weight = ready.items.get()
            else:
                item, weight = ready.items.get()
            if weight is None:
                if item is _END:
                    return
                raise item
            ready.taken += weight
            if ready.is_resting and ready.made - ready.taken <= low:
                ready.is_resting = False
                ready.wake.put(None)
            yield item
    finally:
        runtime.forget(ready)
        ready.stop()


class _ReadyQueue(Generic[T]):
    """Each counter has one writer, so taking an item needs no lock, and wakes the thread only where it rests."""

    def __init__(self, weigh: Callable[[T], int], full: int, low: int) -> None:
        self._weigh, self._full, self._low = weigh, full, low
        self.items: queue.SimpleQueue[tuple[Any, int | None]] = queue.SimpleQueue()
        self.wake: queue.SimpleQueue[None] = queue.SimpleQueue()
        self.made = self.taken = 0
        self.is_resting = self._is_stopped = False

    def stop(self) -> None:
        self._is_stopped = True
        self.items.put((closed_error(), None))
        self.wake.put(None)

    def fill(self, handed: list[Iterator[T]]) -> None:
        with abandoned_when(lambda: self._is_stopped):  # It may be retrying a request for the index.
            self._fill(handed)

    def _fill(self, handed: list[Iterator[T]]) -> None:
        try:
            for item in handed.pop():
                weight = self._weigh(item)
                self.made += weight
                self.items.put((item, weight))
                del item
                if self.made - self.taken >= self._full:
                    self._rest()
                if self._is_stopped:
                    return
            self.items.put((_END, None))
        except BaseException as error:
            self.items.put((error, None))

    def _rest(self) -> None:
        # The flag is set before the counters are read, so that a take in between cannot go unnoticed.
        self.is_resting = True
        while self.made - self.taken > self._low and not self._is_stopped:
            self.wake.get()
            self.is_resting = True
        self.is_resting = False
