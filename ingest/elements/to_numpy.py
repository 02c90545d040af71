"""Turns record batches into NumPy elements. Every array is writable, and shares the batch's memory where it can."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.elements.arrays import Arrays, Form, Present, is_number, present_rows
from ingest.elements.loose import is_loose, kinds_of_rows, settled
from ingest.elements.nesting import Nesting
from ingest.elements.promotion import naming
from ingest.elements.to_arrow import ONE_ROW
from ingest.native import arrow as kernel
from ingest.schema.views import taken


def array_of(column: pa.Array) -> NDArray[Any]:
    """Numbers with nulls are masked. Text, bytes and rows of varying shape are objects, with None for null."""
    kind = column.type
    if is_number(kind):
        return _numbers(column)
    if (form := Form.of(kind)) is not None:
        arrays = Arrays.of(column, form)
        values = array_of(arrays.values)
        if form.shape is not None:
            return _with_gaps(values.reshape(len(arrays.shapes), *form.shape), present_rows(column))
        rows = (values[start:stop] for start, stop in itertools.pairwise(arrays.offsets.tolist()))
        if form.rank > 1:
            rows = (row.reshape(shape) for row, shape in zip(rows, arrays.shapes.tolist(), strict=True))
        if isinstance(values, np.ma.MaskedArray):
            rows = map(unmasked_if_whole, rows)  # type: ignore[assignment]
        return _with_gaps(np.fromiter(rows, object, len(arrays.shapes)), present_rows(column))
    if pa.types.is_dictionary(kind):
        return array_of(column.dictionary_decode())
    if pa.types.is_nested(kind) or pa.types.is_time(kind) or isinstance(kind, pa.BaseExtensionType):
        return np.fromiter(column.to_pylist(maps_as_pydicts="lossy"), object, len(column))
    return column.to_numpy(zero_copy_only=False, writable=True)


def unmasked_if_whole(array: Any) -> NDArray[Any]:
    return array if array.mask.any() else array.data


def row_values(column: pa.Array) -> list[Any]:
    """Each row as it was given, with None for null."""
    if is_loose(column.type):
        values = [None] * len(column)
        for numbers, rows in kinds_of_rows(column):
            for number, value in zip(numbers.tolist(), row_values(rows), strict=True):
                values[number] = value
        return values
    present = present_rows(column)
    array = array_of(column if present is None else taken(column, np.flatnonzero(present)))
    rows = list(map(unmasked_if_whole, array) if isinstance(array, np.ma.MaskedArray) else array)
    if present is None:
        return rows
    remaining = iter(rows)
    return [next(remaining) if is_present else None for is_present in present.tolist()]


def row_elements(rows: pa.RecordBatch) -> Iterator[Any]:
    nesting = Nesting.of_columns(rows.schema)
    columns = [row_values(column) for column in rows.columns]
    return map(nesting.element, zip(*columns, strict=True) if columns else [()] * rows.num_rows)


def is_one_row(rows: pa.RecordBatch) -> bool:
    return ONE_ROW in (rows.schema.metadata or ())


def batch_values(rows: pa.RecordBatch) -> list[Any]:
    """An array for each column. The kernel makes those of numbers and tensors without nulls, in one call."""
    if is_one_row(rows):
        return [row_values(column)[0] for column in rows.columns]
    values, others = kernel.dense_columns(*rows.__arrow_c_array__())
    for number in others:
        column = rows.column(number)
        if is_loose(column.type):
            with naming(rows.schema.field(number).name):
                column = settled(column)
        values[number] = array_of(column)
    return values


def batch_element(rows: pa.RecordBatch) -> Any:
    return Nesting.of_columns(rows.schema).element(batch_values(rows))


def _numbers(column: pa.Array) -> NDArray[Any]:
    if pa.types.is_boolean(column.type):
        values = (column.fill_null(False) if column.null_count else column).to_numpy(False, writable=True)
    else:
        dtype = np.dtype(column.type.to_pandas_dtype())
        data = column.buffers()[1] if len(column) else None
        values = np.frombuffer(data or b"", dtype, len(column), column.offset * dtype.itemsize if data else 0)
        if not values.flags.writeable:
            # pyarrow marks what it imports as read-only, even if it came from our own kernel.
            own = kernel.writable_view(data.address + column.offset * dtype.itemsize, values.nbytes) if data else None
            values = values.copy() if own is None else own.view(dtype)
    return values if (present := present_rows(column)) is None else np.ma.MaskedArray(values, ~present)


def _with_gaps(rows: NDArray[Any], present: Present) -> NDArray[Any]:
    if present is None:
        return rows
    shape = (len(present), *rows.shape[1:])
    whole = np.full(shape, None) if rows.dtype == object else np.ma.MaskedArray(np.zeros(shape, rows.dtype), True)
    whole[present] = rows
    return whole
