"""`ingest.convert`."""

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
from ingest.conversion import sampling
from ingest.conversion.ledger import Ledger
from ingest.conversion.opening import open_input
from ingest.conversion.options import OutputOptions
from ingest.conversion.output import Output, part_names
from ingest.conversion.planning import Plan, Planner
from ingest.conversion.recipe import Recipe
from ingest.conversion.schedule import Schedule
from ingest.conversion.summary import ConversionSummary, DryRun
from ingest.conversion.task import write_file
from ingest.errors import DataError, IngestWarning, UsageError, printable
from ingest.formats.compression import is_lost_archive
from ingest.formats.parquet.format import Parquet
from ingest.hints import EngineName, OnError, ParquetCompression, Path, TFRecordCompression
from ingest.limits import Limits
from ingest.progress import Progress, counted
from ingest.schema.schema import some_names
from ingest.sources.files import FileSource
from ingest.stats import Recorder
from ingest.storage.output_names import CONVERTED_PART
from ingest.streams.source_hints import FormatLike, SchemaLike
from ingest.streams.stream import Stream
from ingest.writing.partitions import folder_name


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
    output = Output(storage.Folder.at(dest, storage_options), options.partition_by)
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
            return _dry_run(planner, plan, ledger)
        left_out: set[str] = set()
        has_strays = set(output.own_files) != part_names(ledger.receipts)
        if plan.is_new or not output.is_finished or ledger.unfinished_groups() or has_strays:
            left_out = _run(planner, plan, ledger, recorder)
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


def _run(planner: Planner, plan: Plan, ledger: Ledger, recorder: Recorder) -> set[str]:
    """Do the missing steps and finish the job. It returns the features that the schema left out."""
    output, manifest = planner.output, plan.manifest
    recipe = planner.input.recipe(manifest, planner.policy)
    if plan.is_new:
        output.start(manifest)
    else:
        output.reopen(manifest, plan.finished_steps.values())
    # `max_errors` counts the records that earlier runs skipped, but not those of the days before an append.
    first_group = manifest.finished_groups if planner.append else 0
    for record in (record for each in ledger.kept if each.group >= first_group for record in each.skipped):
        recorder.skipped(record)
    try:
        with Progress("Converting", _bytes_left(plan, ledger)) as progress:
            schedule = Schedule(planner.engine(), recipe, plan.files, ledger, output, recorder, progress)
            schedule.run()
    except Exception:
        with storage.cleaning_up():
            output.discard_drafts()
        raise
    receipts = [each for each in ledger.receipts if each.group >= manifest.finished_groups]
    if (skipped := [record for each in receipts for record in each.skipped]) and not any(
        r.source_rows for r in receipts
    ):
        first = skipped[0]
        reason = (
            f"all {counted(len(skipped), 'record')} were skipped, so nothing was converted. The first: {first.reason}"
        )
        raise DataError(reason, file=first.file, offset=first.offset, line=first.line, feature=first.feature)
    _keep_one_part_if_empty(output, recipe, ledger)
    output.finish(ledger.receipts)
    return schedule.left_out | planner.input.parquet_columns_left_out(recipe.decoder.schema)


def _keep_one_part_if_empty(output: Output, recipe: Recipe, ledger: Ledger) -> None:
    """Readers need a file to find the schema in, even where there are no rows. An append with rows removes it."""
    first = ledger.steps[0][0]
    if any(each.rows for each in ledger.receipts):
        ledger.steps[0][0] = first if first.rows else replace(first, parts=())
    elif not first.parts:
        folders = (folder_name(key, None) for key in recipe.options.partition_by)
        stem = posixpath.join(*folders, ledger.manifest.part_stem(0, 0))
        part, drafted = write_file(recipe, output.folder, stem, iter(())).result()
        ledger.steps[0][0] = replace(first, parts=(part,))
        output.commit(ledger.steps[0][0], [drafted])


def _dry_run(planner: Planner, plan: Plan, ledger: Ledger) -> DryRun:
    source, recipe = planner.input.source, planner.input.recipe(plan.manifest, planner.policy)
    found = sampling.estimate(planner.engine(), source, recipe)
    numbers = {n for group in ledger.unfinished_groups() for n in plan.manifest.groups[group].file_numbers}
    share = _bytes_left(plan, ledger) / max(source.stored_bytes, 1)
    left_out = found.left_out | planner.input.parquet_columns_left_out(recipe.decoder.schema)
    _warn_of_left_out(left_out, 4)
    kept = part_names(plan.finished_steps.values())
    return DryRun(
        dest=planner.output.folder.url,
        files=tuple(plan.manifest.files[number][0] for number in sorted(numbers)),
        bytes_to_read=_bytes_left(plan, ledger),
        schema=recipe.stored_schema,
        estimated_rows=round(found.rows_written * share),
        estimated_bytes=round(found.bytes_written * share),
        parts_kept=len(kept),
        parts_removed=len(set(planner.output.own_files) - kept),
        missing_files=plan.missing_files,
        left_out=tuple(sorted(left_out)),
    )


def _bytes_left(plan: Plan, ledger: Ledger) -> int:
    return sum(size for _, size, _ in plan.manifest.files) - sum(each.stored_bytes for each in ledger.kept)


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


def _warn_of_left_out(names: Collection[str], stacklevel: int = 3) -> None:
    if names:
        message = f"The files also have {some_names(sorted(names))}, which the " + advice.argument("schema")
        warnings.warn(message + " leaves out of the conversion", IngestWarning, stacklevel=stacklevel)
