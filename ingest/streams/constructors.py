"""The functions that start a stream."""

import os
from typing import Any

from ingest import storage
from ingest.limits import Limits
from ingest.nodes.source import SourceNode
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.open_files import open_files
from ingest.streams.stream import Stream


def stream(
    uri: storage.Uri,
    schema: Any = None,
    *,
    format: Any = None,
    engine: str = "auto",
    workers: int | None = None,
    on_error: str = "raise",
    max_errors: int | None = None,
    storage_options: storage.Options | None = None,
    index: str | os.PathLike[str] | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    partitions: bool | None = None,
    origin: bool = False,
) -> Stream:
    """Read files as a stream of Arrow record batches, in file order until it is shuffled.

    Args:
        uri: A file, folder, glob or `name@N` shard set, local or any fsspec URL, or a list of them.
        schema: A mapping of names to features, a `pyarrow.Schema`, a TensorFlow feature spec or the path of a schema
            file. None infers it, or takes the `features.json` of a TensorFlow Datasets folder.
        format: None decides by content; else "tfrecord", "parquet", "csv" or an `ingest.Csv`, "text" for lines,
            "records" for unparsed payloads, or an `ingest.Proto`.
        engine: "local" for threads, "ray" for actors, or "auto" for Ray only where a cluster is connected or named.
        workers: How many threads or actors. The default is one for each core.
        on_error: "raise", or "skip" to leave bad records out and list them in `stats.skipped`.
        max_errors: The most records to skip before raising.
        storage_options: For the fsspec file system, such as S3 credentials.
        index: The folder that caches the survey and the inferred schema. The default is the user's cache folder.
        split: The split to read, where `uri` is a TensorFlow Datasets folder.
        limits: Bounds on the size of the input.
        partitions: Whether each `key=value` folder below `uri` gives a column. By default only Parquet's do.
        origin: Add the columns `origin_file` and `origin_offset`: a row's byte offset or, in Parquet, its number.
    """
    chosen, policy = Workers(engine, workers), ErrorPolicy(on_error, max_errors)
    source = open_files(
        uri,
        schema,
        format=format,
        storage_options=storage_options,
        index=index,
        split=split,
        limits=limits,
        partitions=partitions,
        origin=origin,
        allows_damage=policy.skips,
    )
    return Stream(SourceNode.of(source, chosen, policy))
