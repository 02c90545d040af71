"""All ranks' own states as one, for the trainers that save only what rank 0 gives them."""

from collections.abc import Mapping
from typing import Any

from ingest.errors import StateError
from ingest.plan.state import VERSION, check_version, merge
from ingest.streams.ranks import torch_distributed


def gathered(state: dict[str, Any]) -> dict[str, Any]:
    """`state` if it fits any rank, else all ranks' states. Every process of the PyTorch group must call this."""
    if state["rank"] is None:
        return state
    states = [state]
    if distributed := torch_distributed():
        states *= distributed.get_world_size()
        distributed.all_gather_object(states, state)
    # Processes that hold parts of one model read the same share.
    return {"version": VERSION, "ranks": list({tuple(each["rank"]): each for each in states}.values())}


def own_state(state: Any, rank: list[int] | None) -> Any:
    """What this rank loads of a state that may have been gathered."""
    if not isinstance(state, Mapping) or "ranks" not in state:
        return state
    check_version({"version": VERSION, **state})
    states = state["ranks"]
    if not isinstance(states, list) or not states or not all(isinstance(each, Mapping) for each in states):
        raise StateError("the state is damaged: it is not what state_dict() returned")
    return next((each for each in states if each.get("rank") == rank), None) or merge(states)
