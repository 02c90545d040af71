"""The numbers that seed the `rng` of a function which runs above a stream's sources, and not in their tasks."""

import numpy as np

from ingest.elements.arrays import Numbers
from ingest.nodes.node import Node
from ingest.plan.hashing import derive, epoch_key
from ingest.plan.places import seed_of
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch


def function_key(node: Node, epoch: Epoch, rank: int) -> int:
    """The key for one epoch. It follows the seed of the first source that is shuffled."""
    return derive(epoch_key(next((leaf.shuffle.seed for leaf in node.leaves() if leaf.shuffle), 0), epoch), rank)


def seeds_of(chunk: Chunk, batched: bool, by_place: bool) -> Numbers:
    """A number for each element, from its place or else from the cursor after it."""
    slots = [0] if batched else chunk.filled.tolist()
    if by_place:
        assert chunk.place is not None
        return np.array([seed_of(chunk.place(slot)) for slot in slots], np.int64)
    return np.array([_hashed(chunk.after(slot + 1)) >> 1 for slot in slots], np.int64)


def _hashed(cursor: Cursor) -> int:
    if isinstance(cursor, dict):
        # The rest of such a cursor is large, and the count alone tells the elements apart.
        return _hashed(cursor.get("count") or cursor.get("step"))
    return derive(1, *map(_hashed, cursor)) if isinstance(cursor, list) else derive(0, cursor or 0)
