"""Features: how one column is stored in the records, and what it becomes in Arrow."""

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
from ingest.limits import Limits
from ingest.schema.arrays import shaped_array
from ingest.schema.dtypes import arrow_type, dtype_name, shaped

_MOST_VALUES = 2**31 - 1  # Arrow's longest fixed-size list

FEATURE_TYPES: dict[str, type["Feature"]] = {}
"""By their names in schema files."""


class Feature(ABC):
    """The base of the feature types, which are frozen dataclasses: their fields are also their form in YAML."""

    key: str | None
    """The name in the records, where it is not the column's."""

    def __init_subclass__(cls) -> None:
        if not cls.__name__.startswith("_"):
            FEATURE_TYPES[cls.__name__.lower()] = cls

    @property
    @abstractmethod
    def arrow_type(self) -> pa.DataType: ...

    def stored(self) -> "Feature":
        """What a parser must read for `decode` to work on."""
        return self

    def decode(self, column: pa.Array, limits: Limits) -> tuple[pa.Array, dict[int, str]]:
        """The final column from the stored one, and why each bad row is bad. Bad rows may hold anything."""
        return column, {}

    def decoded_bytes(self, record_bytes: float) -> float:
        """About how large a row of this column is, where that may be more than its share of the record."""
        return 4

    def arguments(self) -> dict[str, Any]:
        """The fields that are not at their defaults."""
        given = ((each, getattr(self, each.name)) for each in fields(self))  # type: ignore[arg-type]
        return {each.name: value for each, value in given if each.default is MISSING or value != each.default}

    def __repr__(self) -> str:
        arguments = [
            repr(v) if name in ("dtype", "feature") else f"{name}={v!r}" for name, v in self.arguments().items()
        ]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def _settle(self, **values: Any) -> None:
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
    if math.prod(sizes) > _MOST_VALUES:
        raise SchemaError(f"the shape {sizes} holds more than {_MOST_VALUES} values")
    return sizes


def as_flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool):
        raise SchemaError(f"{name} must be true or false, not {value!r}")
    return value


def as_default(default: Any, dtype: str, shape: tuple[int, ...]) -> Any:
    """`default` as one Python value or a flat tuple of them, if it fits."""
    if default is None:
        return None
    count = math.prod(shape)
    values = np.asarray(default, object).ravel().tolist()
    try:
        if len(values) not in (1, count) or None in values:
            raise ValueError(f"it must be one value or {count}")
        given, kind = pa.array(values, pa.uint64() if dtype == "uint64" else None), arrow_type(dtype)
        values = given.cast(kind).to_pylist()
    except (ValueError, TypeError, OverflowError, NotImplementedError) as error:
        raise SchemaError(f"the default {default!r:.80} does not fit {dtype}: {error}") from None
    if pa.types.is_floating(kind) and pa.types.is_floating(given.type):
        values = given.to_pylist()  # as written, not as rounded
    return values[0] if len(values) == 1 else tuple(values)


@dataclass(frozen=True, repr=False)
class Fixed(Feature):
    """The same number of values in every row, as `tf.io.FixedLenFeature`.

    Where the feature is absent, a row gets `default`, else null if `nullable`, else it is an error.
    """

    dtype: Any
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
    """Any number of values in each row, as `tf.io.RaggedFeature`. Absent is null, and empty is `[]`.

    With a `shape`, the values are cut into items of that shape, as in `Ragged("float32", (4,))` for boxes.
    `dtype` may also be a feature that decodes each value, as in `Ragged(Image())`.
    """

    dtype: Any
    shape: tuple[int, ...] = ()
    _: KW_ONLY
    key: str | None = None

    def __post_init__(self) -> None:
        self._settle(shape=as_shape(self.shape))
        if 0 in self.shape or (self.shape and isinstance(self.dtype, Feature)):
            raise SchemaError(f"Ragged cannot cut {self.dtype!r} into items of shape {self.shape}")
        if not isinstance(self.dtype, Feature):
            self._settle(dtype=dtype_name(self.dtype))
        elif isinstance(self.dtype, Ragged | Steps) or self.dtype.stored() == self.dtype:
            raise SchemaError(f"Ragged takes a value type, not {self.dtype!r}; for a feature list, use Steps")

    @property
    def arrow_type(self) -> pa.DataType:
        return pa.list_(shaped(as_feature(self.dtype).arrow_type, self.shape))

    def stored(self) -> Feature:
        return replace(self, dtype="large_binary" if isinstance(self.dtype, Feature) else self.dtype, shape=())

    def decode(self, column: pa.Array, limits: Limits) -> tuple[pa.Array, dict[int, str]]:
        if self.shape:
            return _cut_into_items(column, self.shape)
        return _decode_items(self.dtype, column, limits) if isinstance(self.dtype, Feature) else (column, {})

    def decoded_bytes(self, record_bytes: float) -> float:
        return _decoded_list_bytes(as_feature(self.dtype), record_bytes)


@dataclass(frozen=True, repr=False)
class Steps(Feature):
    """A feature list of a SequenceExample: a list with one `feature` for each step.

    Where the list is absent, a row is null or, if it is `required`, an error.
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

    def decode(self, column: pa.Array, limits: Limits) -> tuple[pa.Array, dict[int, str]]:
        absent = np.flatnonzero(column.is_null()).tolist() if self.required and column.null_count else []
        column, reasons = _decode_items(self.feature, column, limits)
        reason = "the feature list is absent; for null, pass allow_missing=True, or Steps without required=True"
        return column, reasons | dict.fromkeys(absent, reason)

    def decoded_bytes(self, record_bytes: float) -> float:
        return _decoded_list_bytes(self.feature, record_bytes)


def _decoded_list_bytes(item: Feature, record_bytes: float) -> float:
    # The number of items is not known ahead, so suppose that decoding makes a record 16 times as large.
    return (
        4
        if isinstance(item, Fixed) or item.stored() == item
        else max(item.decoded_bytes(record_bytes), 16 * record_bytes)
    )


def _cut_into_items(column: pa.Array, shape: tuple[int, ...]) -> tuple[pa.Array, dict[int, str]]:
    count, lengths, values = math.prod(shape), np.diff(column.offsets), column.flatten()
    misfits = lengths % count != 0
    reasons = {
        row: f"it has {lengths[row]} values, which do not make whole items of shape {shape}"
        for row in np.flatnonzero(misfits).tolist()
    }
    if reasons:
        values = values.filter(np.repeat(~misfits, lengths))
    items = shaped_array(shaped(values.type, shape), values, shape, len(values) // count)
    offsets = np.append(0, np.cumsum(np.where(misfits, 0, lengths // count))).astype(np.int32)
    return pa.ListArray.from_arrays(offsets, items, mask=column.is_null() if column.null_count else None), reasons


def _decode_items(item: Feature, column: pa.Array, limits: Limits) -> tuple[pa.Array, dict[int, str]]:
    items, reasons = item.decode(column.values, limits)
    offsets = column.offsets.to_numpy()
    bad_rows: dict[int, str] = {}
    for index, reason in sorted(reasons.items()):
        row = int(np.searchsorted(offsets, index, "right")) - 1
        bad_rows.setdefault(row, f"item {index - offsets[row]}: " + reason)
    nulls = column.is_null() if column.null_count else None
    return pa.ListArray.from_arrays(column.offsets, items, mask=nulls), bad_rows
