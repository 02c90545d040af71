"""The nodes of `window`."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ingest.elements.to_arrow import batch_of_rows
from ingest.elements.to_numpy import batch_element
from ingest.nodes.fetch import Fetched
from ingest.nodes.node import Traits, Wrapper
from ingest.nodes.sequential import Replayed
from ingest.plan.places import Place
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk, concatenated
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.schema.views import taken


@dataclass(frozen=True)
class Windowed(Replayed):
    width: int
    shift: int
    stride: int
    drop_remainder: bool

    method = "window"
    calls_function = False
    makes_batches = True

    @property
    def arguments(self) -> str:
        return f"{self.width}, {self.shift}, {self.stride}{', drop_remainder=True' * self.drop_remainder}"

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(super().traits, windowed=True)

    def batches(self, run: Run, chunks: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        span = (self.width - 1) * self.stride + 1
        held: list[pa.RecordBatch] = []
        start = count = 0
        for chunk in chunks:
            if chunk.size:
                held.append(chunk.rows)
                count += chunk.size
            if start + span <= count:
                rows = concatenated(held)
                while start + span <= count:
                    yield self._window(rows, start, start + span)
                    start += self.shift
                held = [rows[start:]] if start < count else []
                start, count = max(start - count, 0), max(count - start, 0)
            elif start >= count:
                held, start, count = [], start - count, 0
        if start < count and not self.drop_remainder:
            rows = concatenated(held)
            for first in range(start, count, self.shift):
                yield self._window(rows, first, count)

    def _window(self, rows: pa.RecordBatch, start: int, stop: int) -> pa.RecordBatch:
        # A copy, since windows overlap and the caller may write to one.
        return taken(rows, pa.arange(start, stop, self.stride))


@dataclass(frozen=True)
class WindowsAsRows(Wrapper):
    """Lets `batch` stack windows."""

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(self.child.traits, batched=False, windowed=False)

    def describe(self, order_only: bool) -> str:
        return self.child.describe(order_only)

    def schema(self, run: Run) -> Schema | None:
        return None

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        for chunk in self.child.open(run, epoch, cursor):
            yield Chunk.of_rows(batch_of_rows([batch_element(chunk.rows)]), chunk.after, chunk.place)

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return [batch_of_rows(map(batch_element, self.child.fetch(run, epoch, places)))]
