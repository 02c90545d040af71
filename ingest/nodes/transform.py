"""The node of transforms that cannot move down into a source's own tasks."""

import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.elements.arrays import Numbers
from ingest.engine.pipeline import Submitted, in_order
from ingest.engine.protocol import Engine
from ingest.nodes.endless import guarded
from ingest.nodes.fetch import Fetched, fetch_by_head, not_found
from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper
from ingest.nodes.rechunk import open_in_chunks_of
from ingest.nodes.seeds import function_key, seeds_of
from ingest.nodes.shard import check_may_advance_unevenly
from ingest.plan.hashing import derive
from ingest.plan.places import Place, seed_of
from ingest.plan.positions import Wanted
from ingest.plan.state import FINISHED, Cursor
from ingest.runtime.budget import Budget
from ingest.runtime.chunk import After, Chunk, PlaceOf, concatenated
from ingest.runtime.estimate import SizeEstimate
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.timing import waiting
from ingest.schema.schema import Schema
from ingest.transforms.functions import Failure
from ingest.transforms.steps import Outcome, Step, run_steps

_WHOLE_CHUNK_ROWS = 256


def transformed(node: Node, numbered: NumberedStep) -> Node:
    if numbered.step.drops_rows:
        check_may_advance_unevenly(node.traits, "filter")
    return node.with_step(numbered) or Transformed(node, (numbered,))


@dataclass(frozen=True)
class Transformed(Wrapper):
    """Runs its steps on the workers, on chunks that have already come out of the child.

    Where the child `seeds_by_place`, an element's place seeds its `rng`. Elsewhere the rank and the element's cursor
    do. The rank and that seed are then put in front of the place, so that `fetch` can draw the same numbers again.
    """

    steps: tuple[NumberedStep, ...]

    @functools.cached_property
    def traits(self) -> Traits:
        traits, drops = self.child.traits, any(each.step.drops_rows for each in self.steps)
        # What a function of whole chunks gives for one row can be made again only if its neighbours have no bearing.
        is_row_wise = not self._regroups or (self._seeds_by_place and not self._takes_rng)
        return replace(
            traits,
            addressable=traits.addressable and self._seeds_by_place and not self._regroups,
            locatable=traits.locatable and is_row_wise,
            sparse=traits.sparse or drops,
            uneven=traits.uneven or drops,
            filters=traits.filters or drops,
        )

    def describe(self, order_only: bool) -> str:
        names = filter(None, (each.step.described(order_only) for each in self.steps))
        return ".".join([self.child.describe(order_only), *names, *["map_batches"] * (order_only and self._regroups)])

    def layout(self) -> str:
        layout = self.child.layout()
        layout = f"filter({layout})" if any(each.step.drops_rows for each in self.steps) else layout
        return f"map_batches({layout})" if self._regroups else layout

    def fits(self, cursor: Cursor) -> bool:
        if self.traits.addressable:
            return Node.fits(self, cursor)
        if cursor is None or not self._regroups:
            return self.child.fits(cursor)
        return isinstance(cursor, list) and len(cursor) == 4 and all(map(self.child.fits, cursor[:2]))

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        here = self.child.merged([each if each == FINISHED else self.child_cursor(each) for each in cursors])
        return [here, here, 0, self._world_size] if self._regroups else here

    def schema(self, run: Run) -> Schema | None:
        return functools.reduce(lambda schema, each: each.step.schema(schema), self.steps, self.child.schema(run))

    def with_step(self, numbered: NumberedStep) -> Node | None:
        if self.traits.addressable and numbered.step.whole_chunks:
            return None  # It would lose its positions, which a node above may need.
        return replace(self, steps=(*self.steps, numbered))

    def size(self, run: Run) -> int:
        return self.child.size(run)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        if self.traits.addressable:
            return Node.length(self, run, cursor)
        return self.child.length(run, self.child_cursor(cursor))

    def child_cursor(self, cursor: Cursor) -> Cursor:
        return cursor[0] if cursor and self._regroups else cursor

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        run = replace(run, needs_places=self._takes_rng)
        return self._made(run, epoch, lambda run: self._pieces(self.child.read_with_places(run, epoch, wanted)))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        if self.traits.addressable:
            # Its places must be the positions that `read` is given, whatever the child's own would be.
            yield from Node.open(self, run, epoch, cursor)
            return
        run = replace(run, needs_places=run.needs_places or (self._takes_rng and self._seeds_by_place))
        if not self._regroups:
            yield from self._made(run, epoch, lambda run: self._pieces(self.child.open(run, epoch, cursor)))
            return
        # The function must see a whole chunk again after a resume, so the cursor also says where that began.
        world_size = self._world_size
        here, start, used, saved_world_size = cursor or (None, None, 0, world_size)
        start, used = (start, used) if saved_world_size == world_size else (here, 0)
        whole_chunks = functools.partial(open_in_chunks_of, _WHOLE_CHUNK_ROWS, self.child, epoch=epoch, cursor=start)
        for chunk in self._made(run, epoch, whole_chunks):
            if used < chunk.slots:
                yield chunk.with_after(_after(chunk.after, start, world_size)).cut(used, chunk.slots)
            start, used = chunk.after(chunk.slots), 0

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        if self.traits.addressable:
            return self.fetch_positions(run, epoch, places)
        if self._adds_seeds_to_places:
            return fetch_by_head(places, functools.partial(self._fetch_of_rank, run, epoch), self.traits.batched)
        return self._made_again(run, epoch, places, list(map(seed_of, places)), self._rank)

    def has_place(self, place: Place) -> bool:
        return self.traits.addressable or self.child.has_place(place[2:] if self._adds_seeds_to_places else place)

    def _fetch_of_rank(self, run: Run, epoch: Epoch, rank: int, places: list[Place]) -> Fetched:
        return self._made_again(run, epoch, [place[1:] for place in places], [place[0] for place in places], rank)

    def _made_again(self, run: Run, epoch: Epoch, places: Sequence[Place], seeds: list[int], rank: int) -> Fetched:
        engine, batched = run.runtime.engine(next(self.leaves()).workers), self.traits.batched
        steps, about = self._keyed_steps(engine, epoch, rank), self.describe(order_only=False)
        fetched = self.child.fetch(run, epoch, places)
        size = 1 if batched else min(each.step.task_rows for each in self.steps)
        pieces = (
            (fetched[start] if batched else fetched[0][start : start + size], np.array(seeds[start : start + size]))
            for start in range(0, len(places), size)
        )
        tasks = (
            Submitted(engine.submit(_on_batch if batched else _on_rows, steps, *each, about=about), 0, len(each[1]))
            for each in pieces
        )
        made = []
        for task in in_order(engine, tasks):
            outcome: Outcome = task.job.result()
            if outcome.failure is not None:
                raise outcome.failure.error
            if outcome.sources is not None and len(outcome.sources) < task.note:
                raise not_found()
            made.append(outcome.rows)
        return made if batched else [concatenated(made)]

    @property
    def _regroups(self) -> bool:
        """Whether a step such as `map_batches` sees many rows at once, which must be cut alike in every run.

        The cursor is then `[child's cursor, child's cursor at the chunk's start, slots used of it, world size]`.
        """
        return not self.child.traits.batched and any(each.step.whole_chunks for each in self.steps)

    @property
    def _takes_rng(self) -> bool:
        return any(each.step.takes_rng for each in self.steps)

    @property
    def _seeds_by_place(self) -> bool:
        return self.child.traits.seeds_by_place and self.child.traits.locatable

    @property
    def _adds_seeds_to_places(self) -> bool:
        return self._takes_rng and not self._seeds_by_place

    @property
    def _rank(self) -> int:
        return self.traits.shard.rank if self.traits.shard and not self._seeds_by_place else 0

    @property
    def _world_size(self) -> int:
        return self.traits.shard.world_size if self.traits.shard else 1

    def _keyed_steps(self, engine: Engine, epoch: Epoch, rank: int) -> Any:
        return engine.share([each.keyed(function_key(self, epoch, rank)) for each in self.steps])

    def _pieces(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        most = min(each.step.task_rows for each in self.steps)
        for chunk in chunks:
            for start in range(0, chunk.slots, most):
                yield chunk.cut(start, min(start + most, chunk.slots))

    def _made(self, run: Run, epoch: Epoch, open_child: Callable[[Run], Iterator[Chunk]]) -> Iterator[Chunk]:
        return guarded(self.traits, run, lambda run: self._through_workers(run, epoch, open_child(run)))

    def _through_workers(self, run: Run, epoch: Epoch, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        batched = self.traits.batched
        engine = run.runtime.engine(next(self.leaves()).workers)
        steps = self._keyed_steps(engine, epoch, self._rank)
        sizes, about = SizeEstimate(any(each.step.makes_values for each in self.steps)), self.describe(order_only=False)

        def submitting() -> Iterator[Submitted[tuple[int, Numbers | None, After, PlaceOf | None]]]:
            for chunk in chunks:
                # After a filter, empty slots depend on how the rows were cut, so a cursor within a chunk counts rows.
                chunk = chunk.without_gaps() if self._regroups and not self.child.traits.in_lockstep else chunk
                rows, place, seeds = chunk.rows, chunk.place, np.zeros(1 if batched else chunk.size, np.int64)
                if self._takes_rng:
                    seeds = seeds_of(chunk, batched, self._seeds_by_place)
                if place is not None and self._adds_seeds_to_places:
                    place = _with_seed(place, self._rank, seeds, chunk.kept)
                job = engine.submit(_on_batch if batched else _on_rows, steps, rows, seeds, about=about)
                size = rows.get_total_buffer_size() * rows.num_rows / max(chunk.whole.num_rows, 1)
                note = chunk.slots, chunk.kept, chunk.after, place
                yield Submitted(job, sizes.task_bytes(chunk.slots, size / max(chunk.slots, 1)), note)

        for task in in_order(engine, submitting(), Budget.of(engine, 0, run.share).bytes):
            with waiting():
                outcome, (slots, kept, after, place) = task.job.result(), task.note
            del task
            sizes.note(outcome.rows, slots)
            for stage, seconds in outcome.seconds.items():
                run.recorder.spent(stage, seconds)
            if not batched:
                if outcome.failure is not None:
                    slots = outcome.failed_row if kept is None else int(kept[outcome.failed_row])
                if outcome.sources is not None:
                    kept = outcome.sources if kept is None else kept[outcome.sources]
                yield Chunk(outcome.rows, 0, outcome.rows.num_rows, slots, kept, after, place)
            elif outcome.failure is None:
                yield Chunk.of_element(outcome.rows, after, place) if outcome.sources is None else Chunk.nothing()
            if outcome.failure is not None:
                raise outcome.failure.error


def _with_seed(place: PlaceOf, rank: int, seeds: Numbers, kept: Numbers | None) -> PlaceOf:
    return lambda slot: (rank, int(seeds[slot if kept is None else kept.searchsorted(slot)]), *place(slot))


def _after(inner: After, start: Cursor, world_size: int) -> After:
    return lambda slots: [inner(slots), start, slots, world_size]


def _on_rows(steps: Sequence[tuple[Step, int]], rows: pa.RecordBatch, places: Numbers) -> Outcome:
    return run_steps(steps, Outcome(rows), places)


def _on_batch(steps: Sequence[tuple[Step, int]], rows: pa.RecordBatch, places: Numbers) -> Outcome:
    """A batch that is dropped comes back with no sources."""
    seconds: dict[str, float] = {}
    nothing = Outcome(pa.record_batch([], names=[]), np.arange(0), seconds=seconds)
    try:
        for step, key in steps:
            began = time.perf_counter()
            rows = step.on_batch(rows, derive(key, int(places[0])))
            seconds[step.stage] = seconds.get(step.stage, 0.0) + time.perf_counter() - began
            if rows is None:
                return nothing
    except Exception as error:
        return replace(nothing, failure=Failure(error))
    return Outcome(rows, seconds=seconds)
