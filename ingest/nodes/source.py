"""A source of rows, with the shuffle and the transforms that run as part of reading it."""

import functools
import itertools
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.engine.pipeline import Pause, Submitted, in_order, merged
from ingest.engine.protocol import Engine
from ingest.errors import UsageError
from ingest.nodes.node import Epoch, Node, Placed, Run, Traits
from ingest.nodes.row_source import TASK_BYTES, RowReader, RowSource, Window
from ingest.plan.hashing import epoch_key
from ingest.plan.order import Shuffle
from ingest.plan.positions import ENDLESS, Positions, Wanted, as_array, below, moved, part, shifted
from ingest.runtime.chunk import Chunk
from ingest.runtime.estimate import TaskBytes
from ingest.schema.schema import Schema
from ingest.transforms.functions import Failure
from ingest.transforms.steps import Outcome, Select, Step, run_steps

EVERYTHING = range(ENDLESS)

# Each column costs some Python in each task, so wide rows go in larger tasks.
_BYTES_PER_COLUMN = 64 << 10
_LARGEST_TASK = 128 << 20


@dataclass(frozen=True)
class Leaf(Node):
    source: RowSource
    rows: range = EVERYTHING
    """The rows, in file order, that are shuffled."""
    shuffle: Shuffle | None = None
    span: range = EVERYTHING
    """The positions that `take` and `skip` leave."""
    steps: tuple[Placed, ...] = ()
    first_passes: set[str] = field(default_factory=set, compare=False)
    """Shared by all streams chained from one shuffle, to notice one that is built anew for each epoch."""

    children = ()

    @functools.cached_property
    def traits(self) -> Traits:
        sparse = any(each.step.drops_rows for each in self.steps)
        surveyed = self.shuffle is not None or self.source.knows_size
        return Traits(sparse=sparse, uneven=sparse, skips=self.source.policy.skips, surveyed=surveyed)

    def describe(self, order_only: bool) -> str:
        words = ["source" if order_only else self.source.describe(), *describe_span(self.rows)]
        if self.shuffle is not None:
            seed, size = self.shuffle.seed, self.shuffle.buffer
            buffer = f"{size}B" if size % 2**20 else f"{size >> 20}MiB"
            words.append("shuffle" if order_only else f"shuffle(seed={seed}, buffer='{buffer}')")
        steps = [each.step.name for each in self.steps if each.step.drops_rows or not order_only]
        return ".".join([*words, *describe_span(self.span), *steps])

    def leaves(self) -> Iterator["Leaf"]:
        yield self

    def size(self, run: Run) -> int:
        return len(
            part(part(range(self.source.size(run)), self.rows.start, self.rows.stop), self.span.start, self.span.stop)
        )

    def period(self, run: Run) -> int:
        return self.size(run)

    def convenient_rows(self, run: Run) -> int:
        return self._task_rows(self.source.row_bytes(run))

    def schema(self, run: Run) -> Schema | None:
        return functools.reduce(lambda schema, each: each.step.schema(schema), self.steps, self.source.schema(run))

    def with_step(self, placed: Placed) -> Node:
        if isinstance(placed.step, Select) and not self.steps and (source := self.source.selecting(placed.step.names)):
            return replace(self, source=source)
        return replace(self, steps=(*self.steps, placed))

    def shuffled(self, seed: int, buffer: int) -> Node:
        if self.shuffle is not None:
            raise UsageError("the stream is already shuffled, anew in each epoch; call shuffle once")
        return replace(self, rows=self.span, span=EVERYTHING, shuffle=Shuffle(seed, buffer), first_passes=set())

    def sliced(self, start: int, stop: int) -> Node | None:
        return None if self.traits.sparse or self._whole_chunks else replace(self, span=part(self.span, start, stop))

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        engine = run.engine(self.source.workers)
        undelivered: deque[range] = deque()
        sizes = TaskBytes(any(each.step.makes_values for each in self.steps))
        wanted = moved(wanted, range(len(self.span)), self.span.start)
        for task in in_order(engine, self._tasks(run, engine, epoch, wanted, undelivered, sizes)):
            (chunk, faults, failure), (advance, edges) = task.job.result(), task.note
            del task
            sizes.note(chunk.whole, chunk.slots)
            undelivered.popleft()
            errors = ((slot, self.source.policy.judge(fault, run.recorder)) for slot, fault in faults.items())
            stop, error = next(((slot, error) for slot, error in errors if error is not None), (chunk.slots, None))
            for start, end in itertools.pairwise([0, *(edge for edge in edges if edge < stop), stop]):
                if start < end:
                    yield chunk.cut(start, end)
            if error is not None:
                raise error
            if failure is not None:
                raise failure.error
            advance()

    @property
    def _whole_chunks(self) -> bool:
        return any(each.step.whole_chunks for each in self.steps)

    def _task_rows(self, row_bytes: float, columns: int = 1) -> int:
        size = min(max(columns * _BYTES_PER_COLUMN, TASK_BYTES), _LARGEST_TASK)
        return min([max(int(size / max(row_bytes, 1)), 1), *(each.step.task_rows for each in self.steps)])

    def _tasks(
        self, run: Run, engine: Engine, epoch: Epoch, wanted: Wanted, undelivered: deque[range], sizes: TaskBytes
    ) -> Iterator[Submitted[tuple[Callable[[], None], list[int]]] | Pause]:
        key = epoch_key(self.shuffle.seed if self.shuffle else 0, epoch)
        recipe = engine.share((self.source.reader(run), [each.keyed(key) for each in self.steps]))
        submitted = shuffled_windows = 0
        for window in self.source.windows(run, self.rows, self.shuffle, key, wanted):
            if isinstance(window, Pause):
                yield window
                continue
            span, tasks = window.positions, 0
            for read, delivered, edges in self._cut(engine, window, wanted, run.batch_size, submitted):
                inputs = window.inputs(shifted(read, -span.start))
                job = engine.submit(_produce, recipe, read, delivered, *inputs, about=window.about)
                submitted += len(read if delivered is None else delivered)
                undelivered.append(span)
                tasks += 1
                advance = functools.partial(window.advance, (int(read[-1]) + 1 - span.start) / len(span))
                yield Submitted(job, sizes.of(len(read), window.row_bytes), (advance, edges))
            window = inputs = job = None  # type: ignore[assignment]
            # At most two shuffled windows are held: the next is not asked for until the one before has gone.
            # The third also waits for the second to be in use, so that a first batch costs two windows at most.
            shuffled_windows += self.shuffle is not None
            while shuffled_windows and undelivered and len(undelivered) > tasks - (shuffled_windows == 2):
                yield Pause()

    def _cut(
        self, engine: Engine, window: Window, wanted: Wanted, batch_size: int | None, done: int
    ) -> Iterator[tuple[Positions, NDArray[np.int64] | None, list[int]]]:
        """For each task: the positions to read, which of them to deliver if not all, and where to split the result."""
        span, most = window.positions, self._task_rows(window.row_bytes, window.columns)
        if batch_size and not self.steps:
            most *= merged(engine, len(span) // most)
        position, cuts = span.start, None
        while len(positions := below(wanted(position), span.stop)):
            delivered, edges, first = None, [], int(positions[0])
            if batch_size and not self._whole_chunks:
                is_aligned = batch_size <= 4 * most
                positions = positions[
                    : max(most // batch_size, 1) * batch_size - done % batch_size if is_aligned else most
                ]
                read = positions
            else:
                # These cuts can be seen, so they depend on nothing but the data.
                cuts = self._cuts(window) if cuts is None else cuts
                index = int(np.searchsorted(cuts, first, "right"))
                if self._whole_chunks:
                    positions = below(positions, cuts[index])
                    read = range(max(cuts[index - 1], self.span.start), min(cuts[index], self.span.stop))
                    delivered = None if len(positions) == len(read) else as_array(positions) - read.start
                else:
                    last = max(int(np.searchsorted(cuts, first + most, "right")) - 1, index)
                    read = positions = below(positions, cuts[last])
                    edges = [len(below(positions, cut)) for cut in cuts[index:last]]
            position, done = int(positions[-1]) + 1, done + len(positions)
            yield read, delivered, edges

    def _cuts(self, window: Window) -> list[int]:
        cuts = [window.positions.start]
        for rows, row_bytes in window.sections():
            start, count = cuts[-1], -(-rows // self._task_rows(row_bytes, window.columns))
            cuts += [start + rows * (number + 1) // count for number in range(count)]
        return cuts


def describe_span(span: range) -> list[str]:
    return [f"skip({span.start})"] * bool(span.start) + [f"take({len(span)})"] * (span.stop < ENDLESS)


def _produce(
    recipe: tuple[RowReader, Sequence[tuple[Step, int]]],
    positions: Positions,
    delivered: NDArray[np.int64] | None,
    *inputs: Any,
) -> tuple[Chunk, dict[int, BadRow], Failure | None]:
    """A task: read rows and transform them. The faults are by slot, and the chunk ends where a function failed."""
    read, steps = recipe
    rows, faults = read(*inputs)
    slots, failure = len(positions), None
    kept = np.delete(np.arange(slots), list(faults)) if faults else None
    if steps:
        done = run_steps(steps, Outcome(rows, kept), as_array(positions))
        rows, kept, failure = done.rows, done.sources, done.failure
        slots = slots if failure is None else done.failed_row
    if delivered is not None:
        slot_of = np.full(len(positions), -1)
        slot_of[delivered] = np.arange(len(delivered))
        slots = int(np.searchsorted(delivered, slots))
        faults = {int(slot_of[slot]): fault for slot, fault in faults.items() if slot_of[slot] >= 0}
        kept = slot_of if kept is None else slot_of[kept]
        rows, kept = rows.filter(pa.array(kept >= 0)), kept[kept >= 0]
    faults = {slot: fault for slot, fault in faults.items() if slot < slots}
    return Chunk(rows, 0, rows.num_rows, slots, None if rows.num_rows == slots else kept), faults, failure
