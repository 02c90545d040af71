import numpy as np
from numpy.typing import NDArray

def best_fit(sizes: NDArray[np.int64], lengths: NDArray[np.int64], /) -> NDArray[np.int64]:
    """Packs rows, whose `sizes` have a column for each of `lengths`. Gives for each row the row that began its pack."""

def gather(
    values: NDArray[np.uint8], width: int, starts: NDArray[np.int64], sizes: NDArray[np.int64], /
) -> NDArray[np.uint8]:
    """Some stretches of values that are `width` bytes wide, end to end."""

def number_tokens(
    packs: NDArray[np.int64], sizes: NDArray[np.int64], length: int, /
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """The segment id and the position of each token of some packs, from each segment's pack and size."""
