"""Reading byte ranges of one file with few requests."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ingest import storage


def fetch(file: storage.File, start: int, stop: int) -> NDArray[np.uint8]:
    data = np.empty(stop - start, np.uint8)
    storage.read_ranges([(file, start, data)])
    return data


def fetch_into(out: NDArray[np.uint8], file: storage.File, ranges: Iterable[tuple[int, int, int]]) -> None:
    """Each range is its start and stop in the file, and its place in `out`. Neighbours in both share a request."""
    joined: list[list[int]] = []
    for start, stop, place in ranges:
        if joined and joined[-1][1] == start and joined[-1][2] + start - joined[-1][0] == place:
            joined[-1][1] = stop
        else:
            joined.append([start, stop, place])
    storage.read_ranges([(file, start, out[place : place + stop - start]) for start, stop, place in joined])
