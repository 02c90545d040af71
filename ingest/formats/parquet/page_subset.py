"""Subsets of pages: small Parquet files, made in memory from some pages of a real one.

pyarrow reads whole column chunks only. It does not mind, though, if a chunk is just the dictionary and a few chosen
pages of a longer one, under a footer that says so.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import native, storage
from ingest.formats.parquet import codecs, thrift
from ingest.formats.parquet.fetch import fetch_into
from ingest.formats.parquet.file_schema import BYTE_ARRAY, Column, Leaf, open_in_memory
from ingest.formats.parquet.footer import ColumnChunk, Footer
from ingest.formats.parquet.page_scan import page_headers
from ingest.formats.parquet.page_tables import PageTable

_LONGEST_CHUNK_METADATA = 80
_MUCH_REPEATED = 8


@dataclass
class _Cut:
    """One leaf's chunk in the subset."""

    start: int = 0
    stop: int = 0
    values: int = 0
    rows: int = 0
    """How many it decodes to."""
    wanted: list[range] = field(default_factory=list)
    """Which of these were asked for."""
    runs: list[tuple[int, int, int]] = field(default_factory=list)
    """The start and stop in the file, and the place in the subset, of each run of pages."""
    openers: list[tuple[int, bytes]] = field(default_factory=list)
    """The pages that `_row_opener` made, with their places in the subset."""


def read_whole(file: storage.File, footer: Footer, group: int, columns: Sequence[Column]) -> list[pa.Array]:
    """All rows of a row group, for which no table of pages is needed."""
    cuts, place = {}, len(thrift.MAGIC)
    for leaf in _leaves_of(columns):
        chunk = footer.chunk(group, leaf)
        runs = [(chunk.start, chunk.stop, place)]
        cuts[leaf] = _Cut(place, place := place + chunk.stop - chunk.start, chunk.values, runs=runs)
    data = _fetch(file, footer, columns, cuts)
    table = _open(_with_footer(data, footer, group, columns, cuts)).read_all(use_threads=False)
    return [_checked(column, footer.rows[group]) for column in table.columns]


class PageSubset:
    """The pages that hold some ascending ranges of rows, for each leaf of some columns."""

    def __init__(
        self,
        file: storage.File,
        footer: Footer,
        group: int,
        columns: Sequence[Column],
        tables: Mapping[int, PageTable],
        rows: Mapping[int, Sequence[range]],
    ) -> None:
        """`rows` are by leaf. A leaf that they leave out cannot be read."""
        self._cuts, place = {}, len(thrift.MAGIC)
        for leaf in _leaves_of(columns):
            chunk, described = footer.chunk(group, leaf), footer.schema.leaves[leaf]
            cut = _plan(chunk, described, tables[leaf], rows[leaf], place) if leaf in rows else _Cut(place, place)
            self._cuts[leaf], place = cut, cut.stop
        data = _fetch(file, footer, columns, self._cuts)

        # Only the headers of its pages say whether a chunk's dictionary is needed, and it may be far larger than they.
        dictionaries, repeated = [], []
        for number, (leaf, cut) in enumerate(self._cuts.items()):
            headers, _ = page_headers(data[cut.start : cut.stop])
            cut.values = sum(header.values for header in headers if header.holds_data)
            if any(header.needs_dictionary for header in headers):
                chunk = footer.chunk(group, leaf)
                cut.start -= tables[leaf].offsets[0] - chunk.start
                dictionaries.append((chunk.start, tables[leaf].offsets[0], cut.start))
                repeated += [number] * (_is_much_repeated(chunk, footer.schema.leaves[leaf]) and not cut.openers)
        fetch_into(data, file, dictionaries)
        data = _with_footer(data, footer, group, columns, self._cuts)
        self._reader, self._repeated = _open(data), set(repeated)
        # pyarrow keeps no dictionary of strings whose offsets have 64 bits, so that takes a reader of its own.
        self._dictionary_reader = _open(data, read_dictionary=repeated, binary_type=pa.binary()) if repeated else None
        self._numbers = {leaf: number for number, leaf in enumerate(self._cuts)}

    def read(self, leaf: int) -> pa.Array:
        """The wanted rows of the leaf's column, in which each struct has only the field that leads to the leaf."""
        cut = self._cuts[leaf]
        number = self._numbers[leaf]
        reader: Any = self._dictionary_reader if number in self._repeated else self._reader
        table = reader.read_row_group(0, column_indices=[number], use_threads=False)
        array = _checked(table.column(0), cut.rows)
        if sum(map(len, cut.wanted)) == cut.rows:
            return array
        # This copies even a single slice, which would otherwise keep all the other rows in memory.
        return pa.concat_arrays([array[rows.start : rows.stop] for rows in cut.wanted])


def _plan(chunk: ColumnChunk, leaf: Leaf, table: PageTable, wanted: Sequence[range], place: int) -> _Cut:
    place += table.offsets[0] - chunk.start  # Room for the dictionary.
    cut, taken = _Cut(place), 0
    for rows in wanted:
        pages = table.pages_of(rows)
        first = max(pages.start, taken)
        if first > taken and table.continues[first]:
            cut.openers.append((place, opener := _row_opener(leaf, chunk.codec)))
            place, cut.rows = place + len(opener), cut.rows + 1
        shift = cut.rows - table.first_rows[first]
        cut.wanted.append(range(rows.start + shift, rows.stop + shift))
        if first < pages.stop:
            start, stop, taken = table.offsets[first], table.offsets[pages.stop], pages.stop
            cut.runs.append((start, stop, place))
            place, cut.rows = place + stop - start, table.first_rows[taken] + shift
    cut.stop = place
    return cut


def _row_opener(leaf: Leaf, codec: int) -> bytes:
    """A page with the start of a dummy row, to put before a page of lists that begins in the middle of a row.

    pyarrow takes the rest of that row for part of the dummy, which is then dropped.
    """
    levels = b"".join(b"\x02\0\0\0\x02" + bytes([level]) for level in (0, leaf.definition))
    body = levels + bytes(leaf.width)  # Zeros are a value of every type.
    return thrift.page_of_one_value(len(body), codecs.compress(codec, body))


def _is_much_repeated(chunk: ColumnChunk, leaf: Leaf) -> bool:
    """Whether to decode its dictionary only after the unwanted rows are gone, since one page may hold gigabytes."""
    return leaf.physical_type == BYTE_ARRAY and chunk.decoded_size > _MUCH_REPEATED * chunk.uncompressed_size


def _leaves_of(columns: Sequence[Column]) -> list[int]:
    return [leaf for column in columns for leaf in column.leaves]


def _fetch(
    file: storage.File, footer: Footer, columns: Sequence[Column], cuts: Mapping[int, _Cut]
) -> NDArray[np.uint8]:
    """The subset's data pages, with room for its dictionaries and its footer."""
    schema_size = sum(len(element) for column in columns for element in column.elements)
    footer_size = schema_size + len(footer.writer) + (len(cuts) + 2) * _LONGEST_CHUNK_METADATA
    data = native.allocate(_end(cuts) + footer_size)
    fetch_into(data, file, (run for cut in cuts.values() for run in cut.runs))
    for place, page in itertools.chain([(0, thrift.MAGIC)], *(cut.openers for cut in cuts.values())):
        data[place : place + len(page)] = np.frombuffer(page, np.uint8)
    return data


def _with_footer(
    data: NDArray[np.uint8],
    footer: Footer,
    group: int,
    columns: Sequence[Column],
    cuts: Mapping[int, _Cut],
) -> NDArray[np.uint8]:
    """The footer has no Arrow schema, which could not describe a part of a column. Columns get their types later."""
    codec_of, leaves, rows = footer.of_chunks("codec")[group].tolist(), footer.schema.leaves, footer.rows[group]
    chunks = [
        thrift.column_chunk(leaves[leaf].physical_type, codec_of[leaf], cut.values, cut.start, cut.stop - cut.start)
        for leaf, cut in cuts.items()
    ]
    schema = thrift.structs([thrift.schema_root(len(columns)), *(each for c in columns for each in c.elements)])
    encoded, end = thrift.footer(schema, [thrift.row_group(chunks, rows)], rows, footer.writer), _end(cuts)
    data[end : end + len(encoded)] = np.frombuffer(encoded, np.uint8)
    return data[: end + len(encoded)]


def _open(data: NDArray[np.uint8], **options: Any) -> Any:
    return open_in_memory(
        data,
        **{"binary_type": pa.large_binary()} | options,
        list_type=pa.LargeListType,
        page_checksum_verification=True,
        arrow_extensions_enabled=False,
    )


def _end(cuts: Mapping[int, _Cut]) -> int:
    return max((cut.stop for cut in cuts.values()), default=len(thrift.MAGIC))


def _checked(column: pa.ChunkedArray, rows: int) -> pa.Array:
    if len(column) != rows:
        raise pa.ArrowInvalid(f"it holds {len(column):,} rows where {rows:,} belong")
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
