"""From the arguments that say what to read to a source of files."""

import os
from typing import Any

from ingest import storage
from ingest.errors import UsageError
from ingest.formats.base import FramedFormat
from ingest.formats.detection import resolve_format
from ingest.formats.tfrecord.examples import Examples
from ingest.limits import Limits
from ingest.plan import blocks
from ingest.schema.schema import as_schema
from ingest.sources import tfds
from ingest.sources.files import FileSource
from ingest.sources.index import Index
from ingest.sources.parquet.source import ParquetSource
from ingest.sources.parquet.table_formats import refuse_table_formats
from ingest.sources.path_columns import warn_of_partitions
from ingest.sources.records import RecordSource
from ingest.sources.sidecars import without_sidecars


def open_files(
    uri: storage.Uri,
    schema: Any = None,
    *,
    format: Any = None,
    storage_options: storage.Options | None = None,
    index: str | os.PathLike[str] | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    partitions: bool | None = None,
    origin: bool = False,
    survey: str = "first",
    allows_damage: bool = False,
    writes_index: bool = True,
) -> FileSource:
    """The arguments are those of `ingest.stream`. Unless it `allows_damage`, a cut Parquet file is an error at once."""
    if not isinstance(limits, Limits | None):
        raise UsageError(f"limits must be an ingest.Limits, not {type(limits).__name__}")
    if not isinstance(partitions, bool | None):
        raise UsageError(f"partitions must be True, False or None, not {partitions!r}; the schema gives their types")
    if not isinstance(origin, bool):
        raise UsageError(f"origin must be True or False, not {origin!r}")
    if survey not in ("first", "lazy"):
        raise UsageError(f'survey must be "first" or "lazy", not {survey!r}')
    given = None if schema is None else as_schema(schema, storage_options)
    files, described = tfds.list_split(uri, split, storage_options)
    files = without_sidecars(files, uri, format)
    chosen = resolve_format(format, files, limits or Limits())
    cache = Index(index, storage_options, chosen, blocks.BLOCK_BYTES)
    cache.is_writable = writes_index
    if isinstance(chosen, FramedFormat):
        if partitions is None:
            warn_of_partitions(files)
        if given is None and isinstance(chosen, Examples):
            given = tfds.default_schema(described)
        source = RecordSource(files, chosen, cache, given, bool(partitions), origin)
        if survey == "lazy":
            source.make_lazy()
        return source
    refuse_table_formats(uri, files)
    return ParquetSource(files, chosen.limits, cache, given, partitions is not False, origin, allows_damage)
