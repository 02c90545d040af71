"""What flows between the nodes of a chain."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.elements.loose import joined_batches
from ingest.errors import SchemaError
from ingest.plan.places import Place
from ingest.plan.positions import Positions, Wanted, first_of
from ingest.plan.state import Cursor
from ingest.schema.arrays import TOO_LARGE

MOST_BATCHES_SHARING_MEMORY = 8

After = Callable[[int], Cursor]
"""Gives the cursor once that many slots of a chunk are received. It outlives the chunk, so it must not refer to it."""


PlaceOf = Callable[[int], Place]
"""Gives the place of the element in a slot. It too outlives the chunk."""

_NO_ROWS = pa.record_batch([], names=[])


def _no_cursor(slots: int) -> Cursor:
    raise AssertionError("a chunk from Node.read has no cursor")


@dataclass(slots=True)
class Chunk:
    """Rows in order, and the slots that they fill.

    Before `batch`, a slot is a position of the epoch, and is empty where its row was skipped or filtered out.
    After it, a chunk is one element and has one slot.
    """

    whole: pa.RecordBatch
    """The rows are `size` of these from `first`. Slicing is left to the output, which may do it more cheaply."""
    first: int
    size: int
    slots: int
    kept: NDArray[np.int64] | None = None
    """The slot of each row, where some slots are empty."""
    after: After = _no_cursor
    place: PlaceOf | None = None
    """Only where the run `needs_places`."""
    is_pinned: bool = False
    """Whether `whole` lies in memory of the engine's, which itself limits how much of that a caller can keep."""

    @classmethod
    def nothing(cls) -> "Chunk":
        return cls(_NO_ROWS, 0, 0, 0)

    @classmethod
    def of_rows(cls, rows: pa.RecordBatch, after: After = _no_cursor, place: PlaceOf | None = None) -> "Chunk":
        return cls(rows, 0, rows.num_rows, rows.num_rows, None, after, place)

    @classmethod
    def of_element(cls, rows: pa.RecordBatch, after: After = _no_cursor, place: PlaceOf | None = None) -> "Chunk":
        return cls(rows, 0, rows.num_rows, 1, None, after, place)

    @property
    def rows(self) -> pa.RecordBatch:
        return self.whole if self.size == self.whole.num_rows else self.whole.slice(self.first, self.size)

    @property
    def filled(self) -> NDArray[np.int64]:
        """The slot of each row, before `batch`."""
        return np.arange(self.size) if self.kept is None else self.kept

    def slots_through(self, rows: int) -> int:
        """How many slots the first `rows` rows take."""
        return rows if self.kept is None or not rows else int(self.kept[rows - 1]) + 1

    def cut(self, start: int, stop: int) -> "Chunk":
        """The slots from `start` to `stop`."""
        if stop - start == self.slots:
            return self
        after, first, last, kept = self.after, start, stop, None
        if self.kept is not None:
            first, last = np.searchsorted(self.kept, (start, stop)).tolist()
            kept = self.kept[first:last] - start
        cut = Chunk(self.whole, self.first + first, last - first, stop - start, kept, counted_from(start, after))
        cut.is_pinned = self.is_pinned
        if (place := self.place) is not None:
            cut.place = counted_from(start, place)
        return cut

    def without_gaps(self) -> "Chunk":
        """The same rows, with a slot for each and no empty ones."""
        if (kept := self.kept) is None:
            return self
        after, place = self.after, self.place
        dense = Chunk(
            self.whole, self.first, self.size, self.size, None, lambda n: after(int(kept[n - 1]) + 1 if n else 0)
        )
        if place is not None:
            dense.place = lambda row: place(int(kept[row]))
        return dense

    def cut_rows(self, start: int, stop: int) -> "Chunk":
        return self.cut(self.slots_through(start), self.slots_through(stop))

    def compacted(self) -> "Chunk":
        """The same rows in memory of their own, so that keeping them does not keep the rest of `whole`."""
        return Chunk(pa.concat_batches([self.rows]), 0, self.size, self.slots, self.kept, self.after, self.place)

    def with_after(self, after: After) -> "Chunk":
        return Chunk(self.whole, self.first, self.size, self.slots, self.kept, after, self.place, self.is_pinned)

    def at_positions(self, positions: Positions) -> "Chunk":
        """The same, with the positions of its slots as their places."""
        return Chunk(
            self.whole, self.first, self.size, self.slots, self.kept, self.after, lambda n: (int(positions[n]),)
        )

    def numbered(self, number: int, more: Sequence[Cursor]) -> "Chunk":
        """The same, with a number in front of its cursors and places, and `more` after its cursors."""
        after, place = self.after, self.place
        numbered = self.with_after(lambda slots: [number, after(slots), *more])
        if place is not None:
            numbered.place = lambda slot: (number, *place(slot))
        return numbered

    def end(self) -> After:
        """The `after` of an element that ends where this chunk does."""
        after, slots = self.after, self.slots
        return lambda _: after(slots)


def counted_from(start: int, of_slot: Callable[[int], Any]) -> Callable[[int], Any]:
    """The `after` or `place` of a chunk that begins at slot `start` of a longer one."""
    return lambda slot: of_slot(start + slot)


def with_places(chunks: Iterator[Chunk], wanted: Wanted) -> Iterator[Chunk]:
    """The chunks that `Node.read` gives for `wanted`, with their positions as places."""
    start = 0
    for chunk in chunks:
        positions = first_of(wanted, start, chunk.slots)
        start = int(positions[-1]) + 1
        yield chunk.at_positions(positions)


def concatenated(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if len(batches) == 1:
        return batches[0]
    schema = batches[0].schema
    if not all(batch.schema.equals(schema) for batch in batches):
        return joined_batches(batches)
    try:
        return pa.concat_batches(batches)
    except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
        if "overflow" not in str(error):
            raise
        name = max(batches[0].schema.names, key=lambda name: sum(batch[name].nbytes for batch in batches))
        raise SchemaError(f"it {TOO_LARGE}", feature=name) from None
