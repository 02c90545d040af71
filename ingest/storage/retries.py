"""Retrying failed requests. Retries are counted for each thread, and the engine adds them to `stream.stats`."""

import errno
import itertools
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
ATTEMPTS = 10
FEW_ATTEMPTS = 4
"""The attempts for a failure that will probably last, such as that of a server that has never answered."""
FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_SECONDS = 5.0

_this_thread = threading.local()


def retried(request: Callable[[], T], attempts_for: Callable[[Exception], int]) -> T:
    """Call `request` until it succeeds. `attempts_for(error)` is the most attempts for that kind of failure."""
    for attempt in itertools.count(1):
        try:
            return request()
        except Exception as error:
            if attempt >= attempts_for(error):
                if attempt > 1:
                    error.add_note(f"tried {attempt} times")
                raise
        note_retries()
        pause = min(FIRST_PAUSE_SECONDS * 2 ** (attempt - 1), _LONGEST_PAUSE_SECONDS)
        # The global generator is not used, since its state belongs to the user.
        time.sleep(pause * random.SystemRandom().uniform(0.5, 1))
    raise AssertionError


def attempts_for_os_error(error: Exception) -> int:
    """Only failures that a network file system may recover from are retried, not those that the request caused."""
    if isinstance(error, ConnectionError | TimeoutError):
        return FEW_ATTEMPTS if isinstance(error, ConnectionRefusedError) else ATTEMPTS
    return FEW_ATTEMPTS if type(error) is OSError and error.errno in (None, errno.EIO, errno.ESTALE) else 1


def note_retries(count: int = 1) -> None:
    """Call it on the thread that runs the task."""
    _this_thread.count = getattr(_this_thread, "count", 0) + count


def take_retries() -> int:
    """The retries noted on this thread since the last call."""
    return _this_thread.__dict__.pop("count", 0)
