"""Parquet's metadata, and columns as rows. A reader raises ValueError for what it cannot parse.

Chunks, pages and page locations come as flat arrays of the fields of their structs in metadata.h.
"""

import numpy as np
from numpy.typing import NDArray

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

def to_rows(widths: list[int], columns: list[tuple[_Bytes, _Bytes | None, int]], count: int) -> _Bytes:
    """Each column is its values, its validity bitmap and its offset."""

def to_columns(
    widths: list[int], may_be_null: list[bool], pieces: list[_Bytes], owners: _Numbers, picks: _Numbers
) -> list[tuple[_Bytes | None, _Bytes]]:
    """The validity bitmap and the values of each column, for row `picks[i]` of piece `owners[i]`."""
