"""Going through files in order with no survey.

A worker guesses where the first record of its extent starts. The extent before confirms the guess before anything
is used, and a wrong one is read again. So one large file spreads over all workers.
"""

import contextlib
import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ingest import storage
from ingest.engine.future import Future
from ingest.engine.pipeline import most_tasks
from ingest.engine.protocol import Engine
from ingest.sources.extents import Extent, ExtentReader, Report, Tally, read_head, sweep

_MOST_FILES_IN_GROUP = 256
_HEADS_AHEAD = 16
_PIECES_PER_SWEEP = 4


@dataclass(frozen=True)
class Scanned:
    job: Future
    tallies: list[Tally]
    value: Any
    line_shift: int
    """What to add to the line numbers that the task itself saw."""


def groups_of(
    engine: Engine, reader: ExtentReader, files: Iterable[storage.File], sizes: Iterator[int]
) -> Iterator[list[Extent]]:
    """Files cut or gathered into groups of about the next of `sizes`, which are whole numbers of blocks."""
    group: list[Extent] = []
    room = next(sizes)
    for file, head_job in _with_heads(engine, reader, files):
        if group and (head_job is not None or file.size > room or len(group) == _MOST_FILES_IN_GROUP):
            yield group
            group, room = [], next(sizes)
        if head_job is None:
            group.append(Extent(file))
            room -= file.size
        elif reader.is_sequential(head := head_job.result()):
            yield [Extent(file, head=head)]
            room = next(sizes)
        else:
            start = 0
            while start < file.size:
                yield [Extent(file, start, start + room, head)]
                start, room = start + room, next(sizes)
    if group:
        yield group


def _with_heads(
    engine: Engine, reader: ExtentReader, files: Iterable[storage.File]
) -> Iterator[tuple[storage.File, Future | None]]:
    """Whether a large file can be cut depends on its first bytes, so ask for those ahead."""
    ahead: deque[tuple[storage.File, Future | None]] = deque()
    for file in files:
        is_large, waits = file.size > reader.piece_bytes, not file.store.is_local
        ahead.append((file, engine.submit(read_head, reader, file, about=file.url, waits=waits) if is_large else None))
        if len(ahead) > _HEADS_AHEAD:
            yield ahead.popleft()
    yield from ahead


class Scan:
    """The confirmed results of `task(reader, extents, budget, *args)`, which returns a `Report`, in file order.

    It starts with one small task and speeds up, so that the first rows come soon and a look at them reads little.
    """

    def __init__(
        self, engine: Engine, reader: ExtentReader, groups: Iterator[list[Extent]], task: Callable[..., Any], *args: Any
    ) -> None:
        self._engine, self._reader, self._groups, self._task, self._args = engine, reader, groups, task, args
        self._running: deque[tuple[list[Extent], Future]] = deque()
        self._rest: list[Extent] = []
        """What the latest task left of its extents. It comes before all that is running."""
        self._next_group: list[Extent] | None = None
        self._offset = self._line = 0
        """Where the latest confirmed task ended."""
        self._depth, self._budget = 1, reader.block_bytes
        self.blocked_on: Future | None = None

    @property
    def is_finished(self) -> bool:
        return not self._running and not self._rest and not self._has_group()

    def start_at_full_speed(self) -> None:
        self._depth = most_tasks(self._engine)

    def submit_ahead(self, most_tasks: int) -> None:
        if self._rest:
            self._running.appendleft(self._submit(self._rest))
            self._rest = []
        while len(self._running) < min(self._depth, most_tasks) and self._has_group():
            self._running.append(self._submit(self._next_group or []))
            self._next_group = None

    def poll(self, most_tasks: int) -> Scanned | None:
        """The next result, or None and the task to wait for in `blocked_on`. The scan must not be finished."""
        self.submit_ahead(most_tasks)
        extents, self.blocked_on = self._running[0]
        if not self.blocked_on.done():
            return None
        job, offset, line = self._running.popleft()[1], self._offset, self._line
        report: Report = job.result()
        tallies, shift = report.tallies, 0
        if extents[0].is_guess:
            if not is_right(tallies, offset):
                self._rest = [replace(extents[0], first=offset, line=line), *extents[1:]]
                return self.poll(most_tasks)
            tallies, shift = [settled(tally, offset, line) for tally in tallies], line
        assert tallies[-1].offsets is not None
        self._offset, self._line = offset, line = int(tallies[-1].offsets[-1]), int(tallies[-1].lines[-1])
        self._rest = [replace(each, first=offset, line=line) if each.start else each for each in report.rest]
        self._depth, self._budget = min(2 * self._depth + 1, most_tasks), self._reader.piece_bytes
        self.blocked_on = None
        return Scanned(job, tallies, report.value, shift)

    def close(self) -> None:
        while self._running:
            self._running.pop()[1].cancel()
        self._reader.end_pass()

    def _has_group(self) -> bool:
        self._next_group = self._next_group or next(self._groups, None)
        return self._next_group is not None

    def _submit(self, extents: list[Extent]) -> tuple[list[Extent], Future]:
        file, head = extents[0].file, extents[0].head
        # The worker that inflated the start of a large file should go on with it.
        affinity = file.url if head is not None and self._reader.is_sequential(head) else None
        arguments = self._reader, extents, self._budget, *self._args
        waits = not file.store.is_local
        return extents, self._engine.submit(self._task, *arguments, about=file.url, affinity=affinity, waits=waits)


def is_right(tallies: list[Tally], offset: int) -> bool:
    """Whether a guess found the record at `offset`, where the extent before it ended."""
    for tally in tallies:
        if tally.offsets is not None:
            return bool(tally.offsets[0] == offset)
        if offset < tally.stop:
            return False
    return True


def settled(tally: Tally, offset: int, line: int) -> Tally:
    """A right guess's tally, as if it had been told that `offset` and `line` were its start."""
    offsets = np.full(len(tally.lines), offset) if tally.offsets is None else tally.offsets
    return replace(tally, offsets=offsets, lines=tally.lines + line)


def sweep_files(
    engine: Engine,
    reader: ExtentReader,
    files: Iterable[storage.File],
    fold: Callable[..., Any] | None = None,
    *args: Any,
    task: Callable[..., Any] = sweep,
) -> Iterator[Scanned]:
    """Go through all of `files` on the workers, which send back only what `fold` keeps. See `extents.sweep`."""
    reader = reader.for_new_pass()
    groups = groups_of(engine, reader, files, itertools.repeat(_PIECES_PER_SWEEP * reader.piece_bytes))
    with contextlib.closing(Scan(engine, reader, groups, task, fold, *args)) as scan:
        scan.start_at_full_speed()
        while not scan.is_finished:
            if (scanned := scan.poll(most_tasks(engine))) is not None:
                yield scanned
            elif scan.blocked_on is not None:
                scan.blocked_on.result()


def stored_bytes(reader: ExtentReader, tallies: Iterable[Tally]) -> int:
    """How much of the files, as they are stored, `tallies` finish. It is for progress bars."""
    return sum(t.file.size * t.is_last if reader.is_sequential(t.head) else t.stop - t.start for t in tallies)
