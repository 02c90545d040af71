"""List columns as `(values, offsets)`, which is what `ragged="offsets"` asks for."""

from typing import Any

import numpy as np
import pyarrow as pa

from ingest.elements.to_numpy import array_of, batch_values
from ingest.errors import SchemaError
from ingest.schema.nested import is_list


def list_columns(schema: pa.Schema) -> list[int]:
    return [n for n, kind in enumerate(schema.types) if is_list(kind)]


def values_and_offsets(rows: pa.RecordBatch, lists: list[int]) -> list[Any]:
    """An array for each column, in which a list column has its rows' values end to end; and then the lists' offsets."""
    arrays, offsets = batch_values(rows.select([n for n in range(rows.num_columns) if n not in lists])), []
    for number in lists:
        column = rows.column(number)
        if column.null_count:
            reason = (
                "it has a null where a list should be, and offsets cannot show that; give it Ragged(..., default=[])"
            )
            raise SchemaError(reason, feature=rows.schema.names[number])
        bounds = column.offsets.to_numpy()
        arrays.insert(number, array_of(column.flatten()))
        offsets.append(np.subtract(bounds, bounds[0], dtype=np.int64))
    return arrays + offsets
