"""Wraps decoded tensors in an Arrow column, without copying their values."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.decode.values import MAX_VALUES, Decoded, Reasons, too_many_values
from ingest.schema.arrays import bytes_array, items_not_text, list_array, number_array, shaped_array, validity
from ingest.schema.decoded import Shape
from ingest.schema.dtypes import arrow_type, is_text, shaped
from ingest.schema.variable import variable_array


def tensor_column(decoded: Decoded, dtype: str, shape: Shape, present: NDArray[np.bool_]) -> tuple[pa.Array, Reasons]:
    """Return the column that a feature of this `dtype` and `shape` has, and why each bad row is bad."""
    size, values, reasons = len(present), decoded.values, decoded.reasons
    valid = None if present.all() else validity(size, np.flatnonzero(~present))
    sizes = tuple(each for each in shape if each is not None)
    if None in shape:
        counts = decoded.shapes.prod(axis=1)
    else:
        counts = np.full(size, math.prod(sizes))
        values = _with_gaps_filled(values, math.prod(sizes), present, reasons)
    offsets = np.append(0, np.cumsum(counts))
    if None in shape and offsets[-1] > MAX_VALUES:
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


def _with_gaps_filled(values: NDArray[Any], count: int, present: NDArray[np.bool_], reasons: Reasons) -> NDArray[Any]:
    """Put zeros in the places of the absent and bad rows, since a fixed-size list has values for every row."""
    if len(values) == len(present) * count:
        return values
    has_values = present.copy()
    has_values[list(reasons)] = False
    filled = np.zeros((len(present), count), values.dtype)
    filled[has_values] = values.reshape(-1, count)
    return filled.ravel()
