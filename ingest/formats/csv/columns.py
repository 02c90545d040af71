"""Describes one feature of a schema to the kernel's CSV parser."""

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.native import csv as kernel
from ingest.native.csv import Family
from ingest.schema.dtypes import arrow_type, is_bytes_or_text, is_text
from ingest.schema.features import Feature, Fixed
from ingest.schema.ranges import Columns, Rest
from ingest.schema.stack import Stack

_SCALES = {"s": 0, "ms": 3, "us": 6, "ns": 9}
_FAMILIES = [
    (pa.types.is_null, Family.NULL),
    (pa.types.is_boolean, Family.BOOLEAN),
    (pa.types.is_signed_integer, Family.INTEGER),
    (pa.types.is_unsigned_integer, Family.NATURAL),
    (pa.types.is_decimal128, Family.DECIMAL),
    (pa.types.is_floating, Family.REAL),
    (pa.types.is_date, Family.DATE),
    (pa.types.is_time, Family.TIME),
    (lambda kind: pa.types.is_timestamp(kind) and kind.tz is None, Family.TIMESTAMP),
    (pa.types.is_timestamp, Family.ZONED),
    (pa.types.is_duration, Family.INTEGER),
    (is_text, Family.TEXT),
    (is_bytes_or_text, Family.BINARY),
]


class Column:
    def __init__(self, name: str, feature: Feature, inferred: bool) -> None:
        assert isinstance(feature, Fixed | Columns | Rest | Stack)
        self.name, self.feature, self.inferred = name, feature, inferred
        self._type = arrow_type(feature.dtype)
        self._width = None if isinstance(feature, Fixed) else feature.width()
        family = next((family for is_of, family in _FAMILIES if is_of(self._type)), None)
        if family is None:
            raise SchemaError(f"a CSV cell cannot be read as {feature.dtype}", feature=name)
        self.family = family
        # The kernel reads a float16 as a float64 of 5 digits, and then rounds it.
        self._is_half = pa.types.is_float16(self._type)

    def spec(self) -> kernel.ColumnSpec:
        kind, family = pa.float64() if self._is_half else self._type, self.family
        size = 0 if family in (Family.NULL, Family.TEXT, Family.BINARY) else max(kind.bit_width // 8, 1)
        digits, scale = (kind.precision, kind.scale) if family is Family.DECIMAL else (5 * self._is_half, 0)
        if family in (Family.TIME, Family.TIMESTAMP, Family.ZONED):
            scale = _SCALES[kind.unit]
        nullable, fill = self.feature.nullable or family is Family.NULL, self._fill(kind, size)
        count, is_list, large = (
            self._width or 1,
            self._width is not None,
            kind in (pa.large_binary(), pa.large_string()),
        )
        return kernel.ColumnSpec(family, size, digits, scale, count, nullable, self.inferred, fill, is_list, large)

    def _fill(self, kind: pa.DataType, size: int) -> list[bytes]:
        if (default := self.feature.default) is None:
            return []
        values = default if isinstance(default, tuple) else [default]
        if not size:
            return [value.encode() if isinstance(value, str) else value for value in values]
        if self.family is Family.BOOLEAN:
            return [bytes([value]) for value in values]
        return [pa.array([value], kind).buffers()[1].to_pybytes()[:size] for value in values]
