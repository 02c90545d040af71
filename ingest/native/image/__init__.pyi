import numpy as np
from numpy.typing import NDArray

def resize_picture(pixels: NDArray[np.uint8], height: int, width: int, shrink: int, out: NDArray[np.uint8], /) -> None:
    """Fill `out` from `pixels`, which show a picture of `height` x `width` at 1 / `shrink` of its size."""
