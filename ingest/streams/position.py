"""Where a stream stands, and where its next pass starts."""

import functools
from dataclasses import dataclass
from typing import Any

from ingest.plan.state import Cursor
from ingest.runtime.chunk import After


@dataclass(slots=True)
class Pass:
    """One iterator's progress."""

    epoch: int
    start: Cursor
    received: int = 0
    last: tuple[After, int] | None = None
    """Gives the cursor after what the caller received last. Few callers ask, so it is not worked out ahead."""
    is_finished: bool = False

    @property
    def is_peek(self) -> bool:
        return self.received <= 1 and not self.is_finished

    @property
    def cursor(self) -> Cursor:
        return self.start if self.last is None else self.last[0](self.last[1])

    def __reduce__(self) -> tuple[Any, ...]:
        last = functools.partial(_fixed, self.cursor), 0
        return Pass, (self.epoch, self.start, self.received, last, self.is_finished)


def _fixed(cursor: Cursor, slots: int) -> Cursor:
    return cursor


class Position:
    """The newest iterator owns it. A stream shares it with its outputs."""

    def __init__(self) -> None:
        self._pass = Pass(0, None)
        self._loaded: Pass | None = None
        self.was_loaded = False

    @property
    def epoch(self) -> int:
        return self._pass.epoch + self._pass.is_finished

    def now(self) -> tuple[int, Cursor]:
        current = self._pass
        if current.is_finished:
            return current.epoch + 1, None
        return current.epoch, current.cursor

    def load(self, epoch: int, cursor: Cursor) -> None:
        self._pass = self._loaded = Pass(epoch, cursor)
        self.was_loaded = True

    def next_pass(self) -> Pass:
        last = self._pass
        return self._begin(last.epoch, last.start) if last.is_peek else self.pass_at(last.epoch + 1)

    def pass_at(self, epoch: int) -> Pass:
        loaded = self._loaded
        return self._begin(epoch, loaded.start if loaded and loaded.is_peek and loaded.epoch == epoch else None)

    def _begin(self, epoch: int, cursor: Cursor) -> Pass:
        self._pass = Pass(epoch, cursor)
        if self._loaded and self._loaded.is_peek and (self._loaded.epoch, self._loaded.start) == (epoch, cursor):
            self._loaded = self._pass  # The loaded position holds until a pass from it goes past a peek.
        return self._pass
