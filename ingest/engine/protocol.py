"""What the thread engine and the Ray fleet both provide."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol


@dataclass(frozen=True)
class KeptOnWorker:
    """A task's result in two parts: `summary` goes to the driver, and `value` only to later tasks."""

    value: Any
    summary: Any = None


class Job(Protocol):
    """A submitted task."""

    def done(self) -> bool: ...

    def result(self) -> Any:
        """Wait, then give what the task returned (of a `KeptOnWorker`, the summary) or raise what it raised."""

    def cancel(self) -> None:
        """Drop the task if it has not begun."""


class Engine(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can compute at once."""

    @property
    def most_merged(self) -> int:
        """How many tasks of the usual size are worth sending as one, for what sending costs."""

    def share(self, value: Any) -> Any:
        """A stand-in for an argument that many tasks take, so that it travels to each worker once."""

    def submit(
        self, task: Callable[..., Any], *args: Any, about: str, affinity: Hashable = None, waits: bool = False
    ) -> Job:
        """Run `task(*args)`, more than once if a worker is lost.

        An argument that is a finished job stands for the bulk of its `KeptOnWorker`. `about` names the data for errors.
        Tasks with one `affinity` run in the same process where possible. `waits` marks a task that mostly waits
        for remote storage, and so should not take a slot from one that computes.
        """
