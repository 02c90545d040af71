"""What every decoder takes and gives."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.errors import SchemaError

Shape = tuple[int | None, ...]
"""None stands for any size."""

MOST_VALUES = 2**31 - 1
"""In one Arrow list array."""


@dataclass(frozen=True)
class Blobs:
    """A column of bytes values, as views."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    present: NDArray[np.bool_]

    @classmethod
    def of(cls, column: pa.LargeBinaryArray) -> Self:
        _, offsets, data = column.buffers()
        bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        present = column.is_valid().to_numpy(False) if column.null_count else np.ones(len(column), bool)
        return cls(np.frombuffer(b"" if data is None else data, np.uint8), bounds, present)

    def __len__(self) -> int:
        return len(self.present)

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        return self.data[self.offsets[row] : self.offsets[row + 1]]

    def rows(self) -> list[int]:
        return np.flatnonzero(self.present).tolist()


@dataclass(frozen=True)
class Decoded:
    """One tensor for each row. Under a fixed shape, an absent or bad row may have no values."""

    values: NDArray[Any]
    """All numbers end to end; for strings, their lengths."""
    shapes: NDArray[np.int64]
    """One row for each tensor, of zeros where it is absent or bad."""
    reasons: dict[int, str]
    """Why each bad row is bad."""
    strings: NDArray[np.uint8] | None = None


def too_many_values() -> SchemaError:
    return SchemaError("a few rows together decode to over 2 GiB; give the feature a fixed shape or size")


def shown(shape: Shape | list[int]) -> str:
    return str(tuple(shape))
