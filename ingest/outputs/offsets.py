"""List columns as `(values, offsets)`, which is what `ragged="offsets"` asks for."""

from typing import Any

import numpy as np
import pyarrow as pa

from ingest.elements.arrays import Arrays, Form
from ingest.elements.to_numpy import array_of, batch_values
from ingest.errors import SchemaError
from ingest.nodes.counted_pack import CountedPack
from ingest.nodes.node import Node
from ingest.nodes.uneven_pack import UnevenPack
from ingest.schema.nested import is_list


def list_columns(schema: pa.Schema, chain: Node) -> list[int]:
    """The numbers of the columns that are given with offsets, in a batch that `chain` made.

    What a function returns is a matrix whenever a batch's rows happen to be equally long. So that such a batch is not
    given in another form than the rest, a matrix counts as lists if a source has a list column of its name.
    """
    own = _lists_of_sources(chain)
    return [
        number
        for number, field in enumerate(schema)
        if is_list(field.type) or (field.name in own and (form := Form.of(field.type)) is not None and form.rank == 1)
    ]


def _lists_of_sources(chain: Node) -> set[str]:
    """There are none after a step that gives them one length on purpose."""
    if any(isinstance(node, CountedPack | UnevenPack) or getattr(node, "padding", None) for node in chain.walk()):
        return set()
    fields = (field for leaf in chain.leaves() if leaf.known_schema for field in leaf.known_schema.to_arrow())
    return {field.name for field in fields if is_list(field.type) and Form.of(field.type.value_type) is None}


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
        if not is_list(column.type) and (form := Form.of(column.type)) is not None:
            column = Arrays.of(column, form).as_lists()
        bounds = column.offsets.to_numpy()
        arrays.insert(number, array_of(column.flatten()))
        offsets.append(np.subtract(bounds, bounds[0], dtype=np.int64))
    return arrays + offsets
