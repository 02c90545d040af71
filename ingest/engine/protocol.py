"""What the thread engine and the Ray fleet both provide."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from ingest.engine.future import Future


@dataclass(frozen=True)
class KeptOnWorker:
    """A task's result in two parts: `summary` goes to the driver, and `value` only to later tasks."""

    value: Any
    summary: Any = None


@runtime_checkable
class Divisible(Protocol):
    """A piece from which some rows can be copied, so that only those travel to another node."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """About how many bytes its rows take, also where they are still in this machine's page cache."""

    def part(self, rows: NDArray[np.int64]) -> Self:
        """A piece of only these ascending rows, which still know where they came from."""


class WholePiecesNeeded(Exception):
    """A task cannot finish with the parts of pieces that it was given. The engine runs it again with whole ones."""


class Engine(Protocol):
    @property
    def slots(self) -> int:
        """How many tasks can compute at once."""

    @property
    def most_merged(self) -> int:
        """How many tasks of the usual size are worth sending as one, given what it costs to send a task."""

    def share(self, value: Any) -> Any:
        """A stand-in for an argument that many tasks take, so that it travels to each worker once."""

    def submit(
        self,
        task: Callable[..., Any],
        *args: Any,
        about: str,
        affinity: Hashable = None,
        waits: bool = False,
        picks_of: Callable[..., NDArray[np.int64]] | None = None,
    ) -> Future:
        """Run `task(*args)`. It must be idempotent, since it runs again if its worker is lost.

        An argument that is a finished future stands for the `value` of its `KeptOnWorker`. `about` names the data in
        error messages. Tasks with one `affinity` run in the same process where possible. `waits` marks a task that
        mostly waits for remote storage, and so should not take a slot from one that computes.

        `picks_of` is for a task whose last arguments are pieces. Given the other arguments, it returns the rows that
        the task reads, counting through all pieces. The engine may then pass parts of the pieces in their place, with
        the rows' new numbers as the keyword `picks`.
        """

    def pause(self) -> None:
        """No tasks will come for a while. Those already submitted still run, and idle workers may then be freed."""

    def resume(self) -> bool:
        """End a pause. False means that the workers and their results are gone, and the engine cannot be used."""

    def close(self, keeps_workers: bool = False) -> None:
        """Fail all unfinished tasks. With `keeps_workers`, those that are slow to start wait a while for more work."""


EngineFactory = Callable[[], Engine]
"""Starts the engine at its first call, so that none is started where the index already has the answer."""
