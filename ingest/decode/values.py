"""The types that the decoders of columns share."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.errors import SchemaError
from ingest.schema.decoded import Shape

MAX_VALUES = 2**31 - 1
"""The most values that one Arrow list array can hold."""

Seeds = tuple[int, NDArray[np.int64]]
"""The key of the epoch, and each row's position in it. Together they decide a row's random draws."""

Reasons = dict[int, str]
"""Why each bad row is bad."""

ColumnDecoder = Callable[[pa.Array, Seeds | None], tuple[pa.Array, Reasons]]
"""Turns a stored column into the final one, in which bad rows keep their place and may hold anything."""


@dataclass(frozen=True)
class Blobs:
    """NumPy views of the buffers of a `large_binary` column."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    present: NDArray[np.bool_]

    @classmethod
    def of(cls, column: pa.LargeBinaryArray) -> Self:
        _, offsets, data = column.buffers()
        if not len(column):  # An empty Arrow array need not have its one offset.
            return cls(np.zeros(0, np.uint8), np.zeros(1, np.int64), np.zeros(0, bool))
        bounds = np.frombuffer(offsets, np.int64, len(column) + 1, 8 * column.offset)
        present = column.is_valid().to_numpy(False) if column.null_count else np.ones(len(column), bool)
        return cls(np.frombuffer(b"" if data is None else data, np.uint8), bounds, present)

    def __len__(self) -> int:
        return len(self.present)

    def __getitem__(self, row: int) -> NDArray[np.uint8]:
        return self.data[self.offsets[row] : self.offsets[row + 1]]

    def present_rows(self) -> list[int]:
        return np.flatnonzero(self.present).tolist()


@dataclass(frozen=True)
class Decoded:
    """One tensor for each row. Under a fixed shape, an absent or bad row may have no values."""

    values: NDArray[Any]
    """All numbers end to end; for strings, their lengths."""
    shapes: NDArray[np.int64]
    """The shape of each row's tensor. It is all zeros where the row has no values."""
    reasons: Reasons
    strings: NDArray[np.uint8] | None = None
    """For tensors of strings, all their bytes end to end."""


def too_many_values() -> SchemaError:
    return SchemaError("a few rows together decode to over 2 GiB; give the feature a fixed shape or size")


def shown(shape: Shape | list[int]) -> str:
    return str(tuple(shape))
