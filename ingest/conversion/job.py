"""`ingest.convert`: its arguments, and its summary."""

from __future__ import annotations

import contextlib
import functools
import os
import posixpath
import time
import warnings
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Literal, TypedDict, Unpack, overload

from ingest import advice, storage
from ingest.arguments import true_or_false
from ingest.conversion.ledger import Ledger
from ingest.conversion.opening import open_input
from ingest.conversion.options import OutputOptions
from ingest.conversion.output import OutputFolder, part_names
from ingest.conversion.planning import Plan, Planner
from ingest.conversion.running import run_job, try_job
from ingest.conversion.summary import ConversionSummary, DryRun
from ingest.errors import IngestWarning, UsageError, printable
from ingest.formats.compression import is_lost_archive
from ingest.formats.parquet.format import Parquet
from ingest.hints import EngineName, OnError, ParquetCompression, Path, TFRecordCompression
from ingest.limits import Limits
from ingest.schema.schema import some_names
from ingest.sources.files import FileSource
from ingest.stats import Recorder
from ingest.storage.output_names import CONVERTED_PART
from ingest.streams.source_hints import FormatLike, SchemaLike
from ingest.streams.stream import Stream


class _Keywords(TypedDict, total=False):
    """The keyword arguments of `convert` but for `dry_run`, by which its overloads differ."""

    format: FormatLike | None
    engine: EngineName
    workers: int | None
    on_error: OnError
    max_errors: int | None
    overwrite: bool
    storage_options: storage.Options | None
    index: Path | None
    split: str | None
    limits: Limits | None
    partitions: bool | None
    to: Literal["parquet", "tfrecord"]
    partition_by: str | Sequence[str] | None
    append: bool
    compression: Literal["auto"] | ParquetCompression | TFRecordCompression | None
    part_size: str | None
    row_group_size: str | None
    decode: bool
    compat: Literal["spark"] | None
    round_floats: bool
    function_version: str | None


@overload
def convert(
    src: storage.Uri | Stream,
    dest: Path,
    schema: SchemaLike | None = None,
    *,
    dry_run: Literal[False] = False,
    **keywords: Unpack[_Keywords],
) -> ConversionSummary: ...


@overload
def convert(
    src: storage.Uri | Stream,
    dest: Path,
    schema: SchemaLike | None = None,
    *,
    dry_run: Literal[True],
    **keywords: Unpack[_Keywords],
) -> DryRun: ...


@overload
def convert(
    src: storage.Uri | Stream,
    dest: Path,
    schema: SchemaLike | None = None,
    *,
    dry_run: bool,
    **keywords: Unpack[_Keywords],
) -> ConversionSummary | DryRun: ...


def convert(
    src: storage.Uri | Stream,
    dest: Path,
    schema: SchemaLike | None = None,
    *,
    format: FormatLike | None = None,
    engine: EngineName = "auto",
    workers: int | None = None,
    on_error: OnError = "raise",
    max_errors: int | None = None,
    overwrite: bool = False,
    storage_options: storage.Options | None = None,
    index: Path | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    partitions: bool | None = None,
    to: Literal["parquet", "tfrecord"] = "parquet",
    partition_by: str | Sequence[str] | None = None,
    append: bool = False,
    compression: Literal["auto"] | ParquetCompression | TFRecordCompression | None = "auto",
    part_size: str | None = None,
    row_group_size: str | None = None,
    decode: bool = True,
    compat: Literal["spark"] | None = None,
    round_floats: bool = False,
    function_version: str | None = None,
    dry_run: bool = False,
) -> ConversionSummary | DryRun:
    """Convert files to a folder of Parquet or TFRecord files, on all workers, in a job that can be continued.

    The output files, or parts, have names that keep the input's order, and `_SUCCESS` is written last. After any
    failure or kill, the same call does only what is missing. `ingest.verify` then proves that every value arrived.

    Args:
        src: The files, named as for `ingest.stream`. It may also be a stream of files with `select`, `filter`,
            `filter_batches`, `map`, `map_batches` and `flat_map`, which then run on the workers.
        dest: The path or URL of a folder that is new, empty, or holds an earlier run of this job.
        schema: The columns to read, as for `ingest.stream`. None infers them, which reads all of the data once more.
        format: The format of the source, as for `ingest.stream`. None decides by content.
        engine: "local" for threads, "ray" for actors, or "auto" for Ray only if a cluster is connected or named.
        workers: How many threads or actors to use. The default is one for each core.
        on_error: "raise" stops at a bad record. "skip" leaves it out, and lists it in `_skipped.jsonl`.
        max_errors: The most records to skip before raising, with those that earlier runs skipped.
        overwrite: Whether to accept a `dest` that holds something else, and remove an earlier conversion's files.
        storage_options: Arguments for the fsspec file systems of `src` and `dest`, such as credentials.
        index: The folder that caches the inferred schema. The default is the user's cache folder.
        split: The split to read, where `src` is a TensorFlow Datasets folder.
        limits: An `ingest.Limits`, to change the bounds on the size of the input.
        partitions: Whether each `key=value` folder of the source gives a column. By default only Parquet's do.
        to: The format to write: "parquet" or "tfrecord".
        partition_by: The columns whose values become `key=value` folders in `dest`, as in Hive.
        append: Whether to convert only the files that the job in `dest` does not have yet, and add them to it.
        compression: As for `Stream.to_parquet` or `Stream.to_tfrecord`. "auto" is zstd for Parquet, and else none.
        part_size: About the most that one part takes in storage, such as "512MiB".
        row_group_size: About what a Parquet row group takes in memory. The default is "32MiB".
        decode: False keeps images encoded, where the schema or a TensorFlow Datasets folder would decode them.
        compat: "spark" writes only types that Spark reads. A value that would change is an error.
        round_floats: Whether to round float64 values to float32, the only floats of TFRecord, or to refuse them.
        function_version: Any text. A later run compares it, and not the code of the stream's functions, to decide
            whether it is the same job.
        dry_run: Whether to write nothing, and only report what would be done.

    Returns:
        A `ConversionSummary` or, for a dry run, the files, the schema and an estimate of the size. Print either.

    Example:
        >>> ingest.convert("data/train-*", "parquet/").rows_written
        1000
    """
    began, recorder = time.monotonic(), Recorder()
    for name, value in {"overwrite": overwrite, "append": append, "decode": decode, "dry_run": dry_run}.items():
        true_or_false(name, value)
    if append and overwrite:
        raise UsageError(advice.argument(append=True) + " keeps what " + advice.argument(overwrite=True) + " removes")
    if not isinstance(dest, str | os.PathLike) or not dest:
        raise UsageError("dest must be the path or URL of a folder")
    options = OutputOptions.of(to, partition_by, compression, part_size, row_group_size, compat, round_floats)
    reading = {"schema": schema, "format": format, "index": index, "split": split, "limits": limits}
    input, pool, policy = open_input(
        src,
        reading | {"partitions": partitions},
        storage_options,
        (engine, workers),
        (on_error, max_errors),
        function_version,
        writes_index=not dry_run,
    )
    input = replace(input, decodes_images=decode)
    output = OutputFolder(storage.Folder.at(dest, storage_options), options.partition_by)
    uris = [] if isinstance(src, Stream) else [src] if isinstance(src, str | os.PathLike) else src
    _check_is_apart([storage.Folder.at(each, storage_options) for each in uris], input.source, output.folder, to)
    with contextlib.ExitStack() as stack:
        stack.callback(pool.close)
        get_engine = functools.cache(lambda: stack.enter_context(pool.session(recorder)))
        planner = Planner(input, options, policy, output, get_engine, overwrite, append, dry_run, storage_options)
        plan = planner.plan()
        ledger = Ledger(plan.manifest, plan.finished_steps)
        _warn_of_lost_archives(plan)
        if dry_run:
            _warn_of_left_out((outcome := try_job(planner, plan, ledger)).left_out)
            return outcome
        left_out: set[str] = set()
        has_strays = set(output.own_files) != part_names(ledger.receipts)
        if plan.is_new or not output.is_finished or ledger.unfinished_groups() or has_strays:
            left_out = run_job(planner, plan, ledger, recorder)
    _warn_of_left_out(left_out)
    parts = [part for receipt in ledger.receipts for part in receipt.parts]
    skipped = tuple(record for each in ledger.receipts for record in each.skipped)
    return ConversionSummary(
        dest=output.folder.url,
        files=len(plan.files),
        bytes_read=sum(size for _, size, _ in plan.manifest.files),
        rows_read=sum(each.source_rows for each in ledger.receipts) + len(skipped),
        rows_written=sum(part.rows for part in parts),
        bytes_written=sum(part.size for part in parts),
        parts=tuple(part.name for part in parts),
        parts_kept=len(part_names(ledger.kept) & part_names(ledger.receipts)),
        skipped=skipped,
        seconds=time.monotonic() - began,
        to=options.to,
        new_files=plan.new_files,
        missing_files=plan.missing_files,
        left_out=tuple(sorted(left_out)),
    )


def _check_is_apart(named: Sequence[storage.Folder], source: FileSource, dest: storage.Folder, to: str) -> None:
    """A listing passes over a conversion's Parquet parts among files of other formats, but over nothing else."""
    if to == "parquet" and not isinstance(source.format, Parquet):
        return
    inside = dest.url.rstrip("/") + "/"
    reads_own_parts = any(
        file.url.startswith(inside) and CONVERTED_PART.fullmatch(posixpath.basename(file.url)) for file in source.files
    )
    if reads_own_parts or any(inside.startswith(folder.url.rstrip("/") + "/") for folder in named):
        raise UsageError(
            f"{printable(dest.url)} lies within the source, which would then hold each row twice; "
            "choose a folder outside it"
        )


def _warn_of_lost_archives(plan: Plan) -> None:
    new = plan.files[len(plan.files) - plan.new_files :]
    if lost := [file.url for file in new if file is not None and is_lost_archive(file.name, file.size)]:
        message = f"{printable(lost[0])} has no bytes, though even a compressed file of no rows has some; "
        warnings.warn(message + "its rows may have been lost in a copy", IngestWarning, stacklevel=3)


def _warn_of_left_out(names: Collection[str]) -> None:
    if names:
        message = f"The files also have {some_names(sorted(names))}, which the " + advice.argument("schema")
        warnings.warn(message + " leaves out of the conversion", IngestWarning, stacklevel=3)
