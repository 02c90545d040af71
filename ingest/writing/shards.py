"""Splitting a stream's batches between files, in order."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator

import pyarrow as pa

from ingest import storage
from ingest.writing.row_queue import RowQueue, in_slices
from ingest.writing.target import Target

FILE_BYTES = 256 << 20

_CHUNK_BYTES = 8 << 20
_MAX_BATCHES_IN_CHUNK = 1024

_SizeOf = Callable[[pa.RecordBatch], int]

FileWriter = Callable[[storage.Draft, pa.Schema], contextlib.AbstractContextManager[Callable[[pa.RecordBatch], None]]]
"""A context manager that opens one file, and yields the function that adds rows to it."""


def write_shards(
    batches: Iterable[pa.RecordBatch],
    schema: pa.Schema,
    target: Target,
    overwrite: bool,
    suffix: str,
    open_file: FileWriter,
) -> list[str]:
    """Nothing visible changes until all files are written, so a stream may be written over its own source."""
    publisher, drafts = target.claim(overwrite), []
    chunks = _chunks(batches, size_of := _sizer(schema))
    if target.shards is None:
        files = iter([chunks]) if target.is_one_file else _cut_by_size(chunks, size_of)
    else:
        files = _cut_evenly(chunks, schema, target.shards)
    try:
        for number, file in enumerate(files):
            with target.folder.draft(target.name(number, suffix)) as draft:
                with open_file(draft, schema) as add:
                    for chunk in file:
                        add(chunk)
                drafts.append(draft.finish())
        publisher.mark_unfinished()
        publisher.publish_together(drafts)
        publisher.mark_finished({draft.name for draft in drafts})
    except BaseException:
        storage.concurrently(target.folder.discard, drafts)
        raise
    return [target.folder.url_of(draft.name) for draft in drafts]


def _sizer(schema: pa.Schema) -> _SizeOf:
    """`nbytes` takes microseconds for each column, which in a wide table of numbers is much of the whole work."""
    if not all(map(pa.types.is_primitive, schema.types)) or pa.null() in schema.types:
        return lambda batch: batch.nbytes
    row_bits = sum(kind.bit_width for kind in schema.types)
    return lambda batch: batch.num_rows * row_bits // 8


def _chunks(batches: Iterable[pa.RecordBatch], size_of: _SizeOf) -> Iterator[pa.RecordBatch]:
    """Join small batches and slice large ones, to a size that suits vectorised code."""
    gathered, size = [], 0
    for batch in batches:
        for rows, rows_bytes in in_slices(batch, size_of(batch), _CHUNK_BYTES):
            gathered.append(rows)
            size += rows_bytes
            if size >= _CHUNK_BYTES // 2 or len(gathered) == _MAX_BATCHES_IN_CHUNK:
                yield _joined(gathered)
                gathered, size = [], 0
    if gathered:
        yield _joined(gathered)


def _joined(batches: list[pa.RecordBatch]) -> pa.RecordBatch:
    return batches[0] if len(batches) == 1 else pa.concat_batches(batches)


def _cut_by_size(chunks: Iterator[pa.RecordBatch], size_of: _SizeOf) -> Iterator[Iterator[pa.RecordBatch]]:
    def file(first: pa.RecordBatch | None) -> Iterator[pa.RecordBatch]:
        size = 0
        for chunk in itertools.chain([] if first is None else [first], chunks):
            yield chunk
            if (size := size + size_of(chunk)) >= FILE_BYTES:
                return

    yield file(None)
    for first in chunks:
        yield file(first)


def _cut_evenly(chunks: Iterator[pa.RecordBatch], schema: pa.Schema, shards: int) -> Iterator[Iterator[pa.RecordBatch]]:
    """The number of rows is known only at the end, so the rows are first spooled to a temporary file."""
    if shards == 1:
        yield chunks
        return
    with tempfile.TemporaryFile() as spool:
        total = 0
        with pa.ipc.new_stream(spool, schema) as writer:
            for chunk in chunks:
                writer.write_batch(chunk)
                total += chunk.num_rows
        spool.seek(0)
        queue = RowQueue(pa.ipc.open_stream(spool))
        for shard in range(shards):
            yield queue.take(total // shards + (shard < total % shards))
