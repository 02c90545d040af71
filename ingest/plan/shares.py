"""Which positions each rank gets, also after the number of ranks has changed."""

import bisect
import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from ingest.plan.positions import ENDLESS

History = Sequence[Sequence[int]]
"""For each stage of an epoch: its number of ranks, and the positions that each of them took."""


@dataclass(frozen=True)
class Shard:
    rank: int
    world_size: int
    remainder: str
    """What becomes of the positions that do not divide among the ranks: "drop", "keep" or "pad"."""
    strided: bool
    origin: str = "arguments"
    """Where the rank is from: "arguments", "environment", or "group" if it is to be looked up."""

    @property
    def keeps_remainder(self) -> bool:
        """Whether every position goes to some rank."""
        return self.remainder != "drop"

    @property
    def keeps_steps_equal(self) -> bool:
        return self.remainder != "keep"


class Remaining:
    """The positions that no rank has taken, numbered from 0 without gaps."""

    def __init__(self, runs: Sequence[range]) -> None:
        self._runs = [run for run in runs if run]
        self._firsts = list(itertools.accumulate(map(len, self._runs), initial=0))
        self.size = self._firsts[-1]

    def count_below(self, position: int) -> int:
        index = bisect.bisect_right(self._runs, position, key=lambda run: run.start) - 1
        return (
            self._firsts[index] + min(position - self._runs[index].start, len(self._runs[index])) if index >= 0 else 0
        )

    def first_run(self, numbers: range) -> range:
        """The positions of `numbers`, up to the first gap."""
        if not numbers or numbers.start >= self.size:
            return range(0)
        index = bisect.bisect_right(self._firsts, numbers.start) - 1
        return self._runs[index][
            numbers.start - self._firsts[index] : numbers.stop - self._firsts[index] : numbers.step
        ]

    def only(self, kept: Sequence[range]) -> "Remaining":
        runs = []
        for numbers in kept:
            while run := self.first_run(numbers):
                runs.append(run)
                numbers = numbers[len(run) :]
        return Remaining(runs)


class Share:
    """One rank's positions, as a `Wanted`.

    What remains is dealt in rounds, in which each rank gets `hand` positions in a row. A strided hand is one
    position. A contiguous one is the whole share or, in an endless stream, a rank's part of one `period`.
    """

    def __init__(self, size: int, period: int, shard: Shard, earlier: History = (), taken: int = 0) -> None:
        self._shard, self._period, self._is_endless = shard, period, size >= ENDLESS
        self._remaining = Remaining([range(size)])
        for world_size, each_took in earlier:
            self._remaining = self._after(world_size, each_took)
        each, left_over = divmod(self._remaining.size, shard.world_size)
        extra = left_over if shard.keeps_remainder else 0
        self.size = ENDLESS if self._is_endless else each + (shard.rank < extra)
        self.copies = int(shard.remainder == "pad" and not self._is_endless and 0 < extra <= shard.rank)
        """How many copies of a row would make this share as long as the longest."""
        self._hand = self._hand_size(shard.world_size)
        self._offset = shard.rank * self._hand
        if not shard.strided and not self._is_endless:
            self._hand, self._offset = max(self.size, 1), shard.rank * each + min(shard.rank, extra)
        self._taken = taken

    def __call__(self, start: int) -> range:
        hand, one_round = self._hand, self._hand * self._shard.world_size
        rounds, within = divmod(max(self._remaining.count_below(start) - self._offset, 0), one_round)
        first = max(rounds * hand + min(within, hand), self._taken)
        if first >= self.size:
            return range(0)
        rounds, within = divmod(first, hand)
        number = self._offset + rounds * one_round + within
        if hand == 1 or self._shard.world_size == 1:
            step = one_round // hand
            return self._remaining.first_run(range(number, min(number + (self.size - first) * step, ENDLESS), step))
        return self._remaining.first_run(range(number, number + hand - within))

    def _hand_size(self, world_size: int) -> int:
        if self._shard.strided:
            return 1
        return max((self._period if self._is_endless else self._remaining.size) // world_size, 1)

    def _after(self, world_size: int, each_took: int) -> Remaining:
        if self._shard.keeps_remainder and not self._shard.strided and not self._is_endless:
            each, extra = divmod(self._remaining.size, world_size)
            bounds = itertools.pairwise(rank * each + min(rank, extra) for rank in range(world_size + 1))
            return self._remaining.only([range(start + each_took, stop) for start, stop in bounds])
        hand = self._hand_size(world_size)
        rounds, within = divmod(each_took, hand)
        start = rounds * hand * world_size
        begun = world_size if within else 0
        kept = [range(start + rank * hand + within, start + (rank + 1) * hand) for rank in range(begun)]
        return self._remaining.only([*kept, range(start + begun * hand, ENDLESS)])
