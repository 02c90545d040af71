"""A file's columns, both as Parquet stores them and as Arrow sees them."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ingest.formats.parquet import thrift
from ingest.native import parquet as kernel

BYTE_ARRAY = 6
_WIDTHS = (1, 4, 8, 12, 4, 8, 4)
"""Of a value of each physical type but the last, whose width the schema gives. A byte array counts as its offset."""
_REQUIRED, _REPEATED = 0, 2
_DEEPEST = 200


class Leaf(NamedTuple):
    """A column of single values. A struct or a map has several, and each has its own pages."""

    physical_type: int
    width: int
    definition: int
    """The definition level of a value that is present."""
    repetition: int
    """How many lists it lies in."""


class Column(NamedTuple):
    field: pa.Field
    leaves: range
    elements: list[bytes]
    """Its part of the encoded schema."""


@dataclass(frozen=True)
class FileSchema:
    arrow: pa.Schema
    columns: dict[str, Column]
    leaves: list[Leaf]

    @functools.cached_property
    def serialized(self) -> bytes:
        """The Arrow schema with only our own metadata. That of pandas differs from file to file."""
        ours = {key: value for key, value in (self.arrow.metadata or {}).items() if key.startswith(b"ingest.")}
        return self.arrow.with_metadata(ours).serialize().to_pybytes()


def open_in_memory(data: Any, **options: Any) -> Any:
    """pyarrow's reader for the bytes of a Parquet file."""
    import pyarrow.parquet as pq  # It is slow to import.

    # In nanoseconds, which is pyarrow's default, times before 1677 and after 2262 wrap round.
    source = pa.BufferReader(pa.py_buffer(data))
    return pq.ParquetFile(source, coerce_int96_timestamp_unit="us", pre_buffer=False, **options).reader


@functools.lru_cache(256)
def parse_schema(schema: bytes, arrow_schema: bytes) -> FileSchema:
    """From the two schemas in a footer. The files of a data set mostly share them, so they are parsed once."""
    elements = iter(kernel.read_schema(np.frombuffer(schema, np.uint8)))
    leaves: list[Leaf] = []
    subtrees = []
    for _ in range(_take(elements)[-1]):
        first = len(leaves)
        encoded = _walk(elements, leaves, 0, 0, 0)
        subtrees.append((range(first, len(leaves)), encoded))
    arrow = open_in_memory(thrift.MAGIC + thrift.footer(schema, [], 0, b"", arrow_schema)).schema_arrow
    columns = {field.name: Column(field, *subtree) for field, subtree in zip(arrow, subtrees, strict=True)}
    return FileSchema(arrow, columns, leaves)


def _walk(elements: Iterator[Any], leaves: list[Leaf], definition: int, repetition: int, depth: int) -> list[bytes]:
    """The encoded elements of the next subtree, whose leaves are added to `leaves`."""
    encoded, physical_type, type_length, occurrence, children = _take(elements)
    definition, repetition = definition + (occurrence != _REQUIRED), repetition + (occurrence == _REPEATED)
    if depth > _DEEPEST:
        raise ValueError(f"its columns nest more than {_DEEPEST} deep")
    if not children and physical_type >= 0:
        width = _WIDTHS[physical_type] if physical_type < len(_WIDTHS) else min(max(type_length, 0), 2**31)
        leaves.append(Leaf(physical_type, width, definition, repetition))
    subtree = [encoded]
    for _ in range(children):
        subtree += _walk(elements, leaves, definition, repetition, depth + 1)
    return subtree


def _take(elements: Iterator[Any]) -> Any:
    if (element := next(elements, None)) is None:
        raise ValueError("its schema is cut short")
    return element
