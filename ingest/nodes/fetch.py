"""Helpers for `Node.fetch`, which reads single elements again by their places."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.errors import StateError
from ingest.plan.places import Place
from ingest.runtime.chunk import concatenated
from ingest.schema.views import taken

Fetched = list[pa.RecordBatch]
"""Elements in order: one record batch for each after `batch`, and before it a single one with all the rows."""


def not_found() -> StateError:
    return StateError(
        "a row that was waiting when the state was saved did not come out the same way again. The data must not "
        "change, and functions must be deterministic: draw random numbers from their rng parameter"
    )


def source_still_needed(what: str) -> StateError:
    return StateError(
        f"the state was saved in the middle of {what} that also holds rows of a source which is no longer in the mix, "
        "and the other rows cannot be resumed without them. Keep that source, with a weight of 0"
    )


def picked(fetched: Fetched, numbers: Iterable[int], batched: bool) -> Fetched:
    if batched:
        return [fetched[number] for number in numbers]
    return [taken(concatenated([rows for rows in fetched if rows.num_rows]), np.fromiter(numbers, np.int64))]


def fetch_by_head(places: Sequence[Place], fetch: Callable[[Any, list[Place]], Fetched], batched: bool) -> Fetched:
    """Calls `fetch` for each first part that the places have, with the rest of those places."""
    groups: dict[Hashable, list[int]] = {}
    for number, place in enumerate(places):
        groups.setdefault(place[0], []).append(number)
    fetched = [rows for head, numbers in groups.items() for rows in fetch(head, [places[n][1:] for n in numbers])]
    return picked(fetched, np.argsort([number for numbers in groups.values() for number in numbers]), batched)
