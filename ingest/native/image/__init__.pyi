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

class Libjpeg:
    """The libjpeg-turbo that the library at `path` is linked to. It is a `RuntimeError` if there is none."""

    def __init__(self, path: str, /) -> None: ...

def read_jpeg_sides(library: Libjpeg, data: _Bytes, offsets: _Indexes, /) -> _Indexes:
    """The height and width of each file in turn, or zeros for one that `decode_jpegs` does not read."""

def is_whole_jpeg(file: _Bytes, /) -> bool: ...
def decode_jpegs(
    library: Libjpeg,
    recipe: Recipe,
    data: _Bytes,
    offsets: _Indexes,
    sides: _Indexes,
    key: int,
    positions: _Indexes,
    starts: _Indexes,
    out: _Bytes,
) -> list[tuple[int, str]]:
    """Decode each file whose sides are not zero into `out`, from its byte in `starts`. Return the rows that failed."""

def render_pixels(
    recipe: Recipe, pixels: _Bytes | NDArray[np.uint16], key: int, position: int, start: int, out: _Bytes
) -> None:
    """Apply `recipe` to a decoded picture of shape (height, width, channels), and write it at `out[start]`."""
