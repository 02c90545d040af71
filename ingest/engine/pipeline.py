"""Keeping an engine busy, within bounds, while results are taken in order."""

from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from ingest.engine.future import Future
from ingest.engine.protocol import Engine

T = TypeVar("T")


@dataclass(frozen=True)
class Submitted(Generic[T]):
    job: Future
    size: int
    """About how many bytes its result takes."""
    note: T


def most_tasks(engine: Engine) -> int:
    """How many tasks to keep in flight: enough for each slot to have its next one waiting."""
    return 2 * engine.slots + 1


def merged(engine: Engine, tasks: int, worthwhile: int = 1) -> int:
    """How many of that many tasks to send as one, so that each slot still gets two. It is at most `worthwhile`, unless
    tasks are so dear on this engine that more pay."""
    return max(min(tasks // (2 * engine.slots), max(engine.most_merged, worthwhile)), 1)


def in_order(
    engine: Engine, submitting: Iterator[Submitted[T]], most_bytes: int = 2**62
) -> Generator[Submitted[T], None, None]:
    """Draw ahead from `submitting`, which submits a task at each step, and give the tasks back in order."""
    pending: deque[Submitted[T]] = deque()
    size, failure, is_drained = 0, None, False
    try:
        while pending or not is_drained:
            try:
                while not is_drained and len(pending) < most_tasks(engine) and size < most_bytes:
                    pending.append(next(submitting))
                    size += pending[-1].size
            except StopIteration:
                is_drained = True
            except Exception as error:
                # The results before a failure are still good, so it is raised after them.
                failure, is_drained = error, True
            if pending:
                size -= pending[0].size
                yield pending.popleft()
        if failure is not None:
            raise failure
    finally:
        for each in pending:
            each.job.cancel()
