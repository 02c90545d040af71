"""The node of `batch`."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ingest.elements.padding import Padding
from ingest.errors import CorruptRecordError, UsageError
from ingest.nodes.fetch import Fetched, source_still_needed
from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper
from ingest.nodes.pull import Pulled, Trail
from ingest.nodes.shard import check_may_advance_unevenly
from ingest.plan.places import Place, as_tuples, decode, encode
from ingest.plan.positions import ENDLESS
from ingest.plan.state import Cursor
from ingest.runtime.chunk import MOST_BATCHES_SHARING_MEMORY, Chunk, PlaceOf, concatenated
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.transforms.steps import Select

_SMALLEST_COPY = 256 << 10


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
        # Filled batches of what skipping leaves cannot be counted ahead.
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
        for parts in _grouped(chunks, size, by_position, self.drop_remainder, compacts=True):
            if not (batch := _joined(parts)).size:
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


def open_in_step(node: Node, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
    """`node.open`, with chunks that are the same after a resume and, for ranks that keep step, equal in number."""
    traits = node.traits
    if traits.batched or not (traits.in_lockstep or traits.chunk_rows):
        yield from node.open(run, epoch, cursor)
        return
    yield from open_in_chunks_of(traits.chunk_rows or node.convenient_rows(run), node, run, epoch, cursor)


def open_in_chunks_of(size: int, node: Node, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
    """Unbatched rows, cut as `batch` would cut them."""
    chunks = node.open(run.for_batches_of(size), epoch, cursor)
    for parts in _grouped(chunks, size, node.traits.in_lockstep, False):
        yield parts[0] if len(parts) == 1 else _joined_rows(parts)


def _grouped(
    chunks: Iterator[Chunk], size: int, by_position: bool, drop_remainder: bool, compacts: bool = False
) -> Iterator[list[Chunk]]:
    """The parts of each batch. It has `size` rows or, `by_position`, `size` slots of which some may be empty."""
    parts: list[Chunk] = []
    missing = size
    for whole in chunks:
        for chunk in _compacted(whole, size, missing, by_position) if compacts else [whole]:
            start, count = 0, chunk.slots if by_position else chunk.size
            cut = chunk.cut if by_position or chunk.kept is None else chunk.cut_rows
            while start < count:
                stop = min(start + missing, count)
                parts.append(cut(start, stop))
                missing -= stop - start
                start = stop
                if not missing:
                    yield parts
                    parts, missing = [], size
    if parts and not drop_remainder:
        yield parts


def _compacted(chunk: Chunk, size: int, missing: int, by_position: bool) -> Iterator[Chunk]:
    """A batch is a view of its chunk, so a caller who keeps one keeps it all. So a chunk of many batches is copied in
    small pieces. The first piece ends with the batch that has `missing` rows to go, or with a later one."""
    rows, total_bytes = chunk.whole.num_rows, chunk.whole.get_total_buffer_size()
    if rows <= MOST_BATCHES_SHARING_MEMORY * size or total_bytes <= 2 * _SMALLEST_COPY:
        yield chunk
        return
    step = max(_SMALLEST_COPY * rows // (total_bytes * size), 1) * size
    count, cut = (chunk.slots, chunk.cut) if by_position else (chunk.size, chunk.cut_rows)
    for start, stop in itertools.pairwise([0, *range(step - size + missing, count, step), count]):
        yield cut(start, stop).compacted()


def _joined(parts: list[Chunk]) -> Chunk:
    last = parts[-1]
    if len(parts) == 1:
        return Chunk(last.whole, last.first, last.size, 1, None, last.end())
    return Chunk.of_element(concatenated([part.rows for part in parts if part.size] or [last.rows]), last.end())


def _joined_rows(parts: list[Chunk]) -> Chunk:
    """One chunk of unbatched rows, which still has a cursor for each."""
    rows, start = _joined(parts).whole, parts[0].after
    pulled = Pulled(parts, trail := Trail(lambda: start(0), parts))
    return Chunk(rows, 0, rows.num_rows, trail.slots, pulled.kept, trail.after, parts[0].place and trail.place)
