"""Protobuf's wire format for whole columns: each value of a binary array is one row's piece of a message."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.schema.arrays import bytes_array

BYTES = pa.large_binary()


def offsets(values: pa.Array) -> NDArray[np.int64]:
    return np.frombuffer(values.buffers()[1], np.int64, len(values) + 1, 8 * values.offset)


def lengths(values: pa.Array) -> NDArray[np.int64]:
    return np.diff(offsets(values))


def fixed_width(numbers: NDArray[Any]) -> pa.Array:
    return bytes_array(BYTES, numbers.view(np.uint8), np.arange(len(numbers) + 1) * numbers.itemsize)


def varints(numbers: NDArray[np.int64]) -> pa.Array:
    unsigned = numbers.view(np.uint64)
    widest = max(-(-int(unsigned.max(initial=0)).bit_length() // 7), 1)
    septets, is_used = np.empty((len(numbers), widest), np.uint8), np.ones((len(numbers), widest), bool)
    widths = np.ones(len(numbers) + 1, np.int64)
    for place in range(widest - 1):
        is_used[:, place + 1] = goes_on = unsigned > 127
        septets[:, place] = unsigned.astype(np.uint8) | goes_on.view(np.uint8) << 7
        widths[1:] += goes_on
        unsigned = unsigned >> np.uint64(7)
    septets[:, -1], widths[0] = unsigned, 0
    return bytes_array(BYTES, septets[is_used], np.cumsum(widths))


def grouped(values: pa.Array, bounds: NDArray[np.int64]) -> pa.Array:
    """Join the values between each two neighbouring `bounds` into one value, without copying."""
    return bytes_array(BYTES, values.buffers()[2] or np.empty(0, np.uint8), offsets(values)[bounds])


def joined(pieces: Sequence[pa.Array | bytes]) -> pa.Array:
    """Concatenate each row's pieces. A null piece adds nothing."""
    import pyarrow.compute as pc

    arguments = [pa.scalar(each, BYTES) if isinstance(each, bytes) else each for each in [*pieces, b""]]
    return pc.binary_join_element_wise(*arguments, null_handling="replace")


def field(payloads: Sequence[pa.Array], *starts: bytes, absent: NDArray[np.bool_] | None = None) -> list[pa.Array]:
    """Wrap the pieces `payloads` in nested length-delimited fields, and return the pieces for `joined`.

    Each of `starts`, innermost first, is the bytes that come before a field's length.
    An absent row must have an empty payload, and stays empty.
    """
    sizes = functools.reduce(np.add, map(lengths, payloads))
    # A header depends only on the length, so short payloads share a table with one header for each length.
    is_narrow = sizes.max(initial=0) < len(sizes)
    distinct = np.arange(sizes.max() + 1) if is_narrow else sizes
    header: list[pa.Array | bytes] = []
    for start in starts:
        header[:0] = [start, stated := varints(distinct)]
        distinct = distinct + len(start) + lengths(stated)
    rows = pa.array(sizes if is_narrow else np.arange(len(sizes)), mask=absent)
    return [joined(header).take(rows), *payloads]
