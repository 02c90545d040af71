"""The saved position of a stream. See docs/internals/formats.md."""

import contextlib
import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any

from ingest.errors import StateError

VERSION = 2
"""Version 2 adds cursors that are dicts. A state without one is still written as version 1."""
ORDER_VERSION = 1

Cursor = Any
"""A place in an epoch: numbers in nested lists and dicts that follow the chain, or None for its beginning."""

FINISHED = "finished"
"""Among merged cursors, that of a rank which had reached the end."""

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


class Merged(list[Cursor]):
    """The cursors of all ranks of an earlier run, in the order of the ranks."""


def encode(
    epoch: int, cursor: Cursor, fingerprint: Mapping[str, Any], rank: list[int] | None, replays: str | None = None
) -> dict[str, Any]:
    """`rank` is the rank and the world size where the state fits no other. `replays` names a step that resumes so."""
    state = {
        "version": VERSION if "{" in json.dumps(cursor) else 1,
        "order": ORDER_VERSION,
        "epoch": epoch,
        "position": cursor,
        "rank": rank,
        "fingerprint": _shortened(fingerprint),
        **({"replays": replays} if replays else {}),
    }
    return {**state, "check": digest(state)}


def decode(state: Any, fingerprint: Mapping[str, Any], rank: list[int] | None) -> tuple[int, Cursor]:
    """The epoch and cursor of a state, if it fits a stream with this fingerprint on this rank of so many."""
    fields = _fields(state)
    _check_same_stream(fields["fingerprint"], _shortened(fingerprint), "then", "now")
    epoch, cursor, saved_rank = fields["epoch"], fields["position"], fields["rank"]
    if saved_rank not in (None, rank):
        now = "a stream that is not sharded" if rank is None else f"rank {rank[0]} of {rank[1]}"
        raise StateError(
            f"the state is from rank {saved_rank[0]} of {saved_rank[1]}, and this is {now}. These ranks advance "
            "unevenly, so each needs its own state and the same world size. To change that, load "
            f"ingest.merge_states of all ranks' states; or start afresh with epoch({epoch})"
        )
    return epoch, Merged(cursor["ranks"]) if isinstance(cursor, dict) and "ranks" in cursor else cursor


def merge(states: Sequence[Any]) -> dict[str, Any]:
    """One state that holds the cursors of all ranks. The stream that loads it knows its steps, and deals them out."""
    each = list({fields["check"]: fields for fields in map(_fields, states)}.values())
    for fields in each:
        _check_same_stream(each[0]["fingerprint"], fields["fingerprint"], "in one", "in another")
        if step := fields.get("replays") or _replaying_step_of_first_release(fields["fingerprint"]):
            raise StateError(replay_refused(step))
    if len(each) == 1 and each[0]["rank"] is None:
        return each[0]
    if any(fields["rank"] is None for fields in each):
        raise StateError("these ranks keep step, so their states must be equal; save them all after the same step")
    each.sort(key=lambda fields: fields["rank"])
    world_size, epoch = each[0]["rank"][1], min(fields["epoch"] for fields in each)
    if (ranks := [fields["rank"] for fields in each]) != [[rank, world_size] for rank in range(world_size)]:
        found = ", ".join(f"{rank} of {size}" for rank, size in ranks[:16]) + ", ..." * (len(ranks) > 16)
        raise StateError(f"merge_states needs one state of each of the {world_size} ranks, and these are from {found}")
    if any(fields["epoch"] > epoch and (fields["epoch"], fields["position"]) != (epoch + 1, None) for fields in each):
        raise StateError("some ranks had gone on to a later epoch than others; let all finish an epoch before the next")
    cursors = [FINISHED if fields["epoch"] > epoch else fields["position"] for fields in each]
    is_begun = any(cursor is not None for cursor in cursors)
    return encode(epoch, {"ranks": cursors} if is_begun else None, each[0]["fingerprint"], None)


def replay_refused(step: str) -> str:
    return (
        f"these states cannot be merged, because {step} resumes by replaying its epoch from the start. Load each "
        "rank's own state on the same number of ranks, or start the next epoch"
    )


def _replaying_step_of_first_release(fingerprint: Mapping[str, Any]) -> str | None:
    """The first states, which have no layout, do not say whether they replay. All of these steps did."""
    steps = "scan", "window", "bucket_by_sequence_length", "group_by_window"
    return None if "layout" in fingerprint else next((s for s in steps if f".{s}(" in fingerprint["chain"]), None)


def check_version(state: Any) -> None:
    """Of a state, or of what an integration stores round one."""
    if not isinstance(state, Mapping) or not isinstance(state.get("version"), int):
        raise StateError("this is not a stream's state, or it is damaged: pass what state_dict() returned")
    if state["version"] > VERSION:
        raise StateError(f"the state has version {state['version']}, newer than {VERSION}: upgrade ingest")


def _fields(state: Any) -> dict[str, Any]:
    """A state as plain JSON data, if it is whole."""
    if isinstance(state, list | tuple) and state:
        raise StateError("this is a list, not a stream's state: make one of all ranks' states with ingest.merge_states")
    check_version(state)
    with contextlib.suppress(KeyError, TypeError, ValueError, RecursionError):
        fields = json.loads(json.dumps({key: value for key, value in state.items() if key != "check"}, default=dict))
        is_whole = state["check"] == digest(fields) and fields["order"] == ORDER_VERSION
        if is_whole and isinstance(fields["fingerprint"], dict) and fields.keys() >= {"epoch", "position", "rank"}:
            return {**fields, "check": state["check"]}
    raise StateError("the state is damaged: it is not what state_dict() returned")


def _check_same_stream(saved: Mapping[str, Any], current: Mapping[str, Any], then: str, now: str) -> None:
    # The first states had no layout. Where the chains differ in words, their layouts have nothing to add.
    keys = [key for key in _DIFFERENCES if key in saved and key in current]
    keys = [key for key in keys if key != "layout" or saved["chain"] == current["chain"]]
    if differences := [key for key in keys if saved[key] != current[key]]:
        listed = "; ".join(f"{_DIFFERENCES[key]}: {saved[key]} {then}, {current[key]} {now}" for key in differences)
        raise StateError(f"the state is from another stream. What differs is {listed}")


def _shortened(fingerprint: Mapping[str, Any]) -> dict[str, Any]:
    return {key: digest(value) if len(str(value)) > _LONGEST_VALUE else value for key, value in fingerprint.items()}
