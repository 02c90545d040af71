"""Writing TFRecord files."""

import contextlib
import functools
import itertools
import os
import re
from collections.abc import Callable, Iterable, Iterator

import crc32c
import numpy as np
import pyarrow as pa

from ingest import storage
from ingest.errors import SchemaError, UsageError
from ingest.formats.compression import DEFLATERS, ENDINGS
from ingest.schema.dtypes import is_bytes_or_text
from ingest.writing import wire
from ingest.writing.examples import ExampleEncoder
from ingest.writing.shards import write_shards
from ingest.writing.target import Target

_COMPRESSED = "|".join(re.escape(ending) for endings in ENDINGS.values() for ending in endings)
_SUFFIXES = rf"\.(?:tfrecords?|tfrec|tfr|records?)(?:{_COMPRESSED})?|{_COMPRESSED}"


def write_tfrecord(
    batches: Iterable[pa.RecordBatch],
    uri: str | os.PathLike[str],
    *,
    schema: pa.Schema,
    shards: int | None,
    compression: str | None,
    format: str,
    round_floats: bool,
    overwrite: bool,
    storage_options: storage.Options | None,
) -> list[str]:
    """`Stream.to_tfrecord`, for batches that all have `schema`."""
    if format not in ("tfrecord", "records"):
        raise UsageError(f'format must be "tfrecord" or "records", not {format!r}')
    target = Target.at(uri, _SUFFIXES, shards, storage_options)
    named = next((name for name, endings in ENDINGS.items() if target.suffix.lower().endswith(endings)), None)
    kind = named if compression is None else checked_compression(compression)
    if named not in (None, kind):
        raise UsageError(f"a name that ends in {target.suffix} means {named}, but compression={compression!r}")
    open_file = functools.partial(
        tfrecord_file, compression=kind, is_raw=format == "records", round_floats=round_floats
    )
    return write_shards(batches, schema, target, overwrite, suffix_for(kind), open_file)


def checked_compression(compression: str | None) -> str | None:
    if (name := str(compression).lower()) not in ("", "none", *ENDINGS):
        raise UsageError(f'compression must be None, "gzip", "zlib" or "zstd", not {compression!r}')
    return name if name in ENDINGS else None


def suffix_for(compression: str | None) -> str:
    return ".tfrecord" if compression is None else f".tfrecord{ENDINGS[compression][0]}"


@contextlib.contextmanager
def tfrecord_file(
    draft: storage.Draft, schema: pa.Schema, compression: str | None, is_raw: bool, round_floats: bool
) -> Iterator[Callable[[pa.RecordBatch], None]]:
    """Gives the function that adds rows. With `is_raw`, their one column holds the records as they are."""
    deflater = None if compression is None else DEFLATERS[compression]()
    encode = _payloads if is_raw else ExampleEncoder(schema, round_floats)

    def add(batch: pa.RecordBatch) -> None:
        data = _framed(encode(batch))
        draft.write(data if deflater is None else deflater.compress(data))

    yield add
    if deflater is not None:
        draft.write(deflater.flush())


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
