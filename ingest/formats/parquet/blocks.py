"""Cutting row groups into blocks. This is part of order version 1, and docs/internals/order.md states it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest.formats.parquet.footer import Footer
from ingest.plan import blocks

_USUAL_PAGE = 1 << 20
_USUAL_ROWS_IN_PAGE = 20_000
_MOST_BLOCKS_IN_GROUP = 1 << 16
_USUAL_LARGEST_BLOCK, _LARGEST_BLOCK = 8, 64  # In units of the smallest.
BLOCKS_IN_HUGE_PAGE = 4
"""How many blocks a page is cut into where it is larger than the usual largest block."""


class RowGroup(NamedTuple):
    rows: int
    size: int
    """About how much memory all its columns take, once they are decoded."""
    block_rows: int
    """The rows of each of its blocks but the last, which has the rest."""


def row_groups(footer: Footer) -> list[RowGroup]:
    decoded, pages = footer.of_chunks("decoded_size"), footer.of_chunks("data_pages")

    def one_page_of_each(sizes: NDArray[np.int64]) -> list[int]:
        return np.where(pages > 0, sizes // pages.clip(1), sizes.clip(max=_USUAL_PAGE)).sum(1).tolist()

    page_sizes = one_page_of_each(decoded), one_page_of_each(footer.of_chunks("uncompressed_size"))
    groups = []
    for rows, size, decoded_pages, encoded_pages in zip(footer.rows, decoded.sum(1).tolist(), *page_sizes, strict=True):
        size = max(size, rows)
        groups.append(RowGroup(rows, size, block_rows(rows, size, decoded_pages, encoded_pages)))
    return groups


def block_rows(rows: int, size: int, decoded_pages: int, encoded_pages: int = 0) -> int:
    """The last two arguments are the size of one page of each column, as Arrow data and as it is encoded.

    Reading any row costs a page of each column, so a block that is smaller than those would not be cheaper. But a
    shuffle needs many blocks in a window. So large pages are cut into several blocks, though only into a few, since
    each block reads the whole page again.
    """
    smallest = blocks.BLOCK_BYTES
    usual = min(max(decoded_pages, smallest), _USUAL_LARGEST_BLOCK * smallest)
    block_bytes = max(usual, min(encoded_pages // BLOCKS_IN_HUGE_PAGE, _LARGEST_BLOCK * smallest))
    return _aligned(max(block_bytes * rows // size, -(-rows // _MOST_BLOCKS_IN_GROUP)))


def _aligned(rows: int) -> int:
    """The nearest number of rows at which pages tend to end, so that a block seldom needs a part of one.

    The common writers end a page after 20,000 rows at most, and else after a number of batches of 1,024.
    """
    if rows >= _USUAL_ROWS_IN_PAGE * 3 // 4:
        return (rows + _USUAL_ROWS_IN_PAGE // 2) // _USUAL_ROWS_IN_PAGE * _USUAL_ROWS_IN_PAGE
    return 1 << (rows * 4 // 3).bit_length() - 1
