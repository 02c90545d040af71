from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = NDArray[np.uint8]
_Indexes: TypeAlias = NDArray[np.int64]

class TensorProblem(Enum):
    MALFORMED = 0
    WRONG_DTYPE = 1
    WRONG_SHAPE = 2
    WRONG_COUNT = 3
    TOO_LARGE = 4

def parse_tensors(
    data: _Bytes, offsets: _Indexes, dtype: int, shape: Sequence[int], most_bytes: int, most_in_all: int, /
) -> tuple[_Bytes, _Indexes, _Indexes, list[tuple[int, TensorProblem, int, list[int]]]]:
    """The fields of `Parsed` in `tensor.h`. More than `most_in_all` bytes is a `ValueError`."""

def split_fields(data: _Bytes, offsets: _Indexes, numbers: Sequence[int], /) -> list[tuple[_Bytes, _Indexes, _Indexes]]:
    """The `Occurrences` (see `message.h`) of each of the ascending field `numbers`."""

def read_varints(run: _Bytes, /) -> NDArray[np.uint64]: ...
