from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ingest.native import Piece, Rows
from ingest.native.arrow import ExportedColumns

_Bytes: TypeAlias = NDArray[np.uint8]

class Damage(Enum):
    LENGTH_CHECKSUM = 0
    PAYLOAD_CHECKSUM = 1
    TOO_LONG = 2
    CUT_HEADER = 3
    CUT_PAYLOAD = 4

def frame_records(
    data: _Bytes, start: int, stop: int, last: bool, longest: int, /
) -> tuple[NDArray[np.uint32], list[tuple[int, Damage, int]], int, int]:
    """Flat spans, (row, damage, stated length), where the next record starts, and the size needed to go on."""

_FileRange: TypeAlias = tuple[bytes, int, float, int, int]
"""A local file's path, size and time of change, and the offset and size of some whole records in it."""

def frame_in_files(ranges: Sequence[_FileRange], longest: int, /) -> NDArray[np.uint32]:
    """The spans of the ranges' records, as if the ranges lay end to end. See `frame_in_file` in `framing.h`."""

def piece_in_files(ranges: Sequence[_FileRange], spans: NDArray[np.uint32], /) -> Piece: ...
def find_record_header(data: _Bytes | bytes, start: int, /) -> int | None: ...

class Kind(Enum):
    NONE = 0
    BYTES = 1
    FLOATS = 2
    INTS = 3

class Problem(Enum):
    MALFORMED = 0
    ABSENT = 1
    WRONG_KIND = 2
    WRONG_COUNT = 3
    OUT_OF_RANGE = 4
    NOT_TEXT = 5
    MISPLACED = 6
    UNSEEN = 7

class ColumnSpec:
    """See `example.h`."""

    def __init__(
        self,
        keys: Sequence[str],
        kind: Kind,
        width: int,
        stacked: bool,
        steps: bool,
        count: int,
        list_sizes: Sequence[int],
        required: bool,
        nullable: bool,
        fill: Sequence[bytes],
        text: bool,
        converts_ints: bool,
        least: int,
        most: int,
    ) -> None: ...

class ExampleParser:
    def __init__(self, specs: Sequence[ColumnSpec], closed: bool, /) -> None: ...
    def parse(self, rows: Rows, /) -> tuple[ExportedColumns, list[tuple[int, Problem, str, int, int]]]:
        """The columns of the good rows, and the fields of each `Fault` in `example.h`."""

def observe_examples(
    rows: Rows, most_features: int, /
) -> tuple[list[tuple[str, bool, list[int], bool, bool]], list[int], list[int]]:
    """The fields of `Observed` in `example.h`."""
