"""What the steps share that go through the elements one by one, on the caller's thread and not on the workers."""

import functools
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ingest.elements.to_numpy import batch_element, row_elements
from ingest.errors import UsageError
from ingest.nodes.node import Traits
from ingest.nodes.uneven import Input, Uneven
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run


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
