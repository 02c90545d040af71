"""Casting a column to another Arrow type. A row whose value would change is marked, and does not fail the rest."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.schema import lists
from ingest.schema.arrays import TOO_LARGE, items_not_text
from ingest.schema.dtypes import is_text


class BadValues(NamedTuple):
    """Rows that cannot be delivered. Their values in the column may be anything."""

    rows: NDArray[np.bool_]
    reason: str


Cast = tuple[pa.Array, list[BadValues]]


class WrongType(Exception):
    """No row of the column can be read as the type that is wanted."""


def cast(array: pa.Array, kind: pa.DataType) -> Cast:
    """Structs are matched by their fields' names, and a field that is missing is null."""
    if array.type == kind:
        return array, []
    if isinstance(array.type, pa.BaseExtensionType):
        return cast(array.storage, kind)
    if pa.types.is_dictionary(array.type):
        return cast(array.dictionary_decode(), kind)
    if isinstance(kind, pa.BaseExtensionType):
        storage, bad_values = cast(array, kind.storage_type)
        return kind.wrap_array(storage), bad_values
    if pa.types.is_null(array.type) or (pa.types.is_null(kind) and array.null_count == len(array)):
        return pa.nulls(len(array), kind), []
    if pa.types.is_dictionary(kind):
        values, bad_values = cast(array, kind.value_type)
        return values.dictionary_encode().cast(kind), bad_values
    if pa.types.is_struct(kind) and pa.types.is_struct(array.type):
        names = {field.name: number for number, field in enumerate(array.type)}
        absent = pa.nulls(len(array))
        return _as_struct(array, [array.field(names[f.name]) if f.name in names else absent for f in kind], kind)
    if lists.holds_lists(kind) and lists.holds_lists(array.type):
        return _as_lists(array, kind)
    return _as_values(array, kind)


def _as_struct(array: pa.Array, fields: list[pa.Array], kind: pa.DataType) -> Cast:
    children = [cast(each, field.type) for each, field in zip(fields, kind, strict=True)]
    buffers = [lists.validity_of(array)]
    struct = pa.Array.from_buffers(kind, len(array), buffers, children=[child for child, _ in children])
    return struct, [each for _, bad_values in children for each in bad_values]


def _as_lists(array: pa.Array, kind: pa.DataType) -> Cast:
    offsets, items, item_type = lists.offsets_of(array), lists.items_of(array), lists.item_field(kind).type
    if pa.types.is_map(kind) and pa.types.is_struct(items.type) and items.type.num_fields == 2:
        # Writers give a map's keys and values all sorts of names.
        items, bad_values = _as_struct(items, [items.field(0), items.field(1)], item_type)
    else:
        items, bad_values = cast(items, item_type)
    bad_values = [BadValues(lists.rows_with(rows, offsets), reason) for rows, reason in bad_values]
    valid = lists.validity_of(array)
    if not pa.types.is_fixed_size_list(kind):
        return lists.list_array_of_type(kind, offsets, items, valid), bad_values
    fits = np.diff(offsets) == kind.list_size
    if (others := ~fits & ~lists.nulls_of(array)).any():
        bad_values.append(BadValues(others, f"it has a list whose length is not {kind.list_size}"))
    items = lists.padded(items, offsets, fits, kind.list_size)
    return pa.Array.from_buffers(kind, len(array), [valid], children=[items]), bad_values


def _as_values(array: pa.Array, kind: pa.DataType) -> Cast:
    source = array.type
    if not _may_become(source, kind):
        raise WrongType
    if pa.types.is_boolean(kind) and (bad := _would_change(array, kind)).any():
        return array.cast(kind), [BadValues(bad, f"its value is neither 0 nor 1; read it as {source}")]
    # Even pyarrow's safe cast would drop a timestamp's time of day, or its date.
    is_part = pa.types.is_timestamp(source) and (pa.types.is_date(kind) or pa.types.is_time(kind))
    if is_part and (bad := _would_change(array, kind)).any():
        return array.cast(kind), [BadValues(bad, _does_not_fit(source, kind))]
    try:
        return _as_floats(array, kind) if pa.types.is_floating(kind) else (array.cast(kind), [])
    except pa.ArrowNotImplementedError:
        raise WrongType from None
    except pa.ArrowInvalid as error:
        if "too large" in str(error):
            raise pa.ArrowCapacityError(TOO_LARGE) from None
    if is_text(kind):
        bad, reason = np.zeros(len(array), bool), 'it holds bytes that are not UTF-8 text; read it as "binary"'
        bad[items_not_text(array.cast(pa.large_binary()).view(pa.large_string()))] = True
    else:
        bad, reason = _would_change(array, kind), _does_not_fit(source, kind)
    kept = array.take(pa.array(np.arange(len(array)), mask=bad))
    return kept.cast(kind, safe=False), [BadValues(bad, reason)]


def _as_floats(array: pa.Array, kind: pa.DataType) -> Cast:
    """Whoever asks for floats has accepted rounding, but not that a large number becomes infinite."""
    floats = array.cast(kind, safe=False)
    if (bad := np.isinf(floats.to_numpy(zero_copy_only=False))).any():
        bad &= ~np.isinf(array.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))
    return floats, [BadValues(bad, _does_not_fit(array.type, kind))] if bad.any() else []


def _does_not_fit(source: pa.DataType, kind: pa.DataType) -> str:
    """Floats get the names that they have in a schema, and not pyarrow's."""
    wanted, own = (f"float{each.bit_width}" if pa.types.is_floating(each) else each for each in (kind, source))
    return f"its value does not fit {wanted}; read it as {own}"


def _would_change(array: pa.Array, kind: pa.DataType) -> NDArray[np.bool_]:
    import pyarrow.compute as pc  # It is slow to import.

    try:
        forced = array.cast(kind, safe=False)
        changes = pc.not_equal(forced.cast(array.type, safe=False), array)
        if pa.types.is_integer(kind) and pa.types.is_integer(array.type):
            # Between signed and unsigned types, a value that wraps round also wraps back.
            signs = (pc.less(each, pa.scalar(0, each.type)) for each in (forced, array))
            changes = pc.or_(changes, pc.not_equal(*signs))
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        raise WrongType from None
    return changes.fill_null(False).to_numpy(zero_copy_only=False)


def _may_become(source: pa.DataType, kind: pa.DataType) -> bool:
    """pyarrow would also parse text as numbers and as times."""
    if pa.types.is_nested(source) or pa.types.is_nested(kind):
        return False
    return _holds_bytes(kind) or not _holds_bytes(source)


def _holds_bytes(kind: pa.DataType) -> bool:
    return "string" in str(kind) or "binary" in str(kind)
