"""Buffers of packed numbers."""

import math
from typing import Any

import numpy as np
from isal import isal_zlib

from ingest import advice
from ingest.decode.values import MOST_VALUES, Blobs, Decoded, Shape, shown, too_many_values


def decode_raw(blobs: Blobs, dtype: np.dtype[Any], shape: Shape) -> Decoded:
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


def inflate(blobs: Blobs, most_bytes: int) -> tuple[Blobs, dict[int, str]]:
    """The content of each zlib value, and why each bad one is bad."""
    data, sizes, reasons = bytearray(), np.zeros(len(blobs) + 1, np.int64), {}
    for row in blobs.rows():
        inflater = isal_zlib.decompressobj()
        try:
            content = inflater.decompress(blobs[row].data, most_bytes + 1)
        except isal_zlib.error as error:  # type: ignore[misc]
            reasons[row] = f"it is not valid zlib data ({error})"
            continue
        if len(content) > most_bytes:
            reasons[row] = f"it inflates to more than the {most_bytes:,} bytes that its shape and the limits allow"
        elif not inflater.eof:
            reasons[row] = "its zlib data is cut short"
        elif len(data) + len(content) > MOST_VALUES:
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
