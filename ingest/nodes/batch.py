"""The nodes of `batch` and `padded_batch`."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ingest.elements.padding import Padding
from ingest.errors import CorruptRecordError, UsageError
from ingest.nodes.fetch import Fetched, source_still_needed
from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper
from ingest.nodes.rechunk import joined_batch, parts_of_batches
from ingest.nodes.shard import check_may_advance_unevenly
from ingest.plan.places import Place, as_tuples, decode, encode
from ingest.plan.positions import ENDLESS
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk, PlaceOf
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.transforms.steps import Select


@dataclass(frozen=True)
class Batched(Wrapper):
    batch_size: int
    drop_remainder: bool

    layout_name = "batch"

    def __post_init__(self) -> None:
        if self.child.traits.batched:
            raise UsageError("the stream is already batched; call batch once, with the size you want")
        if self.child.traits.skips and self.drop_remainder:
            check_may_advance_unevenly(self.child.traits, 'drop_remainder=True with on_error="skip"')

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self.child.traits
        uneven = traits.uneven or (traits.skips and self.drop_remainder)
        # Ranks in lockstep get short batches where records were skipped. Elsewhere the batches are filled up, so their
        # number cannot be known ahead.
        sparse = traits.sparse or (traits.skips and (uneven or traits.shard is None))
        return replace(traits, addressable=False, batched=True, windowed=False, uneven=uneven, sparse=sparse)

    def describe(self, order_only: bool) -> str:
        step = f".batch({self.batch_size}{', drop_remainder=True' * self.drop_remainder})"
        return self.child.describe(order_only) + ("" if order_only else step)

    def with_step(self, numbered: NumberedStep) -> Node | None:
        return self._moved_down(numbered) if isinstance(numbered.step, Select) else None

    def length(self, run: Run, cursor: Cursor = None) -> int:
        if (rows := self.child.length(run, cursor)) >= ENDLESS:
            return ENDLESS
        return rows // self.batch_size if self.drop_remainder else -(-rows // self.batch_size)

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        size, by_position = self.batch_size, self.traits.in_lockstep
        chunks = self.child.open(replace(run.for_batches_of(size), most_rows=None), epoch, cursor)
        for parts in parts_of_batches(chunks, size, by_position, self.drop_remainder, compacts=True):
            if not (batch := joined_batch(parts)).size:
                last = run.recorder.stats.skipped[-1]
                raise CorruptRecordError(
                    f"{last.reason}. Every record of a batch was skipped, so this rank cannot keep step with the "
                    'others; use a larger batch, or shard with remainder="keep"',
                    file=last.file,
                    offset=last.offset,
                    line=last.line,
                )
            if run.needs_places:
                batch.place = _place_of_batch(parts)
            yield batch

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        each = [decode(encoded) for encoded, _ in places]
        (rows,) = self.child.fetch(run, epoch, [place for own in each for place in own])
        edges = itertools.accumulate(map(len, each), initial=0)
        return [rows[start:stop] for start, stop in itertools.pairwise(edges)]

    def has_place(self, place: Place) -> bool:
        if len(present := set(map(self.child.has_place, decode(place[0])))) > 1:
            raise source_still_needed("a batch")
        return all(present)


def _place_of_batch(parts: list[Chunk]) -> PlaceOf:
    """A batch is known by the places of all its rows."""
    rows = [(part.place, part.filled) for part in parts]

    @functools.cache
    def place(slot: int) -> Place:
        return as_tuples(encode(own(slot) for own, slots in rows if own is not None for slot in slots.tolist())), 0

    return place


@dataclass(frozen=True)
class Padded(Wrapper):
    """`padded_batch` is this node over a `Batched` one."""

    padding: Padding

    def describe(self, order_only: bool) -> str:
        before, _, arguments = self.child.describe(order_only).rpartition(".batch(")
        return self.child.describe(order_only) if order_only else f"{before}.padded_batch({arguments}"

    def schema(self, run: Run) -> None:
        return None

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        for chunk in self.child.open(run, epoch, cursor):
            yield Chunk.of_element(self.padding(chunk.rows), chunk.after, chunk.place)

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return list(map(self.padding, self.child.fetch(run, epoch, places)))
