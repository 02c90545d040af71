"""Telling work on another thread that nobody waits for it any more."""

import contextlib
import threading
from collections.abc import Callable, Iterator

_this_thread = threading.local()


def is_abandoned() -> bool:
    """Whether nobody waits for the work on this thread any more. Long loops ask, so that closing is prompt."""
    return abandonment_check()()


def abandonment_check() -> Callable[[], bool]:
    """This thread's `is_abandoned`, in a form that can be handed to the threads that work for it."""
    return getattr(_this_thread, "check", bool)


@contextlib.contextmanager
def abandoned_when(check: Callable[[], bool]) -> Iterator[None]:
    """Around some work, it gives `is_abandoned` its answer."""
    outer, _this_thread.check = abandonment_check(), check
    try:
        yield
    finally:
        _this_thread.check = outer
