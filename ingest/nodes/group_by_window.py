"""The node of `group_by_window`."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.arguments import whole_number
from ingest.errors import UsageError
from ingest.nodes.groups import Groups, after_batch
from ingest.nodes.node import Node
from ingest.nodes.sequential import Sequential
from ingest.nodes.uneven import Input
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.transforms.functions import Function


@dataclass(frozen=True)
class Grouped(Sequential):
    key: Function
    reduce: Callable[[Any, pa.RecordBatch], Node] | None
    window_size: int | Callable[[Any], int]

    method = "group_by_window"
    makes_batches = True

    @property
    def arguments(self) -> str:
        return "" if callable(self.window_size) else f"window_size={self.window_size}"

    def schema(self, run: Run) -> Schema | None:
        return self.child.schema(run) if self.reduce is None else None

    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        for full in Groups(self._key_of, self._size_of)(inputs):
            if self.reduce is None:
                yield Chunk.of_element(full.rows, after_batch(full, 1))
                continue
            own = replace(run, batch_size=None, upcoming=None, needs_places=False)
            chunks = self.reduce(full.key, full.rows).open(own, (0,), None)
            for given, (chunk, following) in enumerate(itertools.pairwise(itertools.chain(chunks, [None])), 1):
                if chunk is not None and given > full.used:
                    yield Chunk.of_element(chunk.rows, after_batch(full, given, following is None))

    def _key_of(self, element: Any) -> Any:
        key = self.key(element)
        if isinstance(key, np.ndarray) and key.ndim:
            raise UsageError(f"group_by_window's key_func must return one value, not an array of shape {key.shape}")
        return key[()] if isinstance(key, np.ndarray) else key

    def _size_of(self, key: Any) -> int:
        size = self.window_size
        return whole_number("what window_size_func returns", size(key), 1) if callable(size) else size
