"""Sets of positions in an epoch, which may be endless."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

ENDLESS = 2**62
"""Stands for the size of a stream that never ends, or whose end is not known yet."""

Positions = range | NDArray[np.int64]
"""Some positions, ascending."""

Wanted = Callable[[int], Positions]
"""A set of positions: given a start, the next of them from there on, as many as is handy, or none at their end."""


def all_from(first: int) -> Wanted:
    return lambda start: range(max(start, first), ENDLESS)


def only(positions: NDArray[np.int64]) -> Wanted:
    return lambda start: positions[positions.searchsorted(start) :]


def listed(wanted: Wanted, span: range) -> NDArray[np.int64]:
    """All of `wanted` that lie in `span`."""
    found, start = [np.arange(0)], span.start
    while len(positions := below(wanted(start), span.stop)):
        found.append(as_array(positions))
        start = int(positions[-1]) + 1
    return np.concatenate(found)


def first_of(wanted: Wanted, start: int, count: int) -> Positions:
    """The first `count` of `wanted` from `start` on."""
    positions = wanted(start)[:count]
    parts = [positions]
    while count := count - len(parts[-1]):
        parts.append(wanted(int(parts[-1][-1]) + 1)[:count])
    return positions if len(parts) == 1 else np.concatenate(list(map(as_array, parts)))


def below(positions: Positions, stop: int) -> Positions:
    if isinstance(positions, range):
        return range(positions.start, min(positions.stop, stop), positions.step)
    return positions[: np.searchsorted(positions, stop)]


def shifted(positions: Positions, by: int) -> Positions:
    if isinstance(positions, range):
        return range(positions.start + by, positions.stop + by, positions.step)
    return positions + by


def as_array(positions: Positions) -> NDArray[np.int64]:
    return np.arange(positions.start, positions.stop, positions.step) if isinstance(positions, range) else positions


def moved(wanted: Wanted, source: range, destination: int) -> Wanted:
    """Those of `wanted` that lie in `source`, renumbered so that `source` starts at `destination`."""
    by = destination - source.start
    return lambda start: shifted(below(wanted(max(start - by, source.start)), source.stop), by)


def part(span: range, start: int, stop: int) -> range:
    """`span[start:stop]`, where an endless span stays endless."""
    return range(min(span.start + start, span.stop), min(span.start + stop, span.stop))
