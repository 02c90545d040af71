"""The driver's records of tasks, and of the values that are kept in Ray's object store."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from ingest.actors.serialization import Pickled
from ingest.engine.future import Future

_keys = itertools.count()


def new_key() -> int:
    return next(_keys)


@dataclass(eq=False)
class Task:
    """Everything that is needed to run a task, kept so that it can be run again."""

    name: str
    """The function's name. Tasks with the same name are expected to take about as long."""
    call: Pickled
    inputs: list["StoredObject"]
    about: str
    affinity: Hashable
    waits: bool


@dataclass(eq=False)
class StoredObject:
    """A shared argument, or the value of a `KeptOnWorker`. It is freed when no future or task refers to it."""

    key: int = field(default_factory=new_key)
    ref: Any = None
    """Its object ref, or None before it is stored and after it is lost."""
    node: str | None = None
    rows: int | None = None
    """Its number of rows, if it is a piece of which other nodes may fetch parts."""
    source: Pickled | Task | None = None
    """The pickled value, or the task that makes it, from which it can be stored again."""
    remake: "FleetFuture | None" = None
    """The task that is making it again, or that failed to."""


class FleetFuture(Future):
    """The fleet's thread finishes it, and any thread may wait for it."""

    def __init__(self, task: Task, session: Any, cancel: Callable[["FleetFuture"], None]) -> None:
        super().__init__()
        self.task: Task | None = task
        self.session = session
        self.kept = StoredObject()
        self.deaths = 0
        """How many workers died while they had it."""
        self.losses = 0
        """How often its inputs or its result were lost."""
        self.takes_parts = False
        """Whether it can do with the rows that it reads, in place of whole pieces."""
        self.borrowed: set[int] = set()
        """The keys of the inputs that were not sent to its latest actor, which fetches parts of them instead."""
        self._cancel = cancel

    def finish(self, value: Any = None, error: BaseException | None = None) -> None:
        self.task = None
        super().finish(value, error)

    def cancel(self) -> None:
        if not self.done():
            super().cancel()
            self._cancel(self)
