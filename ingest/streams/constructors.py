"""The functions that start a stream."""

from __future__ import annotations

from typing import Literal

from ingest import storage
from ingest.arguments import explaining
from ingest.hints import EngineName, OnError, Path
from ingest.limits import Limits
from ingest.nodes.source import SourceNode
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.open_files import open_files
from ingest.streams import guards, habits
from ingest.streams.source_hints import FormatLike, SchemaLike
from ingest.streams.stream import Stream


@explaining(habits.ARGUMENTS)
def stream(
    uri: storage.Uri,
    schema: SchemaLike | None = None,
    *,
    format: FormatLike | None = None,
    engine: EngineName = "auto",
    workers: int | None = None,
    on_error: OnError = "raise",
    max_errors: int | None = None,
    storage_options: storage.Options | None = None,
    index: Path | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    partitions: bool | None = None,
    origin: bool = False,
    survey: Literal["first", "lazy"] = "first",
) -> Stream:
    """Open TFRecord, Parquet or CSV files as a stream of rows, in file order until it is shuffled.

    The files are listed now, and their rows are read when the stream is iterated. Chain `shuffle`, `shard`, `batch` and
    an output such as `torch` to the result; see `ingest.Stream`.

    Args:
        uri: A file, folder, glob or shard set such as "train@8", as a local path or a URL. It may be a list of them.
        schema: The columns to read: a dict of names and features, a `pyarrow.Schema`, a TensorFlow feature spec or the
            path of a schema file. None infers them, or takes the `features.json` of a TensorFlow Datasets folder.
        format: None decides by content. It may be "tfrecord", "parquet", "csv" or an `ingest.Csv` with options, "text"
            or an `ingest.Text` for lines, "records" for unparsed TFRecord payloads, or an `ingest.Proto` for other
            messages.
        engine: Where the work runs: "local" on threads, "ray" on actors, and "auto" on Ray only if a cluster is
            connected or named by RAY_ADDRESS. The rows and their order are the same on each.
        workers: How many threads or actors to use. The default is this process's share of the cores.
        on_error: "raise" stops at a bad record. "skip" leaves it out, and lists it in `stats.skipped`.
        max_errors: The most records to skip before raising. None sets no limit.
        storage_options: Arguments for the fsspec file system, such as `{"anon": True}` for a public bucket.
        index: The folder that caches row counts and the inferred schema. The default is the user's cache folder. Give
            all machines the same one, so that the files are counted only once.
        split: The split to read, such as "train", where `uri` is a TensorFlow Datasets folder.
        limits: An `ingest.Limits`, to change the bounds on the size of records, images and schemas.
        partitions: Whether each `key=value` folder below `uri` gives a column. By default only Parquet's do.
        origin: Whether to add the columns `origin_file` and `origin_offset`, which lead back to each record. The
            offset is in bytes or, in Parquet, in rows.
        survey: When the rows are counted, which `shuffle` and `shard` need. "first" reads all files once before the
            first batch, unless the index has the counts. "lazy" starts at once, in the same order, and counts as it
            goes. It serves plain TFRecord files on a lone rank, or in an endless stream with `shard(strided=True)`.

    Example:
        >>> rows = ingest.stream("data/train-*", {"image": ingest.Image(size=(32, 32)), "label": "int64"})
        >>> batch = next(iter(rows.shuffle(seed=1).batch(64).numpy()))
        >>> batch["image"].shape, batch["label"].shape
        ((64, 32, 32, 3), (64,))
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
        survey=survey,
        allows_damage=policy.skips,
    )
    if split is None:
        guards.warn_if_splits_are_joined(uri, source.files)
    if source.known_schema is not None and schema is not None:
        guards.warn_if_mask_is_cut_otherwise(source.known_schema)
    return Stream(SourceNode.of(source, chosen, policy))
