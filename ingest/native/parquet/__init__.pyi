"""Parquet's metadata, and gathering shuffled rows. A reader raises ValueError for what it cannot parse.

Chunks, pages and page locations come as flat arrays of the fields of their structs in metadata.h.
"""

import numpy as np
from numpy.typing import NDArray

from ingest.native.arrow import ExportedColumns

_Bytes = NDArray[np.uint8]
_Numbers = NDArray[np.int64]

def read_footer(data: _Bytes) -> tuple[bytes, bytes, bytes, int, bool, _Numbers, _Numbers]:
    """The schema, the Arrow schema, the writer, the rows, whether it is encrypted, each group's rows, the chunks."""

def read_schema(data: _Bytes) -> list[tuple[bytes, int, int, int, int]]:
    """Of each element: its encoded form, physical type, type length, repetition and number of children."""

def read_offset_index(data: _Bytes) -> _Numbers: ...
def read_page_headers(data: _Bytes) -> tuple[_Numbers, bool]:
    """The pages whose headers lie wholly in `data`, and whether what follows them is damaged."""

def count_row_starts(body: _Bytes, values: int, level_bits: int) -> tuple[int, bool]:
    """How many rows start in an uncompressed version 1 page, and whether its first value starts one."""

def transpose(widths: list[int], columns: list[tuple[_Bytes, _Bytes | None, int]], count: int) -> _Bytes:
    """Each column is its values, its validity bitmap and its offset."""

def gather_fixed(
    widths: list[int], may_be_null: list[bool], pieces: list[_Bytes], owners: _Numbers, rows: _Numbers
) -> ExportedColumns:
    """The columns of row `rows[i]` of the transposed piece `owners[i]`, for each i."""

def gather_sequences(
    item_width: int, values: list[_Bytes], offsets: list[_Numbers], owners: _Numbers, rows: _Numbers
) -> tuple[_Bytes, _Numbers]:
    """The values and the offsets of those rows of a column of strings or lists. Offsets count items."""

def gather_validity(is_null: list[NDArray[np.bool_] | None], owners: _Numbers, rows: _Numbers) -> _Bytes:
    """The validity bitmap of those rows."""
