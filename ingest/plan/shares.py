"""Which positions each rank gets, also after the number of ranks has changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ingest.plan.positions import ENDLESS, Positions

Stage = Sequence[int] | Mapping[str, Sequence[int]]
"""A stretch of an epoch on one number of ranks. It is `[ranks, positions that each took]` or, where the ranks advanced
unevenly, `{"taken": [positions that rank 0 took, positions that rank 1 took, ...]}`."""

History = Sequence[Stage]

_MOST_SCATTERED = 1 << 14


@dataclass(frozen=True)
class Shard:
    rank: int
    world_size: int
    remainder: str
    """What becomes of the positions that do not divide among the ranks: "drop", "keep" or "pad"."""
    strided: bool
    awaits_group: bool = False
    """Neither arguments nor variables gave a rank, so it is looked up for each pass."""
    is_from_environment: bool = field(default=False, compare=False)

    @property
    def is_fixed(self) -> bool:
        """Whether the rank was passed as arguments, which no process group overrides."""
        return not (self.awaits_group or self.is_from_environment)

    @property
    def keeps_remainder(self) -> bool:
        """Whether every position goes to some rank."""
        return self.remainder != "drop"

    @property
    def keeps_steps_equal(self) -> bool:
        return self.remainder != "keep"


class Remaining:
    """The positions that no rank has taken, numbered from 0 without gaps. They are kept as ascending runs."""

    def __init__(self, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> None:
        is_filled = starts < stops
        self._starts, self._stops = starts[is_filled], stops[is_filled]
        self._firsts = np.concatenate([[0], np.cumsum(self._stops - self._starts)])
        self.size = int(self._firsts[-1])

    def count_below(self, position: int) -> int:
        run = int(self._starts.searchsorted(position, "right")) - 1
        return int(self._firsts[run] + (min(position, self._stops[run]) - self._starts[run])) if run >= 0 else 0

    def first_positions(self, numbers: range) -> Positions:
        """The positions of `numbers` up to the first gap or, where gaps are frequent, the first few thousand."""
        if not (numbers := range(numbers.start, min(numbers.stop, self.size), numbers.step)):
            return range(0)
        run = int(self._firsts.searchsorted(numbers.start, "right")) - 1
        shift = int(self._starts[run] - self._firsts[run])
        positions = range(numbers.start + shift, min(numbers.stop + shift, int(self._stops[run])), numbers.step)
        if len(positions) >= min(len(numbers), _MOST_SCATTERED):
            return positions
        some = numbers[:_MOST_SCATTERED]
        return self._positions(np.arange(some.start, some.stop, some.step))

    def only(self, starts: NDArray[np.int64], stops: NDArray[np.int64]) -> "Remaining":
        """What is left if only these ascending runs of numbers remain."""
        starts, stops = starts.clip(max=self.size), stops.clip(max=self.size)
        edges = np.unique(np.concatenate([starts, stops, self._firsts]))
        is_kept = starts.searchsorted(edges[:-1], "right") > stops.searchsorted(edges[:-1], "right")
        first = self._positions(edges[:-1][is_kept])
        return Remaining(first, first + np.diff(edges)[is_kept])

    def _positions(self, numbers: NDArray[np.int64]) -> NDArray[np.int64]:
        runs = self._firsts.searchsorted(numbers, "right") - 1
        return numbers + (self._starts[runs] - self._firsts[runs])


class Share:
    """One rank's positions, as a `Wanted`.

    What remains is dealt in rounds. In a round of n steps each rank in turn gets n positions in a row, its *hand*. A
    strided hand is one position. A contiguous one is the whole share or, in an endless stream, a rank's part of one
    `period`. With `by_pass`, no round reaches across the end of a period, so a pass is used up before the next begins.
    """

    def __init__(
        self, size: int, period: int, shard: Shard, earlier: History = (), taken: int = 0, by_pass: bool = False
    ) -> None:
        self._shard, self._period, self._is_endless = shard, max(period, 1), size >= ENDLESS
        self._by_pass = by_pass and period < size and not shard.strided
        self._is_one_round = not (shard.strided or self._is_endless or self._by_pass)
        self._remaining = Remaining(np.array([0]), np.array([size]))
        for stage in earlier:
            self._remaining = self._after(stage["taken"] if isinstance(stage, Mapping) else [stage[1]] * stage[0])
        each, left_over = divmod(self._remaining.size, shard.world_size)
        extra = left_over if shard.keeps_remainder else 0
        self.size = ENDLESS if self._is_endless else each + (shard.rank < extra)
        self.copies = int(shard.remainder == "pad" and not self._is_endless and 0 < extra <= shard.rank)
        """How many copies of a row would make this share as long as the longest."""
        self._offset, self._taken = shard.rank * each + min(shard.rank, extra), taken

    def __call__(self, start: int) -> Positions:
        rank, world_size, number = self._shard.rank, self._shard.world_size, self._remaining.count_below(start)
        if self._is_one_round:
            return self._remaining.first_positions(
                range(max(number, self._offset + self._taken), self._offset + self.size)
            )
        steps = self._round(number // world_size, world_size)
        within = number - steps.start * world_size - rank * len(steps)
        step = max(steps.start + min(max(within, 0), len(steps)), self._taken)
        if step >= self.size:
            return range(0)
        steps = self._round(step, world_size)
        number = steps.start * world_size + rank * len(steps) + step - steps.start
        if world_size == 1 or (len(steps) == 1 and not self._by_pass):
            stop = min(number + (self.size - step) * world_size, ENDLESS)
            return self._remaining.first_positions(range(number, stop, world_size))
        return self._remaining.first_positions(range(number, number + steps.stop - step))

    def _round(self, step: int, world_size: int) -> range:
        """The steps of the round that holds `step`."""
        if not self._by_pass:
            hand = self._hand_size(world_size)
            return range(start := step // hand * hand, start + hand)
        if not len(found := self._remaining.first_positions(range(step * world_size, step * world_size + 1))):
            return range(step, step + 1)
        begins = int(found[0]) // self._period * self._period
        first, stop = self._remaining.count_below(begins), self._remaining.count_below(begins + self._period)
        # The few positions that do not divide among the ranks share a step with the first ones of the next pass.
        steps = range(-(-first // world_size), stop // world_size)
        return steps if step in steps else range(step, step + 1)

    def _hand_size(self, world_size: int) -> int:
        return 1 if self._shard.strided else max(self._period // world_size, 1)

    def _after(self, each_took: Sequence[int]) -> Remaining:
        """What remains once each rank of a stage has taken so many positions."""
        world_size, size = len(each_took), self._remaining.size
        ranks, taken = np.arange(world_size), np.array(each_took).clip(max=size // world_size + 1)
        if self._is_one_round:
            each, left_over = divmod(size, world_size)
            extra = left_over if self._shard.keeps_remainder else 0
            edges = np.arange(world_size + 1) * each + np.minimum(np.arange(world_size + 1), extra)
            firsts, stops = edges[:-1], edges[1:]
            starts, end = np.minimum(firsts + taken, stops), int(edges[-1])
        else:
            rounds = self._round_edges(int(taken.min()), int(taken.max()), world_size)[:, None]
            hands = np.diff(rounds, axis=0)
            firsts = rounds[:-1] * world_size + ranks * hands
            starts, stops = (firsts + (taken - rounds[:-1]).clip(0, hands)).ravel(), (firsts + hands).ravel()
            end = int(rounds[-1, 0]) * world_size
        return self._remaining.only(np.append(starts, end), np.append(stops, max(size, end)))

    def _round_edges(self, first: int, last: int, world_size: int) -> NDArray[np.int64]:
        """The first step of each round that holds one of these steps, and then the end of the last."""
        edges = [self._round(first, world_size).start]
        if not self._by_pass:
            return np.arange(edges[0], self._round(last, world_size).stop + 1, self._hand_size(world_size))
        while edges[-1] <= last:
            edges.append(self._round(edges[-1], world_size).stop)
        return np.array(edges)
