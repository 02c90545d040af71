"""The node of `zip`."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ingest.elements.nesting import Nesting
from ingest.elements.to_arrow import batch_of_element
from ingest.elements.to_numpy import batch_element, is_one_row
from ingest.errors import UsageError
from ingest.nodes.join import Join
from ingest.nodes.node import EVERY_POSITION, ROWS_PER_CHUNK, Node, NumberedStep, Traits, inner_cursors
from ingest.nodes.pull import Pulled, Puller, Trail, next_step
from ingest.plan.positions import Wanted
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk, concatenated
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.schema.views import taken


@dataclass(frozen=True)
class Zipped(Join):
    """Where all parts have a row at each position, a tuple has that position, and a skipped record takes its partners
    with it. Otherwise it pairs whatever the parts give next, and its cursor is the list of theirs."""

    layout_name = "zip"

    def __post_init__(self) -> None:
        if len({part.traits.batched for part in self.parts}) > 1:
            raise UsageError("zip pairs rows with rows, or batches with batches; batch all of the streams, or none")
        self.check_sharded_alike("zip")

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self._joint_traits
        addressable, endless = traits.addressable and not traits.sparse, all(p.traits.endless for p in self.parts)
        traits = replace(traits, addressable=addressable, locatable=addressable, endless=endless, seeds_by_place=True)
        return replace(traits, chunk_rows=traits.chunk_rows or ROWS_PER_CHUNK)

    def describe(self, order_only: bool) -> str:
        first, *others = (part.describe(order_only) for part in self.parts)
        return f"{first}.zip({', '.join(others)})"

    def fits(self, cursor: Cursor) -> bool:
        if self.traits.addressable or cursor is None:
            return super().fits(cursor)
        is_list = isinstance(cursor, list) and len(cursor) == len(self.parts)
        return is_list and all(part.fits(each) for part, each in zip(self.parts, cursor, strict=True))

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        return [part.merged(inner_cursors(cursors, number)) for number, part in enumerate(self.parts)]

    def with_step(self, numbered: NumberedStep) -> None:
        return None

    def shuffled(self, seed: int, buffer: int) -> Node:
        raise UsageError(
            "shuffle permutes the rows of one source, and shuffling each stream of a zip would part the rows that "
            "belong together. Write the pairs to files once, with to_parquet, and shuffle those"
        )

    def schema(self, run: Run) -> None:
        return None

    def size(self, run: Run) -> int:
        return min(part.size(run) for part in self.parts)

    def period(self, run: Run) -> int:
        return max(part.period(run) for part in self.parts)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        if self.traits.addressable:
            return super().length(run, cursor)
        return min(part.length(run, each) for part, each in zip(self.parts, self._starts(cursor), strict=True))

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        for part in self.parts:
            yield from part.first_requests(run, epoch, wanted)

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        return self._zipped([Puller(part.read(self._run_of_part(run), epoch, wanted)) for part in self.parts])

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        if self.traits.addressable:
            return super().open(run, epoch, cursor)
        starts = zip(self.parts, self._starts(cursor), strict=True)
        own = replace(self._run_of_part(run), needs_places=False)
        return self._zipped([Puller(part.open(own, epoch, at), at, not part.traits.sparse) for part, at in starts])

    def _starts(self, cursor: Cursor) -> Sequence[Cursor]:
        return cursor or [None] * len(self.parts)

    def _run_of_part(self, run: Run) -> Run:
        return replace(run.for_batches_of(ROWS_PER_CHUNK), share=run.share / len(self.parts))

    def _zipped(self, pullers: list[Puller]) -> Iterator[Chunk]:
        batched, size = self.traits.batched, 1 if self.traits.batched else 16
        while True:
            pulled = [puller.take(size) for puller in pullers]
            if not (slots := min(each.trail.slots for each in pulled)):
                return
            after = _after(trails := [each.trail for each in pulled])
            if batched:
                yield Chunk.of_element(_tuple_of_batches([each.chunks[0].rows for each in pulled]), after)
                continue
            kept = functools.reduce(np.intersect1d, (each.kept for each in pulled))
            rows = _side_by_side([_rows_at(each, kept) for each in pulled]) if len(kept) else Chunk.nothing().rows
            yield (chunk := Chunk(rows, 0, len(kept), slots, None if len(kept) == slots else kept, after))
            size = next_step(size, chunk, trails)


def _after(trails: list[Trail]) -> After:
    return lambda slots: [trail.after(slots) for trail in trails]


def _rows_at(pulled: Pulled, slots: np.ndarray) -> pa.RecordBatch:
    rows = concatenated([chunk.rows for chunk in pulled.chunks if chunk.size])
    return rows if len(rows) == len(slots) else taken(rows, pulled.kept.searchsorted(slots))


def _side_by_side(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    parts = tuple(Nesting.of_columns(batch.schema) for batch in batches)
    nesting = Nesting("tuple", tuple(range(len(parts))), parts)
    columns = [column for batch in batches for column in batch.columns]
    return pa.RecordBatch.from_arrays(columns, nesting.names, metadata=nesting.metadata)


def _tuple_of_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    if len(set(map(len, batches))) == 1 and not any(map(is_one_row, batches)):
        return _side_by_side(batches)
    return batch_of_element(tuple(map(batch_element, batches)))
