from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = NDArray[np.uint8]
_Indexes: TypeAlias = NDArray[np.int64]

PADDING: int
"""Readable bytes that must follow every row in its buffer."""

SOURCE_DIGEST: str
"""Of the C++ files from which the kernel was compiled."""

def use_special_instructions(wanted: bool, /) -> bool:
    """Turn instructions beyond the platform's baseline on or off, and say whether they are in use."""

def allocate(size: int, /) -> _Bytes:
    """Uninitialised memory, from blocks that are kept for reuse."""

def release_spare_memory() -> None: ...

class Unreadable(Exception):
    """Rows that were left in their files could not be read as they were expected to be."""

class Piece:
    """Loaded bytes, and the start and size of each row in them."""

    def __init__(self, data: _Bytes, spans: NDArray[np.uint32], /) -> None: ...

class Rows:
    """Encoded rows. `picks` number the rows of all pieces in turn. Each row loses `prefix` and `suffix` bytes.

    With `leaves_unread`, rows that are still in their files are empty, and only `ExampleParser` can read them.
    """

    def __init__(
        self, pieces: tuple[Piece, ...], picks: _Indexes, prefix: int, suffix: int, leaves_unread: bool = False, /
    ) -> None: ...
    def __len__(self) -> int: ...
    def __getitem__(self, row: int, /) -> bytes: ...
    def join(self) -> tuple[_Bytes, _Indexes]:
        """All rows end to end, and their offsets."""
