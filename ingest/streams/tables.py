"""A pass as Arrow data of one schema, even where a function decides each batch's types."""

import contextlib
from collections.abc import Iterator

import pyarrow as pa

from ingest.elements.uniform import common_schema, sampled_schema, with_schema
from ingest.errors import UsageError
from ingest.nodes.node import Node
from ingest.nodes.rechunk import open_in_fixed_chunks
from ingest.outputs.deliveries import Output
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.stats import Recorder
from ingest.streams.iterator import PassIterator


def declared_schema(node: Node, recorder: Recorder) -> Schema | None:
    with Run.begin(recorder) as run:
        return node.schema(run)


def probed_schema(node: Node, epoch: int) -> pa.Schema:
    """From the first rows of a pass of its own, which moves no position."""
    with Run.begin(Recorder()) as run:
        deliveries = Output().deliveries(open_in_fixed_chunks(node, run, (epoch,), None), node.traits)
        return sampled_schema(batch for batch, rows, *_ in deliveries if rows)[0]


def check_ends(node: Node, method: str) -> None:
    if node.traits.endless:
        raise UsageError(f"{method} would never end on an endless stream; use take(n)")


def as_table(batches: Iterator[pa.RecordBatch], declared: Schema | None) -> pa.Table:
    filled = [batch for batch in batches if batch.num_rows]
    schema = common_schema(filled) if declared is None else declared.to_arrow()
    return pa.Table.from_batches([with_schema(batch, schema) for batch in filled], schema)


@contextlib.contextmanager
def of_one_schema(
    batches: PassIterator, declared: Schema | None
) -> Iterator[tuple[pa.Schema, Iterator[pa.RecordBatch]]]:
    with contextlib.closing(batches):
        filled = (batch for batch in batches if batch.num_rows)
        schema, again = sampled_schema(filled) if declared is None else (declared.to_arrow(), filled)
        yield schema, (with_schema(batch, schema) for batch in again)
