from collections.abc import Sequence
from enum import Enum
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Bytes: TypeAlias = NDArray[np.uint8]
_Indexes: TypeAlias = NDArray[np.int64]

class Filter(Enum):
    NEAREST = 0
    BILINEAR = 1
    BICUBIC = 2

class LevelType(Enum):
    UINT8 = 0
    UINT16 = 1
    FLOAT16 = 2
    FLOAT32 = 3
    FLOAT64 = 4

class Recipe:
    """See `recipe.h`."""

    def __init__(
        self,
        size: tuple[int, int] | None,
        channels: int,
        random_crop: tuple[tuple[float, float], tuple[float, float]] | None,
        center_fraction: float | None,
        flip: bool,
        filter: Filter,
        antialias: bool,
        channels_first: bool,
        type: LevelType,
        mean: Sequence[float],
        deviation: Sequence[float],
    ) -> None: ...

def read_jpeg_sides(data: _Bytes, offsets: _Indexes, /) -> _Indexes:
    """The height and width of each file in turn, or zeros for one that `decode_jpegs` does not read."""

def decode_jpegs(
    recipe: Recipe,
    data: _Bytes,
    offsets: _Indexes,
    sides: _Indexes,
    key: int,
    positions: _Indexes,
    starts: _Indexes,
    out: _Bytes,
) -> list[int]:
    """Decode each file whose sides are not zero into `out`, from its byte in `starts`.

    Return the rows that it declined because something in them is irregular.
    """

def jpeg_shrink(recipe: Recipe, sides: tuple[int, int], key: int, position: int, /) -> int:
    """By how much a JPEG file of these sides is to be shrunk while it is decoded for this row."""

def render_pixels(
    recipe: Recipe,
    pixels: _Bytes | NDArray[np.uint16],
    sides: tuple[int, int],
    shrink: int,
    key: int,
    position: int,
    start: int,
    out: _Bytes,
) -> None:
    """Apply `recipe` to a picture of `sides` that was decoded at 1 / `shrink`, and write it at `out[start]`."""
