"""The choice among the three nodes of `pack`."""

from ingest.elements.packs import Packing
from ingest.errors import UsageError
from ingest.nodes.best_fit_pack import BestFitPack
from ingest.nodes.counted_pack import CountedPack, is_countable
from ingest.nodes.node import Node
from ingest.nodes.source import SourceNode
from ingest.nodes.uneven_pack import ConcatenatedPack


def packed(child: Node, packing: Packing) -> Node:
    if child.traits.batched:
        raise UsageError("pack joins rows, so call it before batch, or after unbatch")
    if isinstance(child, SourceNode) and not child.steps and (schema := child.known_schema) is not None:
        packing.schema(schema.to_arrow())  # Columns that cannot be packed are refused now.
    if packing.keeps_rows_whole:
        return BestFitPack(child, packing)
    return CountedPack(child, packing) if is_countable(child) else ConcatenatedPack(child, packing)
