"""Chooses how each feature's stored column is decoded."""

import functools

import pyarrow as pa

from ingest.decode import lists, stacks
from ingest.decode.ids import IdDecoder
from ingest.decode.raw import decode_raw_column
from ingest.decode.tensors import decode_tensor_column
from ingest.decode.values import ColumnDecoder, Reasons, Seeds
from ingest.limits import Limits
from ingest.schema.decoded import Image, Raw, Tensor
from ingest.schema.features import Feature, Ragged, Steps
from ingest.schema.ids import Hashed, Lookup
from ingest.schema.stack import Stack


def column_decoder(feature: Feature, limits: Limits) -> ColumnDecoder:
    """The function that turns a column of `feature.stored()` into a column of `feature`."""
    match feature:
        case Raw():
            return lambda column, seeds: decode_raw_column(column, feature, limits)
        case Tensor():
            return lambda column, seeds: decode_tensor_column(column, feature, limits)
        case Image():
            from ingest.decode.images import ImageDecoder  # Pillow is slow to import.

            return ImageDecoder(feature, limits)
        case Hashed() | Lookup():
            return IdDecoder(feature)
        case Stack(dtype=Feature() as item):
            return functools.partial(stacks.decode_values, feature, column_decoder(item, limits))
        case Ragged(dtype=item):
            decode_item = column_decoder(item, limits) if isinstance(item, Feature) else None
            return functools.partial(lists.decode_ragged, feature, decode_item)
        case Steps():
            return functools.partial(lists.decode_steps, feature, column_decoder(feature.feature, limits))
    return _unchanged


def is_random(feature: Feature) -> bool:
    """Whether decoding it draws random numbers."""
    match feature:
        case Image():
            return feature.is_random
        case Ragged(dtype=item) | Steps(feature=item) if isinstance(item, Feature):
            return is_random(item)
    return False


def _unchanged(column: pa.Array, seeds: Seeds | None) -> tuple[pa.Array, Reasons]:
    return column, {}
