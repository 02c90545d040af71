from typing import Any

import numpy as np
from numpy.typing import NDArray

class ExportedColumns:
    """The columns that a parser made. It frees those that nobody imports."""

    def addresses(self) -> list[int]:
        """The address of each column's `ArrowArray` struct, which is valid while this object lives."""

def dense_columns(schema: object, batch: object, /) -> tuple[list[Any], list[int]]:
    """Turn the capsules of `RecordBatch.__arrow_c_array__()` into a writable NumPy array for each column.

    The second list has the indexes of the columns that were left as None. `dense.h` says which those are.
    """

def writable_view(address: int, size: int, /) -> NDArray[np.uint8] | None:
    """A view of this memory if the kernel allocated it, and otherwise None."""
