"""Bounds on input, which turn a damaged or hostile file into a quick error."""

from dataclasses import dataclass, fields

from ingest import advice
from ingest.arguments import whole_number


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Bounds on the input, for `limits=`. They turn a damaged file into a quick error, and each may be up to 2**31.

    Args:
        record_bytes: The most bytes in one TFRecord record, and in one tensor that is decoded from it.
        row_bytes: The most bytes in one CSV row or line of text.
        features: The most features or columns in an inferred schema.
        nesting: How deep protobuf messages may nest under `Proto`.
        image_pixels: The greatest width times height of one image.
        decompressed_bytes: The most that decompressing holds at once: a record of a compressed file, a zlib `Raw`
            value, or the history that a zstd or xz file asks for.

    Example:
        >>> rows = ingest.stream("data/", limits=ingest.Limits(image_pixels=10**9))
    """

    record_bytes: int = 1 << 30
    row_bytes: int = 64 << 20
    features: int = 100_000
    nesting: int = 32
    image_pixels: int = 200_000_000
    decompressed_bytes: int = 2 << 30

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = whole_number(advice.limit(limit.name), getattr(self, limit.name), 1, 2**31)
            object.__setattr__(self, limit.name, value)
