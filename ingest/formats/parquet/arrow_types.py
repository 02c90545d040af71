"""The Arrow types of a data set's columns: one schema that holds the values of all its files."""

import contextlib
from collections.abc import Iterable

import pyarrow as pa

from ingest import advice
from ingest.errors import SchemaError, printable
from ingest.schema.arrow import STEPS_METADATA, is_steps
from ingest.schema.lists import holds_lists, item_field
from ingest.schema.views import WITHOUT_VIEWS, changed_throughout


class _Conflict(Exception):
    """No type holds the values of both without loss."""


def unify(schemas: Iterable[tuple[str, pa.Schema]]) -> pa.Schema:
    """Each schema comes with a file that has it. Columns are matched by name, and come in the order first seen."""
    found: dict[str, list[tuple[str, pa.Field]]] = {}
    count = 0
    for count, (url, schema) in enumerate(schemas, 1):  # noqa: B007
        for field in schema:
            found.setdefault(field.name, []).append((url, field))
    return pa.schema([_unify_column(seen, len(seen) < count) for seen in found.values()])


def holds(field: pa.Field, other: pa.Field) -> bool:
    """Whether `field` can hold every value of `other`, unchanged."""
    try:
        merged = _merge_fields(field, other)
    except _Conflict:
        return False
    return merged.nullable == field.nullable and _layout_aside(merged.type) == _layout_aside(field.type)


def _layout_aside(kind: pa.DataType) -> pa.DataType:
    """One type for all those that only store the same values in another way."""

    def change(each: pa.DataType) -> pa.DataType:
        each = _bare(each)
        if pa.types.is_list(each):
            return pa.large_list(each.value_field)
        return {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(each, each)

    return changed_throughout(plain(kind), change)


def _unify_column(seen: list[tuple[str, pa.Field]], is_ever_absent: bool) -> pa.Field:
    first = seen[0][1]
    merged = first.with_nullable(first.nullable or is_ever_absent)
    for number, (url, field) in enumerate(seen):
        try:
            merged = _merge_fields(merged, field)
        except _Conflict:
            other_url, other = next((each for each in seen[:number] if _clash(each[1], field)), seen[0])
            reason = f"it is {field.type} here, but {other.type} in {printable(other_url)}; read these files apart, "
            reason += "or give the column a type that suits both in " + advice.argument("schema")
            raise SchemaError(reason, file=url, feature=field.name) from None
    kind = changed_throughout(merged.type, _with_open_dictionary)
    return pa.field(merged.name, kind, merged.nullable, STEPS_METADATA if is_steps(first) else None)


def _clash(a: pa.Field, b: pa.Field) -> bool:
    with contextlib.suppress(_Conflict):
        _merge_fields(a, b)
        return False
    return True


def _merge_fields(a: pa.Field, b: pa.Field) -> pa.Field:
    return pa.field(a.name, _merge(a.type, b.type), a.nullable or b.nullable)


def _merge(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    if a == b or pa.types.is_null(b):
        return a
    if pa.types.is_null(a):
        return b
    if pa.types.is_dictionary(a) and pa.types.is_dictionary(b):
        return pa.dictionary(pa.int32(), _merge(a.value_type, b.value_type))
    if (bare := (_bare(a), _bare(b))) != (a, b):
        return _merge(*bare)
    if pa.types.is_struct(a) and pa.types.is_struct(b):
        of_a, of_b = ({field.name: field for field in kind} for kind in (a, b))
        return pa.struct(
            _merge_fields(of_a[name], of_b[name]) if name in of_a and name in of_b else field.with_nullable(True)
            for name, field in (of_a | of_b).items()
        )
    if pa.types.is_map(a) and pa.types.is_map(b):
        return pa.map_(_merge(a.key_type, b.key_type), _merge_fields(a.item_field, b.item_field))
    if holds_lists(a) and holds_lists(b) and not pa.types.is_map(a) and not pa.types.is_map(b):
        item = _merge_fields(item_field(a), item_field(b))
        if pa.types.is_fixed_size_list(a) and pa.types.is_fixed_size_list(b) and a.list_size == b.list_size:
            return pa.list_(item, a.list_size)
        return pa.large_list(item) if pa.types.is_large_list(a) or pa.types.is_large_list(b) else pa.list_(item)
    return _merge_values(a, b)


def _merge_values(a: pa.DataType, b: pa.DataType) -> pa.DataType:
    if pa.types.is_timestamp(a) and pa.types.is_timestamp(b) and a.tz and b.tz and a.tz != b.tz:
        a, b = pa.timestamp(a.unit, "UTC"), pa.timestamp(b.unit, "UTC")
    try:
        merged = pa.unify_schemas([pa.schema([("", a)]), pa.schema([("", b)])], promote_options="permissive").types[0]
    except (pa.ArrowTypeError, pa.ArrowInvalid):
        raise _Conflict from None
    # pyarrow also makes promotions that round large numbers, or cannot hold them.
    for kind in (a, b):
        is_exact = pa.types.is_decimal(kind) or (pa.types.is_integer(kind) and kind.bit_width == 64)
        if (is_exact and pa.types.is_floating(merged)) or (kind == pa.uint64() and merged == pa.int64()):
            raise _Conflict
    return merged


def _bare(kind: pa.DataType) -> pa.DataType:
    if isinstance(kind, pa.BaseExtensionType):
        return kind.storage_type
    return kind.value_type if pa.types.is_dictionary(kind) else WITHOUT_VIEWS.get(kind, kind)


def _with_open_dictionary(kind: pa.DataType) -> pa.DataType:
    """Each row group has a dictionary of its own. Together they have no order, and may outgrow a narrow index."""
    return pa.dictionary(pa.int32(), kind.value_type) if pa.types.is_dictionary(kind) else kind


def plain(kind: pa.DataType) -> pa.DataType:
    """`kind` without dictionaries and views, from which rows cannot be picked without keeping all the others."""

    def change(each: pa.DataType) -> pa.DataType:
        if isinstance(each, pa.ListViewType | pa.LargeListViewType):
            return pa.large_list(each.value_field)
        each = each.value_type if pa.types.is_dictionary(each) else each
        return WITHOUT_VIEWS.get(each, each)

    return changed_throughout(kind, change)
