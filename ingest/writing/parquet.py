"""Writing Parquet files, a row group at a time."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import pyarrow as pa

from ingest import advice, storage
from ingest.errors import SchemaError, UsageError
from ingest.formats.parquet.blocks import block_rows
from ingest.writing.shards import write_shards
from ingest.writing.target import Target

ROW_GROUP_BYTES = 32 << 20
_MAX_BATCHES_IN_ROW_GROUP = 1 << 14
_PAGE_BYTES = 128 << 10  # A shuffle from an object store makes a request for each page.
_DICTIONARY_BYTES = 128 << 10
_BUFFER_BYTES = 256 << 10
_SAMPLED_VALUES = 2048
_COMPRESSIONS = ("zstd", "snappy", "gzip", "lz4", "brotli", "none")


def write_parquet(
    batches: Iterable[pa.RecordBatch],
    uri: str | os.PathLike[str],
    *,
    schema: pa.Schema,
    shards: int | None,
    compression: str | None,
    overwrite: bool,
    storage_options: storage.Options | None,
) -> list[str]:
    """`Stream.to_parquet`, for batches that all have `schema`."""
    compression = checked_compression(compression)
    target = Target.at(uri, r"\.(?:parquet|parq|pq)", shards, storage_options)
    open_file = functools.partial(parquet_file, compression=compression)
    return write_shards(batches, schema, target, overwrite, ".parquet", open_file)


def checked_compression(compression: str | None) -> str | None:
    if (name := str(compression).lower()) not in _COMPRESSIONS:
        raise UsageError(f"compression must be one of {', '.join(_COMPRESSIONS)}, not {compression!r}")
    return None if name == "none" else name


@contextlib.contextmanager
def parquet_file(
    draft: storage.Draft, schema: pa.Schema, compression: str | None = "zstd", row_group_bytes: int = ROW_GROUP_BYTES
) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """Gives the function that adds rows. Memory holds one row group, however large the file grows."""
    batches: list[pa.RecordBatch] = []
    size = 0
    writer: Any = None
    # pyarrow writes each page and each header apart, and would take the GIL for every one of them.
    sink = pa.BufferedOutputStream(pa.PythonFile(_Unclosed(draft), "w"), _BUFFER_BYTES)

    def flush() -> None:
        nonlocal size, writer
        rows = pa.Table.from_batches(batches, schema)
        writer = writer or _open_writer(sink, rows, size, compression)
        if batches:
            writer.write_table(rows, len(rows))
            sink.flush()
        batches.clear()
        size = 0

    def add(batch: pa.RecordBatch) -> None:
        nonlocal size
        if not batch.num_rows:
            return
        if not batch.num_columns:
            raise SchemaError(
                "Parquet cannot hold rows with no columns; to keep the payloads, pass "
                + advice.argument(format="records")
            )
        batches.append(batch)
        size += batch.nbytes
        if size >= row_group_bytes or len(batches) == _MAX_BATCHES_IN_ROW_GROUP:
            flush()

    try:
        try:
            yield add
            flush()
        except BaseException:
            with contextlib.suppress(Exception):
                writer.close()
            with contextlib.suppress(Exception):
                sink.close()
            raise
        writer.close()
        sink.close()
    except pa.ArrowNotImplementedError as error:
        raise SchemaError(f"Parquet cannot hold these columns: {error}") from None


class _Unclosed:
    """pyarrow closes what it wrote to, but a draft is finished or dropped by its owner."""

    closed = False

    def __init__(self, draft: storage.Draft) -> None:
        self.write = draft.write

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass


def _open_writer(sink: pa.NativeFile, first: pa.Table, size: int, compression: str | None) -> Any:
    """A writer whose files shuffle well, if the `first` rows, which take `size` bytes, are like the rest.

    Its pages end where a stream's blocks do, a page index says where they lie, and the dictionaries, which a block
    must read besides its own pages, are small.
    """
    import pyarrow.parquet as pq

    rows, schema = len(first), first.schema
    return pq.ParquetWriter(
        sink,
        schema,
        compression=compression or "none",
        max_rows_per_page=block_rows(max(rows, 1), max(size, rows, 1), len(schema) * _PAGE_BYTES),
        use_dictionary=_dictionary_columns(first),
        dictionary_pagesize_limit=_DICTIONARY_BYTES,
        write_page_index=True,
        write_page_checksum=True,
    )


def _dictionary_columns(first: pa.Table) -> list[str] | bool:
    """All columns but those whose values would overflow a dictionary, where trying costs time and space."""
    import pyarrow.parquet as pq

    if len(first) < _SAMPLED_VALUES:
        return True
    sample = first.slice(0, _SAMPLED_VALUES)
    plain = {name for name, column in zip(sample.column_names, sample.columns, strict=True) if _seldom_repeats(column)}
    if not plain:
        return True
    # The writer takes the paths of the leaves, which only a file's footer spells out.
    pq.write_metadata(first.schema, footer := pa.BufferOutputStream())
    return [leaf.path for leaf in pq.read_metadata(pa.BufferReader(footer.getvalue())).schema if leaf.path not in plain]


def _seldom_repeats(sample: pa.ChunkedArray) -> bool:
    """Of n values drawn from k, about n * n / 2k come twice. So if few do, the dictionary would be large."""
    if not (pa.types.is_integer(sample.type) or sample.type in (pa.float32(), pa.float64())):
        return False
    counts = sample.value_counts().field("counts").to_numpy()
    once, capacity = int((counts == 1).sum()), _DICTIONARY_BYTES // max(sample.type.byte_width, 4)
    return 2 * once > len(sample) and len(counts) - once < once * once // (4 * capacity)
