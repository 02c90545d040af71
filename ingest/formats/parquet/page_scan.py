"""Finding the pages of a column chunk that has no page index, by going from each page header to the next."""

import functools
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from isal.isal_zlib import crc32
from numpy.typing import NDArray

from ingest import storage
from ingest.formats.parquet import codecs
from ingest.formats.parquet.fetch import fetch
from ingest.formats.parquet.file_schema import Leaf
from ingest.formats.parquet.footer import ColumnChunk
from ingest.native import parquet as kernel

_LOCAL_READ = 4 << 10
_FIRST_REMOTE_READ = 64 << 10
_LONGEST_HEADER = 16 << 20
_RUN_LENGTH = 3
_DICTIONARY_ENCODINGS = (2, 8)


class PageHeader(NamedTuple):
    """As `Page` in native/parquet/metadata.h, where -1 stands for "not given"."""

    offset: int
    header_size: int
    size: int
    uncompressed_size: int
    type: int
    values: int
    rows: int
    encoding: int
    repetition_encoding: int
    checksum: int

    @property
    def stop(self) -> int:
        return self.offset + self.header_size + self.size

    @property
    def holds_data(self) -> bool:
        return self.values >= 0

    @property
    def needs_dictionary(self) -> bool:
        return self.encoding in _DICTIONARY_ENCODINGS


def page_headers(data: NDArray[np.uint8]) -> tuple[list[PageHeader], bool]:
    """The headers that lie wholly in `data`, and whether damage follows them."""
    numbers, is_damaged = kernel.read_page_headers(data)
    return list(map(PageHeader._make, numbers.reshape(-1, len(PageHeader._fields)).tolist())), is_damaged


def scan_pages(
    file: storage.File, chunk: ColumnChunk, leaf: Leaf, rows: int, until_row: int | None, most_bytes: int
) -> tuple[list[int], list[int], list[bool]]:
    """The fields of a `PageTable`. With `until_row`, it may end once it holds the rows before that one."""
    whole = [chunk.start, chunk.stop], [0, rows], [False]
    if leaf.repetition and not codecs.is_known(chunk.codec):
        return whole
    offsets, counts, continues = list[int](), list[int | None](), list[bool]()
    end, values, counted = chunk.start, 0, 0
    for header, body in _pages(file, chunk, most_bytes):
        offset, end = end, end + header.header_size + header.size
        if not header.holds_data:
            continue
        count, starts_a_row = _count_rows(header, body, chunk, leaf)
        offsets.append(offset)
        counts.append(count)
        continues.append(not starts_a_row and len(offsets) > 1)
        values, counted = values + header.values, counted + (count or 0)
        if values >= chunk.values:
            break
        # A row of lists is known to be whole only once the next has started.
        if until_row is not None and counted >= until_row + bool(leaf.repetition) and None not in counts:
            return [*offsets, end], [0, *itertools.accumulate(count or 0 for count in counts)], continues
    else:
        # A damaged header hides all the pages after it.
        offsets, counts, continues = [*offsets, end], [*counts, None], [*continues, bool(leaf.repetition and offsets)]
        end = chunk.stop
    if None in counts:
        # The rows of the other pages, and the chunk's total, still tell which rows these pages hold between them.
        first, stop = counts.index(None), len(counts) - counts[::-1].index(None)
        del offsets[first + 1 : stop], counts[first + 1 : stop], continues[first + 1 : stop]
        counts[first] = max(rows - sum(count or 0 for count in counts), 0)
    first_rows = [0, *itertools.accumulate(count or 0 for count in counts)]
    return ([*offsets, end], first_rows, continues) if first_rows[-1] == rows else whole


def _pages(
    file: storage.File, chunk: ColumnChunk, most_bytes: int
) -> Iterator[tuple[PageHeader, Callable[[], NDArray[np.uint8]]]]:
    """Each header, with the function that gives its page's body. It ends early at damage.

    Of a local file it reads little more than the headers. From a remote one, a request for each page would take far
    longer than reading them all, so the reads grow up to `most_bytes`.
    """
    at, size = chunk.start, _LOCAL_READ if file.store.is_local else _FIRST_REMOTE_READ
    while at < chunk.stop:
        data = fetch(file, at, min(at + size, chunk.stop))
        headers, is_damaged = page_headers(data)
        for header in headers:
            if at + header.stop > chunk.stop:
                return
            yield header, functools.partial(_body, file, data, at, header)
        if is_damaged or (not headers and (len(data) < size or size > _LONGEST_HEADER)):
            return
        if not headers:
            size *= 4
            continue
        at, size = at + headers[-1].stop, _LOCAL_READ if file.store.is_local else min(4 * size, most_bytes)


def _body(file: storage.File, data: NDArray[np.uint8], at: int, header: PageHeader) -> NDArray[np.uint8]:
    start = header.stop - header.size
    return data[start : header.stop] if header.stop <= len(data) else fetch(file, at + start, at + header.stop)


def _count_rows(
    header: PageHeader, read_body: Callable[[], NDArray[np.uint8]], chunk: ColumnChunk, leaf: Leaf
) -> tuple[int | None, bool]:
    """How many rows start in a page, or None if that cannot be told, and whether its first value starts one."""
    if not leaf.repetition:
        return header.values, True
    if header.rows >= 0:
        return header.rows, True
    # A version 1 header counts the items of the lists. Only the page's repetition levels tell the rows.
    body = read_body()
    if header.repetition_encoding != _RUN_LENGTH or header.checksum not in (-1, crc32(body.data)):
        return None, False
    try:
        levels = np.frombuffer(codecs.decompress(chunk.codec, body, header.uncompressed_size), np.uint8)
        return kernel.count_row_starts(levels, header.values, leaf.repetition.bit_length())
    except (ValueError, OSError, pa.ArrowInvalid):
        return None, False
