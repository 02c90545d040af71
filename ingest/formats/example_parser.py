"""Examples to a record batch: what to ask of the kernel, and what its answers mean."""

import difflib
import functools
import math
from typing import Any

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError, SchemaError
from ingest.formats.base import IN_INFERRED_SCHEMA, default_or_nullable
from ingest.formats.rows import EncodedRows
from ingest.native import tfrecord as kernel
from ingest.native.tfrecord import Kind
from ingest.schema import arrays
from ingest.schema.dtypes import arrow_type, is_bytes_or_text, is_text
from ingest.schema.features import Feature, Fixed, Ragged, Steps
from ingest.schema.schema import Schema

KIND_NAMES = {Kind.BYTES: "bytes", Kind.FLOATS: "float", Kind.INTS: "int64", Kind.NONE: "no"}
OTHER_PAYLOADS = "for other payloads pass " + advice.argument(format="records") + " or " + advice.PROTO

_DTYPES = {Kind.BYTES: "binary", Kind.FLOATS: "float32", Kind.INTS: "int64"}
_INT64 = np.iinfo(np.int64)
_FLOAT16_OVERFLOW = 65520
_MOST_KEYS_COMPARED = 1000


class ExampleParser:
    def __init__(self, schema: Schema, inferred: bool, closed: bool) -> None:
        self._schema, self._inferred, self._closed = schema, inferred, closed
        self._columns = [_Column(name, feature) for name, feature in schema.items()]
        self._specs = [column.spec() for column in self._columns]
        self._keys = {feature.key or name for name, feature in schema.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return ExampleParser, (self._schema, self._inferred, self._closed)

    def __call__(self, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        buffers, faults = kernel.parse_examples(rows.native(), self._specs, self._closed)
        size = len(rows) - len(faults)
        columns = [column.array(size, *each) for column, each in zip(self._columns, buffers, strict=True)]
        problems = {row: self._problem(rows, row, *fault) for row, *fault in faults}  # type: ignore[arg-type]
        return arrays.record_batch(columns, self._schema.to_arrow(), size), problems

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
            reason += f". The record does have {near!r}"
        if self._inferred:
            reason += IN_INFERRED_SCHEMA
        return BadRow(reason, key, skippable=not self._inferred)

    def _near_key(self, key: str, row: EncodedRows) -> str | None:
        found = kernel.observe_examples(row.native(), _MOST_KEYS_COMPARED)[0]
        return _closest(key, frozenset(each[0] for each in found) - self._keys)


@functools.lru_cache(64)
def _closest(key: str, others: frozenset[str]) -> str | None:
    """The one of `others` that `key` may be a misspelling of."""
    by_lower = {each.lower(): each for each in sorted(others)}
    return next((by_lower[each] for each in difflib.get_close_matches(key.lower(), by_lower, 1, 0.7)), None)


class _Column:
    def __init__(self, name: str, feature: Feature) -> None:
        self._key = name if feature.key is None else feature.key
        self._steps = isinstance(feature, Steps)
        item = feature.feature if isinstance(feature, Steps) else feature
        if not isinstance(item, Fixed | Ragged):
            raise SchemaError(advice.given_feature(item) + " cannot read Examples", feature=name)
        self._item, self._type = item, arrow_type(item.dtype)
        self._shape = item.shape if isinstance(item, Fixed) else None
        self._default = item.default if isinstance(item, Fixed) else None
        self._kind, self._numpy = self._storage(name)

    def _storage(self, name: str) -> tuple[Kind, Any]:
        kind = self._type
        if pa.types.is_null(kind) or is_bytes_or_text(kind):
            return Kind.NONE if pa.types.is_null(kind) else Kind.BYTES, None
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            return Kind.FLOATS if pa.types.is_floating(kind) else Kind.INTS, np.dtype(self._item.dtype)
        if pa.types.is_temporal(kind) and kind.bit_width <= 64:
            return Kind.INTS, np.dtype(f"int{kind.bit_width}")
        raise SchemaError(f"Examples hold ints, floats and bytes, not {self._item.dtype}", feature=name)

    @functools.cached_property
    def _defaults(self) -> Any:
        """The default's values, as bytes or in the column's NumPy type."""
        values = self._default if isinstance(self._default, tuple) else [self._default]
        if self._kind is Kind.BYTES:
            return [value.encode() if isinstance(value, str) else value for value in values]
        if pa.types.is_temporal(self._type):
            return pa.array(values, self._type).view(pa.from_numpy_dtype(self._numpy)).to_numpy()
        return np.array(values, self._numpy)

    def spec(self) -> kernel.ColumnSpec:
        least, most = int(_INT64.min), int(_INT64.max)
        if self._kind is Kind.FLOATS:
            most = _FLOAT16_OVERFLOW if self._numpy == np.float16 else 0
        elif self._kind is Kind.INTS and self._numpy == np.bool_:
            least, most = 0, 1
        elif self._kind is Kind.INTS:
            least, most = np.iinfo(self._numpy).min, min(np.iinfo(self._numpy).max, most)
        if self._numpy is None:
            fill = [b""] if self._default is None else self._defaults
        else:
            values = np.zeros(1) if self._default is None else self._defaults
            fill = [value.tobytes() for value in values.astype(_DTYPES[self._kind])]
        return kernel.ColumnSpec(
            key=self._key,
            kind=self._kind,
            steps=self._steps,
            count=-1 if self._shape is None else math.prod(self._shape),
            required=isinstance(self._item, Fixed) and self._default is None and not self._item.nullable,
            fill=fill,
            text=is_text(self._type),
            least=least,
            most=most,
        )

    def array(self, rows: int, values: Any, ends: Any, items: Any, steps: Any, absent: Any, absent_rows: Any) -> Any:
        """The column, from the buffers of `Column` in example.h."""
        size = int(steps[-1]) if self._steps else rows
        valid = arrays.validity(size, absent) if self._default is None else None
        own_valid = valid if self._shape == () else None
        if self._kind is Kind.NONE:
            array = pa.nulls(0 if self._shape is None else size * math.prod(self._shape))
        elif self._kind is Kind.BYTES:
            array = arrays.bytes_array(self._type, values, ends, own_valid)
        else:
            numbers = values.view(_DTYPES[self._kind]).astype(self._numpy, copy=False)
            if absent is not None and self._default is not None and self._numpy == np.float64:
                numbers.reshape(size, -1)[absent] = self._defaults  # The kernel rounded them to float32.
            array = arrays.number_array(self._type, numbers, own_valid)
        if self._shape is None:
            array = arrays.list_array(array, items, valid)
        elif self._shape:
            array = arrays.shaped_array(self._item.arrow_type, array, self._shape, size, valid)
        return arrays.list_array(array, steps, arrays.validity(rows, absent_rows)) if self._steps else array

    def explain(self, problem: kernel.Problem, found: int) -> str:
        dtype, where = self._item.dtype, " in a step" if self._steps else ""
        match problem:
            case kernel.Problem.ABSENT:
                return f"it is absent{where}; pass " + default_or_nullable(dtype)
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
