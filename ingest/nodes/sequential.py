"""Steps that go through the elements in order, in the consumer."""

import copy
import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ingest.elements.to_arrow import batch_of_element, batch_of_rows
from ingest.elements.to_numpy import batch_element, row_elements
from ingest.errors import UsageError
from ingest.nodes.collect import collected
from ingest.nodes.fetch import Fetched
from ingest.nodes.node import Traits, Wrapper
from ingest.nodes.uneven import Input, Uneven
from ingest.plan.places import Place
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk, concatenated
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.timing import timed
from ingest.schema.schema import Schema
from ingest.transforms.functions import Function


def elements_of(chunk: Chunk, batched: bool) -> Iterator[Any]:
    return iter([batch_element(chunk.rows)]) if batched else row_elements(chunk.rows)


@dataclass(frozen=True)
class Sequential(Uneven):
    makes_batches = False
    calls_function = True

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.makes_batches and self.child.traits.batched:
            raise UsageError(f"{self.method} makes batches of rows, so call it in place of batch, not after it")

    @functools.cached_property
    def traits(self) -> Traits:
        traits = super().traits
        batched, is_on_caller = traits.batched or self.makes_batches, traits.on_callers_thread or self.calls_function
        return replace(traits, batched=batched, on_callers_thread=is_on_caller)


@dataclass(frozen=True)
class Replayed(Sequential):
    """A step whose state is more than some waiting rows, so that it can only resume by making its elements again."""

    always_replays = True

    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        chunk_of = Chunk.of_element if self.traits.batched else Chunk.of_rows
        return map(chunk_of, self.batches(replace(run, batch_size=None), (each.chunk for each in inputs)))

    @abstractmethod
    def batches(self, run: Run, chunks: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        """Rows, or one element at a time if the step is batched."""


@dataclass(frozen=True, eq=False)
class Scanned(Replayed):
    initial: Any
    function: Callable[[Any, Any], Any]

    method = "scan"

    def schema(self, run: Run) -> None:
        return None

    def batches(self, run: Run, chunks: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        results = self._results(chunks)
        return map(batch_of_element, results) if self.traits.batched else collected(results, 0, run)

    def _results(self, chunks: Iterator[Chunk]) -> Iterator[Any]:
        state = copy.deepcopy(self.initial)
        for chunk in chunks:
            for element in elements_of(chunk, self.traits.batched):
                pair = self.function(state, element)
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise UsageError("scan's function must return a pair: the new state, and the element to give")
                state, result = pair
                yield result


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
        return rows.take(pa.arange(start, stop, self.stride))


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


@dataclass(frozen=True)
class TakenWhile(Wrapper):
    """It has no state, so it resumes as its child does."""

    predicate: Function

    layout_name = "take_while"

    def __post_init__(self) -> None:
        shard = self.child.traits.shard
        if shard is not None and shard.keeps_steps_equal:
            raise UsageError(
                f'take_while would end the ranks at different steps under remainder="{shard.remainder}". Use take(n), '
                'or shard with remainder="keep"'
            )

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(
            self.child.traits, addressable=False, endless=False, sparse=True, uneven=True, on_callers_thread=True
        )

    def describe(self, order_only: bool) -> str:
        return f"{self.child.describe(order_only)}.take_while"

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        chunks = timed(self.child.open(run, epoch, cursor), "assembly", run.recorder)
        return timed(self._while_true(chunks), f"take_while({self.predicate.name})", run.recorder)

    def _while_true(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            passed, failure, has_ended = 0, None, True
            try:
                for element in elements_of(chunk, self.traits.batched):
                    if not self.predicate.holds(element):
                        break
                    passed += 1
                else:
                    has_ended = False
            except Exception as error:
                failure = error  # The elements before it are still good.
            if passed or not has_ended:
                yield chunk.cut_rows(0, passed) if has_ended else chunk
            if failure is not None:
                raise failure
            if has_ended:
                return
