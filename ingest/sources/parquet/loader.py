"""Planning the loads of a stream. Each decodes some blocks of the chosen columns."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.parquet.blocks import BLOCKS_IN_HUGE_PAGE
from ingest.formats.parquet.parser import ParquetParser
from ingest.formats.parquet.rows import PIECE_BYTES, ParquetPiece, RowRanges
from ingest.plan.blocks import Blocks
from ingest.plan.order import WindowPlan
from ingest.sources.parquet.catalog import Catalog
from ingest.sources.source import Load, Loader

_MOST_GROUPS_IN_LOAD = 64
# Of one row group, at most this much is decoded at once, and this much of any one column. Decoding a column takes
# a few times its size for a moment.
_MOST_BYTES_OF_GROUP = 48 << 20
_MOST_BYTES_OF_COLUMN = 5 << 20
# In file order, a row group is loaded whole if it takes no more than this many tasks may. Common writers' groups do.
_TASKS_IN_WHOLE_GROUP = 2.25


@dataclass
class ParquetLoader(Loader):
    """The blocks of one row group are loaded together where they can be, since they share its dictionaries."""

    files: Sequence[storage.File]
    catalog: Catalog
    parser: ParquetParser
    for_filter: ParquetParser | None
    """The parser of a filter's columns. They are decoded apart, so that damage to others cannot change what passes."""

    piece_bytes = PIECE_BYTES

    def __post_init__(self) -> None:
        # However few the columns, a piece's rows also take a position each while they are picked.
        self._share = max(self.catalog.share_of(self.parser.columns), 1 / 256)
        """The part of a block's size that is loaded."""
        largest = max((self.catalog.share_of([name]) for name in self.parser.columns), default=0)
        self._most_of_group = min(_MOST_BYTES_OF_GROUP / self._share, _MOST_BYTES_OF_COLUMN / max(largest, 1 / 256))
        """The most that is decoded of one row group at once, measured in the sizes of blocks with all their columns."""

    def window_in_file_order(self, blocks: Blocks, position: int, most_bytes: int) -> WindowPlan:
        """Whole row groups, unless they are very large. They need no table of pages, and no byte is fetched twice."""
        catalog, (first, within) = self.catalog, blocks.find_row(position)
        group = int(np.searchsorted(catalog.first_row, position, "right")) - 1
        sizes = np.cumsum(catalog.groups[group : group + _MOST_GROUPS_IN_LOAD, 1]) * self._share
        if sizes[0] <= _TASKS_IN_WHOLE_GROUP * most_bytes:
            count = max(int(np.searchsorted(sizes, min(self.piece_bytes, most_bytes), "right")), 1)
            stop = int(catalog.first_block[group + count])
        else:
            # It ends where a huge page does, which would otherwise be read again for the next window.
            count = int(min(most_bytes, _MOST_BYTES_OF_GROUP) / self._share / blocks.sizes[first])
            count = max(count, BLOCKS_IN_HUGE_PAGE)
            stop = first + count - (first + count - int(catalog.first_block[group])) % BLOCKS_IN_HUGE_PAGE
            stop = min(stop, int(catalog.first_block[group + 1]))
        start = position - within
        return WindowPlan(np.arange(first, stop), range(start, start + int(blocks.rows[first:stop].sum())))

    def loads(self, blocks: NDArray[np.int64], merged: int, is_shuffled: bool = False) -> Iterator[Load]:
        parts, size = list[RowRanges](), 0
        for part, part_size in self._by_row_group(blocks, self._most_of_group if is_shuffled else np.inf):
            is_full = (size + part_size) * self._share > merged * self.piece_bytes or len(parts) == _MOST_GROUPS_IN_LOAD
            if parts and is_full:
                yield self._load(parts, size, is_shuffled)
                parts, size = [], 0
            parts.append(part)
            size += part_size
        if parts:
            yield self._load(parts, size, is_shuffled)

    def _load(self, parts: list[RowRanges], size: int, is_shuffled: bool) -> Load:
        task = functools.partial(_load, [self.parser, *filter(None, [self.for_filter])], parts, size, is_shuffled)
        return Load(task, int(size * self._share), [part.file.url for part in parts], not parts[0].file.store.is_local)

    def _by_row_group(self, blocks: NDArray[np.int64], most_bytes: float) -> Iterator[tuple[RowRanges, int]]:
        """The rows of `blocks`, in parts of one row group and at most `most_bytes`, each with its size."""
        catalog, sizes = self.catalog, self.catalog.blocks.sizes[blocks].tolist()
        groups = np.searchsorted(catalog.first_block, blocks, "right") - 1
        within = (blocks - catalog.first_block[groups]).tolist()
        for group, members in itertools.groupby(zip(groups.tolist(), within, sizes, strict=True), lambda each: each[0]):
            (file, first_row), (rows, _, block_rows) = catalog.place_of(group), catalog.groups[group].tolist()
            group_in_file = group - int(catalog.first_group[file])
            part, size = RowRanges(self.files[file], group_in_file, first_row, [], catalog.damage.get(file)), 0
            for _, block, block_size in members:
                if part.rows and size + block_size > most_bytes:
                    yield part, size
                    part, size = part._replace(rows=[]), 0
                start = block * block_rows
                follows = part.rows and part.rows[-1].stop == start
                part.rows.append(range(part.rows.pop().start if follows else start, min(start + block_rows, rows)))
                size += block_size
            yield part, size


def _load(parsers: list[ParquetParser], parts: list[RowRanges], size: int, is_shuffled: bool) -> KeptOnWorker:
    piece = ParquetPiece(parts, size)
    for parser in parsers:
        parser.parse(piece, is_shuffled)
    return KeptOnWorker(piece)
