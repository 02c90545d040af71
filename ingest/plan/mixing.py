"""Which source each position of a mix draws from."""

import bisect
import functools
import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ingest.plan.hashing import Purpose, derive, permutation
from ingest.plan.positions import ENDLESS, Positions, Wanted, as_array, below

STRETCH = 1 << 16


class Mixture:
    """Each stretch of about `STRETCH` positions holds the sources in proportion, in an order given by hash.

    So any position is found without going through those before it.
    """

    def __init__(self, weights: Sequence[float], seed: int) -> None:
        total = sum(map(Fraction, weights))
        self._quotas = [Fraction(weight) / total * STRETCH for weight in weights]
        self._key = derive(0, seed, Purpose.MIX)
        self._stretch = functools.lru_cache(16)(self._make_stretch)

    def size(self, sizes: Sequence[int]) -> int:
        """The first position whose source has run out."""
        ends = [self._position(source, size) for source, size in enumerate(sizes) if size < ENDLESS]
        return min(ends, default=ENDLESS)

    def draws(self, positions: Positions) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For those of `positions` in the first one's stretch: their sources, and their positions in them."""
        start, sources, numbers = self._stretch(self._stretch_at(int(positions[0])))
        within = as_array(below(positions, start + len(sources))) - start
        return sources[within], numbers[within]

    def wanted_of(self, source: int, wanted: Wanted) -> Wanted:
        """What one source must give for the `wanted` positions of the mix."""

        latest: tuple[int, NDArray[np.int64]] = 0, np.arange(0)

        def next_positions(start: int) -> Positions:
            nonlocal latest
            # An answer takes a look at a whole stretch, and a small source asks many times within one.
            asked, own = latest
            if len(own) and asked <= start <= own[-1]:
                return own[own.searchsorted(start) :]
            position = self._position(source, start)
            while position < ENDLESS and len(positions := wanted(position)):
                sources, numbers = self.draws(positions)
                if len(own := numbers[sources == source]):
                    latest = start, own
                    return own
                position = int(positions[len(sources) - 1]) + 1
            return range(0)

        return next_positions

    def _drawn_before(self, stretch: int) -> list[int]:
        return [math.floor(quota * stretch) for quota in self._quotas]

    def _stretch_at(self, position: int) -> int:
        near = range(position // STRETCH, position // STRETCH + len(self._quotas) // STRETCH + 3)
        return near[bisect.bisect_right(near, position, key=lambda stretch: sum(self._drawn_before(stretch))) - 1]

    def _position(self, source: int, number: int) -> int:
        if not self._quotas[source] or (number + 1) / self._quotas[source] * STRETCH >= ENDLESS // 2:
            return ENDLESS
        start, sources, numbers = self._stretch(math.ceil((number + 1) / self._quotas[source]) - 1)
        return start + int(np.flatnonzero((sources == source) & (numbers == number))[0])

    def _make_stretch(self, stretch: int) -> tuple[int, NDArray[np.int64], NDArray[np.int64]]:
        before, after = self._drawn_before(stretch), self._drawn_before(stretch + 1)
        sources = np.repeat(np.arange(len(before)), np.subtract(after, before))
        sources = sources[permutation(derive(self._key, stretch), len(sources))]
        numbers = np.empty_like(sources)
        for source, (first, stop) in enumerate(zip(before, after, strict=True)):
            numbers[sources == source] = np.arange(first, stop)
        return sum(before), sources, numbers
