"""What `flat_map` and `unbatch` make of some elements."""

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.abandonment import is_abandoned
from ingest.elements.arrays import Arrays, Form, Numbers
from ingest.elements.loose import empty_arrays_as_nulls, settled
from ingest.elements.promotion import naming
from ingest.elements.time_zones import with_time_zones
from ingest.elements.to_arrow import RowBuilder, batch_of_element
from ingest.elements.to_numpy import batch_element, is_one_row, row_elements
from ingest.engine.future import closed_error
from ingest.errors import SchemaError, UsageError
from ingest.plan.hashing import derive
from ingest.transforms.functions import Failure, Function


@dataclass(frozen=True)
class Expansion:
    batches: list[pa.RecordBatch]
    """The new elements: one record batch for each if they are batches, and otherwise one for all."""
    counts: Numbers
    """How many came from each old element. With a failure, only from those before it."""
    failure: Failure | None = None
    seconds: float = 0.0


def flat_mapped(function: Function, rows: pa.RecordBatch, batched: bool, key: int, seeds: Numbers | None) -> Expansion:
    """Runs on a worker."""
    began, builder, batches, counts, failure = time.perf_counter(), RowBuilder(), [], [], None
    try:
        for number, element in enumerate([batch_element(rows)] if batched else row_elements(rows)):
            count = 0
            for made in _elements(function(element, 0 if seeds is None else derive(key, int(seeds[number])))):
                if is_abandoned():
                    raise closed_error()
                if batched:
                    batches.append(batch_of_element(made))
                else:
                    builder.add(made)
                count += 1
            counts.append(count)
    except Exception as error:
        failure = Failure(error)
    batches = batches[: sum(counts)] if batched else [builder.finish()[: sum(counts)]]
    batches = [with_time_zones(batch, rows.schema) for batch in batches]
    return Expansion(batches, np.array(counts, np.int64), failure, time.perf_counter() - began)


def _elements(result: Any) -> Iterable[Any]:
    if hasattr(result, "as_numpy_iterator"):
        # It is a stream, which is what tf.data's flat_map takes.
        if hasattr(result, "_node") and result._node.traits.endless:
            raise UsageError("flat_map's function returned an endless stream, which has no last element; use take(n)")
        return result.as_numpy_iterator()
    # Iterating a table or a data frame would give its columns, or their names.
    if isinstance(result, Mapping | str | bytes) or hasattr(result, "columns") or not np.iterable(result):
        raise SchemaError(
            f"flat_map's function must return a list of elements, or yield them, not {type(result).__name__}. "
            "To split columns into rows, use map and then unbatch"
        )
    return result


def rows_of_batch(batch: pa.RecordBatch) -> Expansion:
    if is_one_row(batch):
        raise SchemaError("unbatch needs values that all have the same first dimension, and this batch's do not")
    return Expansion([batch], np.array([batch.num_rows]))


def split_rows(rows: pa.RecordBatch) -> Expansion:
    """Splits the arrays of each row along their first dimension. A null gives no rows, as an empty array does."""
    columns, counts = [], None
    for name, column in zip(rows.schema.names, rows.columns, strict=True):
        with naming(name):
            items, own = _split_column(settled(empty_arrays_as_nulls(column)))
            if counts is not None and (own != counts).any():
                raise SchemaError(f"unbatch needs it to be as long as {rows.schema.names[0]!r} in every row")
        columns.append(items)
        counts = own
    assert counts is not None
    return Expansion([pa.RecordBatch.from_arrays(columns, rows.schema.names, metadata=rows.schema.metadata)], counts)


def _split_column(column: pa.Array) -> tuple[pa.Array, Numbers]:
    """The items of all rows, and how many each row has."""
    counts = np.zeros(len(column), np.int64)
    if pa.types.is_null(column.type):
        return pa.nulls(0), counts
    if (form := Form.of(column.type)) is None:
        raise SchemaError("unbatch splits a batch, or rows of lists or arrays, but this is one value")
    arrays = Arrays.of(column, form)
    counts[column.is_valid().to_numpy(zero_copy_only=False)] = arrays.shapes[:, 0]
    items = Arrays(arrays.values, arrays.shapes[:, 1:].repeat(arrays.shapes[:, 0], axis=0))
    return items.column(form.shape and form.shape[1:]) if items.rank else arrays.values, counts
