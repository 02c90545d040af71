import numpy as np
from numpy.typing import NDArray

def best_fit(sizes: NDArray[np.int64], lengths: NDArray[np.int64], /) -> NDArray[np.int64]:
    """Packs rows, whose `sizes` have a column for each of `lengths`. Gives for each row the row that began its pack."""
