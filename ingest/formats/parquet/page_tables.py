"""Tables of pages: which rows each page of a column chunk holds."""

import bisect
import itertools
import json
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from ingest import storage
from ingest.formats.parquet.cache import Cache
from ingest.formats.parquet.fetch import fetch_into
from ingest.formats.parquet.footer import ColumnChunk, Footer, cache_key
from ingest.formats.parquet.page_scan import scan_pages
from ingest.native import parquet as kernel

_VERSION = 1
_SCANNED_AT_ONCE = 32 << 20
_BYTES_PER_PAGE = 100


class PageTable(NamedTuple):
    """What lies before the first page is the dictionary. Pages that cannot be told apart count as one."""

    offsets: list[int]
    """Where each page starts, and then where the last one ends."""
    first_rows: list[int]
    """How many rows start before each page, and then in all."""
    continues: list[bool]
    """Whether each page starts in the middle of a row, as a version 1 page of lists may."""

    def pages_of(self, rows: range) -> range:
        first = bisect.bisect_right(self.first_rows, rows.start) - 1
        stop = bisect.bisect_right(self.first_rows, rows.stop - 1)
        while stop < len(self.continues) and self.continues[stop] and self.first_rows[stop] == rows.stop:
            stop += 1
        return range(first, stop)

    def cut(self, rows: range) -> list[range]:
        """`rows` in parts, each of which needs other pages than the next."""
        edges = {row - 1 for row, continues in zip(self.first_rows, self.continues, strict=False) if continues}
        inside = sorted(row for row in edges.union(self.first_rows) if rows.start < row < rows.stop)
        return list(itertools.starmap(range, itertools.pairwise([rows.start, *inside, rows.stop])))


class PageTableStore(Protocol):
    """Where scanned tables are kept between runs: the index."""

    @property
    def url(self) -> str: ...

    def read(self, kind: str, files: Sequence[storage.File], key: object = None) -> bytes | None: ...

    def write(self, kind: str, files: Sequence[storage.File], key: object, data: bytes) -> None: ...


_Tables = dict[int, PageTable]
"""Of one row group, by leaf."""

_tables = Cache[_Tables](64 << 20, lambda tables: sum(len(t.offsets) + 5 for t in tables.values()) * _BYTES_PER_PAGE)


def page_tables(
    file: storage.File,
    footer: Footer,
    group: int,
    leaves: Sequence[int],
    rows: Sequence[range] | None,
    store: PageTableStore | None,
) -> _Tables:
    """Tables that hold `rows`, at least for `leaves`: from the page index, the store or a scan."""
    key = cache_key(file), group, None if store is None else store.url

    def is_enough(tables: _Tables) -> bool:
        return all(leaf in tables for leaf in leaves)

    def make(until_row: int | None = None) -> _Tables:
        tables = dict(_tables.peek(key) or {})
        tables |= _from_page_index(file, footer, group, [leaf for leaf in leaves if leaf not in tables])
        if is_enough(tables):
            return tables
        stored = _decode(None if store is None else store.read("page", [file], [_VERSION, group]))
        if missing := [leaf for leaf in leaves if leaf not in tables and leaf not in stored]:
            stored |= _scan(file, footer, group, missing, until_row)
            if store is not None and until_row is None:
                store.write("page", [file], [_VERSION, group], json.dumps(stored).encode())
        return tables | stored

    if rows and len(rows) == 1 and rows[0].start == 0 and not is_enough(_tables.peek(key) or {}):
        # The first rows need only the first pages, so they do not wait for a scan of a large row group.
        return make(rows[0].stop)
    return _tables.get(key, make, is_enough)


def _decode(data: bytes | None) -> _Tables:
    return {int(leaf): PageTable(*table) for leaf, table in json.loads(data or b"{}").items()}


def _scan(file: storage.File, footer: Footer, group: int, leaves: list[int], until_row: int | None) -> _Tables:
    most_bytes = _SCANNED_AT_ONCE // min(len(leaves), 32)

    def scan(leaf: int) -> PageTable:
        chunk, rows = footer.chunk(group, leaf), footer.rows[group]
        return PageTable(*scan_pages(file, chunk, footer.schema.leaves[leaf], rows, until_row, most_bytes))

    return dict(
        zip(leaves, map(scan, leaves) if file.store.is_local else storage.concurrently(scan, leaves), strict=True)
    )


def _from_page_index(file: storage.File, footer: Footer, group: int, leaves: list[int]) -> _Tables:
    """Those of `leaves` whose offset index is there and makes sense."""
    chunks = {leaf: chunk for leaf in leaves if (chunk := footer.chunk(group, leaf)).index_size}
    places = list(itertools.accumulate((chunk.index_size for chunk in chunks.values()), initial=0))
    if places[-1] > file.size:
        return {}
    data = np.empty(places[-1], np.uint8)
    starts = (chunk.index_offset for chunk in chunks.values())
    bounds = list(itertools.pairwise(places))
    fetch_into(data, file, ((start, start + b - a, a) for start, (a, b) in zip(starts, bounds, strict=True)))
    tables = {}
    for (leaf, chunk), (start, stop) in zip(chunks.items(), bounds, strict=True):
        try:
            locations = kernel.read_offset_index(data[start:stop]).reshape(-1, 3)
        except ValueError:
            continue
        offsets, first_rows = [*locations[:, 0].tolist(), chunk.stop], [*locations[:, 2].tolist(), footer.rows[group]]
        if _is_sound(offsets, first_rows, chunk):
            tables[leaf] = PageTable(offsets, first_rows, [False] * len(locations))
    return tables


def _is_sound(offsets: list[int], first_rows: list[int], chunk: ColumnChunk) -> bool:
    return (
        offsets[0] >= chunk.start
        and first_rows[0] == 0
        and (offsets, first_rows) == (sorted(offsets), sorted(first_rows))
    )
