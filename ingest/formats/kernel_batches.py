"""Imports the columns that the kernel's parsers make, through the Arrow C data interface."""

from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.native.arrow import ExportedColumns
from ingest.schema.arrays import TOO_LARGE


class BatchImporter:
    """Makes record batches of one schema. It copies nothing, and each column can be freed without the others."""

    def __init__(self, schema: pa.Schema) -> None:
        self._types, self._struct, self._metadata = schema.types, pa.struct(schema), schema.metadata

    def __call__(self, exported: ExportedColumns, size: int) -> pa.RecordBatch:
        columns = list(map(pa.Array._import_from_c, exported.addresses(), self._types))
        # Going through a struct takes half the time of `from_arrays`, and keeps the size when there are no columns.
        batch = pa.RecordBatch.from_struct_array(pa.Array.from_buffers(self._struct, size, [None], children=columns))
        return batch if self._metadata is None else batch.replace_schema_metadata(self._metadata)


@contextmanager
def reporting_overflow() -> Iterator[None]:
    """Explain the kernel's refusal of a column that is too large for 32-bit offsets."""
    try:
        yield
    except OverflowError:
        raise SchemaError(f"a column {TOO_LARGE}") from None
