"""Parses Examples into a record batch. The kernel does the work; this describes the columns and words the faults."""

import difflib
import functools
import math
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError, SchemaError
from ingest.formats.base import DOES_HAVE, IN_INFERRED_SCHEMA, default_or_nullable
from ingest.formats.kernel_batches import BatchImporter, reporting_overflow
from ingest.formats.rows import EncodedRows
from ingest.native import tfrecord as kernel
from ingest.native.tfrecord import Kind
from ingest.schema.dtypes import TEXT_OR_INTEGER, arrow_type, is_bytes_or_text, is_text
from ingest.schema.features import Feature, Fixed, Ragged, Steps
from ingest.schema.schema import Schema, some_names
from ingest.schema.stack import Stack

KIND_NAMES = {Kind.BYTES: "bytes", Kind.FLOATS: "float", Kind.INTS: "int64", Kind.NONE: "no"}
OTHER_PAYLOADS = "for other payloads pass " + advice.argument(format="records") + " or " + advice.PROTO

_DTYPES = {Kind.BYTES: "binary", Kind.FLOATS: "float32", Kind.INTS: "int64"}
_INT64 = np.iinfo(np.int64)
_MAX_KEYS_COMPARED = 1000


class ExampleParser:
    def __init__(self, schema: Schema, inferred: bool, closed: bool, ints_as_floats: bool) -> None:
        self._schema, self._inferred, self._closed = schema, inferred, closed
        self._ints_as_floats = ints_as_floats
        self._columns = [_Column(name, feature, ints_as_floats) for name, feature in schema.items()]
        self._kernel = kernel.ExampleParser([column.spec() for column in self._columns], closed)
        self._import = BatchImporter(schema.to_arrow())
        self._keys = {key for column in self._columns for key in column.keys}

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleParser, (self._schema, self._inferred, self._closed, self._ints_as_floats)

    def __call__(self, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        with reporting_overflow():
            columns, faults = self._kernel.parse(rows.native(leaves_unread=True))
        problems = {row: self._problem(rows, row, *fault) for row, *fault in faults}  # type: ignore[arg-type]
        return self._import(columns, len(rows) - len(faults)), problems

    def _problem(
        self, rows: EncodedRows, row: int, problem: kernel.Problem, key: str, column: int, found: int
    ) -> BadRow:
        if problem is kernel.Problem.MALFORMED:
            return BadRow("the record is not a valid Example; " + OTHER_PAYLOADS, error_type=CorruptRecordError)
        if problem is kernel.Problem.UNSEEN:
            reason = "the inferred schema does not have it; add it"
        else:
            reason = self._columns[column].explain(problem, found)
        if problem is kernel.Problem.ABSENT and (near := self._near_key(key, rows.take(np.array([row])))):
            reason += f"{DOES_HAVE}{near}"
        if self._inferred:
            reason += IN_INFERRED_SCHEMA
        return BadRow(reason, key, skippable=not self._inferred)

    def _near_key(self, key: str, row: EncodedRows) -> str | None:
        found = kernel.observe_examples(row.native(), _MAX_KEYS_COMPARED)[0]
        return _closest(key, frozenset(each[0] for each in found) - self._keys)


@functools.lru_cache(64)
def _closest(key: str, others: frozenset[str]) -> str | None:
    """The name among `others` that `key` is probably a misspelling of, or those that it is a part of, quoted."""
    by_lower = {each.lower(): each for each in sorted(others)}
    close = difflib.get_close_matches(key.lower(), by_lower, 1, 0.7)
    close = close or [each for each in by_lower if key.lower() in re.split("[/_]", each)]
    return some_names([by_lower[each] for each in close], 6) if close else None


class _Column:
    """How one column is read. An item is a row's value, one step's, or that of one name in a stack."""

    def __init__(self, name: str, feature: Feature, ints_as_floats: bool) -> None:
        self._steps, self._stacked = isinstance(feature, Steps), isinstance(feature, Stack)
        item: Any = feature.feature if isinstance(feature, Steps) else feature
        if not isinstance(item, Fixed | Ragged | Stack) or (self._steps and isinstance(item, Stack)):
            raise SchemaError(advice.given_feature(item) + " cannot read Examples", feature=name)
        self.keys = feature.names if isinstance(feature, Stack) else [name if feature.key is None else feature.key]
        self._item, self._type = item, arrow_type(item.dtype)
        self._shape = None if isinstance(item, Ragged) else item.shape if isinstance(item, Fixed) else ()
        self._default = None if isinstance(item, Ragged) else self._item.default
        self._kind, self._numpy = self._storage(name)
        self._takes_ints = self._kind is Kind.FLOATS and (self._stacked or ints_as_floats)

    def _storage(self, name: str) -> tuple[Kind, Any]:
        """The kind of list that holds the values and, for numbers, the NumPy type that has their range."""
        kind = self._type
        if pa.types.is_null(kind) or is_bytes_or_text(kind):
            return Kind.NONE if pa.types.is_null(kind) else Kind.BYTES, None
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            return Kind.FLOATS if pa.types.is_floating(kind) else Kind.INTS, np.dtype(self._item.dtype)
        if pa.types.is_temporal(kind) and kind.bit_width <= 64:
            return Kind.INTS, np.dtype(f"int{kind.bit_width}")
        raise SchemaError(f"Examples hold ints, floats and bytes, not {self._item.dtype}", feature=name)

    def spec(self) -> kernel.ColumnSpec:
        least, most = int(_INT64.min), int(_INT64.max)
        if self._kind is Kind.INTS and self._numpy == np.bool_:
            least, most = 0, 1
        elif self._kind is Kind.INTS:
            least, most = np.iinfo(self._numpy).min, min(np.iinfo(self._numpy).max, most)
        nullable = self._default is None and (isinstance(self._item, Ragged) or self._item.nullable)
        return kernel.ColumnSpec(
            keys=self.keys,
            kind=self._kind,
            width=self._width(),
            stacked=self._stacked,
            steps=self._steps,
            count=-1 if self._shape is None else math.prod(self._shape),
            list_sizes=self._list_sizes(),
            required=self._default is None and not nullable,
            nullable=nullable,
            fill=self._fill(),
            text=is_text(self._type),
            converts_ints=self._item.dtype == TEXT_OR_INTEGER or self._takes_ints,
            least=least,
            most=most,
        )

    def _width(self) -> int:
        if self._numpy is None:
            return 8 if self._type in (pa.large_binary(), pa.large_string()) else 4
        return self._type.bit_width // 8

    def _list_sizes(self) -> tuple[int, ...]:
        if not self._shape:
            return ()
        is_tensor = isinstance(self._item.arrow_type, pa.FixedShapeTensorType)
        return (math.prod(self._shape),) if is_tensor else self._shape

    def _fill(self) -> list[bytes]:
        """The default's values as the kernel holds them while parsing. Nulls are filled with zero."""
        values = self._default if isinstance(self._default, tuple) else [self._default]
        if self._numpy is None:
            return [value.encode() if isinstance(value, str) else value or b"" for value in values]
        if self._default is None:
            numbers = np.zeros(1)
        elif pa.types.is_temporal(self._type):
            numbers = pa.array(values, self._type).view(pa.from_numpy_dtype(self._numpy)).to_numpy()
        else:
            numbers = np.array(values, self._numpy)
        parsed_type = "float64" if self._numpy == np.float64 else _DTYPES[self._kind]
        return [number.tobytes() for number in numbers.astype(parsed_type)]

    def explain(self, problem: kernel.Problem, found: int) -> str:
        dtype, where = self._item.dtype, " in a step" if self._steps else ""
        match problem:
            case kernel.Problem.ABSENT if self._stacked:
                return "it is absent; pass " + advice.feature_option(default=...) + " to Stack"
            case kernel.Problem.WRONG_COUNT if self._stacked:
                return f"it has {found} values, and Stack takes one from each feature; give it a column of its own"
            case kernel.Problem.MISPLACED if self._stacked:
                return "it is a feature list, and Stack takes one value from each feature; give it a column of its own"
            case kernel.Problem.ABSENT:
                return f"it is absent{where}; pass " + default_or_nullable(dtype)
            case kernel.Problem.WRONG_KIND if self._takes_ints and Kind(found) is Kind.INTS:
                return (
                    f'it holds a whole number{where} that {dtype} cannot hold exactly; read it as "float64" or "int64"'
                )
            case kernel.Problem.WRONG_KIND:
                kind = Kind(found)
                return f'it holds {KIND_NAMES[kind]} values{where}, not {dtype}; read it as "{_DTYPES[kind]}"'
            case kernel.Problem.WRONG_COUNT:
                wanted = math.prod(self._shape or ())
                return f"it has {found} values{where}, not {wanted}; for any number, pass " + advice.feature(
                    "Ragged", dtype
                )
            case kernel.Problem.OUT_OF_RANGE:
                value = found if self._kind is Kind.INTS else np.int32(found).view(np.float32)
                return f'the value {value} does not fit {dtype}; read it as "{_DTYPES[self._kind]}"'
            case kernel.Problem.NOT_TEXT:
                return 'it holds bytes that are not UTF-8 text; read it as "binary"'
        if self._steps:
            return "it is a plain feature, not a feature list; pass it without Steps"
        return "it is a feature list; pass " + advice.feature("Steps", self._item)
