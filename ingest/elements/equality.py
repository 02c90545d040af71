"""Whether two columns hold exactly the same values, though Parquet may have changed how they are stored."""

import bisect

import numpy as np
import pyarrow as pa

from ingest.schema.lists import unwrapped


def first_difference(expected: pa.Array, found: pa.Array) -> int | None:
    """The first row in which two columns of one length differ. NaN equals NaN, and 0.0 does not equal -0.0."""
    if _same(expected, found):
        return None
    return bisect.bisect_left(
        range(len(expected)), True, key=lambda row: not _same(expected[: row + 1], found[: row + 1])
    )


def _same(one: pa.Array, other: pa.Array) -> bool:
    one, other = _plain(one), _plain(other)
    if one.null_count or other.null_count:
        if not one.is_null().equals(other.is_null()):
            return False
        one, other = one.drop_null(), other.drop_null()
    if not len(one):
        return True
    if pa.types.is_struct(one.type):
        is_alike = pa.types.is_struct(other.type) and one.type.names == other.type.names
        return is_alike and all(map(_same, one.flatten(), other.flatten()))
    if pa.types.is_nested(one.type):
        if not hasattr(other, "value_lengths") or not np.array_equal(one.value_lengths(), other.value_lengths()):
            return False
        return _same(one.flatten(), other.flatten())
    if one.type != other.type:
        if _family(one.type) != _family(other.type):
            return False
        try:
            other = other.cast(one.type)
        except pa.ArrowException:
            return False
    if not pa.types.is_floating(one.type):
        return one.equals(other)
    ours, theirs = one.to_numpy(), other.to_numpy()
    bits = f"u{ours.itemsize}"
    return bool(np.all((ours.view(bits) == theirs.view(bits)) | (np.isnan(ours) & np.isnan(theirs))))


def _plain(column: pa.Array) -> pa.Array:
    column = unwrapped(column)
    return column.view(pa.list_(column.type.field(0))) if pa.types.is_map(column.type) else column


def _family(kind: pa.DataType) -> object:
    """Parquet lacks seconds, date64 and large offsets, so such types may be read back as their relatives."""
    if pa.types.is_timestamp(kind):
        return "timestamp", kind.tz is None
    if pa.types.is_time(kind) or pa.types.is_date(kind):
        return "time" if pa.types.is_time(kind) else "date"
    return str(kind).removeprefix("large_")
