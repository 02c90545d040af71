"""The saved position of a stream. See docs/order.md."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from ingest.errors import StateError

VERSION = 1
ORDER_VERSION = 1

Cursor = Any
"""A place in an epoch: numbers in nested lists that follow the chain, or None for its beginning."""

_LONGEST_VALUE = 400
_DIFFERENCES = {
    "file_count": "the number of files",
    "file_bytes": "the files' total size in bytes",
    "file_names": "the files' names (digest)",
    "file_sizes": "the files' sizes (digest)",
    "framing": "the format's framing options",
    "chain": "the chain's order steps",
    "seed": "the seed",
    "buffer": "the shuffle buffer in bytes",
    "layout": "how the chain's steps nest",
}


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:32]


def encode(epoch: int, cursor: Cursor, fingerprint: Mapping[str, Any], rank: list[int] | None) -> dict[str, Any]:
    """`rank` is the rank and the world size where the state fits no other."""
    state = {
        "version": VERSION,
        "order": ORDER_VERSION,
        "epoch": epoch,
        "position": cursor,
        "rank": rank,
        "fingerprint": _shortened(fingerprint),
    }
    return {**state, "check": digest(state)}


def decode(state: Any, fingerprint: Mapping[str, Any], rank: list[int] | None) -> tuple[int, Cursor]:
    """The epoch and cursor of a state, if it fits the stream that the other arguments describe."""
    if not isinstance(state, Mapping) or not isinstance(state.get("version"), int):
        raise StateError("this is not a stream's state, or it is damaged: pass what state_dict() returned")
    if state["version"] > VERSION:
        raise StateError(f"the state has version {state['version']}, newer than {VERSION}: upgrade ingest")
    try:
        fields = json.loads(json.dumps({key: value for key, value in state.items() if key != "check"}, default=dict))
        is_whole = state["check"] == digest(fields) and fields["order"] == ORDER_VERSION
        saved = dict(fields["fingerprint"])
        epoch, cursor, saved_rank = fields["epoch"], fields["position"], fields["rank"]
    except (KeyError, TypeError, ValueError, RecursionError):
        is_whole = False
    if not is_whole:
        raise StateError("the state is damaged: it is not what state_dict() returned")
    current = _shortened(fingerprint)
    # The first states had no layout. Where the chains differ in words, their layouts have nothing to add.
    keys = [key for key in _DIFFERENCES if key in saved and (key != "layout" or saved["chain"] == current["chain"])]
    if differences := [key for key in keys if saved[key] != current[key]]:
        listed = "; ".join(f"{_DIFFERENCES[key]}: {saved[key]} then, {current[key]} now" for key in differences)
        raise StateError(f"the state is from another stream. What differs is {listed}")
    if saved_rank != rank:
        raise StateError(
            f"the state is from {_rank_name(saved_rank)}, and this is {_rank_name(rank)}. These ranks advance "
            f"unevenly, so each needs its own state and the same world size; or start afresh with epoch({epoch})"
        )
    return epoch, cursor


def _shortened(fingerprint: Mapping[str, Any]) -> dict[str, Any]:
    return {key: digest(value) if len(str(value)) > _LONGEST_VALUE else value for key, value in fingerprint.items()}


def _rank_name(rank: list[int] | None) -> str:
    return "any rank" if rank is None else f"rank {rank[0]} of {rank[1]}"
