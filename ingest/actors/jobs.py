"""What the driver keeps of each task, and of each value that lies with the workers."""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from ingest.actors.parcels import Parcel
from ingest.engine.future import Future

_keys = itertools.count()


def new_key() -> int:
    return next(_keys)


@dataclass(eq=False)
class Task:
    """All that it takes to run a task again."""

    name: str
    """Tasks of one name take about as long."""
    call: Parcel
    inputs: list["Stored"]
    about: str
    affinity: Hashable
    waits: bool


@dataclass(eq=False)
class Stored:
    """A shared value, or the bulk of a task. It lives as long as a job or a task that needs it."""

    key: int = field(default_factory=new_key)
    ref: Any = None
    """In the object store; None before it is there, and once it is lost."""
    node: str | None = None
    source: Parcel | Task | None = None
    """What it is made from, and made again from."""
    remake: "FleetJob | None" = None
    """The job that is making it again, or that failed to."""


class FleetJob(Future):
    """The fleet's thread finishes it, and any thread waits for it."""

    def __init__(self, task: Task, session: Any, cancel: Callable[["FleetJob"], None]) -> None:
        super().__init__()
        self.task: Task | None = task
        self.session = session
        self.bulk = Stored()
        self.deaths = 0
        """How many workers died while they had it."""
        self.losses = 0
        """How often its inputs or its result were lost."""
        self._cancel = cancel

    def finish(self, value: Any = None, error: BaseException | None = None) -> None:
        self.task = None
        super().finish(value, error)

    def cancel(self) -> None:
        if not self.done():
            super().cancel()
            self._cancel(self)
