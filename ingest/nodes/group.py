"""The nodes of `group_by_window` and `bucket_by_sequence_length`."""

import bisect
import functools
import itertools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.arguments import whole_number
from ingest.elements.nesting import Nesting
from ingest.elements.padding import Padding
from ingest.elements.to_numpy import row_elements
from ingest.errors import UsageError
from ingest.nodes.node import Node
from ingest.nodes.sequential import Replayed
from ingest.runtime.chunk import Chunk, concatenated
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.transforms.functions import Function


@dataclass
class _Group:
    missing: int
    parts: list[pa.RecordBatch] = field(default_factory=list)


def _groups(
    chunks: Iterator[Chunk], key_of: Callable[[Any], Any], size_of: Callable[[Any], int]
) -> Iterator[tuple[Any, pa.RecordBatch]]:
    """Each group as it fills, and at the end the others in the order of their keys, as tf.data gives them."""
    groups: dict[Any, _Group] = {}
    for chunk in chunks:
        rows, picked = chunk.rows, dict[Any, list[int]]()
        for number, element in enumerate(row_elements(rows)):
            if (group := groups.get(key := key_of(element))) is None:
                group = groups[key] = _Group(size_of(key))
            picked.setdefault(key, []).append(number)
            group.missing -= 1
            if not group.missing:
                yield key, concatenated([*groups.pop(key).parts, rows.take(picked.pop(key))])
        for key, numbers in picked.items():
            groups[key].parts.append(rows.take(numbers))
    for key in sorted(groups, key=lambda key: (key is None, key)):
        yield key, concatenated(groups[key].parts)


@dataclass(frozen=True)
class Grouped(Replayed):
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

    def made(self, run: Run, chunks: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        for key, rows in _groups(chunks, self._key_of, self._size_of):
            if self.reduce is None:
                yield rows
            else:
                node = self.reduce(key, rows)
                yield from (chunk.rows for chunk in node.open(replace(run, batch_size=None, upcoming=None), (0,), None))

    def _key_of(self, element: Any) -> Any:
        key = self.key(element)
        if isinstance(key, np.ndarray) and key.ndim:
            raise UsageError(f"group_by_window's key_func must return one value, not an array of shape {key.shape}")
        return key[()] if isinstance(key, np.ndarray) else key

    def _size_of(self, key: Any) -> int:
        size = self.window_size
        return whole_number("what window_size_func returns", size(key), 1) if callable(size) else size


@dataclass(frozen=True)
class Bucketed(Replayed):
    length_of: Function
    boundaries: tuple[int, ...]
    batch_sizes: tuple[int, ...]
    padding: Padding | None
    pads_to_boundary: bool
    drop_remainder: bool

    method = "bucket_by_sequence_length"
    makes_batches = True

    @property
    def arguments(self) -> str:
        return f"{list(self.boundaries)}, {list(self.batch_sizes)}{', drop_remainder=True' * self.drop_remainder}"

    def schema(self, run: Run) -> Schema | None:
        return self.child.schema(run) if self.padding is None else None

    def made(self, run: Run, chunks: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        sequences = _Sequences()
        bucket_of = functools.partial(self._bucket_of, sequences)
        for bucket, rows in _groups(chunks, bucket_of, self.batch_sizes.__getitem__):
            if rows.num_rows < self.batch_sizes[bucket] and self.drop_remainder:
                continue
            least = self.boundaries[bucket] - 1 if self.pads_to_boundary else 0
            yield rows if self.padding is None else self.padding(rows, least, sequences.among(rows.schema))

    def _bucket_of(self, sequences: "_Sequences", element: Any) -> int:
        length = whole_number("what element_length_func returns", self.length_of(element))
        if self.pads_to_boundary:
            sequences.note(element, length)
        bucket = bisect.bisect_right(self.boundaries, length)
        if self.pads_to_boundary and bucket == len(self.boundaries):
            raise UsageError(
                f"an element has length {length}, and with pad_to_bucket_boundary=True all must be shorter than the "
                "last boundary; add a larger boundary, or filter it out"
            )
        return bucket


class _Sequences:
    """Which columns to pad to a boundary. A function declares no shapes, so the rows so far must tell."""

    def __init__(self) -> None:
        self._nesting: Nesting | None = None
        self._constant: dict[str, int] = {}
        self._varying: set[str] = set()
        self._unlike_the_length: set[str] = set()

    def note(self, element: Any, length: int) -> None:
        self._nesting = self._nesting or Nesting.of(element)
        for name, value in zip(self._nesting.names, self._nesting.values(element), strict=True):
            if isinstance(value, np.ndarray):
                if self._constant.setdefault(name, len(value)) != len(value):
                    self._varying.add(name)
                if len(value) != length:
                    self._unlike_the_length.add(name)

    def among(self, schema: pa.Schema) -> list[int]:
        if self._nesting is None:
            return []
        fixed = self._unlike_the_length - self._varying
        return [number for number, name in enumerate(schema.names) if name not in fixed]


def bucket_sizes(boundaries: Iterable[int], batch_sizes: Iterable[int]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    if not np.iterable(boundaries) or not np.iterable(batch_sizes):
        raise UsageError("bucket_boundaries and bucket_batch_sizes are lists of whole numbers")
    edges: Sequence[int] = [whole_number("a bucket boundary", each) for each in boundaries]
    sizes = [whole_number("a bucket's batch size", each, 1) for each in batch_sizes]
    if len(sizes) != len(edges) + 1 or not all(itertools.starmap(operator.lt, itertools.pairwise(edges))):
        raise UsageError("bucket_boundaries must ascend, and bucket_batch_sizes needs one entry more than it has")
    return tuple(edges), tuple(sizes)
