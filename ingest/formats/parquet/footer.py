"""Reading a file's footer, and checking it against the file."""

import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice, storage
from ingest.errors import CorruptRecordError, DataError, IngestError, SchemaError
from ingest.formats.parquet.cache import Cache
from ingest.formats.parquet.file_schema import BYTE_ARRAY, FileSchema, parse_schema
from ingest.formats.parquet.thrift import MAGIC
from ingest.native import parquet as kernel

_FIRST_READ = 16 << 10
_MOST_ROWS_IN_GROUP = 2**31 - 1
_MOST_DECODED_BYTES = 1 << 44
_ENCRYPTED = "this Parquet file is encrypted, which ingest cannot read; decrypt it first"

_CHUNK = np.dtype(
    [
        (name, np.int64)
        for name in (
            *("codec", "values", "uncompressed_size", "size", "data_offset", "dictionary_offset"),
            *("index_offset", "index_size", "data_pages", "text_size", "nulls", "bound_size"),
            *("uses_dictionary", "is_elsewhere"),
        )
    ]
)
"""As `Chunk` in native/parquet/metadata.h."""


class ColumnChunk(NamedTuple):
    """The pages of one leaf in one row group."""

    start: int
    stop: int
    codec: int
    values: int
    index_offset: int
    index_size: int
    """Of its offset index, which says where its pages lie. It is 0 where there is none."""
    uncompressed_size: int
    decoded_size: int
    """About how much memory it takes as Arrow data."""
    data_pages: int
    """0 where the footer does not say."""


@dataclass(frozen=True)
class Footer:
    """Row groups that have no rows are left out."""

    schema: FileSchema
    writer: bytes
    rows: list[int]
    """Of each row group."""
    chunks: NDArray[np.int64]
    """By row group, leaf and field of `ColumnChunk`."""

    def chunk(self, group: int, leaf: int) -> ColumnChunk:
        return ColumnChunk(*self.chunks[group, leaf].tolist())

    def of_chunks(self, field: str) -> NDArray[np.int64]:
        """One field of all chunks, by row group and leaf."""
        return self.chunks[:, :, ColumnChunk._fields.index(field)]


_footers = Cache[Footer](64 << 20, lambda footer: footer.chunks.nbytes + 1024)


def cache_key(file: storage.File) -> tuple[Any, ...]:
    # Where a store gives no version, its key at least differs from one listing to the next.
    return file.url, file.size, file.version or file.store.key


def read_footer(file: storage.File) -> Footer:
    """Raises `CorruptRecordError` where it is damaged, and another `DataError` where it is of a kind not to be read."""
    return _footers.get(cache_key(file), lambda: _read(file))


def starts_as_parquet(head: bytes) -> bool:
    """A text file may start with the same four letters, but then no page header or footer follows them."""
    return head.startswith((MAGIC, b"PARE")) and any(byte < 32 and byte not in b"\t\r\n" for byte in head[4:64])


def _read(file: storage.File) -> Footer:
    tail = storage.read(file, max(file.size - _FIRST_READ, 0), _FIRST_READ)
    if tail.endswith(b"PARE"):
        raise DataError(_ENCRYPTED, file=file.url)
    if not tail.endswith(MAGIC):
        if not MAGIC.startswith(head := storage.read(file, 0, 64)) and not starts_as_parquet(head):
            reason = "this is not a Parquet file; name only the Parquet files, as in *.parquet. If you passed "
            reason += advice.argument("format") + ", it says what to read, and not what to write"
            raise DataError(reason, file=file.url)
        raise CorruptRecordError("the Parquet file has no footer: it was cut short, or is not finished", file=file.url)
    try:
        size = int.from_bytes(tail[-8:-4], "little") + 8
        if size + len(MAGIC) > file.size:
            raise ValueError("it claims to be longer than the file")
        if size > len(tail):
            tail = storage.read(file, file.size - size, size - len(tail)) + tail
        return _parse(file, np.frombuffer(tail, np.uint8)[-size:-8])
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"pyarrow cannot read the columns of this Parquet file: {error}", file=file.url) from None
    except (IngestError, MemoryError):
        raise
    except (ValueError, OSError, pa.ArrowException) as error:
        raise CorruptRecordError(f"the Parquet file's footer is damaged: {error}", file=file.url) from None


def _parse(file: storage.File, data: NDArray[np.uint8]) -> Footer:
    encoded_schema, arrow_schema, writer, total, is_encrypted, rows, numbers = kernel.read_footer(data)
    if is_encrypted:
        raise DataError(_ENCRYPTED, file=file.url)
    schema = parse_schema(encoded_schema, arrow_schema)
    if len(schema.columns) < len(schema.arrow):
        name = next(name for name in schema.columns if len(schema.arrow.get_all_field_indices(name)) > 1)
        raise SchemaError("the file has several columns of this name", file=file.url, feature=name)
    if (most := int(rows.max(initial=0))) > _MOST_ROWS_IN_GROUP or total > rows.sum():
        raise ValueError(f"it claims {max(most, total):,} rows, which its row groups cannot hold")
    if len(numbers) != len(rows) * len(schema.leaves) * len(_CHUNK.names or ()):
        raise ValueError("its row groups do not have the columns of its schema")
    raw, rows = numbers.view(_CHUNK).reshape(len(rows), len(schema.leaves))[rows > 0], rows[rows > 0]
    if raw["is_elsewhere"].any():
        raise DataError("this Parquet file only describes other files; read those instead", file=file.url)
    return Footer(schema, writer, rows.tolist(), _chunks(raw, rows, schema, file.size - len(data) - 8, writer))


def _chunks(raw: Any, rows: NDArray[np.int64], schema: FileSchema, end: int, writer: bytes) -> NDArray[np.int64]:
    """The fields of `ColumnChunk`, from those of the kernel. `end` is where the footer starts."""
    physical_types, widths, _, repetitions = np.array(schema.leaves, np.int64).reshape(-1, 4).T
    values, size, dictionary = raw["values"], raw["size"], raw["dictionary_offset"]
    # Some writers give a dictionary offset of 0 where there is no dictionary.
    start = np.where((dictionary > 0) & (dictionary < raw["data_offset"]), dictionary, raw["data_offset"])
    if ((start < len(MAGIC)) | (size <= 0) | (size > end - start)).any():
        raise ValueError("a column lies outside the file")
    if np.where(repetitions > 0, values < rows[:, None], values != rows[:, None]).any():
        raise ValueError("a row group claims other rows than its columns hold")
    uncompressed_size = raw["uncompressed_size"].clip(0)
    claimed = values.astype(float) * (widths + raw["bound_size"].clip(0)) + raw["text_size"].clip(0) + uncompressed_size
    if claimed.sum() > _MOST_DECODED_BYTES:
        raise ValueError("its columns claim more than 16 TiB")
    if re.match(rb"parquet-mr( version 1\.([01]\.|2\.[0-8]\b)|$)", writer):
        size = np.minimum(size + 100, end - start)  # These versions left a dictionary's header out of the size.

    # A dictionary hides how long the strings are. Where the footer does not say, its statistics give a hint.
    guess = (values - raw["nulls"].clip(0, values)) * raw["bound_size"].clip(0) * raw["uses_dictionary"]
    text_size = np.maximum(
        uncompressed_size, values * widths + np.where(raw["text_size"] >= 0, raw["text_size"], guess)
    )
    decoded_size = np.where(physical_types == BYTE_ARRAY, text_size, values * widths)
    index_offset, index_size = raw["index_offset"], raw["index_size"]
    index_size = index_size * ((index_offset > 0) & (index_size > 0) & (index_size <= end - index_offset.clip(0)))
    fields = start, start + size, raw["codec"], values, index_offset, index_size, uncompressed_size, decoded_size
    return np.stack([*fields, raw["data_pages"].clip(0)], axis=-1)
