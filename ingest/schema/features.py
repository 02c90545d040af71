"""Features: how one column is stored in the records, and what it becomes in Arrow."""

from __future__ import annotations

import functools
import math
from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, MISSING, dataclass, fields, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.arguments import whole_number
from ingest.errors import SchemaError
from ingest.hints import DType
from ingest.schema.dtypes import TEXT_OR_INTEGER, arrow_type, dtype_name, shaped

_MAX_VALUES = 2**31 - 1  # Arrow's longest fixed-size list

FEATURE_TYPES: dict[str, type[Feature]] = {}
"""The feature types, by their names in schema files."""


class Feature(ABC):
    """The base of the feature types, which are frozen dataclasses: their fields are also their form in YAML."""

    key: str | None
    """The name in the records, where it is not the column's."""

    def __init_subclass__(cls, abstract: bool = False) -> None:
        if not abstract:
            FEATURE_TYPES[cls.__name__.lower()] = cls

    @property
    @abstractmethod
    def arrow_type(self) -> pa.DataType: ...

    def stored(self) -> Feature:
        """The feature that a parser must read, so that this one can be decoded from it."""
        return self

    def decoded_bytes(self, record_bytes: float) -> float:
        """About how large a row of this column is, where that may be more than its share of the record."""
        return 4

    def arguments(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        given = ((each, getattr(self, each.name)) for each in fields(self))  # type: ignore[arg-type]
        return {each.name: value for each, value in given if each.default is MISSING or value != each.default}

    def __repr__(self) -> str:
        first = fields(self)[0].name  # type: ignore[arg-type]
        arguments = [
            repr(v) if name == first and name in ("dtype", "feature") else f"{name}={v!r}"
            for name, v in self.arguments().items()
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _settle(self, **values: Any) -> None:
        """Replace fields of this frozen object by their checked and normalised values."""
        for name, value in values.items():
            object.__setattr__(self, name, value)
        if not isinstance(self.key, str | None):
            raise SchemaError(f"key must be text, not {self.key!r}")


def as_feature(feature: Any) -> Feature:
    if isinstance(feature, type) and issubclass(feature, Feature):
        raise SchemaError(f"{feature.__name__} is a class; call it, as in {feature.__name__}(...)")
    return feature if isinstance(feature, Feature) else Fixed(feature)


def as_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(whole_number("size", size) for size in (shape if np.iterable(shape) else [shape]))
    except ValueError:
        raise SchemaError(f"a shape is a list of whole numbers, not {shape!r}; use Ragged for any length") from None
    if math.prod(sizes) > _MAX_VALUES:
        raise SchemaError(f"the shape {sizes} holds more than {_MAX_VALUES} values")
    return sizes


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise SchemaError(f"{name} must be true or false, not {value!r}")
    return value


def as_default(default: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    """Check that `default` fits, and return it as one Python value or a flat tuple of them."""
    if default is None:
        return None
    count = math.prod(shape)
    values = np.asarray(default, object).ravel().tolist()
    try:
        if len(values) not in (1, count) or None in values:
            raise ValueError(f"it must be one value or {count}")
        if dtype == TEXT_OR_INTEGER:
            return _as_tokens(values)
        given, kind = pa.array(values, pa.uint64() if dtype == "uint64" else None), arrow_type(dtype)
        values = given.cast(kind).to_pylist()
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise SchemaError(f"the default {default!r:.80} does not fit {dtype}: {error}") from None
    if pa.types.is_floating(kind) and pa.types.is_floating(given.type):
        values = given.to_pylist()  # Keep them as they were written, and not rounded to the type.
    return values[0] if len(values) == 1 else tuple(values)


def token_bytes(value: str | bytes | int) -> bytes:
    """The bytes that stand for a value of the type `TEXT_OR_INTEGER`."""
    return value if isinstance(value, bytes) else str(value).encode()


def _as_tokens(values: list[Any]) -> Any:
    values = [value.item() if isinstance(value, np.generic) else value for value in values]
    if not all(type(value) in (str, bytes, int) for value in values):
        raise TypeError("it must be text, bytes or a whole number")
    tokens = tuple(str(value) if isinstance(value, int) else value for value in values)
    return tokens[0] if len(tokens) == 1 else tokens


@dataclass(frozen=True, repr=False)
class Fixed(Feature):
    """A column with the same number of values in every row, as `tf.io.FixedLenFeature` reads it.

    In a schema, a type's name alone, such as "int64", is short for `Fixed("int64")`.

    Args:
        dtype: The type of the values, such as "int64", "float32", "string" or "binary".
        shape: The shape of one row's values. The default is a single value. Another number of values is an error.
        default: What a record that lacks the feature gets: one value, or as many as `shape` holds.
        nullable: Whether such a record gives null, where there is no default. Otherwise it is an error.
        key: The name in the records, where the column is to have another.

    Example:
        >>> schema = {"box": ingest.Fixed("float32", (4,), default=0), "y": ingest.Fixed("int32", key="label")}
    """

    dtype: DType
    shape: tuple[int, ...] = ()
    default: Any = None
    nullable: bool = False
    _: KW_ONLY
    key: str | None = None

    def __post_init__(self) -> None:
        dtype, shape = dtype_name(self.dtype), as_shape(self.shape)
        nullable = as_flag("nullable", self.nullable) or dtype == "null"
        self._settle(dtype=dtype, shape=shape, default=as_default(self.default, dtype, shape), nullable=nullable)

    @functools.cached_property
    def arrow_type(self) -> pa.DataType:
        return shaped(arrow_type(self.dtype), self.shape)

    def decoded_bytes(self, record_bytes: float) -> float:
        return 8 * math.prod(self.shape)


@dataclass(frozen=True, repr=False)
class Ragged(Feature):
    """A column with a list of any length in each row, as `tf.io.RaggedFeature` reads it.

    To make tensors of it, use `Stream.padded_batch`, `Stream.pack` or an output's `ragged="offsets"`.

    Args:
        dtype: The type of the values, or a feature that decodes each one, such as `Image()` or `Hashed(1000)`.
        shape: The shape of one item of the list, such as `(4,)` for boxes. The default is a single value.
        default: With `[]`, a record that lacks the feature gives an empty list. Otherwise it gives null.
        key: The name in the records, where the column is to have another.

    Example:
        >>> rows = ingest.stream("data/train-*", {"tokens": ingest.Ragged("int32")})
        >>> next(rows.skip(1).as_numpy_iterator())
        {'tokens': array([262, 121], dtype=int32)}
    """

    dtype: DType
    shape: tuple[int, ...] = ()
    _: KW_ONLY
    default: Any = None
    key: str | None = None

    def __post_init__(self) -> None:
        if self.default is not None and not (isinstance(self.default, list | tuple) and not self.default):
            raise SchemaError(f"the default of Ragged can only be the empty list, [], not {self.default!r:.80}")
        self._settle(shape=as_shape(self.shape), default=None if self.default is None else ())
        if 0 in self.shape or (self.shape and isinstance(self.dtype, Feature)):
            raise SchemaError(f"Ragged cannot cut {self.dtype!r} into items of shape {self.shape}")
        if not isinstance(self.dtype, Feature):
            self._settle(dtype=dtype_name(self.dtype))
        elif not isinstance(self.dtype.stored(), Fixed) or self.dtype.stored() == self.dtype:
            raise SchemaError(f"Ragged takes a value type, not {self.dtype!r}; for a feature list, use Steps")

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.list_(shaped(as_feature(self.dtype).arrow_type, self.shape))

    def stored(self) -> Feature:
        item: Any = as_feature(self.dtype).stored()
        return Ragged(item.dtype, key=self.key)

    def decoded_bytes(self, record_bytes: float) -> float:
        return _decoded_list_bytes(as_feature(self.dtype), record_bytes)


@dataclass(frozen=True, repr=False)
class Steps(Feature):
    """A column that reads a feature list of a SequenceExample, as a list with an item for each step.

    Args:
        feature: What one step holds: a type's name, or a feature such as `Fixed`, `Ragged` or `Image`.
        required: Whether a record that lacks the feature list is an error. Otherwise it gives null.
        key: The name in the records, where the column is to have another.

    Example:
        >>> schema = {"reward": ingest.Steps("float32"), "frames": ingest.Steps(ingest.Image(size=(84, 84)))}
    """

    feature: Any
    _: KW_ONLY
    required: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        if isinstance(self.feature, Steps):
            raise SchemaError(
                "Steps cannot hold Steps; for steps of any length, use "
                + advice.feature("Steps", advice.feature("Ragged", ...))
            )
        self._settle(feature=as_feature(self.feature), required=as_flag("required", self.required))

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.list_(self.feature.arrow_type)

    def stored(self) -> Feature:
        return replace(self, feature=self.feature.stored(), required=False)

    def decoded_bytes(self, record_bytes: float) -> float:
        return _decoded_list_bytes(self.feature, record_bytes)


def _decoded_list_bytes(item: Feature, record_bytes: float) -> float:
    if isinstance(item, Fixed) or item.stored() == item or getattr(item.stored(), "dtype", None) == TEXT_OR_INTEGER:
        return 4
    # The number of items is not known ahead, so suppose that decoding makes a record 16 times as large.
    return max(item.decoded_bytes(record_bytes), 16 * record_bytes)
