"""Cutting row groups into blocks. This is part of order version 1, and docs/parquet.md states it."""

from typing import NamedTuple

import numpy as np

from ingest.formats.parquet.footer import Footer
from ingest.plan import blocks

_LARGEST_OVER_SMALLEST_BLOCK = 8
_USUAL_PAGE = 1 << 20
_USUAL_ROWS_IN_PAGE = 20_000
_MOST_BLOCKS_IN_GROUP = 1 << 16


class RowGroup(NamedTuple):
    rows: int
    size: int
    """About how much memory all its columns take, once they are decoded."""
    block_rows: int
    """The rows of each of its blocks but the last, which has the rest."""


def row_groups(footer: Footer) -> list[RowGroup]:
    sizes, pages = footer.of_chunks("decoded_size"), footer.of_chunks("data_pages")
    page_sizes = np.where(pages > 0, sizes // pages.clip(1), sizes.clip(max=_USUAL_PAGE))
    groups = []
    for rows, size, one_page_of_each in zip(
        footer.rows, sizes.sum(1).tolist(), page_sizes.sum(1).tolist(), strict=True
    ):
        size = max(size, rows)
        groups.append(RowGroup(rows, size, block_rows(rows, size, one_page_of_each)))
    return groups


def block_rows(rows: int, size: int, one_page_of_each: int) -> int:
    """Reading any row costs a page of each column, so a block that is smaller than those would not be cheaper."""
    smallest = blocks.BLOCK_BYTES
    block_bytes = min(max(one_page_of_each, smallest), _LARGEST_OVER_SMALLEST_BLOCK * smallest)
    return _aligned(max(block_bytes * rows // size, -(-rows // _MOST_BLOCKS_IN_GROUP)))


def _aligned(rows: int) -> int:
    """The nearest number of rows at which pages tend to end, so that a block seldom needs a part of one.

    The common writers end a page after 20,000 rows at most, and else after a number of batches of 1,024.
    """
    if rows >= _USUAL_ROWS_IN_PAGE * 3 // 4:
        return (rows + _USUAL_ROWS_IN_PAGE // 2) // _USUAL_ROWS_IN_PAGE * _USUAL_ROWS_IN_PAGE
    return 1 << (rows * 4 // 3).bit_length() - 1
