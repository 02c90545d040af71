"""`compat="spark"`: changing the column types that Spark cannot read into ones that it can, with the same values."""

from collections.abc import Sequence

import pyarrow as pa

from ingest.errors import SchemaError, printable
from ingest.schema.dtypes import is_bytes_or_text

_MAX_DECIMAL_DIGITS = 38


def spark_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema(_fields(list(schema)), schema.metadata)


def for_spark(batch: pa.RecordBatch, schema: pa.Schema, partition_keys: Sequence[str]) -> pa.RecordBatch:
    """Cast `batch` to `schema`, which came from `spark_schema`. A value that would change is an error."""
    columns = []
    for column, field in zip(batch.columns, schema, strict=True):
        try:
            columns.append(column if column.type == field.type else column.cast(field.type))
        except pa.ArrowInvalid as error:
            reason = f"Spark needs it as {field.type}, which would change a value ({printable(str(error))})"
            raise SchemaError(f"{reason}; read it as text, or round it in a map", feature=field.name) from None
    for key in partition_keys:
        if any(value in ("", b"") for value in batch.column(key).unique().to_pylist()):
            raise SchemaError("Spark cannot read the folder of an empty value; replace it in a map", feature=key)
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _fields(fields: list[pa.Field]) -> list[pa.Field]:
    seen: dict[str, str] = {}
    for field in fields:
        if (other := seen.setdefault(field.name.lower(), field.name)) != field.name:
            raise SchemaError(f"Spark ignores case, and would take it for {other!r}; rename one", feature=field.name)
    return list(map(_field, fields))


def _field(field: pa.Field) -> pa.Field:
    return field.with_type(_type(field.type))


def _type(kind: pa.DataType) -> pa.DataType:
    types = pa.types
    if isinstance(kind, pa.BaseExtensionType):
        # Spark reads a tensor as the list that stores it. Other extensions may have a Parquet type that it refuses.
        storage = _type(kind.storage_type)
        return kind if types.is_nested(storage) and storage == kind.storage_type else storage
    if types.is_struct(kind):
        return pa.struct(_fields(list(kind)))
    if types.is_map(kind):
        return pa.map_(_field(kind.key_field), _field(kind.item_field))
    if types.is_fixed_size_list(kind):
        return pa.list_(_field(kind.value_field), kind.list_size)
    if types.is_list(kind) or types.is_large_list(kind):
        return (pa.list_ if types.is_list(kind) else pa.large_list)(_field(kind.value_field))
    if types.is_dictionary(kind):
        return kind if is_bytes_or_text(kind.value_type) else _type(kind.value_type)
    if types.is_timestamp(kind) and kind.unit == "ns":
        return pa.timestamp("us", kind.tz)
    if types.is_time(kind) or types.is_null(kind) or (types.is_decimal(kind) and kind.precision > _MAX_DECIMAL_DIGITS):
        return pa.string()
    return pa.float32() if types.is_float16(kind) else kind
