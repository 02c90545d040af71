"""Giving timestamps their time zone back. NumPy has none, so a function sees them in UTC and returns them without."""

import pyarrow as pa

from ingest.elements.loose import is_loose, kinds_of_rows, settled


def with_time_zones(made: pa.RecordBatch, given: pa.Schema) -> pa.RecordBatch:
    """`made` is what a function made of rows of the schema `given`. A column keeps the zone of its namesake there."""
    for field in (given.field(n) for n, kind in enumerate(given.types) if getattr(kind, "tz", None)):
        if (number := made.schema.get_field_index(field.name)) >= 0:
            column = made.column(number)
            if is_loose(column.type) and all(pa.types.is_timestamp(rows.type) for _, rows in kinds_of_rows(column)):
                column = settled(column)
            if pa.types.is_timestamp(column.type) and column.type.tz is None:
                zoned = column.cast(pa.timestamp(column.type.unit, field.type.tz))
                made = made.set_column(number, field.name, zoned)
    return made
