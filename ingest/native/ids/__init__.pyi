from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

class Table:
    """Gives each word of `vocabulary` its index, and hashes other values into the `buckets` ids that follow."""

    def __init__(self, vocabulary: Sequence[bytes], buckets: int, /) -> None: ...
    def ids_of(self, data: NDArray[np.uint8], offsets: NDArray[np.int64], /) -> NDArray[np.int64]:
        """The id of each value of a bytes column. With no buckets, an unknown value gets -1."""
