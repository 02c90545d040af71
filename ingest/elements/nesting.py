"""How an element's dicts and tuples map to flat columns."""

import functools
import json
import os
from collections import namedtuple
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.schema.schema import some_names

_NESTING = b"ingest.nesting"

SAME_NESTING = "every element must have the same dicts and tuples, with None for a missing value"


@dataclass(frozen=True)
class Nesting:
    """The structure of an element: a dict, a tuple or one value. Each value is a column, named by its path."""

    kind: str = "value"
    keys: tuple[str | int, ...] = ()
    parts: tuple["Nesting", ...] = ()
    title: str = ""
    """The class name of a named tuple."""

    @classmethod
    def of(cls, element: Any) -> "Nesting":
        if isinstance(element, Mapping):
            if odd := [key for key in element if not isinstance(key, str | int)]:
                raise SchemaError(f"the keys of an element's dicts must be text or ints, not {odd[0]!r}")
            return cls("dict", tuple(element), tuple(map(cls.of, element.values())))
        if not isinstance(element, tuple):
            return _VALUE
        fields = getattr(element, "_fields", ())
        title = type(element).__name__ if fields else ""
        return cls("tuple", tuple(fields or range(len(element))), tuple(map(cls.of, element)), title)

    @classmethod
    def of_columns(cls, schema: pa.Schema) -> "Nesting":
        return _of_columns(tuple(schema.names), (schema.metadata or {}).get(_NESTING))

    @functools.cached_property
    def names(self) -> list[str]:
        names = [".".join(map(str, path)) if path else "value" for path in self.paths()]
        if len(set(names)) < len(names):
            raise SchemaError(f"two values of an element would have one column name: {some_names(names)}; rename one")
        return names

    @functools.cached_property
    def is_flat(self) -> bool:
        """Whether it is a plain dict of columns."""
        return self.kind == "dict" and self._is_shallow and all(isinstance(key, str) for key in self.keys)

    @functools.cached_property
    def metadata(self) -> dict[bytes, bytes]:
        return {} if self.is_flat else {_NESTING: json.dumps(self._plain()).encode()}

    def paths(self) -> list[tuple[str | int, ...]]:
        if self.kind == "value":
            return [()]
        return [(key, *path) for key, part in zip(self.keys, self.parts, strict=True) for path in part.paths()]

    def values(self, element: Any) -> Sequence[Any]:
        """An element's values, in the order of the columns."""
        if self.kind == "value":
            return (element,)
        parts: Sequence[Any] | None
        if self.kind == "tuple":
            parts = element if isinstance(element, tuple) else None
        else:
            fits = type(element) is dict or isinstance(element, Mapping)
            parts = [element[key] for key in self.keys] if fits and element.keys() == self._key_set else None
        if parts is None or len(parts) != len(self.parts):
            raise SchemaError(f"one element has {self}, and another {Nesting.of(element)}; {SAME_NESTING}")
        if self._is_shallow:
            return parts
        return [value for nesting, part in zip(self.parts, parts, strict=True) for value in nesting.values(part)]

    def element(self, values: Sequence[Any]) -> Any:
        return dict(zip(self.keys, values, strict=False)) if self.is_flat else self._built(iter(values))

    def __str__(self) -> str:
        return "one value" if self.kind == "value" else f"a {self.kind} of {some_names(self.names)}"

    @functools.cached_property
    def _is_shallow(self) -> bool:
        return all(part.kind == "value" for part in self.parts)

    @functools.cached_property
    def _key_set(self) -> frozenset[str | int]:
        return frozenset(self.keys)

    def _built(self, values: Iterator[Any]) -> Any:
        if self.kind == "value":
            return next(values)
        parts = [part._built(values) for part in self.parts]
        if self.kind == "dict":
            return dict(zip(self.keys, parts, strict=True))
        return _named_tuple(self.title, self.keys)(*parts) if self.title else tuple(parts)

    def _plain(self) -> Any:
        return [self.kind, self.keys, [part._plain() for part in self.parts], self.title]


_VALUE = Nesting()


def as_element(value: Any) -> Any:
    """Treat a list as a tuple if it clearly holds an element's fields, as `[image, label]` does. Others are arrays."""
    if type(value) is not list:
        return value
    kinds = {_kind_of_field(each) for each in value if each is not None}
    return tuple(value) if len(kinds) > 1 or "array" in kinds else value


def is_record(value: Any) -> bool:
    """Whether an item of a list is clearly an element, such as `(path, label)`, rather than a row of a matrix."""
    return isinstance(value, Mapping) or (isinstance(value, tuple) and len(set(map(_kind_of_field, value))) > 1)


def _kind_of_field(value: Any) -> str:
    if isinstance(value, str | bytes | os.PathLike):
        return "text"
    if isinstance(value, list | tuple | Mapping):
        return "list"
    return "array" if len(getattr(value, "shape", ())) else "number"


@functools.lru_cache(64)
def _of_columns(names: tuple[str, ...], text: bytes | None) -> Nesting:
    # Metadata outlives a change of columns in other tools, so it counts only where it still fits.
    if text is not None and tuple((nesting := _from_plain(*json.loads(text))).names) == names:
        return nesting
    return Nesting("dict", names, (_VALUE,) * len(names))


def _from_plain(kind: str, keys: list[Any], parts: list[Any], title: str) -> Nesting:
    return Nesting(kind, tuple(keys), tuple(_from_plain(*part) for part in parts), title)


@functools.cache
def _named_tuple(title: str, fields: tuple[str, ...]) -> Any:
    return namedtuple(title, fields, rename=True)
