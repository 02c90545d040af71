"""Columns of structs, maps and deep lists, which `Proto` and Parquet give."""

import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.schema.dtypes import arrow_type, dtype_name
from ingest.schema.features import Feature

_MOST_FIELDS = 1 << 19
_DEEPEST = 256


@dataclass(frozen=True, repr=False)
class Nested(Feature):
    """`dtype` is an Arrow type or, in a schema file, its `description`."""

    dtype: Any
    _: KW_ONLY
    key: str | None = None

    def __post_init__(self) -> None:
        self._settle(dtype=self.dtype if isinstance(self.dtype, pa.DataType) else _described(self.dtype))

    @property
    def arrow_type(self) -> pa.DataType:
        return self.dtype

    def __repr__(self) -> str:
        return f"Nested({self.dtype})"


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def is_nested(kind: pa.DataType) -> bool:
    return is_nested(kind.value_type) if is_list(kind) else pa.types.is_struct(kind) or pa.types.is_map(kind)


def description(kind: pa.DataType) -> Any:
    """A value type's name, `{struct: {name: type, ...}}`, `{list: type}` or `{map: [key type, value type]}`.

    It tells what the values are, but not how Arrow lays them out: every kind of list is just a list.
    """
    if isinstance(kind, pa.BaseExtensionType):
        return description(kind.storage_type)
    if pa.types.is_dictionary(kind):
        return description(kind.value_type)
    if pa.types.is_struct(kind):
        return {"struct": {field.name: description(field.type) for field in kind}}
    if pa.types.is_map(kind):
        return {"map": [description(kind.key_type), description(kind.item_type)]}
    return {"list": description(kind.value_type)} if pa.types.is_nested(kind) else dtype_name(kind)


def _described(whole: Any) -> pa.DataType:
    budget = iter(range(_MOST_FIELDS))  # Aliases let a few lines of YAML stand for billions of fields.
    value_type = functools.cache(lambda name: arrow_type(dtype_name(name)))

    def build(entry: Any, depth: int) -> pa.DataType:
        if depth > _DEEPEST or next(budget, None) is None:
            raise SchemaError("the nested type is too large")
        match entry:
            case str():
                return value_type(entry)
            case {"struct": dict(fields)} if len(entry) == 1:
                return pa.struct([(name, build(field, depth + 1)) for name, field in fields.items()])
            case {"list": item} if len(entry) == 1:
                return pa.list_(build(item, depth + 1))
            case {"map": [str(key), value]} if len(entry) == 1 and dtype_name(key) != "null":
                return pa.map_(build(key, depth + 1), build(value, depth + 1))
        raise SchemaError("a nested type is a value type, {struct: {name: type}}, {list: type} or {map: [type, type]}")

    return build(whole, 0)
