"""Which source each position of a mix draws from."""

import bisect
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from ingest.plan.hashing import Purpose, derive, permutation
from ingest.plan.positions import ENDLESS, Positions, Wanted, as_array, below

STRETCH = 1 << 16
_KEPT_STRETCHES = 15


class Turns(ABC):
    """Whose turn it is at each position. Positions come in stretches that each hold the sources in proportion, so any
    position is found without going through those before it."""

    def __init__(self, weights: Sequence[float], stretch: int) -> None:
        total = sum(map(Fraction, weights))
        self.shares = [float(Fraction(weight) / total) for weight in weights]
        self._quotas, self._length = [Fraction(weight) / total * stretch for weight in weights], stretch
        self._stretches: dict[int, tuple[int, NDArray[np.int64], NDArray[np.int64]]] = {}

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def _arranged(self, stretch: int, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        """The source at each position of a stretch, in which each source has that many."""

    def drawn_before(self, position: int) -> list[int]:
        """How many of the positions before this one each source has."""
        start, sources, _ = self._stretch(stretch := self._stretch_at(position))
        return (self._drawn_before(stretch) + np.bincount(sources[: position - start], None, len(self.shares))).tolist()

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
        near = range(first := position // self._length, first + len(self._quotas) // self._length + 3)
        return near[bisect.bisect_right(near, position, key=lambda stretch: sum(self._drawn_before(stretch))) - 1]

    def _position(self, source: int, number: int) -> int:
        if not self._quotas[source] or (number + 1) / self._quotas[source] * self._length >= ENDLESS // 2:
            return ENDLESS
        start, sources, numbers = self._stretch(math.ceil((number + 1) / self._quotas[source]) - 1)
        return start + int(np.flatnonzero((sources == source) & (numbers == number))[0])

    def _stretch(self, stretch: int) -> tuple[int, NDArray[np.int64], NDArray[np.int64]]:
        """A stretch's first position, and for each of its positions the source and the position in that."""
        if (found := self._stretches.get(stretch)) is None:
            found = self._make_stretch(stretch)
            # Several threads ask, so the dict is replaced, not changed.
            self._stretches = dict([*list(self._stretches.items())[-_KEPT_STRETCHES:], (stretch, found)])
        return found

    def _make_stretch(self, stretch: int) -> tuple[int, NDArray[np.int64], NDArray[np.int64]]:
        before, after = self._drawn_before(stretch), self._drawn_before(stretch + 1)
        sources = self._arranged(stretch, np.subtract(after, before))
        numbers = np.empty_like(sources)
        for source, (first, stop) in enumerate(zip(before, after, strict=True)):
            numbers[sources == source] = np.arange(first, stop)
        return sum(before), sources, numbers


class Mixture(Turns):
    """Turns by weight, in an order given by hash."""

    def __init__(self, weights: Sequence[float], seed: int) -> None:
        super().__init__(weights, STRETCH)
        self._weights, self._seed = list(map(float, weights)), seed

    def describe(self) -> str:
        return f"{self._weights}, seed={self._seed}"

    def _arranged(self, stretch: int, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        sources = np.repeat(np.arange(len(counts)), counts)
        return sources[permutation(derive(0, self._seed, Purpose.MIX, stretch), len(sources))]


class Pattern(Turns):
    """Turns in a fixed pattern, over and over."""

    def __init__(self, pattern: Sequence[int], sources: int) -> None:
        self._pattern, self._repeats = list(pattern), -(-STRETCH // len(pattern))
        super().__init__(np.bincount(pattern, minlength=sources).tolist(), self._repeats * len(pattern))

    def describe(self) -> str:
        return f"pattern={self._pattern}"

    def _arranged(self, stretch: int, counts: NDArray[np.int64]) -> NDArray[np.int64]:
        return np.tile(self._pattern, self._repeats)
