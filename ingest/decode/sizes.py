"""What can be told about the size of a decoded row before it is decoded."""

import math

from ingest.schema.decoded import Encoded, Image, Raw
from ingest.schema.features import Feature, Ragged, Steps
from ingest.schema.ranges import Columns, Rest
from ingest.schema.stack import Stack


def default_bytes(feature: Feature) -> int:
    """The bytes of text that a row gets from the feature's default, although its record does not hold them."""
    stored = feature.stored()
    if isinstance(stored, Steps):
        return default_bytes(stored.feature)
    default = getattr(stored, "default", None)
    values = default if isinstance(default, tuple) else [default]
    size = sum(
        len(each.encode() if isinstance(each, str) else each) for each in values if isinstance(each, str | bytes)
    )
    if not size or isinstance(default, tuple):
        return size
    is_range = isinstance(stored, Columns | Rest | Stack)
    return size * (stored.width() or 1 if is_range else math.prod(stored.shape))  # type: ignore[attr-defined]


def is_size_uncertain(feature: Feature) -> bool:
    """Whether a row may decode to far more than its record and the feature's shape suggest."""
    match feature:
        case Image():
            return feature.size is None
        case Raw():
            return feature.compression is not None and None in feature.shape
        case Ragged(dtype=item) | Steps(feature=item) if isinstance(item, Feature):
            return isinstance(item, Encoded) or is_size_uncertain(item)
        case Ragged(dtype=str(dtype)):
            return "int" in dtype  # A small number takes one byte in its record, and up to eight in its column.
    return False
