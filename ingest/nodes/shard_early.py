"""A `shard` that is written after steps whose elements have no positions. It deals out the rows that go into them."""

from dataclasses import replace

from ingest.nodes.batch import Batched, Padded
from ingest.nodes.concatenate import Concatenation
from ingest.nodes.expand import Expanded
from ingest.nodes.interleave import Interleaved
from ingest.nodes.node import Node
from ingest.nodes.prefetch import Prefetched
from ingest.nodes.repeat import Repeat
from ingest.nodes.shard import Sharded, check_may_advance_unevenly
from ingest.nodes.transform import Transformed
from ingest.nodes.uneven_pack import UnevenPack
from ingest.plan.shares import Shard

# These give the same rows in all, however their input is divided. `take` and `scan`, for example, do not.
_DIVISIBLE = Expanded, UnevenPack, Transformed, Batched, Padded, Prefetched, Repeat


def sharded(node: Node, shard: Shard) -> Node:
    traits = node.traits
    may_move = traits.is_rearranged and not (traits.addressable or traits.batched or traits.shard)
    if not may_move or shard.remainder == "pad" or (moved := _moved_down(node, shard, traits.endless)) is None:
        return Sharded.of(node, shard)
    if moved.traits.sparse:
        check_may_advance_unevenly(moved.traits, "filter")
    return moved


def _moved_down(node: Node, shard: Shard, is_endless: bool) -> Node | None:
    if node.traits.addressable:
        # The ranks of an endless stream never run out of steps, so no row of a pass has to be dropped for that.
        return Sharded(node, replace(shard, remainder="keep") if is_endless and not node.traits.endless else shard)
    children = [_moved_down(child, shard, is_endless) for child in node.children]
    if None in children:
        return None
    if isinstance(node, Concatenation | Interleaved):
        return replace(node, parts=tuple(filter(None, children)))
    return replace(node, child=children[0]) if isinstance(node, _DIVISIBLE) and children[0] else None
