"""The node of transforms that cannot move down into a source's own tasks."""

import functools
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ingest.engine.pipeline import Submitted, in_order
from ingest.nodes.batch import open_in_chunks_of
from ingest.nodes.endless import EmptyPassGuard
from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper
from ingest.nodes.shard import check_may_advance_unevenly
from ingest.plan.hashing import derive, epoch_key
from ingest.plan.state import Cursor
from ingest.runtime.budget import Budget
from ingest.runtime.chunk import After, Chunk
from ingest.runtime.estimate import SizeEstimate
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.timing import waiting
from ingest.schema.schema import Schema
from ingest.transforms.functions import Failure
from ingest.transforms.steps import Numbers, Outcome, Step, run_steps

_WHOLE_CHUNK_ROWS = 256


def transformed(node: Node, numbered: NumberedStep) -> Node:
    if numbered.step.drops_rows:
        check_may_advance_unevenly(node.traits, "filter")
    return node.with_step(numbered) or Transformed(node, (numbered,))


@dataclass(frozen=True)
class Transformed(Wrapper):
    """Sends each chunk back to the workers. Rows have no positions here, so `rng` is seeded by a row's cursor."""

    steps: tuple[NumberedStep, ...]

    @functools.cached_property
    def traits(self) -> Traits:
        traits, drops = self.child.traits, any(each.step.drops_rows for each in self.steps)
        return replace(
            traits,
            addressable=False,
            sparse=traits.sparse or drops,
            uneven=traits.uneven or drops,
            filters=traits.filters or drops,
        )

    def describe(self, order_only: bool) -> str:
        names = [each.step.name for each in self.steps if each.step.drops_rows or not order_only]
        return ".".join([self.child.describe(order_only), *names, *["map_batches"] * (order_only and self._regroups)])

    def layout(self) -> str:
        layout = self.child.layout()
        layout = f"filter({layout})" if any(each.step.drops_rows for each in self.steps) else layout
        return f"map_batches({layout})" if self._regroups else layout

    def fits(self, cursor: Cursor) -> bool:
        if cursor is None or not self._regroups:
            return self.child.fits(cursor)
        return isinstance(cursor, list) and len(cursor) == 4 and all(map(self.child.fits, cursor[:2]))

    def schema(self, run: Run) -> Schema | None:
        return functools.reduce(lambda schema, each: each.step.schema(schema), self.steps, self.child.schema(run))

    def with_step(self, numbered: NumberedStep) -> Node:
        return replace(self, steps=(*self.steps, numbered))

    def length(self, run: Run, cursor: Cursor = None) -> int:
        return self.child.length(run, self.child_cursor(cursor))

    def child_cursor(self, cursor: Cursor) -> Cursor:
        return cursor[0] if cursor and self._regroups else cursor

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        guard = EmptyPassGuard(run)
        if not self._regroups:
            yield from self._made(guard, epoch, self._pieces(self.child.open(guard.run, epoch, cursor)))
            return
        # The function must see a whole chunk again after a resume, so the cursor also says where that began.
        world_size = self.traits.shard.world_size if self.traits.shard else 1
        here, start, used, saved_world_size = cursor or (None, None, 0, world_size)
        start, used = (start, used) if saved_world_size == world_size else (here, 0)
        chunks = open_in_chunks_of(_WHOLE_CHUNK_ROWS, self.child, guard.run, epoch, start)
        for chunk in self._made(guard, epoch, chunks):
            if used < chunk.slots:
                yield chunk.with_after(_after(chunk.after, start, world_size)).cut(used, chunk.slots)
            start, used = chunk.after(chunk.slots), 0

    @property
    def _regroups(self) -> bool:
        return not self.traits.batched and any(each.step.whole_chunks for each in self.steps)

    def _pieces(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        most = min(each.step.task_rows for each in self.steps)
        for chunk in chunks:
            for start in range(0, chunk.slots, most):
                yield chunk.cut(start, min(start + most, chunk.slots))

    def _made(self, guard: EmptyPassGuard, epoch: Epoch, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        run, leaves, batched = guard.run, list(self.leaves()), self.traits.batched
        engine = run.runtime.engine(leaves[0].workers)
        key = epoch_key(next((leaf.shuffle.seed for leaf in leaves if leaf.shuffle), 0), epoch)
        key = derive(key, self.traits.shard.rank if self.traits.shard else 0)
        steps = engine.share([each.keyed(key) for each in self.steps])
        sizes, about = SizeEstimate(any(each.step.makes_values for each in self.steps)), self.describe(order_only=False)

        def submitting() -> Iterator[Submitted[tuple[int, Numbers | None, After]]]:
            for chunk in chunks:
                chunk = self._without_gaps(chunk)
                rows = chunk.rows
                job = engine.submit(_on_batch if batched else _on_rows, steps, rows, self._places(chunk), about=about)
                size = rows.get_total_buffer_size() * rows.num_rows / max(chunk.whole.num_rows, 1)
                yield Submitted(
                    job,
                    sizes.task_bytes(chunk.slots, size / max(chunk.slots, 1)),
                    (chunk.slots, chunk.kept, chunk.after),
                )

        for task in in_order(engine, submitting(), Budget.of(engine, 0, run.share).bytes):
            with waiting():
                done, (slots, kept, after) = task.job.result(), task.note
            del task
            sizes.note(done.rows, slots)
            for stage, seconds in done.seconds.items():
                run.recorder.spent(stage, seconds)
            if done.rows.num_rows:
                guard.kept()
            elif self.traits.endless:
                guard.dropped(slots, batched)
            if not batched:
                if done.failure is not None:
                    slots = done.failed_row if kept is None else int(kept[done.failed_row])
                kept = kept if done.sources is None else done.sources if kept is None else kept[done.sources]
                if slots:
                    yield Chunk(done.rows, 0, done.rows.num_rows, slots, kept, after)
            elif done.sources is None:
                yield Chunk.of_element(done.rows, after)
            if done.failure is not None:
                raise done.failure.error

    def _without_gaps(self, chunk: Chunk) -> Chunk:
        """After a filter, empty slots depend on how the rows were cut, so a cursor within a chunk counts rows."""
        kept, after = chunk.kept, chunk.after
        if kept is None or not self._regroups or self.child.traits.in_lockstep:
            return chunk
        return Chunk.of_rows(chunk.rows, lambda rows: after(int(kept[rows - 1]) + 1 if rows else 0))

    def _places(self, chunk: Chunk) -> Numbers:
        count = 1 if self.traits.batched else chunk.size
        if not any(each.step.takes_rng for each in self.steps):
            return np.zeros(count, np.int64)
        return np.array([_hashed(chunk.after(chunk.slots_through(row + 1))) >> 1 for row in range(count)], np.int64)


def _after(inner: After, start: Cursor, world_size: int) -> After:
    return lambda slots: [inner(slots), start, slots, world_size]


def _hashed(cursor: Cursor) -> int:
    return derive(1, *map(_hashed, cursor)) if isinstance(cursor, list) else derive(0, cursor or 0)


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
