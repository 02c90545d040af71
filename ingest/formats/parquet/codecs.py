"""Compressing and decompressing single pages, by the codec's number in the footer."""

from typing import Any

import pyarrow as pa

_UNCOMPRESSED = 0
# LZO and Hadoop's framing of LZ4 are missing, since pyarrow does not offer them outside its reader.
_NAMES = {1: "snappy", 2: "gzip", 4: "brotli", 6: "zstd", 7: "lz4_raw"}


def name(codec: int) -> str | None:
    return {**_NAMES, 3: "lzo", 5: "lz4", 7: "lz4"}.get(codec)


def is_known(codec: int) -> bool:
    return codec == _UNCOMPRESSED or codec in _NAMES


def compress(codec: int, data: bytes) -> bytes:
    return data if codec == _UNCOMPRESSED else pa.compress(data, _NAMES[codec], asbytes=True)


def decompress(codec: int, data: Any, size: int) -> Any:
    return data if codec == _UNCOMPRESSED else pa.decompress(data, size, _NAMES[codec])
