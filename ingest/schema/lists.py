"""Taking arrays apart and putting them together: their nulls, and their lists, whichever list type they have."""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.schema.views import without_views

_LISTS = pa.MapType, pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType


def holds_lists(kind: pa.DataType) -> bool:
    """A map is a list of pairs."""
    return isinstance(kind, _LISTS)


def item_field(kind: pa.DataType) -> pa.Field:
    return kind.field(0)


def offsets_of(lists: pa.Array) -> NDArray[np.int64]:
    """Where each row starts in `items_of(lists)`, and then where the last one ends."""
    if pa.types.is_fixed_size_list(lists.type) or not len(lists):
        return np.arange(len(lists) + 1) * getattr(lists.type, "list_size", 0)
    offsets = lists.offsets.to_numpy().astype(np.int64)
    return offsets - offsets[0]


def items_of(lists: pa.Array) -> pa.Array:
    if pa.types.is_fixed_size_list(lists.type):
        return lists.values.slice(lists.offset * lists.type.list_size, len(lists) * lists.type.list_size)
    if not len(lists):
        return lists.values[:0]
    offsets = lists.offsets
    return lists.values[offsets[0].as_py() : offsets[-1].as_py()]


def list_array_of_type(
    kind: pa.DataType, offsets: NDArray[np.int64], items: pa.Array, valid: pa.Buffer | None
) -> pa.Array:
    """`kind` is any list type but that of a fixed size."""
    is_large = pa.types.is_large_list(kind) or pa.types.is_large_list_view(kind)
    if not is_large and offsets[-1] >= 2**31:
        raise pa.ArrowCapacityError("the offsets of its lists overflow")
    numbers = offsets if is_large else offsets.astype(np.int32)
    sizes = [pa.py_buffer(np.diff(numbers))] if isinstance(kind, pa.ListViewType | pa.LargeListViewType) else []
    return pa.Array.from_buffers(kind, len(offsets) - 1, [valid, pa.py_buffer(numbers), *sizes], children=[items])


def validity_of(array: pa.Array) -> pa.Buffer | None:
    """A bitmap that starts at the array's first row, even in a slice."""
    if not array.null_count:
        return None
    return pa.py_buffer(np.packbits(~nulls_of(array), bitorder="little"))


def nulls_of(array: pa.Array) -> NDArray[np.bool_]:
    return array.is_null().to_numpy(zero_copy_only=False) if array.null_count else np.zeros(len(array), bool)


def rows_with(flags: NDArray[np.bool_], offsets: NDArray[np.int64]) -> NDArray[np.bool_]:
    """For each list, whether any of its items is flagged."""
    return np.diff(np.append(0, np.cumsum(flags))[offsets]) > 0


def padded(items: pa.Array, offsets: NDArray[np.int64], fits: NDArray[np.bool_], size: int) -> pa.Array:
    """`size` items for each row: its own where it `fits`, and else nulls."""
    if fits.all():
        return items
    indexes = (offsets[:-1, None] + np.arange(size)).ravel()
    return items.take(pa.array(indexes, mask=np.repeat(~fits, size)))


def unwrapped(array: pa.Array) -> pa.Array:
    """The array without its extension type, its dictionary encoding and any views."""
    if isinstance(array, pa.ExtensionArray):
        return unwrapped(array.storage)
    if pa.types.is_dictionary(array.type):
        return unwrapped(array.dictionary_decode())
    return array if (kind := without_views(array.type)) == array.type else array.cast(kind)
