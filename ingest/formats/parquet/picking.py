"""Decoded rows, held so that any of them can be picked quickly out of many pieces."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.native import parquet as kernel

_FEWEST_COLUMNS_TO_TRANSPOSE = 3


@dataclass(frozen=True)
class Held:
    """The rows of one piece."""

    columns: pa.RecordBatch
    """Those that are not in `transposed`."""
    transposed: NDArray[np.uint8] | None = None
    """For a shuffle, the columns of fixed width as rows; see native/parquet/transpose.h."""
    has_nulls: NDArray[np.bool_] | None = None
    """For each transposed column."""


class Picker:
    """Holds and picks rows of one Arrow schema."""

    def __init__(self, schema: pa.Schema) -> None:
        self._schema, self._types = schema, schema.types
        self._fixed = [number for number, kind in enumerate(self._types) if _is_fixed_width(kind)]
        self._others = sorted(set(range(len(schema))) - set(self._fixed))
        self._widths = [self._types[number].bit_width // 8 for number in self._fixed]

    def hold(self, batch: pa.RecordBatch, is_shuffled: bool) -> Held:
        if not is_shuffled or len(self._fixed) < _FEWEST_COLUMNS_TO_TRANSPOSE:
            return Held(batch)
        fixed = [batch.column(number) for number in self._fixed]
        has_nulls = np.array([column.null_count > 0 for column in fixed])
        rows = kernel.to_rows(self._widths, list(map(_buffers, fixed)), batch.num_rows)
        return Held(batch.select(self._others), rows, has_nulls)

    def pick(self, pieces: Sequence[Held], owners: NDArray[np.int64], rows: NDArray[np.int64]) -> pa.RecordBatch:
        """Row `rows[i]` of piece `owners[i]`, for each i. There must be one or more."""
        if pieces[0].transposed is None:
            return _pick_from_batches([piece.columns for piece in pieces], owners, rows)
        columns: list[Any] = [None] * len(self._types)
        if self._others:
            picked = _pick_from_batches([piece.columns for piece in pieces], owners, rows)
            for number, column in zip(self._others, picked.columns, strict=True):
                columns[number] = column
        transposed: list[Any] = [piece.transposed for piece in pieces]
        may_be_null = np.any([piece.has_nulls for piece in pieces], axis=0).tolist()  # type: ignore[arg-type]
        buffers = kernel.to_columns(self._widths, may_be_null, transposed, owners, rows)
        for number, (valid, values) in zip(self._fixed, buffers, strict=True):
            wrapped = [None if valid is None else pa.py_buffer(valid), pa.py_buffer(values)]
            columns[number] = pa.Array.from_buffers(self._types[number], len(rows), wrapped)
        return pa.RecordBatch.from_arrays(columns, schema=self._schema)


def _is_fixed_width(kind: pa.DataType) -> bool:
    return (pa.types.is_primitive(kind) and kind not in (pa.bool_(), pa.null())) or pa.types.is_decimal(kind)


def _buffers(column: pa.Array) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None, int]:
    valid, values = column.buffers()
    return np.frombuffer(values, np.uint8), np.frombuffer(valid, np.uint8) if column.null_count else None, column.offset


def _pick_from_batches(
    batches: Sequence[pa.RecordBatch], owners: NDArray[np.int64], rows: NDArray[np.int64]
) -> pa.RecordBatch:
    """pyarrow's `take` from a table would first join all of its batches, so each batch is taken from alone."""
    is_in_order = bool((owners[1:] >= owners[:-1]).all())
    order = slice(None) if is_in_order else np.argsort(owners.astype(np.min_scalar_type(len(batches))), kind="stable")
    rows, bounds = rows[order], np.searchsorted(owners[order], np.arange(len(batches) + 1)).tolist()
    spans = zip(batches, itertools.pairwise(bounds), strict=True)
    parts = [_take(batch, rows[start:stop]) for batch, (start, stop) in spans if start < stop]
    picked = parts[0] if len(parts) == 1 else pa.concat_batches(parts)
    if is_in_order:
        return picked
    places = np.empty(len(rows), np.int64)
    places[order] = np.arange(len(rows))
    return picked.take(places)


def _take(batch: pa.RecordBatch, rows: NDArray[np.int64]) -> pa.RecordBatch:
    is_run = rows[-1] - rows[0] == len(rows) - 1 and (rows[1:] > rows[:-1]).all()
    return batch.slice(rows[0], len(rows)) if is_run else batch.take(rows)
