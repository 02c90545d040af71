"""Padding rows of varying shape to one shape."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.arguments import whole_number
from ingest.elements.arrays import Arrays, Form, is_number, present_rows
from ingest.elements.columns import column_of
from ingest.elements.loose import settled
from ingest.elements.nesting import Nesting
from ingest.elements.promotion import naming, type_name
from ingest.elements.to_numpy import array_of
from ingest.errors import SchemaError, UsageError
from ingest.schema.dtypes import is_bytes_or_text, is_text
from ingest.schema.schema import some_names


@dataclass(frozen=True, eq=False)
class Padding:
    """`shapes` and `values` are each one setting for all columns, or nested like the elements, whole or in part."""

    shapes: Any = None
    values: Any = None

    def __call__(self, rows: pa.RecordBatch, least: int = 0, sequences: Container[int] = ()) -> pa.RecordBatch:
        """Pad each column to its given shape, or else to its largest row.

        A dimension that `shapes` leaves open is padded to at least `least`. So is the first dimension of the columns
        whose numbers are in `sequences`.
        """
        nesting = Nesting.of_columns(rows.schema)
        shapes = _for_each_column(self.shapes, nesting, "padded_shapes")
        fills = _for_each_column(self.values, nesting, "padding_values")
        for number, (name, (shape, is_own), fill) in enumerate(zip(nesting.names, shapes, fills, strict=True)):
            with naming(name):
                column = settled(rows.column(number))
                rank, is_sequence = _rank(column.type), number in sequences
                if rank and (shape is not None or is_sequence or not _is_dense(column)):
                    floors = [least] * rank if shape is not None else [least * is_sequence] + [0] * (rank - 1)
                    column = column_of(_padded(column, _sizes(shape, rank, is_own), fill, floors), copy=False)
                rows = rows.set_column(number, name, column)
        return rows


def _for_each_column(given: Any, nesting: Nesting, what: str) -> list[tuple[Any, bool]]:
    """Each column's setting, and whether it was given for that column alone."""
    if nesting.kind == "value":
        return [(given, True)]
    if isinstance(given, Mapping):
        if unknown := given.keys() - set(nesting.keys):
            raise UsageError(f"{what} names {some_names(unknown)}, but the elements have {some_names(nesting.names)}")
        parts = [given.get(key) for key in nesting.keys]
    elif nesting.kind == "tuple" and isinstance(given, tuple) and len(given) == len(nesting.parts):
        parts = list(given)
    else:
        return [(given, False)] * len(nesting.names)
    return [each for part, own in zip(nesting.parts, parts, strict=True) for each in _for_each_column(own, part, what)]


def _rank(kind: pa.DataType) -> int:
    return 0 if (form := Form.of(kind)) is None else form.rank + _rank(form.values)


def _is_dense(column: pa.Array) -> bool:
    form = Form.of(column.type)
    if form is None or form.shape is None or column.null_count:
        return False
    return not _rank(form.values) and not pa.types.is_null(form.values)


def _sizes(shape: Any, rank: int, is_own: bool) -> list[int | None]:
    if shape is None:
        return [None] * rank
    sizes = list(shape) if np.iterable(shape) else [shape]
    if len(sizes) != rank:
        advice = "" if is_own else "; give each column its own shape"
        raise SchemaError(f"its rows have {rank} dimensions, but padded_shapes gives {sizes}{advice}")
    return [None if size is None or size == -1 else whole_number("a padded size", size) for size in sizes]


def _padded(column: pa.Array, sizes: Sequence[int | None], fill: tuple[Any, bool], floors: list[int]) -> NDArray[Any]:
    """A null row is padded as an empty one is."""
    form = Form.of(column.type)
    assert form is not None
    arrays, present = Arrays.of(column, form), present_rows(column)
    shapes = np.zeros((len(column), form.rank), np.int64)
    shapes[slice(None) if present is None else present] = arrays.shapes
    # A fixed shape holds even where there is no row to show it, as inside lists that are all empty.
    longest = shapes.max(axis=0, initial=0).tolist() if form.shape is None else list(form.shape)
    wanted = [max(most, floors[n]) if (size := sizes[n]) is None else size for n, most in enumerate(longest)]
    if any(size < most for size, most in zip(wanted, longest, strict=True)):
        raise SchemaError(
            f"its rows are as large as {longest}, which padded_shapes {wanted} cannot hold; cut them first"
        )
    if _rank(form.values):
        values = _padded(arrays.values, sizes[form.rank :], fill, floors[form.rank :])
    else:
        values = array_of(arrays.values)
    kind = form.values
    while (inner := Form.of(kind)) is not None:
        kind = inner.values
    if pa.types.is_null(kind) and not values.size:  # Empty lists have no type, so the padding's decides.
        sample = column_of([0 if fill[0] is None else fill[0]])
        kind, values = sample.type, values.astype(array_of(sample).dtype)
    padded = np.full((len(column), *wanted, *values.shape[1:]), _fill_value(*fill, kind, values.dtype), values.dtype)
    padded = np.ma.MaskedArray(padded) if isinstance(values, np.ma.MaskedArray) else padded
    if form.rank == 1:
        padded[np.arange(wanted[0]) < shapes] = values
        return padded
    start = 0
    for row, (shape, size) in enumerate(zip(shapes.tolist(), shapes.prod(axis=1).tolist(), strict=True)):
        padded[row][tuple(map(slice, shape))] = values[start : (start := start + size)].reshape(
            *shape, *values.shape[1:]
        )
    return padded


def _fill_value(value: Any, is_own: bool, kind: pa.DataType, dtype: np.dtype[Any]) -> Any:
    is_for_text = isinstance(value, str | bytes)
    if value is None or (not is_own and is_for_text != is_bytes_or_text(kind)):
        return np.array("" if is_text(kind) else b"" if is_bytes_or_text(kind) else 0, dtype)
    try:
        if is_number(kind) and not pa.types.is_floating(kind):
            return pa.scalar(np.asarray(value).item()).cast(kind).as_py()
        if is_for_text != is_bytes_or_text(kind):
            raise ValueError
        return np.array(pa.scalar(value).cast(kind).as_py() if is_for_text else value, dtype)
    except (ValueError, TypeError, OverflowError, NotImplementedError):
        raise SchemaError(f"the padding value {value!r} does not fit {type_name(kind)}") from None
