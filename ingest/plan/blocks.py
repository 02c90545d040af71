"""Blocks: the runs of rows that are shuffled, and loaded, as wholes."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Blocks:
    """The blocks of all files, numbered in file order."""

    first_of_file: NDArray[np.int64]
    """Each file's first block, and then the number of blocks."""
    rows: NDArray[np.uint32]
    sizes: NDArray[np.uint32]
    """What each block counts for in a shuffle's buffer, in bytes. It is at least 1."""
    is_sequential: NDArray[np.bool_]
    """For each file, whether it can only be read from its start."""

    @classmethod
    def of_byte_ranges(
        cls, block_bytes: int, file_bytes: NDArray[np.int64], rows: NDArray[np.uint32], is_sequential: NDArray[np.bool_]
    ) -> "Blocks":
        """Blocks that each hold the records which start in one range of a file's uncompressed bytes."""
        first_of_file = np.concatenate([[0], np.cumsum(-(-file_bytes // block_bytes))])
        sizes, has_blocks = np.full(first_of_file[-1], block_bytes, np.uint32), file_bytes > 0
        sizes[first_of_file[1:][has_blocks] - 1] = (file_bytes[has_blocks] - 1) % block_bytes + 1
        return cls(first_of_file, rows, sizes, is_sequential)

    @functools.cached_property
    def _first_row_of_file(self) -> NDArray[np.int64]:
        return np.concatenate([[0], np.cumsum(sums(self.rows, self.first_of_file))])

    @property
    def total_rows(self) -> int:
        return int(self._first_row_of_file[-1])

    def files_of(self, blocks: NDArray[np.integer]) -> NDArray[np.int64]:
        return np.searchsorted(self.first_of_file, blocks, "right") - 1

    def find_row(self, row: int) -> tuple[int, int]:
        """The block that holds a row, counted in file order, and the row's number within it."""
        file = int(np.searchsorted(self._first_row_of_file, row, "right")) - 1
        first, row = int(self.first_of_file[file]), row - int(self._first_row_of_file[file])
        ends = np.cumsum(self.rows[first : self.first_of_file[file + 1]], dtype=np.int64)
        index = int(np.searchsorted(ends, row, "right"))
        return first + index, row - (int(ends[index - 1]) if index else 0)


def sums(values: NDArray[Any], bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """The sum of `values` between each two neighbouring bounds."""
    return np.diff(totals_before(values)[bounds])


def totals_before(values: NDArray[Any]) -> NDArray[np.int64]:
    """The sum of the values before each, and then of all."""
    totals = np.zeros(len(values) + 1, np.int64)
    totals[1:] = values
    return np.cumsum(totals, out=totals)
