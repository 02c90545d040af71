"""Working round Arrow's view types, such as `string_view`. Files may have them, but pyarrow cannot pick their rows."""

from collections.abc import Callable
from typing import Any

import pyarrow as pa

WITHOUT_VIEWS = {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}


def taken(rows: Any, indexes: Any) -> Any:
    """`rows.take(indexes)` of an array or a record batch, whatever its types."""
    try:
        return rows.take(indexes)
    except pa.ArrowNotImplementedError:
        if isinstance(rows, pa.RecordBatch):
            return pa.RecordBatch.from_arrays([taken(column, indexes) for column in rows.columns], schema=rows.schema)
        return rows.cast(without_views(rows.type)).take(indexes).cast(rows.type)


def without_views(kind: pa.DataType) -> pa.DataType:
    return changed_throughout(kind, lambda each: WITHOUT_VIEWS.get(each, each))


def changed_throughout(kind: pa.DataType, change: Callable[[pa.DataType], pa.DataType]) -> pa.DataType:
    """`kind`, with `change` applied to it and to every type inside it."""

    def changed(field: pa.Field) -> pa.Field:
        return pa.field(field.name, changed_throughout(field.type, change), field.nullable)

    kind = change(kind)
    if pa.types.is_struct(kind):
        return pa.struct(map(changed, kind))
    if pa.types.is_map(kind):
        return pa.map_(changed(kind.key_field), changed(kind.item_field), kind.keys_sorted)
    if pa.types.is_fixed_size_list(kind):
        return pa.list_(changed(kind.value_field), kind.list_size)
    if pa.types.is_list(kind) or pa.types.is_large_list(kind):
        return (pa.list_ if pa.types.is_list(kind) else pa.large_list)(changed(kind.value_field))
    return kind
