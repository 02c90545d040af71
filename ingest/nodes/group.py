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
from ingest.nodes.fetch import source_still_needed
from ingest.nodes.node import Node
from ingest.nodes.sequential import Sequential
from ingest.nodes.uneven import Input, holding
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk, PlaceOf, concatenated
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.transforms.functions import Function

_Row = tuple[PlaceOf | None, int, int]
"""Its chunk's `place`, its slot in that chunk, and how many rows came before it."""


@dataclass
class _Group:
    missing: int
    parts: list[pa.RecordBatch] = field(default_factory=list)
    places: list[_Row] = field(default_factory=list)
    closed: int = ENDLESS
    """How many groups were given before it."""


@dataclass(frozen=True)
class _Full:
    key: Any
    rows: pa.RecordBatch
    places: list[_Row]
    after: Callable[[], Cursor]
    """The cursor once all that is made of these rows has been given."""
    used: int = 0
    """How many batches of it were given before a resume."""


class _Groups:
    """Gives each group as it fills, and at the end the others in the order of their keys, as tf.data does."""

    def __init__(self, key_of: Callable[[Any], Any], size_of: Callable[[Any], int]) -> None:
        self._key_of, self._size_of = key_of, size_of
        self._open: dict[Any, _Group] = {}
        self._rows_seen = self._given = 0
        self._log: list[_Group] = []
        """The groups that were open when it began, and all opened since. It is only appended to, or replaced."""

    def __call__(self, inputs: Iterator[Input]) -> Iterator[_Full]:
        end = None
        for each in inputs:
            chunk, end = each.chunk, each.chunk.end()
            if each.used:
                if each.partial is not None:
                    raise source_still_needed("a group")
                places = [(chunk.place, slot, 0) for slot in range(chunk.size)]
                yield _Full(
                    self._key_of(next(row_elements(chunk.rows))), chunk.rows, places, self._after(end, 0), each.used
                )
            else:
                yield from self._add(chunk)
        for key in sorted(self._open, key=lambda key: (key is None, key)):
            assert end is not None
            yield self._close(key, [], end, 0)

    def _add(self, chunk: Chunk) -> Iterator[_Full]:
        rows, picked = chunk.rows, dict[Any, list[int]]()
        if len(self._log) > 2 * len(self._open):
            self._log = list(self._open.values())
        for slot, element in enumerate(row_elements(rows)):
            if (group := self._open.get(key := self._key_of(element))) is None:
                group = self._open[key] = _Group(self._size_of(key))
                self._log.append(group)
            picked.setdefault(key, []).append(slot)
            group.places.append((chunk.place, slot, self._rows_seen))
            self._rows_seen += 1
            group.missing -= 1
            if not group.missing:
                yield self._close(key, [rows.take(picked.pop(key))], chunk.after, slot + 1)
        for key, slots in picked.items():
            self._open[key].parts.append(rows.take(slots))

    def _close(self, key: Any, last: list[pa.RecordBatch], after: After, slots: int) -> _Full:
        group = self._open.pop(key)
        group.closed, self._given = self._given, self._given + 1
        rows, group.parts = concatenated([*group.parts, *last]), []
        return _Full(key, rows, group.places, self._after(after, slots))

    def _after(self, after: After, slots: int) -> Callable[[], Cursor]:
        """Few cursors are ever asked for, so the rows that wait now are looked up in the log only then."""
        log, rows_seen, given = self._log, self._rows_seen, self._given

        def cursor() -> Cursor:
            waiting = [
                row for group in list(log) if group.closed >= given for row in group.places if row[2] < rows_seen
            ]
            return holding(after(slots), _places(sorted(waiting, key=lambda row: row[2])))

        return cursor


def _places(rows: Iterable[_Row]) -> Iterator[Place]:
    return (place(slot) for place, slot, _ in rows if place is not None)


def _after_batch(full: _Full, given: int, is_last: bool = True, notes: Any = None) -> After:
    after, places = full.after, full.places

    def cursor(slots: int) -> Cursor:
        found = after() if is_last else holding(after(), _places(places), given)
        return found if notes is None else {**found, "notes": notes}

    return cursor


@dataclass(frozen=True)
class Grouped(Sequential):
    """A bundle with nothing `used` is rows that wait for their groups to fill. Any other is a full group, of which
    `used` batches have been given."""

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
        for full in _Groups(self._key_of, self._size_of)(inputs):
            if self.reduce is None:
                yield Chunk.of_element(full.rows, _after_batch(full, 1))
                continue
            own = replace(run, batch_size=None, upcoming=None, needs_places=False)
            chunks = self.reduce(full.key, full.rows).open(own, (0,), None)
            for given, (chunk, following) in enumerate(itertools.pairwise(itertools.chain(chunks, [None])), 1):
                if chunk is not None and given > full.used:
                    yield Chunk.of_element(chunk.rows, _after_batch(full, given, following is None))

    def _key_of(self, element: Any) -> Any:
        key = self.key(element)
        if isinstance(key, np.ndarray) and key.ndim:
            raise UsageError(f"group_by_window's key_func must return one value, not an array of shape {key.shape}")
        return key[()] if isinstance(key, np.ndarray) else key

    def _size_of(self, key: Any) -> int:
        size = self.window_size
        return whole_number("what window_size_func returns", size(key), 1) if callable(size) else size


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
        for full in _Groups(functools.partial(self._bucket_of, sequences), self.batch_sizes.__getitem__)(inputs):
            rows, bucket = full.rows, full.key
            if rows.num_rows < self.batch_sizes[bucket] and self.drop_remainder:
                continue
            least = self.boundaries[bucket] - 1 if self.pads_to_boundary else 0
            rows = rows if self.padding is None else self.padding(rows, least, sequences.among(rows.schema))
            yield Chunk.of_element(
                rows, _after_batch(full, 1, notes=sequences.saved() if self.pads_to_boundary else None)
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
