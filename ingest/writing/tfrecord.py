"""Writing TFRecord files."""

import contextlib
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator

import crc32c
import numpy as np
import pyarrow as pa

from ingest import storage
from ingest.errors import SchemaError, UsageError
from ingest.formats.compression import DEFLATERS
from ingest.schema.dtypes import is_bytes_or_text
from ingest.writing import wire
from ingest.writing.examples import encode_examples
from ingest.writing.shards import write_shards
from ingest.writing.target import Target

_ENDINGS = {"gzip": (".gz", ".gzip"), "zlib": (".zlib", ".zz"), "zstd": (".zst", ".zstd")}
_COMPRESSED = "|".join(re.escape(ending) for endings in _ENDINGS.values() for ending in endings)
_SUFFIXES = rf"\.(?:tfrecords?|tfrec|tfr|records?)(?:{_COMPRESSED})?|{_COMPRESSED}"


def write_tfrecord(
    batches: Iterable[pa.RecordBatch],
    uri: str | os.PathLike[str],
    *,
    schema: pa.Schema | None = None,
    shards: int | None = None,
    compression: str | None = None,
    format: str = "tfrecord",
    round_floats: bool = False,
    overwrite: bool = False,
    storage_options: storage.Options | None = None,
) -> list[str]:
    """Write each row as an Example, or as a SequenceExample if it has feature lists. Gives the files' URLs, in order.

    Args:
        uri: A folder, a file such as `train.tfrecord.gz`, or a shard set such as `train@8.tfrecord`.
        schema: By default, that of the first batch.
        shards: Cut the rows, in order, into this many equal files. By default a folder gets parts of about 256 MiB.
        compression: "gzip", "zlib" or "zstd" (which TensorFlow cannot read). By default the file's name decides.
        format: "records" writes the values of a single column of bytes as they are.
        round_floats: Round float64 values to float32, the only floats that an Example has, rather than refuse them.
        overwrite: Replace what an earlier write left at `uri`.
    """
    if format not in ("tfrecord", "records"):
        raise UsageError(f'format must be "tfrecord" or "records", not {format!r}')
    target = Target.at(uri, _SUFFIXES, shards, storage_options)
    named = next((name for name, endings in _ENDINGS.items() if target.suffix.lower().endswith(endings)), None)
    kind = named if compression is None else str(compression).lower()
    if kind in ("", "none"):
        kind = None
    if kind is not None and kind not in _ENDINGS:
        raise UsageError(f'compression must be None, "gzip", "zlib" or "zstd", not {compression!r}')
    if named not in (None, kind):
        raise UsageError(f"a name that ends in {target.suffix} means {named}, but compression={compression!r}")

    @contextlib.contextmanager
    def open_file(draft: storage.Draft, schema: pa.Schema) -> Iterator[Callable[[pa.RecordBatch], None]]:
        deflater = None if kind is None else DEFLATERS[kind]()

        def add(batch: pa.RecordBatch) -> None:
            data = _framed(_payloads(batch) if format == "records" else encode_examples(batch, schema, round_floats))
            draft.write(data if deflater is None else deflater.compress(data))

        yield add
        if deflater is not None:
            draft.write(deflater.flush())

    suffix = ".tfrecord" if kind is None else f".tfrecord{_ENDINGS[kind][0]}"
    return write_shards(batches, schema, target, overwrite, suffix, open_file)


def _payloads(batch: pa.RecordBatch) -> pa.Array:
    if batch.num_columns != 1 or not is_bytes_or_text(batch.schema.types[0]) or batch.column(0).null_count:
        raise SchemaError('format="records" writes one column of bytes with no nulls; select it first')
    return batch.column(0).cast(wire.BYTES)


def _framed(records: pa.Array) -> memoryview:
    lengths, which = np.unique(wire.lengths(records), return_inverse=True)
    stated = wire.fixed_width(lengths.astype("<u8"))
    headers = wire.joined([stated, _checksums(stated)]).take(which)
    framed = wire.joined([headers, records, _checksums(records)])
    return memoryview(framed.buffers()[2])[: wire.offsets(framed)[-1]]


def _checksums(values: pa.Array) -> pa.Array:
    """TFRecord's masked CRC-32C of each value."""
    data = memoryview(values.buffers()[2] or b"")
    spans = itertools.starmap(slice, itertools.pairwise(wire.offsets(values).tolist()))
    crcs = np.fromiter(map(crc32c.crc32c, map(data.__getitem__, spans)), np.uint32, len(values))
    return wire.fixed_width(((crcs >> 15 | crcs << 17) + np.uint32(0xA282EAD8)).astype("<u4"))
