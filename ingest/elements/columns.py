"""Building Arrow columns from the values that users' code returns."""

import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.elements.arrays import Arrays, dense_column, spread
from ingest.elements.loose import joined, loose_arrays, settled
from ingest.errors import SchemaError

_SCALARS: dict[type, pa.DataType] = {
    type(None): pa.null(),
    bool: pa.bool_(),
    int: pa.int64(),
    float: pa.float64(),
    str: pa.string(),
    np.str_: pa.string(),
    bytes: pa.binary(),
    np.bytes_: pa.binary(),
    **{np.dtype(code).type: pa.from_numpy_dtype(np.dtype(code)) for code in "?bhilqBHILQefd"},
}
_NUMBERS = frozenset(np.dtype(code) for code in "?bhilqBHILQefd")
_INT64, _UINT64 = range(-(2**63), 2**63), range(2**64)


@dataclass(slots=True)
class _RowsOfOneType:
    """The values of one type that a builder has collected, and the numbers of their rows."""

    rows: list[int] = field(default_factory=list)
    values: list[Any] = field(default_factory=list)
    data: bytearray = field(default_factory=bytearray)
    shapes: list[tuple[int, ...]] = field(default_factory=list)


class ColumnBuilder:
    """Collects one value for each row. It copies each at once, since a function may reuse its buffer."""

    def __init__(self) -> None:
        self._kinds: dict[Any, _RowsOfOneType] = {}
        self._size = 0

    def add(self, value: Any) -> int:
        """Add a row, and return about how many bytes it takes."""
        kind = type(value)
        if kind in _SCALARS and (kind is not int or value in _INT64):
            self._next_row(kind).values.append(value)
            return len(value) if kind is bytes or kind is str else 8
        if kind is np.ndarray and value.ndim and value.dtype in _NUMBERS:
            group = self._next_row((value.dtype, value.ndim))
            group.data += np.ascontiguousarray(value).data
            group.shapes.append(value.shape)
            return value.nbytes
        if (plain := _plain(value)) is not value:
            return self.add(plain)
        if kind is np.ndarray and value.ndim:
            values = _flat_values(value.ravel())
        elif isinstance(value, np.ma.MaskedArray):
            values = column_of(value.ravel())
        else:
            values = _one_value(value)
        shape = getattr(value, "shape", ())
        group = self._next_row((str(values.type), len(shape)))
        group.values.append(values)
        group.shapes.append(shape)
        return values.nbytes

    def finish(self) -> pa.Array:
        """The column. It is loose (see `loose.py`) unless all rows have the same type and shape."""
        parts = [_column(kind, group) for kind, group in self._kinds.items()]
        if len(parts) <= 1:
            return parts[0] if parts else pa.nulls(0)
        order = np.argsort(np.concatenate([group.rows for group in self._kinds.values()]))
        return joined(parts).take(order)

    def _next_row(self, kind: Any) -> _RowsOfOneType:
        if (group := self._kinds.get(kind)) is None:
            group = self._kinds[kind] = _RowsOfOneType()
        group.rows.append(self._size)
        self._size += 1
        return group


def as_rows(value: Any) -> Any:
    """`value` as a NumPy array, an Arrow array or a list, or None if it has no first dimension."""
    if isinstance(value, pa.ChunkedArray):
        return value.combine_chunks()
    if isinstance(value, pa.Array | list | np.ma.MaskedArray):
        return value if getattr(value, "ndim", 1) else None
    if isinstance(value, range):
        return np.arange(value.start, value.stop, value.step)
    if _is_instance(value, "pandas", "Series") and not _is_of_numbers(value):
        # NumPy would get NaN or pandas' own markers for its missing values.
        return np.where(value.isna(), None, value) if value.dtype == object else as_rows(pa.array(value))
    value = value if isinstance(value, np.ndarray | np.generic) or not hasattr(value, "__array__") else _as_numpy(value)
    return np.asarray(value) if isinstance(value, np.ndarray) and value.ndim else None


def column_of(rows: Any, copy: bool = True) -> pa.Array:
    """A column of one type, from what `as_rows` returns."""
    if isinstance(rows, pa.Array):
        return pa.concat_arrays([rows]) if copy else rows
    if isinstance(rows, list):
        return settled(_built(rows))
    if isinstance(rows, np.ma.MaskedArray):
        masked = np.ma.getmaskarray(rows)
        absent = np.asarray(masked.all(axis=tuple(range(1, rows.ndim))))
        data, masked = rows.data[~absent], masked[~absent].ravel()
        values = spread(_flat_values(data.ravel()[~masked]), ~masked if masked.any() else None)
        return spread(dense_column(values, len(data), rows.shape[1:]), ~absent if absent.any() else None)
    return dense_column(_flat_values(rows.flatten() if copy else rows.ravel(), False), len(rows), rows.shape[1:])


def _built(values: Iterable[Any]) -> pa.Array:
    builder = ColumnBuilder()
    for value in values:
        builder.add(value)
    return builder.finish()


def _column(kind: Any, group: _RowsOfOneType) -> pa.Array:
    if kind in _SCALARS:
        return _scalars(group.values, _SCALARS[kind])
    dtype, rank = kind
    values = joined(group.values) if group.values else pa.array(np.frombuffer(group.data, dtype))
    if not rank:
        return values
    arrays = Arrays(values, np.array(group.shapes, np.int64))
    return loose_arrays(arrays) if (shape := arrays.common_shape) is None else arrays.column(shape)


def _scalars(values: list[Any], kind: pa.DataType) -> pa.Array:
    if values and isinstance(values[0], np.number):
        return pa.array(np.array(values))
    try:
        column = pa.array(values, kind)
    except UnicodeEncodeError as error:
        raise SchemaError(f"the text {error.object!r:.80} is not valid Unicode; give it as bytes") from None
    return pa.array(values, pa.type_for_alias(f"large_{kind}")) if isinstance(column, pa.ChunkedArray) else column


def _flat_values(values: NDArray[Any], copy: bool = True) -> pa.Array:
    if values.dtype.kind in "OUST":
        items = values.tolist()
        if len(kinds := set(map(type, items))) == 1 and kinds < {str, bytes}:
            return _scalars(items, _SCALARS[kinds.pop()])
        return settled(_built(items), dense=False)
    try:
        return pa.array(values.astype(values.dtype.newbyteorder("="), copy=copy))
    except (pa.ArrowException, TypeError):
        raise SchemaError(f"Arrow has no type for {values.dtype}; convert it, or view it as another type") from None


def _plain(value: Any) -> Any:
    """Convert a value one step towards a form that `ColumnBuilder.add` stores. It returns `value` if it cannot."""
    if isinstance(value, list | tuple | range):
        return _list_as_array(value)
    if isinstance(value, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(value)
        return value.data if not mask.any() else None if mask.all() else value
    if type(value) is np.ndarray:
        return value if value.ndim else value[()]
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, int):
        if int(value) not in _INT64 and int(value) not in _UINT64:
            raise SchemaError("a whole number does not fit 64 bits; give it as text or as a float")
        return int(value) if int(value) in _INT64 else np.uint64(value)
    if not isinstance(value, np.generic) and (hasattr(value, "__array__") or hasattr(value, "__array_interface__")):
        return _as_numpy(value)
    return value


def _list_as_array(items: Any) -> NDArray[Any]:
    kinds = set(map(type, items))
    if kinds == {float} or (kinds == {int} and min(items) in _INT64 and max(items) in _INT64):
        return np.array(items)
    parts = [_plain(item) for item in items] if not kinds <= _SCALARS.keys() else []
    if parts and all(type(part) is np.ndarray and part.shape == parts[0].shape for part in parts):
        is_uniform = all(part.dtype == parts[0].dtype for part in parts)
        return np.array(parts, None if is_uniform else object)
    return np.fromiter(parts or items, object, len(items))


def _as_numpy(value: Any) -> NDArray[Any]:
    if _is_instance(value, "pandas", "DataFrame") and not all(_is_of_numbers(column) for _, column in value.items()):
        raise SchemaError("a DataFrame counts as a matrix, and this one is not all numbers; pass dict(frame)")
    if not _is_instance(value, "torch", "Tensor"):
        return np.asarray(value)
    try:
        return value.numpy(force=True)
    except TypeError as error:
        raise SchemaError(f"NumPy cannot hold this tensor ({error}); convert it in the training loop") from None


def _is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance` without importing the module: if it is not loaded, the value cannot be from it."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_of_numbers(series: Any) -> bool:
    return isinstance(series.dtype, np.dtype) and series.dtype in _NUMBERS


def _one_value(value: Any) -> pa.Array:
    if isinstance(value, np.generic):
        return _flat_values(np.array([value]))
    try:
        column = pa.array([dict(value) if isinstance(value, Mapping) else value])
        # Arrow gives a decimal just the digits that it has, which would leave no room for the next row's.
        return column.cast(pa.decimal128(38, column.type.scale)) if pa.types.is_decimal128(column.type) else column
    except (pa.ArrowException, TypeError, OverflowError):
        raise SchemaError(
            f"this {type(value).__name__} cannot be a value; give numbers, text, bytes, None, or arrays of them"
        ) from None
