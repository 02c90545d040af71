"""Going through files in order with no survey.

A worker guesses where the first record of its extent starts. The extent before confirms the guess before anything
is used, and a wrong one is read again. So one large file spreads over all workers.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ingest import storage
from ingest.engine.pipeline import Pause, has_room, until_done, wait
from ingest.engine.protocol import Engine, Job
from ingest.sources.reader import Reader, read_head
from ingest.sources.unsurveyed import Extent, Report, Tally, sweep

_MOST_FILES_IN_GROUP = 256
_HEADS_AHEAD = 16
_PIECES_PER_SWEEP = 4


@dataclass(frozen=True)
class Scanned:
    job: Job
    tallies: list[Tally]
    value: Any
    line_shift: int
    """What to add to the line numbers that the task itself saw."""


def groups_of(
    engine: Engine, reader: Reader, files: Iterable[storage.File], sizes: Iterator[int]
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
    engine: Engine, reader: Reader, files: Iterable[storage.File]
) -> Iterator[tuple[storage.File, Job | None]]:
    """Whether a large file can be cut depends on its first bytes, so ask for those ahead."""
    ahead: deque[tuple[storage.File, Job | None]] = deque()
    for file in files:
        is_large, waits = file.size > reader.piece_bytes, not file.store.is_local
        ahead.append((file, engine.submit(read_head, reader, file, about=file.url, waits=waits) if is_large else None))
        if len(ahead) > _HEADS_AHEAD:
            yield ahead.popleft()
    yield from ahead


def scan(
    engine: Engine, reader: Reader, groups: Iterator[list[Extent]], task: Callable[..., Any], *args: Any
) -> Generator[Scanned | Pause, None, None]:
    """The confirmed results of `task(reader, extents, budget, *args)`, which gives a `Report`, in order."""
    queue: deque[tuple[list[Extent], Job]] = deque()
    offset = line = 0
    # It starts small, so that the first rows come soon and a look at them reads little.
    depth, budget = 1, reader.block_bytes

    def submit(extents: list[Extent]) -> tuple[list[Extent], Job]:
        first = extents[0]
        # Whoever inflates the start of a large file should go on with it.
        affinity = first.file.url if first.head is not None and reader.is_sequential(first.head) else None
        waits = not first.file.store.is_local
        return extents, engine.submit(
            task, reader, extents, budget, *args, about=first.file.url, affinity=affinity, waits=waits
        )

    try:
        while True:
            while len(queue) < depth and has_room(engine, len(queue), 0) and (group := next(groups, None)):
                queue.append(submit(group))
            if not queue:
                return
            yield from until_done(queue[0][1])
            extents, job = queue.popleft()
            report: Report = job.result()
            tallies, shift = report.tallies, 0
            if extents[0].is_guess:
                if not is_right(tallies, offset):
                    queue.appendleft(submit([replace(extents[0], first=offset, line=line), *extents[1:]]))
                    continue
                tallies, shift = [settled(tally, offset, line) for tally in tallies], line
            assert tallies[-1].offsets is not None
            offset, line = int(tallies[-1].offsets[-1]), int(tallies[-1].lines[-1])
            yield Scanned(job, tallies, report.value, shift)
            depth, budget = min(2 * depth + 1, 1 << 20), reader.piece_bytes
            if report.rest:
                rest = [replace(each, first=offset, line=line) if each.start else each for each in report.rest]
                queue.appendleft(submit(rest))
    finally:
        for _, job in queue:
            job.cancel()
        reader.end_pass()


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
    engine: Engine, reader: Reader, files: Iterable[storage.File], fold: Callable[..., Any] | None = None
) -> Iterator[Scanned]:
    """Go through all of `files` on the workers, which send back only what `fold` keeps. See `extents.sweep`."""
    reader = reader.for_new_pass()
    groups = groups_of(engine, reader, files, itertools.repeat(_PIECES_PER_SWEEP * reader.piece_bytes))
    for item in scan(engine, reader, groups, sweep, fold):
        if isinstance(item, Pause):
            wait(item)
        else:
            yield item


def stored_bytes(reader: Reader, tallies: Iterable[Tally]) -> int:
    """How much of the files, as they are stored, `tallies` finish. It is for progress bars."""
    return sum(t.file.size * t.is_last if reader.is_sequential(t.head) else t.stop - t.start for t in tallies)
