"""The node that marks the copies of `shard(remainder="pad")`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ingest.elements.nesting import Nesting
from ingest.errors import UsageError
from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper
from ingest.nodes.shard import Sharded, check_may_advance_unevenly
from ingest.nodes.transform import Transformed, transformed
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.transforms.steps import Select

IS_PADDING = "is_padding"


@dataclass(frozen=True)
class PaddingMarked(Wrapper):
    """Adds the column `is_padding`. Functions of rows move below it, so none of them sees or drops that."""

    @functools.cached_property
    def traits(self) -> Traits:
        # A copy has the place of the row that it copies, so a place cannot say which of the two is meant.
        return replace(self.child.traits, locatable=False)

    def describe(self, order_only: bool) -> str:
        return self.child.describe(order_only)

    def schema(self, run: Run) -> Schema | None:
        schema = self.child.schema(run)
        return None if schema is None else Schema(_with_mark(schema.to_arrow()))

    def with_step(self, numbered: NumberedStep) -> Node:
        if numbered.step.drops_rows:
            check_may_advance_unevenly(self.traits, "filter")
        if isinstance(numbered.step, Select):
            numbered = replace(numbered, step=Select(tuple(name for name in numbered.step.names if name != IS_PADDING)))
        return replace(self, child=transformed(self.child, numbered))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        sharded = next(node for node in self.walk() if isinstance(node, Sharded))
        # A copy can only be the last position of a share.
        real = self.child.length(run, cursor) - sharded.copies(run, _cursor_below(self.child, cursor))
        for chunk in self.child.open(run, epoch, cursor):
            slots = np.arange(chunk.size) if chunk.kept is None else chunk.kept
            columns = [*chunk.rows.columns, pa.array(slots >= real)]
            rows = pa.RecordBatch.from_arrays(columns, schema=_with_mark(chunk.rows.schema))
            yield Chunk(rows, 0, chunk.size, chunk.slots, chunk.kept, chunk.after)
            real -= chunk.slots


def keeping_the_mark(node: Node, numbered: NumberedStep) -> NumberedStep:
    """`numbered`, such that `is_padding` outlasts it. Most steps move below the mark, and need nothing."""
    if not _ends_with_mark(node) or _moves_below_mark(node, numbered):
        return numbered
    if isinstance(numbered.step, Select):
        return replace(numbered, step=Select(tuple(dict.fromkeys([*numbered.step.names, IS_PADDING]))))
    if not node.traits.batched:
        raise UsageError(f'call {numbered.step.name} earlier: before what follows shard(remainder="pad")')
    return numbered


def _ends_with_mark(node: Node) -> bool:
    """After a function of batches, the columns are that function's."""
    if isinstance(node, Transformed) and not all(isinstance(each.step, Select) for each in node.steps):
        return False
    return isinstance(node, PaddingMarked) or any(map(_ends_with_mark, node.children))


def _moves_below_mark(node: Node, numbered: NumberedStep) -> bool:
    return not isinstance(node, Transformed) and node.with_step(numbered) is not None


def _cursor_below(node: Node, cursor: Cursor) -> Cursor:
    return node.child_cursor(cursor) if isinstance(node, Transformed) else cursor


def _with_mark(schema: pa.Schema) -> pa.Schema:
    nesting = Nesting.of_columns(schema)
    if nesting.kind != "dict":
        raise UsageError(
            f'remainder="pad" adds the column {IS_PADDING!r}, so each row must be a dict, not {nesting}. '
            "To get tuples, make them with map after batch"
        )
    if IS_PADDING in nesting.keys:
        raise UsageError(f'remainder="pad" adds the column {IS_PADDING!r}, which the rows have already; rename theirs')
    marked = replace(nesting, keys=(*nesting.keys, IS_PADDING), parts=(*nesting.parts, Nesting()))
    field = pa.field(IS_PADDING, pa.bool_(), nullable=False)
    return schema.append(field).with_metadata((schema.metadata or {}) | marked.metadata)
