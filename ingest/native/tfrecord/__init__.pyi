from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ingest.native import Rows

_Bytes: TypeAlias = NDArray[np.uint8]
_Indexes: TypeAlias = NDArray[np.int64]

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
        key: str,
        kind: Kind,
        steps: bool,
        count: int,
        required: bool,
        fill: Sequence[bytes],
        text: bool,
        least: int,
        most: int,
    ) -> None: ...

_Column: TypeAlias = tuple[_Bytes, _Indexes | None, _Indexes | None, _Indexes | None, _Indexes | None, _Indexes | None]

def parse_examples(
    rows: Rows, specs: Sequence[ColumnSpec], closed: bool, /
) -> tuple[list[_Column], list[tuple[int, Problem, str, int, int]]]:
    """The buffers of each `Column`, and each `Fault`, as in `example.h`."""

def observe_examples(
    rows: Rows, most_features: int, /
) -> tuple[list[tuple[str, bool, list[int], bool, bool]], list[int], list[int]]:
    """The fields of `Observed` in `example.h`."""
