"""Fetching from other nodes only those rows of their pieces that a task reads.

Ray moves an object whole, and a task of a shuffled window reads a few rows of every piece. So an actor on each of
the other nodes, the *lender*, copies those rows out. Actors ask one another, and the driver only says whom to ask.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import ray
from numpy.typing import NDArray
from ray.exceptions import RayError

from ingest.engine.protocol import Divisible, WholePiecesNeeded


@dataclass(frozen=True, slots=True)
class Elsewhere:
    """Stands in a task's arguments for a piece that is on another node."""

    key: int
    rows: int
    lender: str
    """The actor's name."""


def with_parts(task: Callable[..., Any], args: Sequence[Any], picks_of: Callable[..., Any]) -> Callable[[], Any]:
    """Fetch what the task reads of the pieces that are `Elsewhere`, and return its call."""
    count = next(number for number, arg in enumerate(args) if isinstance(arg, Elsewhere | Divisible))
    others, pieces = args[:count], args[count:]
    picks = picks_of(*others)
    order = np.argsort(picks)
    firsts = list(itertools.accumulate((piece.rows for piece in pieces), initial=0))
    bounds = itertools.pairwise(np.searchsorted(picks, firsts, sorter=order).tolist())

    wanted: dict[str, dict[int, NDArray[Any]]] = {}
    used, renumbered, rows_before = [], np.empty_like(picks), 0
    for piece, first, (start, stop) in zip(pieces, firsts, bounds, strict=False):
        if start == stop:
            continue
        rows, size = picks[order[start:stop]] - first, piece.rows
        if isinstance(piece, Elsewhere):
            wanted.setdefault(piece.lender, {})[piece.key] = rows.astype(np.min_scalar_type(size))
            rows, size = np.arange(len(rows)), len(rows)
        renumbered[order[start:stop]] = rows_before + rows
        rows_before += size
        used.append(piece)

    parts = _fetch(wanted)
    used = [parts[piece.key] if isinstance(piece, Elsewhere) else piece for piece in used]
    return functools.partial(task, *others, *used, picks=renumbered)


def _fetch(wanted: dict[str, dict[int, NDArray[Any]]]) -> dict[int, Divisible]:
    try:
        replies = ray.get([_actor_named(lender).lend.remote(rows) for lender, rows in wanted.items()])
    except (RayError, ValueError) as error:
        # The lender is gone. If its node is too, the driver notices when it sends the pieces, and loads them again.
        raise WholePiecesNeeded from error
    return {key: part for reply in replies for key, part in reply.load().items()}


@functools.lru_cache(256)
def _actor_named(name: str) -> Any:
    return ray.get_actor(name)
