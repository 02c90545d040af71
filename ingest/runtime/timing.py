"""Timing the steps that run one inside another on a thread, for `stats.stages`."""

import threading
import time
from collections.abc import Generator, Iterator
from typing import TypeVar

from ingest.stats import Recorder

T = TypeVar("T")


class _Clock(threading.local):
    accounted = 0.0
    """The seconds on this thread that a stage has claimed already, or that were spent waiting for other threads."""


_clock = _Clock()


class waiting:
    """A block whose time belongs to no stage on this thread."""

    def __enter__(self) -> None:
        self._began = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        _clock.accounted += time.perf_counter() - self._began


def timed(items: Iterator[T], stage: str, recorder: Recorder) -> Generator[T, None, None]:
    """`items`, with the time that making them takes added to `stage`, less what stages inside it have claimed."""
    while True:
        began, before = time.perf_counter(), _clock.accounted
        try:
            made = [next(items)]
        except StopIteration:
            return
        finally:
            elapsed = time.perf_counter() - began
            recorder.spent(stage, max(elapsed - (_clock.accounted - before), 0))
            _clock.accounted = before + elapsed
        yield made.pop()
