"""A shuffled epoch: blocks are permuted and cut into windows, and each window's rows are permuted."""

import heapq
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ingest.plan.blocks import Blocks, totals_before
from ingest.plan.hashing import Purpose, derive, permutation

OPEN_FILES = 32
"""How many compressed files a shuffle reads from at a time."""

_MOST_BLOCKS_IN_FILE_ORDER = 256


@dataclass(frozen=True)
class Shuffle:
    seed: int
    buffer: int


@dataclass(frozen=True)
class WindowPlan:
    blocks: NDArray[np.int64]
    """In file order, which is also how the window's rows are numbered before they are permuted."""
    positions: range
    unused: int = 0
    """Rows at the start of the first block that the stream does not select."""
    key: int | None = None
    """Permutes the rows, if they are shuffled."""


@dataclass(frozen=True)
class Epoch:
    """The order of the blocks, and where the windows are cut. A window's own plan is made when it is needed."""

    key: int
    order: NDArray[np.uint32]
    first_in_order: NDArray[np.int64]
    """Where each window starts in `order`, and then its end."""
    first_position: NDArray[np.int64]
    first_block: int
    unused: int

    def window_at(self, position: int) -> WindowPlan:
        index = int(np.searchsorted(self.first_position, position, "right")) - 1
        blocks = np.sort(self.order[self.first_in_order[index] : self.first_in_order[index + 1]]).astype(np.int64)
        positions = range(self.first_position[index], self.first_position[index + 1])
        unused = self.unused if blocks[0] == self.first_block else 0
        return WindowPlan(blocks, positions, unused, derive(self.key, Purpose.ROWS, index))


def window_in_file_order(blocks: Blocks, position: int, most_bytes: int) -> WindowPlan:
    """The block that holds `position`, and as many of the following ones as fit. No order depends on how many."""
    first, within = blocks.find_row(position)
    ends = np.cumsum(blocks.sizes[first : first + _MOST_BLOCKS_IN_FILE_ORDER])
    stop, start = first + max(int(np.searchsorted(ends, most_bytes, "right")), 1), position - within
    return WindowPlan(np.arange(first, stop), range(start, start + int(blocks.rows[first:stop].sum())))


def narrowed(plan: WindowPlan, blocks: Blocks, positions: NDArray[np.int64]) -> tuple[WindowPlan, NDArray[np.int64]]:
    """A shuffled window with only the blocks that hold `positions`, and a permutation that is right for those."""
    assert plan.key is not None
    wanted = positions - plan.positions.start
    rows = permutation(plan.key, len(plan.positions))[wanted] + plan.unused
    first_rows = totals_before(blocks.rows[plan.blocks])
    holders = first_rows.searchsorted(rows, "right") - 1
    needed, holder_among_needed = np.unique(holders, return_inverse=True)
    picks = np.zeros(len(plan.positions), np.int64)
    picks[wanted] = rows - first_rows[holders] + totals_before(blocks.rows[plan.blocks[needed]])[holder_among_needed]
    return WindowPlan(plan.blocks[needed], plan.positions), picks


def plan_epoch(blocks: Blocks, rows: range, key: int, buffer: int) -> Epoch:
    """The order of `rows`, which are counted in file order and must be one or more."""
    (first, unused), (last, last_row) = blocks.find_row(rows[0]), blocks.find_row(rows[-1])
    order, bounds = plan_windows(blocks, range(first, last + 1), key, buffer)
    counts = blocks.rows[order]
    counts[order == last] = last_row + 1
    counts[order == first] -= np.uint32(unused)
    return Epoch(key, order, bounds, totals_before(counts)[bounds], first, unused)


def plan_windows(blocks: Blocks, used: range, key: int, buffer: int) -> tuple[NDArray[np.uint32], NDArray[np.int64]]:
    """The order of the `used` blocks, and where each window starts in it. Their rows need not be known."""
    order = permutation(derive(key, Purpose.BLOCKS), len(used)).astype(np.uint32)
    order += np.uint32(used.start)
    if blocks.is_sequential.any():
        _keep_sequential_files_in_order(order, blocks, used, derive(key, Purpose.FILES))
    return order, _window_bounds(blocks.sizes[order], buffer)


def _keep_sequential_files_in_order(order: NDArray[np.uint32], blocks: Blocks, used: range, key: int) -> None:
    """Deal the files into lanes, and refill the places that a lane's blocks drew with those blocks in order."""
    edges = blocks.first_of_file.clip(used.start, used.stop)
    files = np.flatnonzero(blocks.is_sequential & (np.diff(edges) > 0))
    files = files[permutation(key, len(files))]
    lanes: list[list[NDArray[np.uint32]]] = [[] for _ in range(OPEN_FILES)]
    lane_of_block = np.full(used.stop, OPEN_FILES, np.uint8)
    lengths = [(0, lane) for lane in range(OPEN_FILES)]
    for start, stop in zip(edges[files].tolist(), edges[files + 1].tolist(), strict=True):
        length, lane = lengths[0]
        heapq.heapreplace(lengths, (length + stop - start, lane))
        lanes[lane].append(np.arange(start, stop, dtype=np.uint32))
        lane_of_block[start:stop] = lane
    drawn = lane_of_block[order]
    for lane, runs in enumerate(lanes):
        if runs:
            order[np.flatnonzero(drawn == lane)] = np.concatenate(runs)


def _window_bounds(sizes: NDArray[np.uint32], buffer: int) -> NDArray[np.int64]:
    """The fewest windows of equal size that fit `buffer`. A block belongs where its first byte falls."""
    starts = totals_before(sizes)
    total = int(starts[-1])
    count = min(-(-total // buffer), len(sizes))
    return np.searchsorted(starts, [-(-window * total // count) for window in range(count + 1)])
