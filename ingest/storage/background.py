"""Running requests concurrently. Each gets a thread of its own, so no pool outlives a stream or breaks in a fork."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from ingest.abandonment import abandoned_when, abandonment_check, is_abandoned
from ingest.storage.retries import WAKE_SECONDS, note_retries, take_retries

T = TypeVar("T")

REQUESTS_AT_ONCE = 32


class Pending(Generic[T]):
    """A call that has begun on another thread. It stops retrying once it is dropped, or its waiter has given up."""

    def __init__(self, call: Callable[..., T], *args: Any) -> None:
        self._outcome: list[Any] = []
        self._unwanted = threading.Event()
        arguments = self._outcome, self._unwanted, call, args
        self._thread = threading.Thread(target=_run, args=arguments, name="ingest-io", daemon=True)
        self._thread.start()

    def __del__(self) -> None:
        self._unwanted.set()

    def result(self) -> T:
        """Wait for the result, which can be taken only once. The call's retries are counted for the waiting thread."""
        try:
            while self._thread.is_alive():
                if is_abandoned():
                    self._unwanted.set()
                self._thread.join(WAKE_SECONDS)
        finally:
            self._unwanted.set()
        value, error, retries = self._outcome.pop()
        note_retries(retries)
        if error is not None:
            raise error
        return value


def _run(outcome: list[Any], unwanted: threading.Event, call: Callable[..., Any], args: tuple[Any, ...]) -> None:
    try:
        with abandoned_when(unwanted.is_set):
            outcome.append((call(*args), None, take_retries()))
    except BaseException as error:
        outcome.append((None, error, take_retries()))


def concurrently(call: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Map `call` over `items` on threads. After a failure no more calls begin, and the earliest item's is raised."""
    if len(items) <= 1:
        return [call(item) for item in items]
    waiting, results, failures = deque(enumerate(items)), dict[int, T](), dict[int, Exception]()
    is_over, is_caller_abandoned = threading.Event(), abandonment_check()

    def work() -> None:
        while not failures:
            try:
                number, item = waiting.popleft()
            except IndexError:
                return
            try:
                with abandoned_when(lambda: is_over.is_set() or is_caller_abandoned()):
                    results[number] = call(item)
            except Exception as error:
                failures[number] = error

    try:
        for each in [Pending(work) for _ in range(min(len(items), REQUESTS_AT_ONCE))]:
            each.result()
    finally:
        waiting.clear()
        is_over.set()
    if failures:
        raise failures[min(failures)]
    return [results[number] for number in range(len(items))]
