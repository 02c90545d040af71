"""One way to handle every column whose rows are arrays: tensors, lists, and tensors of varying shape."""

import math
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.schema.arrays import list_array, shaped_array
from ingest.schema.dtypes import shaped
from ingest.schema.variable import is_variable_tensor, values_and_rank, variable_array, variable_tensor

Numbers = NDArray[np.int64]
Present = NDArray[np.bool_] | None
"""A mask of the rows that are not null, or None if no row is null."""


@dataclass(frozen=True)
class Form:
    """The type of a column of arrays: the type of its values, its rank, and its shape if all rows have the same."""

    values: pa.DataType
    rank: int
    shape: tuple[int, ...] | None

    @classmethod
    def of(cls, kind: pa.DataType) -> "Form | None":
        """None if the rows of this type are not arrays."""
        if isinstance(kind, pa.FixedShapeTensorType):
            return cls(kind.value_type, len(kind.shape), tuple(kind.shape))
        if is_variable_tensor(kind):
            return cls(*values_and_rank(kind), None)
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            return cls(kind.value_type, 1, None)
        shape = []
        while pa.types.is_fixed_size_list(kind):
            shape.append(kind.list_size)
            kind = kind.value_type
        return cls(kind, len(shape), tuple(shape)) if shape else None

    @property
    def arrow_type(self) -> pa.DataType:
        if self.shape is not None:
            return shaped(self.values, self.shape)
        return variable_tensor(self.values, self.rank) if self.rank > 1 and is_number(self.values) else self.as_lists

    @property
    def as_lists(self) -> pa.DataType:
        kind = self.values
        for _ in range(self.rank):
            kind = pa.list_(kind)
        return kind


@dataclass(frozen=True)
class Arrays:
    """The rows of a column of arrays, without its nulls: all their values end to end, and the shape of each row."""

    values: pa.Array
    shapes: NDArray[np.int64]

    @classmethod
    def of(cls, column: pa.Array, form: Form) -> "Arrays":
        if is_variable_tensor(column.type):
            return cls.of_struct(column.storage)
        if form.shape is None:
            return cls(column.flatten(), column.value_lengths().drop_null().to_numpy().astype(np.int64)[:, None])
        values = column.storage if isinstance(column, pa.ExtensionArray) else column
        while values.type != form.values:
            values = values.flatten()
        return cls(values, np.broadcast_to(form.shape, (len(column) - column.null_count, form.rank)))

    @classmethod
    def of_struct(cls, column: pa.StructArray) -> "Arrays":
        data, shapes = column.flatten()
        return cls(data.flatten(), shapes.flatten().to_numpy().astype(np.int64).reshape(-1, shapes.type.list_size))

    @property
    def rank(self) -> int:
        return self.shapes.shape[1]

    @property
    def offsets(self) -> NDArray[np.int64]:
        return _offsets(self.shapes.prod(axis=1))

    @property
    def common_shape(self) -> tuple[int, ...] | None:
        return tuple(self.shapes[0].tolist()) if len(self.shapes) and (self.shapes == self.shapes[0]).all() else None

    def column(self, shape: tuple[int, ...] | None) -> pa.Array:
        """A column of tensors of `shape`, which all rows must have. With None, the rows keep their own shapes."""
        if shape is not None:
            return dense_column(self.values, len(self.shapes), shape)
        if self.rank > 1 and is_number(self.values.type):
            return variable_array(self.values, self.shapes)
        return self.as_lists()

    def as_lists(self) -> pa.Array:
        column = self.values
        for depth in reversed(range(self.rank)):
            column = list_array(column, _offsets(self.shapes[:, depth].repeat(self.shapes[:, :depth].prod(axis=1))))
        return column

    def as_struct(self) -> pa.StructArray:
        shapes = pa.FixedSizeListArray.from_arrays(pa.array(self.shapes.ravel()), self.rank)
        data = pa.LargeListArray.from_arrays(self.offsets, self.values)
        return pa.StructArray.from_arrays([data, shapes], ["data", "shape"])


def dense_column(values: pa.Array, size: int, shape: tuple[int, ...]) -> pa.Array:
    assert len(values) == size * math.prod(shape)
    return shaped_array(shaped(values.type, shape), values, shape, size)


def is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def present_rows(column: pa.Array) -> Present:
    return column.is_valid().to_numpy(zero_copy_only=False) if column.null_count else None


def spread(column: pa.Array, present: Present) -> pa.Array:
    """Put the rows of `column` at the places that `present` marks, with nulls between them."""
    return column if present is None else column.take(pa.array(np.cumsum(present) - 1, mask=~present))


def _offsets(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.concatenate([[0], np.cumsum(sizes)])
