"""Planning the loads of a stream. Each decodes some blocks of the chosen columns."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.parquet.parser import ParquetParser
from ingest.formats.parquet.rows import ParquetPiece, Span
from ingest.plan.blocks import Blocks
from ingest.plan.order import WindowPlan, window_in_file_order
from ingest.sources.parquet.catalog import Catalog
from ingest.sources.source import Load, Loader

_MOST_BYTES_OF_ONE_GROUP = 48 << 20
_MOST_SPANS_IN_LOAD = 64
_WHOLE_GROUP_IN_TASKS = 2.25


@dataclass
class ParquetLoader(Loader):
    """The blocks of one row group are loaded together where they can be, since they share its dictionaries."""

    files: Sequence[storage.File]
    catalog: Catalog
    parser: ParquetParser

    piece_bytes = 8 << 20

    def __post_init__(self) -> None:
        # However few the columns, a piece's rows also take a position each while they are picked.
        self._share = max(self.catalog.share_of(self.parser.columns), 1 / 256)

    def window_in_file_order(self, blocks: Blocks, position: int, task_bytes: int) -> WindowPlan:
        """Whole row groups, unless they are very large. They need no table of pages, and no byte is fetched twice."""
        catalog = self.catalog
        group = int(np.searchsorted(catalog.first_row, position, "right")) - 1
        sizes = np.cumsum(catalog.groups[group : group + _MOST_SPANS_IN_LOAD, 1]) * self._share
        first, within = blocks.find_row(position)
        if sizes[0] > _WHOLE_GROUP_IN_TASKS * task_bytes:
            most_bytes = min(task_bytes, _MOST_BYTES_OF_ONE_GROUP) / self._share
            stop = min(
                window_in_file_order(blocks, position, int(most_bytes)).blocks[-1] + 1, catalog.first_block[group + 1]
            )
        else:
            count = max(int(np.searchsorted(sizes, min(self.piece_bytes, task_bytes), "right")), 1)
            stop = catalog.first_block[group + count]
        start = position - within
        return WindowPlan(np.arange(first, stop), range(start, start + int(blocks.rows[first:stop].sum())))

    def loads(self, blocks: NDArray[np.int64], merged: int, is_shuffled: bool = False) -> Iterator[Load]:
        spans, size = list[Span](), 0
        for span, span_size in self._spans(blocks, is_shuffled):
            is_full = (size + span_size) * self._share > merged * self.piece_bytes or len(spans) == _MOST_SPANS_IN_LOAD
            if spans and is_full:
                yield self._load(spans, size, is_shuffled)
                spans, size = [], 0
            spans.append(span)
            size += span_size
        if spans:
            yield self._load(spans, size, is_shuffled)

    def _load(self, spans: list[Span], size: int, is_shuffled: bool) -> Load:
        task = functools.partial(_load, self.parser, spans, size, is_shuffled)
        return Load(task, int(size * self._share), [span.file.url for span in spans], not spans[0].file.store.is_local)

    def _spans(self, blocks: NDArray[np.int64], is_shuffled: bool) -> Iterator[tuple[Span, int]]:
        """With the size of each, in all columns."""
        catalog, sizes = self.catalog, self.catalog.blocks.sizes[blocks].tolist()
        groups = np.searchsorted(catalog.first_block, blocks, "right") - 1
        within = (blocks - catalog.first_block[groups]).tolist()
        for group, members in itertools.groupby(zip(groups.tolist(), within, sizes, strict=True), lambda each: each[0]):
            number = int(np.searchsorted(catalog.first_group, group, "right")) - 1
            first_group, (rows, _, block_rows) = int(catalog.first_group[number]), catalog.groups[group].tolist()
            first_row = int(catalog.first_row[group] - catalog.first_row[first_group])
            span, size = Span(self.files[number], group - first_group, first_row, [], catalog.damage.get(number)), 0
            for _, block, block_size in members:
                if span.rows and is_shuffled and (size + block_size) * self._share > _MOST_BYTES_OF_ONE_GROUP:
                    yield span, size
                    span, size = span._replace(rows=[]), 0
                start = block * block_rows
                follows = span.rows and span.rows[-1].stop == start
                span.rows.append(range(span.rows.pop().start if follows else start, min(start + block_rows, rows)))
                size += block_size
            yield span, size


def _load(parser: ParquetParser, spans: list[Span], size: int, is_shuffled: bool) -> KeptOnWorker:
    piece = ParquetPiece(spans, size)
    parser.parse(piece, is_shuffled)
    return KeptOnWorker(piece)
