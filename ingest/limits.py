"""Bounds on input, which turn a damaged or hostile file into a quick error."""

from dataclasses import dataclass, fields

from ingest import advice
from ingest.arguments import whole_number


@dataclass(frozen=True, kw_only=True)
class Limits:
    """The most that a stream accepts. Pass `limits=ingest.Limits(...)` to change them."""

    record_bytes: int = 1 << 30
    """The payload of one TFRecord record."""

    row_bytes: int = 64 << 20
    """One CSV row or line of text."""

    features: int = 100_000
    """The features or columns of an inferred schema."""

    nesting: int = 32
    """How deep messages may nest under `Proto`."""

    image_pixels: int = 200_000_000
    """Width times height of one image."""

    decompressed_bytes: int = 2 << 30
    """What decompressing holds at once: a record of a compressed file, a zlib `Raw` value, or zstd's history."""

    def __post_init__(self) -> None:
        for limit in fields(self):
            value = whole_number(advice.limit(limit.name), getattr(self, limit.name), 1, 2**31)
            object.__setattr__(self, limit.name, value)
