"""Builds Arrow arrays over NumPy buffers, without copying their values."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.errors import SchemaError

TOO_LARGE = 'holds over 2 GiB in one batch; use a smaller batch, or the type "large_binary" or "large_string"'


def validity(size: int, absent: NDArray[np.int64] | None) -> pa.Buffer | None:
    if absent is None:
        return None
    present = np.ones(size, bool)
    present[absent] = False
    return pa.py_buffer(np.packbits(present, bitorder="little"))


def number_array(kind: pa.DataType, values: NDArray[Any], valid: pa.Buffer | None = None) -> pa.Array:
    """`values` must be as wide as `kind`. Bools are the exception: any whole numbers will do."""
    data = np.packbits(values, bitorder="little") if pa.types.is_boolean(kind) else values
    return pa.Array.from_buffers(kind, len(values), [valid, pa.py_buffer(data)])


def bytes_array(
    kind: pa.DataType, values: NDArray[np.uint8], offsets: NDArray[np.int64], valid: pa.Buffer | None = None
) -> pa.Array:
    is_large = pa.types.is_large_binary(kind) or pa.types.is_large_string(kind)
    buffers = [valid, pa.py_buffer(offsets) if is_large else _narrow(offsets), pa.py_buffer(values)]
    return pa.Array.from_buffers(kind, len(offsets) - 1, buffers)


def list_array(items: pa.Array, offsets: NDArray[np.int64], valid: pa.Buffer | None = None) -> pa.Array:
    return pa.Array.from_buffers(pa.list_(items.type), len(offsets) - 1, [valid, _narrow(offsets)], children=[items])


def shaped_array(
    kind: pa.DataType, values: pa.Array, shape: Sequence[int], size: int, valid: pa.Buffer | None = None
) -> pa.Array:
    """`size` rows of `shape` from flat values, where `kind` is what `dtypes.shaped` gives."""
    if shape and isinstance(kind, pa.FixedShapeTensorType):
        return kind.wrap_array(pa.Array.from_buffers(kind.storage_type, size, [valid], children=[values]))
    for depth in reversed(range(len(shape))):
        count, buffers = size * math.prod(shape[:depth]), [None if depth else valid]
        values = pa.Array.from_buffers(pa.list_(values.type, shape[depth]), count, buffers, children=[values])
    return values


def record_batch(columns: Sequence[pa.Array], schema: pa.Schema, size: int) -> pa.RecordBatch:
    """Keeps the number of rows even where there are no columns."""
    if not columns:
        return pa.record_batch([pa.nulls(size)], names=[""]).select([])
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def items_not_text(items: pa.Array) -> list[int]:
    """The indexes of the strings that are not UTF-8."""
    try:
        items.validate(full=True)
    except pa.ArrowInvalid:
        values = items.cast(pa.large_binary()).to_pylist()
        return [
            index for index, value in enumerate(values) if value and value.decode(errors="ignore").encode() != value
        ]
    return []


def _narrow(offsets: NDArray[np.int64]) -> pa.Buffer:
    if offsets[-1] >= 2**31:
        raise SchemaError(f"a column {TOO_LARGE}")
    return pa.py_buffer(offsets.astype(np.int32))
