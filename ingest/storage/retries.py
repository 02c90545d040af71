"""Retrying failed requests. Retries are counted for each thread, and the engine adds them to `stream.stats`."""

import contextlib
import errno
import itertools
import logging
import math
import random
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import TypeVar

from ingest.abandonment import abandoned_when, is_abandoned

T = TypeVar("T")

STALL_SECONDS = 20.0
"""A request fails once the server has been silent for this long. One whose answer still moves may take any time."""
ATTEMPTS = 10
FEW_ATTEMPTS = 4
"""The attempts for a failure that will probably last, such as that of a server that has never answered."""
THROTTLED_ATTEMPTS = 75
"""The attempts while a server asks for fewer requests. Their pauses add up to eleven minutes at the least."""
FIRST_PAUSE_SECONDS = 0.05
_LONGEST_PAUSE_IN_FIRST_PAUSES = 400
WAKE_SECONDS = 0.1
"""How often a thread that waits asks whether its work is still wanted."""
_CLEANUP_SECONDS = 1.0
_SECONDS_BETWEEN_NOTICES = 60

_log = logging.getLogger("ingest")
_this_thread = threading.local()
_last_notice = -math.inf


def retried(request: Callable[[], T], attempts_for: Callable[[Exception], int]) -> T:
    """Call `request` until it succeeds, or until nobody waits for it.

    `attempts_for(error)` is the most attempts for that kind of failure. Each kind is counted by itself, so that one
    broken connection after minutes of throttling is not the end.
    """
    failures = Counter[int]()
    for attempt in itertools.count(1):
        try:
            return request()
        except Exception as error:
            failures[limit := attempts_for(error)] += 1
            if failures[limit] >= limit or not _pause(attempt):
                if attempt > 1:
                    error.add_note(f"tried {attempt} times")
                raise
        note_retries()
    raise AssertionError


def _pause(attempt: int) -> bool:
    """Wait after that many failed attempts. False means that the work was abandoned meanwhile."""
    global _last_notice
    if attempt >= ATTEMPTS and time.monotonic() > _last_notice + _SECONDS_BETWEEN_NOTICES:
        _last_notice = time.monotonic()
        _log.warning("A store is throttling or failing: a request has been tried %d times, and is tried again", attempt)
    seconds = FIRST_PAUSE_SECONDS * min(2 ** (attempt - 1), _LONGEST_PAUSE_IN_FIRST_PAUSES)
    # The global generator is not used, since its state belongs to the user.
    seconds *= random.SystemRandom().uniform(0.5, 1)
    while seconds > 0 and not is_abandoned():
        time.sleep(min(seconds, WAKE_SECONDS))
        seconds -= WAKE_SECONDS
    return not is_abandoned()


@contextlib.contextmanager
def cleaning_up() -> Iterator[None]:
    """Around requests that only tidy up, as after Ctrl-C. They are retried for a moment, and failing is no error."""
    deadline = time.monotonic() + _CLEANUP_SECONDS
    with contextlib.suppress(Exception), abandoned_when(lambda: time.monotonic() > deadline):
        yield


def attempts_for_status(status: int) -> int:
    """The attempts for an HTTP status."""
    if status in (429, 503):
        return THROTTLED_ATTEMPTS
    return ATTEMPTS if status in (408, 500, 502, 504) else 1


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
