"""Many scalar features or columns as one matrix."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.hints import DType
from ingest.schema.dtypes import arrow_type, dtype_name, shaped
from ingest.schema.features import Feature, Fixed, as_default, as_feature
from ingest.schema.ids import Ids


@dataclass(frozen=True, repr=False)
class Stack(Feature):
    """Many features or columns of single values, read as one column, so that a batch of them is one matrix.

    Args:
        names: Their names in the files, in the order of the matrix's columns.
        dtype: The type of the values, or a `Hashed` or `Lookup` that turns each into an id. A float type also takes
            whole numbers.
        default: What an absent value becomes: one value, or one for each name. Without a default, it is an error.

    Example:
        >>> rows = ingest.stream("data/train-*", {"x": ingest.Stack(["label", "score"], "float32", default=0)})
        >>> next(iter(rows.batch(8).numpy()))["x"].shape
        (8, 2)
    """

    names: Sequence[str]
    dtype: DType
    default: Any = None

    key = None
    nullable = False

    def __post_init__(self) -> None:
        is_list = hasattr(self.names, "__iter__") and not isinstance(self.names, str | set | frozenset)
        names = tuple(self.names) if is_list else ()
        if not names or not all(isinstance(name, str) for name in names):
            raise SchemaError(f"Stack takes a list of one or more names and then a type, not {self.names!r:.80}")
        self._settle(names=tuple(map(str, names)), dtype=_as_item(self.dtype))
        self._settle(default=as_default(self.default, self._stored_item.dtype, (len(names),)))

    def width(self) -> int:
        return len(self.names)

    @functools.cached_property
    def arrow_type(self) -> pa.DataType:
        return shaped(pa.int64() if isinstance(self.dtype, Ids) else arrow_type(self.dtype), (self.width(),))

    def stored(self) -> Stack:
        item = self._stored_item
        return Stack(self.names, item.dtype, item.default if self.default is None else self.default)

    def members(self) -> list[Fixed]:
        """A stored feature for each name, for parsers that do not write the matrix themselves."""
        stored = self.stored()
        defaults = stored.default if isinstance(stored.default, tuple) else [stored.default] * self.width()
        return [Fixed(stored.dtype, default=each, key=name) for name, each in zip(self.names, defaults, strict=True)]

    def decoded_bytes(self, record_bytes: float) -> float:
        return 8 * self.width()

    @property
    def _stored_item(self) -> Any:
        return as_feature(self.dtype).stored()

    def __repr__(self) -> str:
        default = "" if self.default is None else f", default={self.default!r}"
        return f"Stack({list(self.names)!r}, {self.dtype!r}{default})"


def _as_item(dtype: Any) -> str | Ids:
    item = as_feature(dtype)
    if isinstance(item, Ids) and (item.nullable or item.key is not None):
        raise SchemaError(f"inside Stack, {type(item).__name__} takes no key and is not nullable; give a default")
    if isinstance(item, Ids):
        return item
    if isinstance(dtype, Feature) or dtype_name(dtype) == "null":
        raise SchemaError(f"Stack takes a value type, Hashed or Lookup, not {dtype!r}")
    return dtype_name(dtype)
