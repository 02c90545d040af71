"""Gathering rows, in any order, out of the decoded pieces of a window.

pyarrow's `take` over many batches copies each value three times, and misses the cache once for each column of each
row. So the kernel holds the common kinds of column for a shuffle, and pyarrow only the rest.
"""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import native
from ingest.native import parquet as kernel
from ingest.schema import lists
from ingest.schema.arrays import bytes_array, record_batch, validity
from ingest.schema.dtypes import is_bytes_or_text

_Indexes = NDArray[np.int64]


class _Sequences(NamedTuple):
    """A column of strings, or of lists of values that have a fixed width."""

    values: NDArray[np.uint8]
    offsets: _Indexes
    """They count items, and start at 0."""
    is_null: NDArray[np.bool_] | None
    is_null_item: NDArray[np.bool_] | None

    def part(self, rows: _Indexes) -> "_Sequences":
        def gathered(values: NDArray[np.uint8]) -> tuple[NDArray[np.uint8], _Indexes]:
            width = max(len(values) // max(int(self.offsets[-1]), 1), 1)
            return kernel.gather_sequences(width, [values], [self.offsets], np.zeros_like(rows), rows)

        is_null_item = None if self.is_null_item is None else gathered(self.is_null_item.view(np.uint8))[0].view(bool)
        return _Sequences(*gathered(self.values), None if self.is_null is None else self.is_null[rows], is_null_item)


@dataclass(frozen=True)
class PieceColumns:
    """The rows of one piece. In file order, all of its columns are in `batch`."""

    batch: pa.RecordBatch
    transposed: NDArray[np.uint8] | None = None
    """The columns of fixed width, row by row; see native/parquet/gather.h."""
    has_nulls: NDArray[np.bool_] | None = None
    """For each transposed column."""
    sequences: list[_Sequences] = field(default_factory=list)

    def part(self, rows: _Indexes, of_rows: int) -> "PieceColumns":
        """The columns of some ascending rows, out of that many."""
        transposed = None if self.transposed is None else self.transposed.reshape(of_rows, -1).take(rows, 0).ravel()
        batch = _take(self.batch, rows) if self.batch.num_columns else self.batch
        return PieceColumns(batch, transposed, self.has_nulls, [each.part(rows) for each in self.sequences])


class Gatherer:
    """It lays out and gathers the rows of one Arrow schema."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self._types = schema, schema.types
        self._fixed = [number for number, kind in enumerate(self._types) if _is_fixed_width(kind)]
        self._sequences = [number for number, kind in enumerate(self._types) if _item_width(kind)]
        self._others = sorted(set(range(len(schema))) - {*self._fixed, *self._sequences})
        self._widths = [self._types[number].byte_width for number in self._fixed]

    def for_shuffle(self, batch: pa.RecordBatch) -> PieceColumns:
        fixed = [batch.column(number) for number in self._fixed]
        return PieceColumns(
            batch.select(self._others),
            kernel.transpose(self._widths, list(map(_buffers, fixed)), batch.num_rows),
            np.array([column.null_count > 0 for column in fixed], bool),
            [_as_sequences(batch.column(number)) for number in self._sequences],
        )

    def gather(self, pieces: Sequence[PieceColumns], owners: _Indexes, rows: _Indexes, copy: bool) -> pa.RecordBatch:
        """Row `rows[i]` of piece `owners[i]`, for each i. Unless it must `copy`, a run of rows is only a slice."""
        batches = [piece.batch for piece in pieces]
        if pieces[0].transposed is None:
            return _take_from_batches(batches, owners, rows, copy)
        columns: dict[int, pa.Array] = {}
        if self._others:
            columns |= zip(self._others, _take_from_batches(batches, owners, rows, True).columns, strict=True)
        if self._fixed:
            transposed: list[Any] = [piece.transposed for piece in pieces]
            has_nulls: list[Any] = [piece.has_nulls for piece in pieces]
            exported = kernel.gather_fixed(self._widths, np.any(has_nulls, axis=0).tolist(), transposed, owners, rows)
            for number, address in zip(self._fixed, exported.addresses(), strict=True):
                columns[number] = pa.Array._import_from_c(address, self._types[number])
        for index, number in enumerate(self._sequences):
            parts = [piece.sequences[index] for piece in pieces]
            columns[number] = _gather_sequences(self._types[number], parts, owners, rows)
        return record_batch([columns[number] for number in range(len(columns))], self._schema, len(rows))


def _is_fixed_width(kind: pa.DataType) -> bool:
    return (pa.types.is_primitive(kind) and kind not in (pa.bool_(), pa.null())) or pa.types.is_decimal(kind)


def _item_width(kind: pa.DataType) -> int:
    """The bytes of an item where `kind` is a type of sequences, and else 0."""
    if is_bytes_or_text(kind):
        return 1
    is_list = lists.holds_lists(kind) or isinstance(kind, pa.FixedShapeTensorType)
    if not is_list or pa.types.is_map(kind):
        return 0
    return kind.value_type.byte_width if _is_fixed_width(kind.value_type) else 0


def _bytes(buffer: pa.Buffer | None) -> NDArray[np.uint8]:
    return np.frombuffer(buffer or b"", np.uint8)


def _buffers(column: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None, int]:
    valid, values = column.buffers()
    return _bytes(values), _bytes(valid) if column.null_count else None, column.offset


def _as_sequences(column: pa.Array) -> _Sequences:
    is_null = lists.nulls_of(column) if column.null_count else None
    if is_bytes_or_text(column.type):
        is_large = column.type in (pa.large_string(), pa.large_binary())
        _, bounds, data = column.buffers()
        offsets = _bytes(bounds).view("i8" if is_large else "i4")[column.offset :][: len(column) + 1].astype(np.int64)
        values, offsets, is_null_item = _bytes(data)[offsets[0] : offsets[-1]], offsets - offsets[0], None
    else:
        column = column.storage if isinstance(column, pa.ExtensionArray) else column
        items, offsets = lists.items_of(column), lists.offsets_of(column)
        width, is_null_item = items.type.byte_width, lists.nulls_of(items) if items.null_count else None
        values = _bytes(items.buffers()[1])[items.offset * width :][: len(items) * width]
    # The kernel reuses its memory from window to window. Arrow's would be given back and faulted in again.
    kept = native.allocate(len(values))
    kept[:] = values
    return _Sequences(kept, offsets, is_null, is_null_item)


def _gather_sequences(kind: pa.DataType, parts: Sequence[_Sequences], owners: _Indexes, rows: _Indexes) -> pa.Array:
    spans = [part.offsets for part in parts]
    values, offsets = kernel.gather_sequences(_item_width(kind), [part.values for part in parts], spans, owners, rows)
    valid = None
    if any(part.is_null is not None for part in parts):
        valid = pa.py_buffer(kernel.gather_validity([part.is_null for part in parts], owners, rows))
    if is_bytes_or_text(kind):
        return bytes_array(kind, values, offsets, valid)
    null_items = None
    if any(part.is_null_item is not None for part in parts):
        flags = [np.zeros(p.offsets[-1], bool) if p.is_null_item is None else p.is_null_item for p in parts]
        gathered, _ = kernel.gather_sequences(1, [each.view(np.uint8) for each in flags], spans, owners, rows)
        null_items = np.flatnonzero(gathered)
    items = pa.Array.from_buffers(
        kind.value_type, int(offsets[-1]), [validity(int(offsets[-1]), null_items), pa.py_buffer(values)]
    )
    if isinstance(kind, pa.FixedShapeTensorType):
        return kind.wrap_array(pa.Array.from_buffers(kind.storage_type, len(rows), [valid], children=[items]))
    if pa.types.is_fixed_size_list(kind):
        return pa.Array.from_buffers(kind, len(rows), [valid], children=[items])
    return lists.list_array_of_type(kind, offsets, items, valid)


def _take_from_batches(
    batches: Sequence[pa.RecordBatch], owners: _Indexes, rows: _Indexes, copy: bool
) -> pa.RecordBatch:
    """pyarrow's `take` from a table would first join all of its batches, so each batch is taken from alone."""
    is_in_order = bool((owners[1:] >= owners[:-1]).all())
    order = slice(None) if is_in_order else np.argsort(owners.astype(np.min_scalar_type(len(batches))), kind="stable")
    rows, bounds = rows[order], np.searchsorted(owners[order], np.arange(len(batches) + 1)).tolist()
    spans = zip(batches, itertools.pairwise(bounds), strict=True)
    parts = [_take(batch, rows[start:stop]) for batch, (start, stop) in spans if start < stop]
    taken = parts[0] if len(parts) == 1 and not copy else pa.concat_batches(parts)
    if is_in_order:
        return taken
    places = np.empty(len(rows), np.int64)
    places[order] = np.arange(len(rows))
    return taken.take(places)


def _take(batch: pa.RecordBatch, rows: _Indexes) -> pa.RecordBatch:
    is_run = rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return batch.slice(rows[0], len(rows)) if is_run else batch.take(rows)
