"""What a process remembers of the files that it has read lately."""

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Cache(Generic[T]):
    """Keeps the values that were used last, up to a number of bytes. Threads that want the same value make it once."""

    def __init__(self, most_bytes: int, size_of: Callable[[T], int]) -> None:
        self._most_bytes, self._size_of = most_bytes, size_of
        self._clear()
        os.register_at_fork(after_in_child=self._clear)  # Another thread may have held a lock at the fork.

    def _clear(self) -> None:
        self._lock = threading.Lock()
        self._making: dict[Hashable, threading.Lock] = {}
        self._values: OrderedDict[Hashable, T] = OrderedDict()
        self._bytes = 0

    def peek(self, key: Hashable) -> T | None:
        with self._lock:
            if key in self._values:
                self._values.move_to_end(key)
            return self._values.get(key)

    def get(self, key: Hashable, make: Callable[[], T], is_enough: Callable[[T], bool] = lambda _: True) -> T:
        """The value of `key`. It is made anew if there is none, or if the one that is kept is not enough."""
        if (value := self.peek(key)) is not None and is_enough(value):
            return value
        with self._lock:
            making = self._making.setdefault(key, threading.Lock())
        try:
            with making:
                if (value := self.peek(key)) is None or not is_enough(value):
                    self._put(key, value := make())
                return value
        finally:
            self._making.pop(key, None)

    def _put(self, key: Hashable, value: T) -> None:
        with self._lock:
            if key in self._values:
                self._bytes -= self._size_of(self._values.pop(key))
            self._values[key] = value
            self._bytes += self._size_of(value)
            while self._bytes > self._most_bytes and len(self._values) > 1:
                self._bytes -= self._size_of(self._values.popitem(last=False)[1])
