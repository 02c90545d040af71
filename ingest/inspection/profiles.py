"""Statistics of a column's values. The profiles of batches merge into the profile of all rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ingest.formats.parquet.features import bytes_of_file
from ingest.inspection.blobs import Blob, recognise
from ingest.inspection.values import brief, is_list, json_values
from ingest.schema.dtypes import is_bytes_or_text

MinMax = tuple[pa.Scalar, pa.Scalar]

_BLOBS_FROM_EACH_BATCH = 16
_LARGEST_EXAMPLE_BYTES = 1024


@dataclass(frozen=True)
class Example:
    value: Any
    """The value as JSON data, or None if it is large."""
    text: str
    is_empty: bool


@dataclass(frozen=True)
class Profile:
    rows: int
    absent: int
    lengths: tuple[MinMax | None, ...]
    """The lengths at each level of lists, from the outside in. None where no row has a list at that level."""
    absent_items: int
    range: MinMax | None
    nans: int
    sizes: MinMax | None
    """The sizes in bytes, for a column of text or blobs."""
    blobs: frozenset[Blob]
    """What a sample of the values was recognised as."""
    example: Example | None

    def merged(self, later: "Profile") -> "Profile":
        examples = [each for each in (self.example, later.example) if each is not None]
        return Profile(
            self.rows + later.rows,
            self.absent + later.absent,
            tuple(map(_widest, self.lengths, later.lengths)),
            self.absent_items + later.absent_items,
            _widest(self.range, later.range),
            self.nans + later.nans,
            _widest(self.sizes, later.sizes),
            _extremes(self.blobs | later.blobs),
            min(examples, key=lambda each: each.is_empty, default=None),
        )


def profile(column: pa.Array) -> Profile:
    values, lengths, absent_items = column, [], 0
    while isinstance(values, pa.ExtensionArray) or is_list(values.type):
        if isinstance(values, pa.ExtensionArray):
            values = values.storage
            continue
        if not pa.types.is_fixed_size_list(values.type):
            lengths.append(_min_max(values.value_lengths()))
        values = values.flatten()
        absent_items += values.null_count
    values = bytes_of_file(values)
    kind = values.type
    values = values.cast(pa.float32()) if pa.types.is_float16(kind) else values
    is_ordered = (pa.types.is_primitive(kind) and not pa.types.is_null(kind)) or pa.types.is_decimal(kind)
    sizes = pc.binary_length(values) if is_bytes_or_text(kind) else None
    return Profile(
        len(column),
        column.null_count,
        tuple(lengths),
        absent_items,
        _min_max(values) if is_ordered and not pa.types.is_duration(kind) else None,
        pc.is_nan(values).true_count if pa.types.is_floating(kind) else 0,
        None if sizes is None else _min_max(sizes),
        frozenset() if sizes is None else _blobs(values, sizes),
        _example(column),
    )


def _min_max(values: pa.Array) -> MinMax | None:
    low, high = pc.min_max(values).values()
    is_nan = pa.types.is_floating(values.type) and pc.is_nan(low).as_py()
    return (low, high) if low.is_valid and not is_nan else None


def _widest(one: MinMax | None, other: MinMax | None) -> MinMax | None:
    if one is None or other is None:
        return one or other
    return _min_max(pa.array([*one, *other], one[0].type))


def _blobs(values: pa.Array, sizes: pa.Array) -> frozenset[Blob]:
    filled = np.flatnonzero(sizes.fill_null(0))
    spread = filled[:: max(-(-len(filled) // _BLOBS_FROM_EACH_BATCH), 1)]
    return _extremes(frozenset(recognise(values[index].as_buffer().to_pybytes()) for index in spread.tolist()))


def _extremes(blobs: frozenset[Blob]) -> frozenset[Blob]:
    """Of each kind of blob, keep the smallest and largest along each axis, which still shows what sizes vary."""
    alike: dict[tuple[str, str, int], list[Blob]] = {}
    for blob in sorted(blobs, key=str):
        alike.setdefault((blob.kind, blob.detail, len(blob.shape or ())), []).append(blob)
    kept = set()
    for group in alike.values():
        shapes = np.array([(0, *(blob.shape or ())) for blob in group], np.uint64)
        kept |= {group[index] for index in (*shapes.argmin(axis=0), *shapes.argmax(axis=0))}
    return frozenset(kept)


def _example(column: pa.Array) -> Example | None:
    """The first value that is there and, if possible, not empty."""
    if column.null_count == len(column):
        return None
    if is_list(column.type) or is_bytes_or_text(column.type):
        sizes = column.value_lengths() if is_list(column.type) else pc.binary_length(column)
        filled = np.flatnonzero(sizes.fill_null(0))
    else:
        filled = np.flatnonzero(column.is_valid())
    row = column.slice(filled[0] if len(filled) else pc.index(column.is_valid(), True).as_py(), 1)
    return Example(
        json_values(row)[0] if row.nbytes <= _LARGEST_EXAMPLE_BYTES else None, brief(row[0]), not len(filled)
    )
