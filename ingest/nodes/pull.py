"""Taking a few elements at a time from each of several streams, as `mix` and `zip` do."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.plan.places import Place
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk, concatenated
from ingest.runtime.tasks import TASK_BYTES
from ingest.schema.views import taken

_MOST_EXTRA_CHUNKS = 8


class Trail:
    """The cursors and places of some slots of one stream. It does not hold their rows."""

    def __init__(self, before: Callable[[], Cursor], chunks: Sequence[Chunk]) -> None:
        self._before, self._parts = before, [(chunk.after, chunk.place) for chunk in chunks]
        self._starts = list(itertools.accumulate((chunk.slots for chunk in chunks), initial=0))
        self.slots, self.chunks = self._starts[-1], len(chunks)

    def after(self, slots: int) -> Cursor:
        if not slots:
            return self._before()
        part = bisect.bisect_left(self._starts, slots) - 1
        return self._parts[part][0](slots - self._starts[part])

    def place(self, slot: int) -> Place:
        part = bisect.bisect_right(self._starts, slot) - 1
        place = self._parts[part][1]
        assert place is not None
        return place(slot - self._starts[part])


@dataclass(frozen=True)
class Pulled:
    """Some slots that follow one another in one stream."""

    chunks: list[Chunk]
    trail: Trail

    @property
    def kept(self) -> NDArray[np.int64]:
        """The slots that hold a row."""
        starts = itertools.accumulate((chunk.slots for chunk in self.chunks), initial=0)
        return np.concatenate(
            [np.arange(0), *(chunk.filled + at for chunk, at in zip(self.chunks, starts, strict=False))]
        )


class Puller:
    """Gives one stream's slots in whatever numbers are asked for, wherever its chunks end.

    Args:
        start: The cursor at which `chunks` begin.
        by_position: Whether an empty slot counts. If not, they are passed over.
    """

    def __init__(self, chunks: Iterator[Chunk], start: Cursor = None, by_position: bool = True) -> None:
        self._chunks = chunks if by_position else map(Chunk.without_gaps, chunks)
        self._chunk, self._used = Chunk.nothing(), 0
        self._cursor: Callable[[], Cursor] = lambda: start

    def take(self, slots: int) -> Pulled:
        """The next `slots` slots, or fewer at the end."""
        chunks = []
        while slots:
            if self._used == self._chunk.slots:
                if (following := next(self._chunks, None)) is None:
                    break
                self._chunk, self._used = following, 0
                continue
            start, self._used = self._used, min(self._used + slots, self._chunk.slots)
            slots -= self._used - start
            chunks.append(self._chunk.cut(start, self._used))
        pulled = Pulled(chunks, Trail(self._cursor, chunks))
        if chunks:
            end = chunks[-1].end()
            self._cursor = lambda: end(0)
        return pulled


def interleaved(pullers: Sequence[Puller], sources: NDArray[np.int64]) -> tuple[Chunk, list[Trail]]:
    """One slot from the puller that each of `sources` names, up to the first that has ended."""
    counts, slots = np.bincount(sources, minlength=len(pullers)).tolist(), len(sources)
    pulled = [puller.take(count) for puller, count in zip(pullers, counts, strict=True)]
    batches, filled = [], [np.arange(0)]
    for source in np.flatnonzero(counts).tolist():
        own, each = np.flatnonzero(sources == source), pulled[source]
        slots = min([slots, *own[each.trail.slots :][:1].tolist()])
        batches += [chunk.rows for chunk in each.chunks]
        filled.append(own[each.kept])
    trails, kept = [each.trail for each in pulled], np.concatenate(filled)
    if not slots:
        return Chunk.nothing(), trails
    order = np.argsort(kept, kind="stable")[: np.count_nonzero(kept < slots)]
    rows = taken(concatenated([batch for batch in batches if batch.num_rows] or batches[:1]), pa.array(order))
    return Chunk(rows, 0, len(order), slots, None if len(order) == slots else kept[order]), trails


def next_step(step: int, chunk: Chunk, trails: Sequence[Trail], most: int = 1 << 13) -> int:
    """How many slots to pull next, after the `step` that gave `chunk`.

    Steps start small, so that the first batch comes soon, and grow to a task's size. They stop growing where one takes
    many chunks, as from a tiny source that is repeated, since a function after this node works several steps ahead.
    """
    may_grow = sum(trail.chunks for trail in trails) <= len(trails) + _MOST_EXTRA_CHUNKS
    fitting = max(TASK_BYTES * chunk.slots // max(chunk.whole.get_total_buffer_size(), 1), 1)
    return min(2 * step if may_grow else step, most, fitting)
