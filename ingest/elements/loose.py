"""*Loose* columns, whose rows have different types or shapes.

A function may return another type or shape for each row. If each task chose one type for its rows, a batch's type would
depend on which rows shared a task. So such rows travel in a struct with a field for each type. The output then
*settles* the column: it chooses one type, from just the rows that it delivers.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.elements.arrays import Arrays, Form, present_rows, spread
from ingest.elements.nesting import SAME_NESTING, Nesting
from ingest.elements.promotion import common_type, conformed, naming
from ingest.errors import SchemaError
from ingest.schema.arrays import TOO_LARGE

_MARK = "ingest.loose."
_ARRAYS, _VALUES = f"{_MARK}arrays.", f"{_MARK}values."


def is_loose(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.StructType) and kind.num_fields > 0 and kind.field(0).name.startswith(_MARK)


def has_loose(rows: pa.RecordBatch) -> bool:
    return any(map(is_loose, rows.schema.types))


def loose_arrays(arrays: Arrays) -> pa.Array:
    return pa.StructArray.from_arrays([arrays.as_struct()], [_name_of(arrays)])


def joined(columns: Sequence[pa.Array]) -> pa.Array:
    """Concatenate columns. If their types differ, the result is loose, and each row keeps its type."""
    if any(column.type != columns[0].type for column in columns):
        each = [_fields(column) for column in columns]
        kinds = {name: field.type for fields in each for name, field in fields.items()}
        columns = [
            pa.StructArray.from_arrays(
                [fields[name] if name in fields else pa.nulls(len(column), kind) for name, kind in kinds.items()],
                list(kinds),
            )
            for column, fields in zip(columns, each, strict=True)
        ]
    return _concatenated(columns)


def kinds_of_rows(column: pa.StructArray, dense: bool = True) -> list[tuple[NDArray[np.int64], pa.Array]]:
    """For each type in a loose column, the numbers of its rows, and those rows. Null rows are in none."""
    parts = []
    for name, rows in sorted(_fields(column).items()):  # Promotion must not depend on the order of the fields.
        if rows.null_count < len(rows):
            present = present_rows(rows)
            numbers = np.arange(len(rows)) if present is None else np.flatnonzero(present)
            if name.startswith(_ARRAYS):
                arrays = Arrays.of_struct(rows)
                parts.append((numbers, arrays.column(arrays.common_shape if dense else None)))
            else:
                parts.append((numbers, rows.drop_null()))
    return parts


def settled(column: pa.Array, dense: bool = True) -> pa.Array:
    """Give a loose column the one type that holds its rows. With `dense`, arrays of one shape become a tensor."""
    if not is_loose(column.type):
        return column
    if not (parts := kinds_of_rows(column, dense)):
        return pa.nulls(len(column))
    if len(parts) == 1 and len(parts[0][0]) == len(column):
        return parts[0][1]
    parts = _with_empty_floats_retyped(parts)
    kind = common_type(rows.type for _, rows in parts)
    numbers = np.concatenate([numbers for numbers, _ in parts])
    places = np.full(len(column), -1)
    places[numbers] = np.arange(len(numbers))
    return _concatenated([conformed(rows, kind) for _, rows in parts]).take(pa.array(places, mask=places < 0))


def _with_empty_floats_retyped(
    parts: list[tuple[NDArray[np.int64], pa.Array]],
) -> list[tuple[NDArray[np.int64], pa.Array]]:
    """`np.array([])` is float64, and must not make floats of the tokens of the other rows."""
    forms = [Form.of(rows.type) for _, rows in parts]
    each = [Arrays.of(rows, form) if form else None for (_, rows), form in zip(parts, forms, strict=True)]
    if (filled := next((arrays for arrays in each if arrays is not None and len(arrays.values)), None)) is None:
        return parts
    retyped = list(parts)
    for number, (arrays, form) in enumerate(zip(each, forms, strict=True)):
        if arrays is not None and form and not len(arrays.values) and arrays.values.type == pa.float64():
            retyped[number] = parts[number][0], Arrays(filled.values[:0], arrays.shapes).column(form.shape)
    return retyped


def empty_arrays_as_nulls(column: pa.Array) -> pa.Array:
    """In a loose column that has values, make nulls of the rows of each type of which there are only empty arrays.

    `np.array([])` is float64, and would otherwise make floats of the whole numbers in other rows.
    """
    if not is_loose(column.type):
        return column
    fields = _fields(column)
    empty = [name for name, rows in fields.items() if name.startswith(_ARRAYS) and not _has_values(rows)]
    if len(empty) in (0, len(fields)):
        return column
    fields |= {name: pa.nulls(len(column), fields[name].type) for name in empty}
    return pa.StructArray.from_arrays(list(fields.values()), list(fields))


def _has_values(rows: pa.StructArray) -> bool:
    return rows.null_count < len(rows) and len(Arrays.of_struct(rows).values) > 0


def settled_batch(rows: pa.RecordBatch) -> pa.RecordBatch:
    for number, field in enumerate(rows.schema):
        if is_loose(field.type):
            with naming(field.name):
                rows = rows.set_column(number, field.name, settled(rows.column(number)))
    return rows


def joined_batches(batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
    first = batches[0].schema
    for batch in batches:
        check_same_columns(first, batch.schema)
    columns = []
    for name in first.names:
        with naming(name):
            columns.append(joined([batch.column(name) for batch in batches]))
    return pa.RecordBatch.from_arrays(columns, first.names, metadata=first.metadata)


def check_same_columns(one: pa.Schema, other: pa.Schema) -> None:
    if set(one.names) != set(other.names):
        nestings = Nesting.of_columns(one), Nesting.of_columns(other)
        raise SchemaError(f"one element has {nestings[0]}, and another {nestings[1]}; {SAME_NESTING}")


def _fields(column: pa.Array) -> dict[str, pa.Array]:
    if is_loose(column.type):
        return dict(zip(column.type.names, column.flatten(), strict=True))
    if (form := Form.of(column.type)) is None:
        return {f"{_VALUES}{column.type}": column}
    arrays = Arrays.of(column, form)
    return {_name_of(arrays): spread(arrays.as_struct(), present_rows(column))}


def _name_of(arrays: Arrays) -> str:
    return f"{_ARRAYS}{arrays.rank}.{arrays.values.type}"


def _concatenated(columns: Sequence[pa.Array]) -> pa.Array:
    try:
        return columns[0] if len(columns) == 1 else pa.concat_arrays(columns)
    except (pa.ArrowInvalid, pa.ArrowCapacityError) as error:
        if "overflow" not in str(error):
            raise
        raise SchemaError(f"it {TOO_LARGE}") from None
