"""Making one state of all ranks' states, and finding a rank's own cursor in it."""

from collections.abc import Iterable, Mapping
from typing import Any

from ingest.errors import StateError, UsageError
from ingest.nodes.node import Node
from ingest.nodes.uneven import Uneven
from ingest.plan.state import FINISHED, Cursor, Merged, merge


def merge_states(states: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    """Make one state of those of all ranks, which `load_state_dict` takes on any number of ranks.

    It is needed where each rank has its own state: after `remainder="keep"`, or a step such as `filter(fn)`, `flat_map`
    or a `pack` that follows a function. No element or token is then lost or repeated, provided that the chain's
    functions are deterministic. On another number of ranks, packs and batches may be made up differently. If the states
    are all equal, the result is that state.

    Args:
        states: The `state_dict()` of every rank, in any order.

    Raises:
        StateError: A rank is missing, or the stream has a step that resumes by reading its epoch again, as `scan` and
            `window` do.

    Example:
        >>> def build(rank, world_size):
        ...     return ingest.from_tensor_slices(range(7)).shard(rank, world_size, remainder="keep").batch(2).numpy()
        >>> ranks = [build(0, 2), build(1, 2)]
        >>> [next(iter(each)).tolist() for each in ranks]
        [[0, 1], [4, 5]]
        >>> alone = build(0, 1)
        >>> alone.load_state_dict(ingest.merge_states([each.state_dict() for each in ranks]))
        >>> [batch.tolist() for batch in alone]
        [[2, 3], [6]]
    """
    if isinstance(states, Mapping | str) or not isinstance(states, Iterable) or not (states := list(states)):
        raise UsageError("merge_states takes a list with the state_dict() of every rank")
    return merge(states)


def own_cursor(node: Node, cursor: Cursor) -> Cursor:
    """Where this rank goes on, from what a state holds."""
    cursors = cursor if isinstance(cursor, Merged) else [cursor]
    if not all(each == FINISHED or node.fits(each) for each in cursors):
        raise StateError("the state is from another stream, whose steps come in another order")
    if not isinstance(cursor, Merged):
        return cursor
    if (shard := node.traits.shard) is None:
        raise StateError("the state is from a sharded stream, and this one is not; for one process, use shard(0, 1)")
    # Ranks that keep step must all begin alike, as when the only uneven source of a mix has been removed.
    if len(cursors) == shard.world_size and FINISHED not in cursors and node.traits.uneven:
        return cursors[shard.rank]
    return node.merged(cursors)


def replaying_step(node: Node) -> str | None:
    return next((each.method for each in node.walk() if isinstance(each, Uneven) and each.replays), None)
