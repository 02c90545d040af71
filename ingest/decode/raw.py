"""Decodes bytes values that hold packed numbers."""

import math
from typing import Any

import numpy as np
import pyarrow as pa
from isal import isal_zlib

from ingest import advice
from ingest.decode.tensor_columns import tensor_column
from ingest.decode.values import MAX_VALUES, Blobs, Decoded, Reasons, shown, too_many_values
from ingest.limits import Limits
from ingest.schema.arrays import shaped_array
from ingest.schema.decoded import Raw, Shape


def decode_raw_column(column: pa.Array, feature: Raw, limits: Limits) -> tuple[pa.Array, Reasons]:
    if (tensors := _reinterpreted(column, feature)) is not None:
        return tensors, {}
    stored, reasons = Blobs.of(column), Reasons()
    blobs = stored
    if feature.compression is not None:
        max_bytes = feature.fixed_bytes if feature.fixed_bytes is not None else limits.record_bytes
        blobs, reasons = _inflate(stored, min(max_bytes, limits.decompressed_bytes))
    dtype = np.dtype(feature.dtype).newbyteorder(">" if feature.byte_order == "big" else "<")
    decoded = _unpack(blobs, dtype, feature.shape)
    decoded.reasons.update(reasons)
    return tensor_column(decoded, *feature.element, stored.present)


def _reinterpreted(column: pa.Array, feature: Raw) -> pa.Array | None:
    """The column's own bytes as tensors, in the usual case that every row is there and has the right size."""
    size, rows = feature.fixed_bytes, len(column)
    is_plain = feature.compression is None and feature.byte_order == "little" and feature.dtype != "bool"
    if not (is_plain and size and rows and feature.shape) or column.null_count or column.offset:
        return None
    _, offsets, data = column.buffers()
    # Comparing bytes is several times quicker than NumPy's comparison, for arrays this short.
    if offsets[: 8 * (rows + 1)].to_pybytes() != np.arange(0, size * (rows + 1), size).tobytes():
        return None
    kind = feature.arrow_type
    values = pa.Array.from_buffers(kind.value_type, rows * size // kind.value_type.byte_width, [None, data])
    return shaped_array(kind, values, kind.shape, rows)


def _unpack(blobs: Blobs, dtype: np.dtype[Any], shape: Shape) -> Decoded:
    """`shape` has one None at most. Where all rows are good and in the machine's byte order, nothing is copied."""
    sizes = np.diff(blobs.offsets)
    unit = dtype.itemsize * math.prod(size for size in shape if size is not None)
    fits = (sizes % unit == 0 if None in shape else sizes == unit) & blobs.present
    wanted = f"{dtype.name} of shape {shown(shape)} takes {'a multiple of ' * (None in shape)}{unit:,}"
    reasons = {
        row: f"it holds {sizes[row]:,} bytes, but {wanted}" + _hint(blobs[row][:4].tobytes())
        for row in np.flatnonzero(blobs.present & ~fits).tolist()
    }
    data = blobs.data[blobs.offsets[0] : blobs.offsets[-1]]
    if sizes[~fits].any():
        data = data[np.repeat(fits, sizes)]
    shapes = np.empty((len(blobs), len(shape)), np.int64)
    for axis, size in enumerate(shape):
        shapes[:, axis] = fits * (sizes // unit if size is None else size)
    return Decoded(data.view(dtype).astype(dtype.newbyteorder("="), copy=False), shapes, reasons)


def _inflate(blobs: Blobs, max_bytes: int) -> tuple[Blobs, Reasons]:
    """The content of each zlib value, and why each bad one is bad."""
    data, sizes, reasons = bytearray(), np.zeros(len(blobs) + 1, np.int64), {}
    for row in blobs.present_rows():
        inflater = isal_zlib.decompressobj()
        try:
            content = inflater.decompress(blobs[row].data, max_bytes + 1)
        except isal_zlib.error as error:  # type: ignore[misc]
            reasons[row] = f"it is not valid zlib data ({error})"
            continue
        if len(content) > max_bytes:
            reasons[row] = f"it inflates to more than the {max_bytes:,} bytes that its shape and the limits allow"
        elif not inflater.eof:
            reasons[row] = "its zlib data is cut short"
        elif len(data) + len(content) > MAX_VALUES:
            raise too_many_values()
        else:
            data += content
            sizes[row + 1] = len(content)
    present = blobs.present.copy()
    present[list(reasons)] = False
    return Blobs(np.frombuffer(data, np.uint8), np.cumsum(sizes), present), reasons


def _hint(head: bytes) -> str:
    is_picture = head.startswith((b"\xff\xd8\xff", b"\x89PNG"))
    return "; it seems to be an encoded picture, which " + advice.feature("Image") + " reads" if is_picture else ""
