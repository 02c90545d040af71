"""Decoded tensors as an Arrow column."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.decode.values import MOST_VALUES, Decoded, Shape, too_many_values
from ingest.schema.arrays import bytes_array, list_array, number_array, shaped_array, validity
from ingest.schema.dtypes import arrow_type, is_text, shaped
from ingest.schema.variable import variable_array, variable_tensor


def tensor_type(dtype: str, shape: Shape) -> pa.DataType:
    kind = arrow_type(dtype)
    if None not in shape:
        return shaped(kind, shape)  # type: ignore[arg-type]
    return pa.list_(kind) if len(shape) == 1 else variable_tensor(kind, len(shape))


def tensor_column(
    decoded: Decoded, dtype: str, shape: Shape, present: NDArray[np.bool_]
) -> tuple[pa.Array, dict[int, str]]:
    """A column of `tensor_type`, and why each bad row is bad."""
    size, values, reasons = len(present), decoded.values, decoded.reasons
    valid = None if present.all() else validity(size, np.flatnonzero(~present))
    sizes = tuple(each for each in shape if each is not None)
    if None in shape:
        counts = decoded.shapes.prod(axis=1)
    else:
        counts = np.full(size, math.prod(sizes))
        values = _with_gaps_filled(values, math.prod(sizes), present, reasons)
    offsets = np.append(0, np.cumsum(counts))
    if None in shape and offsets[-1] > MOST_VALUES:
        raise too_many_values()

    kind, own_valid = arrow_type(dtype), None if shape else valid
    if decoded.strings is None:
        items = number_array(kind, values, own_valid)
    else:
        items = bytes_array(kind, decoded.strings, np.append(0, np.cumsum(values)), own_valid)
    for item in items_not_text(items) if is_text(kind) else ():
        row = int(np.searchsorted(offsets, item, "right")) - 1
        reasons[row] = 'the tensor holds bytes that are not UTF-8 text; read it as "binary"'

    if None not in shape:
        return shaped_array(shaped(kind, sizes), items, sizes, size, valid) if shape else items, reasons
    if len(shape) == 1:
        return list_array(items, offsets, valid), reasons
    return variable_array(items, decoded.shapes, ~present), reasons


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


def _with_gaps_filled(
    values: NDArray[Any], count: int, present: NDArray[np.bool_], reasons: dict[int, str]
) -> NDArray[Any]:
    if len(values) == len(present) * count:
        return values
    has_values = present.copy()
    has_values[list(reasons)] = False
    filled = np.zeros((len(present), count), values.dtype)
    filled[has_values] = values.reshape(-1, count)
    return filled.ravel()
