"""A user's generator as a source."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.elements.to_arrow import batch_of_columns, batch_of_rows
from ingest.errors import StateError, UsageError
from ingest.nodes.collect import collected
from ingest.nodes.node import EVERY_POSITION, Node, Traits
from ingest.plan.positions import Wanted
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.runtime.timing import timed
from ingest.runtime.workers import Workers


@dataclass(eq=False)
class Generator:
    make_iterator: Callable[[], Any]
    _latest: Any = None

    def start(self) -> Iterator[Any]:
        made = self.make_iterator()
        if not np.iterable(made):
            raise UsageError(f"from_generator's function must yield, or return an iterable, not {type(made).__name__}")
        if isinstance(made, Iterator):
            if made is self._latest:
                raise UsageError(
                    "from_generator's function returned the same iterator again, so this pass would lack the rows "
                    "that the last one took; make a new one in each call"
                )
            self._latest = made
        return iter(made)

    def identity(self) -> tuple[list[str], list[int], object]:
        return [], [], {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Generator, (self.make_iterator,)


@dataclass(frozen=True)
class Generated(Node):
    """Its cursor is a count of what the generator yielded, and it resumes by drawing that many again."""

    source: Generator
    workers: Workers
    batched: bool
    first_passes: set[str] = field(default_factory=set, compare=False)

    children = ()
    shuffle = known_schema = None
    is_filtered = False
    layout_name = "generator"

    @property
    def traits(self) -> Traits:
        return Traits(
            addressable=False, batched=self.batched, sparse=True, uneven=True, on_callers_thread=True, locatable=False
        )

    def describe(self, order_only: bool) -> str:
        name = [] if order_only else [getattr(self.source.make_iterator, "__name__", "...")]
        return f"from_generator({', '.join(name + ['batched=True'] * self.batched)})"

    def leaves(self) -> Iterator["Generated"]:
        yield self

    def schema(self, run: Run) -> None:
        return None

    def shuffled(self, seed: int, buffer: int) -> Node:
        raise UsageError(
            "a generator's rows cannot be picked by position, so they cannot be shuffled. Shuffle inside the "
            "generator, use from_tensor_slices, or write it to files first with to_tfrecord"
        )

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        return iter(())

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        position, items = cursor or 0, self.source.start()
        try:
            if (count := sum(1 for _ in itertools.islice(items, position))) < position:
                raise StateError(f"the state was saved after {position} elements, and the generator now has {count}")
            batches = map(_as_batch, items) if self.batched else collected(items, position, run)
            for rows in timed(batches, self.describe(order_only=False), run.recorder):
                chunk = (Chunk.of_element if self.batched else Chunk.of_rows)(rows, position.__add__)
                run.recorder.loaded(rows.get_total_buffer_size())
                position += chunk.slots
                if rows.num_columns:  # An empty list of samples is no batch.
                    yield chunk
        finally:
            if hasattr(items, "close"):
                items.close()


def _as_batch(item: Any) -> pa.RecordBatch:
    """A list of samples, or the columns of a whole batch. As in PyReader, a list of arrays is the latter."""
    if type(item) is list:
        if not item or not all(len(getattr(each, "shape", ())) for each in item):
            return batch_of_rows(item)
        item = tuple(item)
    hint = "" if isinstance(item, Mapping) else " (a sample of one array goes in a tuple: `(x,)`)"
    return batch_of_columns(item, f"with batched=True, the parts of a whole batch{hint}")
