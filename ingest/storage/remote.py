"""What the stores that are reached by requests have in common."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from ingest.storage.backend import Entry, Range

# One connection to an object store carries less than a core can parse, so a long range is split between several.
_LONGEST_REQUEST = 4 << 20


class Remote(ABC):
    def begin_reads(self, path: str, listed: Entry, ranges: Sequence[Range]) -> list[Callable[[], None]]:
        requests: list[Callable[[], None]] = []
        for offset, out in ranges:
            step = -(-len(out) // max(round(len(out) / _LONGEST_REQUEST), 1))
            for at in range(0, len(out), step):
                requests.append(functools.partial(self.read_into, path, listed, offset + at, out[at : at + step]))
        return requests

    @abstractmethod
    def read_into(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8]) -> None:
        """Fill `out`. Raise `Changed` if the file is no longer as it was `listed`."""
