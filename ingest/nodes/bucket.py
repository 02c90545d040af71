"""The node of `bucket_by_sequence_length`."""

import bisect
import functools
import itertools
import operator
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.arguments import whole_number
from ingest.elements.nesting import Nesting
from ingest.elements.padding import Padding
from ingest.errors import UsageError
from ingest.nodes.groups import Groups, after_batch
from ingest.nodes.sequential import Sequential
from ingest.nodes.uneven import Input
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.transforms.functions import Function


@dataclass(frozen=True)
class Bucketed(Sequential):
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

    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        sequences = _Sequences(*notes or ())
        for full in Groups(functools.partial(self._bucket_of, sequences), self.batch_sizes.__getitem__)(inputs):
            rows, bucket = full.rows, full.key
            if rows.num_rows < self.batch_sizes[bucket] and self.drop_remainder:
                continue
            least = self.boundaries[bucket] - 1 if self.pads_to_boundary else 0
            rows = rows if self.padding is None else self.padding(rows, least, sequences.among(rows.schema))
            yield Chunk.of_element(
                rows, after_batch(full, 1, notes=sequences.saved() if self.pads_to_boundary else None)
            )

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

    def __init__(self, constant: Any = (), varying: Iterable[str] = (), unlike_the_length: Iterable[str] = ()) -> None:
        self._nesting: Nesting | None = None
        self._constant: dict[str, int] = dict(constant)
        self._varying, self._unlike_the_length = set(varying), set(unlike_the_length)

    def saved(self) -> list[Any]:
        """The arguments that make it again after a resume."""
        return [dict(self._constant), sorted(self._varying), sorted(self._unlike_the_length)]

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
