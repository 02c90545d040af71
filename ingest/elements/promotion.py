"""Finding one type that holds values of several types without changing any of them."""

import contextlib
import functools
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from ingest.elements.arrays import Arrays, Form, is_number, present_rows, spread
from ingest.errors import SchemaError
from ingest.schema.dtypes import is_bytes_or_text, is_text


def common_type(kinds: Iterable[pa.DataType]) -> pa.DataType:
    """Numbers are promoted as in NumPy. Arrays of differing shapes become lists, or tensors of varying shape."""
    return functools.reduce(_of_two, kinds, pa.null())


def conformed(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """Cast `column` to `kind`, which must come from `common_type` of its own type and others."""
    if column.type == kind:
        return column
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), kind)
    own, form = Form.of(column.type), Form.of(kind)
    if own is None or form is None:
        try:
            return column.cast(kind)
        except pa.ArrowInvalid as error:
            raise SchemaError(
                f"it is {column.type} in some rows, and other rows make it {kind}, which does not hold those "
                f"({error}); give it one type in all rows"
            ) from None
    arrays = Arrays.of(column, own)
    if own.rank != form.rank:
        rows = conformed(arrays.as_lists(), kind)
    else:
        rows = Arrays(conformed(arrays.values, form.values), arrays.shapes).column(form.shape)
    return spread(rows if rows.type == kind else rows.cast(kind), present_rows(column))


def type_name(kind: pa.DataType) -> str:
    if (form := Form.of(kind)) is None:
        return str(kind)
    return f"{type_name(form.values)}[{', '.join(map(str, form.shape or ['?'] * form.rank))}]"


@contextlib.contextmanager
def naming(column: str) -> Iterator[None]:
    """Add a column's name to the errors about it."""
    try:
        yield
    except SchemaError as error:
        raise SchemaError(error.reason, feature=column) from None


def _of_two(one: pa.DataType, other: pa.DataType) -> pa.DataType:
    if one == other or pa.types.is_null(other):
        return one
    if pa.types.is_null(one):
        return other
    if is_number(one) and is_number(other):
        if pa.uint64() in (one, other) and pa.types.is_integer(one) and pa.types.is_integer(other):
            return pa.uint64()  # NumPy would make floats of them, and round the large ones.
        return pa.from_numpy_dtype(np.result_type(one.to_pandas_dtype(), other.to_pandas_dtype()))
    if pa.types.is_decimal(one) and pa.types.is_decimal(other):
        is_wide = pa.types.is_decimal256(one) or pa.types.is_decimal256(other)
        scale = max(one.scale, other.scale)
        return pa.decimal256(76, scale) if is_wide else pa.decimal128(38, scale)
    if is_bytes_or_text(one) and is_bytes_or_text(other):
        is_large = any(pa.types.is_large_string(each) or pa.types.is_large_binary(each) for each in (one, other))
        return pa.type_for_alias("large_" * is_large + ("string" if is_text(one) and is_text(other) else "binary"))
    first, second = Form.of(one), Form.of(other)
    if first is None or second is None:
        raise SchemaError(
            f"it is {type_name(one)} in some rows and {type_name(other)} in others; give it one type in all rows"
        )
    if first.rank != second.rank:
        return _of_two(first.as_lists, second.as_lists)
    shape = first.shape if first.shape == second.shape else None
    return Form(_of_two(first.values, second.values), first.rank, shape).arrow_type
