"""The types are those of `csv.h` and `values.h`. An empty string stands for a character that is not used."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ingest.native import Rows
from ingest.native.arrow import ExportedColumns

class Blank(IntEnum):
    NONE = 0
    SPACES = 1
    DELIMITERS = 2

class Damage(IntEnum):
    OPEN_QUOTE = 0
    TEXT_AFTER_QUOTE = 1
    TOO_LONG = 2
    JOINED_LINES = 3

class Escapes(IntEnum):
    PLAIN = 0
    SPARK = 1
    POSTGRES = 2
    MYSQL = 3

class Problem(IntEnum):
    CELL_COUNT = 0
    EMPTY = 1
    BAD_VALUE = 2
    NOT_TEXT = 3
    ABSENT = 4
    NULL_MARK = 5

class Family(IntEnum):
    NULL = 0
    BOOLEAN = 1
    INTEGER = 2
    NATURAL = 3
    DECIMAL = 4
    REAL = 5
    DATE = 6
    TIME = 7
    TIMESTAMP = 8
    ZONED = 9
    TEXT = 10
    BINARY = 11

class Kind(IntEnum):
    EMPTY = 0
    NULL_WORD = 1
    NULL_MARK = 2
    NOT_FINITE = 3
    NATURAL = 4
    NEGATIVE = 5
    LONG_NATURAL = 6
    LONG_NEGATIVE = 7
    HUGE = 8
    REAL = 9
    BOOLEAN = 10
    DATE = 11
    TIME = 12
    FINE_TIME = 13
    TIMESTAMP = 14
    DISTANT_TIMESTAMP = 15
    FINE_TIMESTAMP = 16
    ZONED = 17
    DISTANT_ZONED = 18
    FINE_ZONED = 19
    CODE = 20
    TEXT = 21
    NOT_TEXT = 22

class Dialect:
    def __init__(
        self,
        delimiter: str,
        quote: str,
        escape: str,
        trim: bool,
        lone_return: bool,
        blank: Blank,
        comment: str,
        escapes: Escapes = ...,
        keeps_return: bool = False,
        least_blanks: int = 0,
        watched_width: int = 0,
    ) -> None: ...

class Notation:
    def __init__(
        self,
        decimal: str,
        thousands: str,
        day_first: bool | None,
        null_values: Sequence[str] | None,
        is_from_postgres: bool,
        refuses_null_mark: bool,
    ) -> None: ...

class Layout:
    def __init__(self, width: int, spare: int, sources: Sequence[int], header: str, /) -> None: ...

class ColumnSpec:
    def __init__(
        self,
        family: Family,
        width: int,
        digits: int,
        scale: int,
        count: int,
        nullable: bool,
        inferred: bool,
        fill: Sequence[bytes],
        is_list: bool,
        large: bool,
        /,
    ) -> None: ...

def frame(
    data: NDArray[np.uint8], start: int, stop: int, last: bool, longest: int, dialect: Dialect, /
) -> tuple[NDArray[np.uint32], list[tuple[int, Damage]], int, int]:
    """Flat spans, (row, damage), where framing goes on, and the size needed to go on."""

def count_lines(data: NDArray[np.uint8], lone_return: bool, /) -> int: ...
def split(row: bytes, dialect: Dialect, most: int, /) -> list[bytes]:
    """The first `most` cells of one row."""

class Parser:
    def __init__(self, dialect: Dialect, specs: Sequence[ColumnSpec], notation: Notation, /) -> None: ...
    def parse(
        self, rows: Rows, layouts: Sequence[Layout], layout_of_row: NDArray[np.int64] | None
    ) -> tuple[ExportedColumns, list[tuple[int, Problem, int]]]:
        """The columns, in which bad rows have a place too, and the fields of each `Fault`."""

def observe(
    rows: Rows, dialect: Dialect, layout: Layout, notation: Notation, /
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The fields of `Observed`."""
