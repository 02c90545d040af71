"""Builds the matrix of a `Stack` where the parser does not, and decodes its values."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from ingest import native
from ingest.decode.values import ColumnDecoder, Reasons, Seeds
from ingest.schema.arrays import number_array, shaped_array
from ingest.schema.stack import Stack


def stacked(feature: Stack, columns: Sequence[pa.Array]) -> pa.Array:
    """A column of the stored `feature`, from a column without nulls for each of its names."""
    kind, rows, width = columns[0].type, len(columns[0]), len(columns)
    joined = pa.concat_arrays(columns)
    if rows and (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        by_column = np.frombuffer(
            joined.buffers()[1], f"u{kind.byte_width}", rows * width, joined.offset * kind.byte_width
        )
        by_row = native.allocate(by_column.nbytes).view(by_column.dtype)
        by_row.reshape(rows, width)[:] = by_column.reshape(width, rows).T
        values = number_array(kind, by_row)
    else:
        values = joined.take(np.arange(rows * width).reshape(width, rows).T.ravel())
    return shaped_array(feature.arrow_type, values, (width,), rows)


def decode_values(
    feature: Stack, decode_value: ColumnDecoder, column: pa.Array, seeds: Seeds | None
) -> tuple[pa.Array, Reasons]:
    width = feature.width()
    values, value_reasons = decode_value(column.flatten(), None)
    reasons: Reasons = {}
    for index, reason in sorted(value_reasons.items()):
        reasons.setdefault(index // width, f"in {feature.names[index % width]!r}, " + reason)
    return shaped_array(feature.arrow_type, values, (width,), len(column)), reasons
