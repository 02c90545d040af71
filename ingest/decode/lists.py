"""Decodes the list columns of `Ragged` and `Steps`."""

import math

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.decode.values import ColumnDecoder, Reasons, Seeds
from ingest.schema.arrays import list_array, shaped_array
from ingest.schema.dtypes import shaped
from ingest.schema.features import Ragged, Steps
from ingest.schema.lists import validity_of


def decode_ragged(
    feature: Ragged, decode_item: ColumnDecoder | None, column: pa.Array, seeds: Seeds | None
) -> tuple[pa.Array, Reasons]:
    items, offsets = _items_and_offsets(column)
    reasons: Reasons = {}
    if feature.shape:
        items, offsets, reasons = _cut_into_items(items, offsets, feature.shape)
    elif decode_item is not None:
        items, reasons = _decode_items(decode_item, items, offsets, seeds)
    return list_array(items, offsets, validity_of(column) if feature.default is None else None), reasons


def decode_steps(
    feature: Steps, decode_item: ColumnDecoder, column: pa.Array, seeds: Seeds | None
) -> tuple[pa.Array, Reasons]:
    items, offsets = _items_and_offsets(column)
    items, reasons = _decode_items(decode_item, items, offsets, seeds)
    if feature.required and column.null_count:
        reason = "the feature list is absent; for null, pass allow_missing=True, or Steps without required=True"
        reasons |= dict.fromkeys(np.flatnonzero(column.is_null()).tolist(), reason)
    return list_array(items, offsets, validity_of(column)), reasons


def _items_and_offsets(column: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The items of the rows that are not null, and offsets into them that start at 0."""
    offsets = column.offsets.to_numpy().astype(np.int64)
    if column.null_count:
        offsets = np.append(0, np.cumsum(np.diff(offsets) * column.is_valid().to_numpy(zero_copy_only=False)))
    return column.flatten(), offsets - offsets[0]


def _cut_into_items(
    values: pa.Array, offsets: NDArray[np.int64], shape: tuple[int, ...]
) -> tuple[pa.Array, NDArray[np.int64], Reasons]:
    count, lengths = math.prod(shape), np.diff(offsets)
    misfits = lengths % count != 0
    reasons = {
        row: f"it has {lengths[row]} values, which do not make whole items of shape {shape}"
        for row in np.flatnonzero(misfits).tolist()
    }
    if reasons:
        values = values.filter(np.repeat(~misfits, lengths))
    items = shaped_array(shaped(values.type, shape), values, shape, len(values) // count)
    return items, np.append(0, np.cumsum(np.where(misfits, 0, lengths // count))), reasons


def _decode_items(
    decode_item: ColumnDecoder, items: pa.Array, offsets: NDArray[np.int64], seeds: Seeds | None
) -> tuple[pa.Array, Reasons]:
    # All items of a row share its draws, so the frames of a clip get the same crop.
    items, item_reasons = decode_item(items, seeds and (seeds[0], np.repeat(seeds[1], np.diff(offsets))))
    reasons: Reasons = {}
    for index, reason in sorted(item_reasons.items()):
        row = int(np.searchsorted(offsets, index, "right")) - 1
        reasons.setdefault(row, f"item {index - offsets[row]}: " + reason)
    return items, reasons
