"""Where a stream stands, and where its next pass starts."""

import functools
import sys
from collections import deque
from dataclasses import dataclass, field
from typing import Any

from ingest.plan.state import Cursor
from ingest.runtime.chunk import After

UNTIL_CONFIRMED = sys.maxsize
"""As a pass's `ahead`: no batch counts until the trainer's integration has called `confirm` for it."""


@dataclass(slots=True)
class Pass:
    """One iterator's progress."""

    epoch: int
    start: Cursor
    received: int = 0
    last: tuple[After, int] | None = None
    """Gives the cursor after the last batch that counts. Few callers ask, so it is not worked out ahead."""
    is_finished: bool = False
    rank: list[int] | None = None
    """The rank and the world size that the pass runs as, where its state fits no other."""
    ahead: int = 0
    """How many batches the caller fetches before it uses them. They do not count yet, so a resume gives them again."""
    unconfirmed: deque[tuple[After, int]] = field(default_factory=deque)

    def receive(self, after: After, slots: int) -> None:
        self.received += 1
        if not self.ahead:
            self.last = after, slots
            return
        self.unconfirmed.append((after, slots))
        self.confirm(len(self.unconfirmed) - self.ahead)

    def confirm(self, count: int) -> None:
        """Count the oldest `count` of the batches that the caller had only fetched."""
        for _ in range(min(count, len(self.unconfirmed))):
            self.last = self.unconfirmed.popleft()

    @property
    def is_peek(self) -> bool:
        """Whether the caller has at most looked at the first batch. Such a pass uses up no epoch."""
        used = self.received - (0 if self.ahead == UNTIL_CONFIRMED else self.ahead)
        return used <= 1 and not self.is_finished

    @property
    def ends_epoch(self) -> bool:
        """Whether the position has moved on to the next epoch. An integration that confirms batches moves it."""
        return self.is_finished and self.ahead != UNTIL_CONFIRMED

    @property
    def cursor(self) -> Cursor:
        return self.start if self.last is None else self.last[0](self.last[1])

    def __reduce__(self) -> tuple[Any, ...]:
        last = functools.partial(_fixed, self.cursor), 0
        return Pass, (self.epoch, self.start, self.received, last, self.is_finished, self.rank, self.ahead)


def _fixed(cursor: Cursor, slots: int) -> Cursor:
    return cursor


class Position:
    """The newest iterator owns it. A stream shares it with its outputs."""

    def __init__(self) -> None:
        self.current = Pass(0, None)
        self.was_loaded = False
        self.ahead = 0
        """The `ahead` of the passes to come."""
        self.epoch_offset = 0
        """What is added to the argument of `set_epoch`, so that it counts on from a loaded position."""
        self.loaded_as: list[int] | None = None
        """The rank and the world size for which the loaded cursor holds, if it fits no other."""
        self._loaded: Pass | None = None
        self._asked: int | None = None

    @property
    def epoch(self) -> int:
        return self.current.epoch + self.current.ends_epoch

    @property
    def is_chosen(self) -> bool:
        """Whether the program has said where the stream stands, and does not leave that to its loops."""
        return self.was_loaded or self._asked is not None

    @property
    def unused_load(self) -> Pass | None:
        """The loaded position, until a pass from it goes past a peek."""
        return self._loaded if self._loaded and self._loaded.is_peek else None

    def now(self) -> tuple[int, Cursor]:
        return self.epoch, None if self.current.ends_epoch else self.current.cursor

    def load(self, epoch: int, cursor: Cursor) -> None:
        # A stateful loader hands its state over only as its loop begins, which is after `set_epoch`.
        self._asked = self._asked if self.current.is_peek else None
        self.epoch_offset = 0 if self._asked is None else epoch - self._asked
        self.current = self._loaded = Pass(epoch, cursor, ahead=self.ahead)
        self.was_loaded = True

    def set_epoch(self, number: int) -> None:
        loaded = self.unused_load
        # One batch is more than a peek where the caller then goes on to another epoch: it may have been the last.
        if loaded and not (loaded.received and self._asked not in (None, number)):
            self.epoch_offset = loaded.epoch - number
        else:
            self._loaded = None
        self._asked = number
        epoch = max(number + self.epoch_offset, 0)
        # An iterator that has just been made for this epoch keeps the position.
        if not (self.current.is_peek and self.current.epoch == epoch):
            self.pass_at(epoch)

    def start_epoch(self, epoch: int) -> None:
        """Stand at the beginning of `epoch`, whatever was loaded."""
        self._loaded = None
        self.pass_at(epoch)

    def next_pass(self) -> Pass:
        last = self.current
        return self._begin(last.epoch, last.start) if last.is_peek else self.pass_at(last.epoch + 1)

    def pass_at(self, epoch: int) -> Pass:
        loaded = self.unused_load
        return self._begin(epoch, loaded.start if loaded and loaded.epoch == epoch else None)

    def _begin(self, epoch: int, cursor: Cursor) -> Pass:
        self.current = Pass(epoch, cursor, ahead=self.ahead)
        if (loaded := self.unused_load) and (loaded.epoch, loaded.start) == (epoch, cursor):
            self._loaded = self.current
        return self.current
