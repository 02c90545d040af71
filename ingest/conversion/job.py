"""`ingest.convert`: it starts a new job, goes on with an unfinished one, or refuses the destination."""

import base64
import contextlib
import functools
import json
import os
import time
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ingest import advice, storage
from ingest.conversion.groups import plan_groups
from ingest.conversion.ledger import Ledger
from ingest.conversion.manifest import Manifest, Receipt
from ingest.conversion.output import Output
from ingest.conversion.schedule import Schedule
from ingest.conversion.summary import ConversionSummary
from ingest.conversion.task import Setup
from ingest.engine.protocol import Engine
from ingest.errors import IngestWarning, StorageError, UsageError, printable
from ingest.formats.parquet.converted import with_applied_features
from ingest.formats.parquet.format import Parquet
from ingest.limits import Limits
from ingest.progress import Progress
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema, some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.sources.open_files import open_files
from ingest.stats import Recorder
from ingest.storage.output_names import CONVERTED_PART, MANIFEST, WORK
from ingest.writing.parquet import parquet_file

_WAY_OUT = (
    "Choose another folder, or pass " + advice.argument(overwrite=True) + ", which removes only what a conversion wrote"
)


def convert(
    src: storage.Uri,
    dest: str | os.PathLike[str],
    schema: Any = None,
    *,
    format: Any = None,
    engine: str = "auto",
    workers: int | None = None,
    on_error: str = "raise",
    max_errors: int | None = None,
    overwrite: bool = False,
    storage_options: storage.Options | None = None,
    index: str | os.PathLike[str] | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    partitions: bool | None = None,
) -> ConversionSummary:
    """Convert files to a folder of Parquet parts, whose names keep the input's order. `_SUCCESS` is written last.

    After any failure or kill, the same call does only what is missing. The other arguments are as for `ingest.stream`.

    Args:
        src: A file, folder, glob or `name@N` shard set, local or any fsspec URL, or a list of them.
        dest: A folder that is new, empty, or holds an earlier run of this job.
        schema: None infers it from all of the data.
        overwrite: Allow a `dest` that holds anything else, and remove what an earlier conversion wrote there.
    """
    began, recorder = time.monotonic(), Recorder()
    pool, policy = Workers(engine, workers), ErrorPolicy(on_error, max_errors)
    if not isinstance(dest, str | os.PathLike) or not dest:
        raise UsageError("dest must be the path or URL of a folder")
    if not isinstance(overwrite, bool):
        raise UsageError(f"overwrite must be True or False, not {overwrite!r}")
    source = open_files(
        src,
        schema,
        format=format,
        storage_options=storage_options,
        index=index,
        split=split,
        limits=limits,
        partitions=partitions,
        allows_damage=policy.skips,
    )
    output = Output(storage.Folder.at(dest, storage_options))
    _check_is_apart(src, source, output.folder, storage_options)
    with contextlib.ExitStack() as stack:
        stack.callback(pool.close)
        get_engine = functools.cache(lambda: stack.enter_context(pool.session(recorder)))
        ledger = _earlier_run(output, source, policy, overwrite, get_engine) or _start(output, source, get_engine)
        if not output.is_finished or ledger.unfinished_groups():
            output.reopen()
            _run(output, source, ledger, policy, recorder, get_engine)
    receipts = ledger.receipts
    skipped = tuple(record for each in receipts for record in each.skipped)
    rows = sum(each.rows for each in receipts)
    return ConversionSummary(
        dest=output.folder.url,
        files=len(source.files),
        bytes_read=source.stored_bytes,
        rows_read=rows + len(skipped),
        rows_written=rows,
        bytes_written=sum(each.size for each in receipts),
        parts=tuple(ledger.manifest.part_name(each.group, each.step) for each in receipts if each.size),
        parts_kept=sum(bool(each.size) for each in ledger.kept),
        skipped=skipped,
        seconds=time.monotonic() - began,
    )


def _check_is_apart(
    src: storage.Uri, source: FileSource, dest: storage.Folder, options: storage.Options | None
) -> None:
    """A listing leaves out a conversion's parts among files of other formats, but not among Parquet files."""
    if not isinstance(source.format, Parquet):
        return
    inside = dest.url.rstrip("/") + "/"
    named = (storage.Folder.at(each, options) for each in ([src] if isinstance(src, str | os.PathLike) else src))
    reads_own_parts = any(
        file.url.startswith(inside) and CONVERTED_PART.fullmatch(file.url[len(inside) :]) for file in source.files
    )
    if reads_own_parts or any(inside.startswith(folder.url.rstrip("/") + "/") for folder in named):
        raise UsageError(
            f"{printable(dest.url)} lies within the Parquet source, which would then hold each row twice; "
            "choose a folder outside it"
        )


def _earlier_run(
    output: Output, source: FileSource, policy: ErrorPolicy, overwrite: bool, engine: Callable[[], Engine]
) -> Ledger | None:
    """The ledger of an earlier run to go on with, or None if a new job may start. Otherwise it raises."""
    earlier, reason = output.manifest, f"its {MANIFEST} is damaged"
    if earlier is not None and not (overwrite and output.is_finished):
        reason = _difference(earlier, source, engine)
        if not reason:
            ledger = Ledger(earlier, output.finished_steps(earlier))
            skipped = sum(len(each.skipped) for each in ledger.kept)
            may_skip_them = policy.skips and (policy.max_errors is None or skipped <= policy.max_errors)
            if not skipped or may_skip_them:
                return ledger
            reason = f"it skipped {skipped:,} of its records, which needs " + advice.argument(on_error="skip")
            reason += " and a max_errors as high"
    if output.own_files and not output.has_manifest:
        raise UsageError(
            f"{output.url} holds {some_names(output.own_files, 3)} but no {MANIFEST}, so no conversion may replace "
            "them. Remove them, or choose another folder"
        )
    if output.own_files and not overwrite:
        raise UsageError(f"{output.url} holds the output of another conversion: " + reason + ". " + _WAY_OUT)
    if output.other_files and not overwrite:
        raise UsageError(f"{output.url} is not empty: it holds {some_names(output.other_files, 3)}. " + _WAY_OUT)
    if others := [name for name in output.other_files if name.endswith(".parquet")]:
        message = f"{output.url} keeps {some_names(others, 3)}, which readers of the folder will take for output too"
        warnings.warn(message, IngestWarning, stacklevel=3)
    return None


def _difference(earlier: Manifest, source: FileSource, engine: Callable[[], Engine]) -> str:
    """How the earlier job differs from this one, in words, or "" if it is the same job."""
    if (files := _files(source)) != earlier.files:
        before, now = ({each[0]: each for each in side} for side in (earlier.files, files))
        if (url := next((url for url in now | before if now.get(url) != before.get(url)), None)) is None:
            return "it read the files in another order"
        change = "has changed since" if url in now and url in before else f"was {'not ' * (url in now)}among its files"
        return f"{printable(url)} {change}"
    if (earlier.format, earlier.block_bytes) != (_format_options(source), source.reader.block_bytes):
        return "it read the files with another format or other options"
    if earlier.schema_is_inferred and source.known_schema is None:
        source.known_schema = Schema.from_yaml(earlier.schema)
    return "" if earlier.has_schema(source.schema(engine, read_all=True)) else "it has another schema"


def _start(output: Output, source: FileSource, engine: Callable[[], Engine]) -> Ledger:
    schema = source.schema(engine, read_all=True)
    manifest = Manifest(
        files=_files(source),
        format=_format_options(source),
        schema=schema.to_yaml(),
        schema_is_inferred=source.is_inferred,
        arrow_schema=base64.b64encode(schema.to_arrow().serialize()).decode(),
        block_bytes=source.reader.block_bytes,
        groups=plan_groups(engine(), source.reader, source.files),
    )
    output.start(manifest)
    return Ledger(manifest, {})


def _run(
    output: Output,
    source: FileSource,
    ledger: Ledger,
    policy: ErrorPolicy,
    recorder: Recorder,
    engine: Callable[[], Engine],
) -> None:
    schema = source.schema(engine, read_all=True)
    setup = Setup(
        source.reader.for_new_pass(), source.decoder(engine), with_applied_features(schema), policy, output.folder
    )
    for receipt in ledger.kept:
        for record in receipt.skipped:
            recorder.skipped(record)
    try:
        with Progress("Converting", source.stored_bytes - sum(each.stored_bytes for each in ledger.kept)) as progress:
            Schedule(engine(), setup, source.files, ledger, output, recorder, progress).run()
    except Exception:
        with contextlib.suppress(StorageError):
            output.discard_drafts()
        raise
    if not any(each.size for each in ledger.receipts):
        ledger.steps[0][0] = _write_empty_part(output, ledger.manifest, ledger.steps[0][0], schema)
    output.finish(ledger.manifest, ledger.receipts)


def _write_empty_part(output: Output, manifest: Manifest, receipt: Receipt, schema: Schema) -> Receipt:
    """Readers need a file to find the schema in, even where there are no rows."""
    with output.folder.draft(manifest.part_name(0, 0), WORK) as draft:
        with parquet_file(draft, with_applied_features(schema)):
            pass
        drafted = draft.finish()
    output.commit(receipt := replace(receipt, size=drafted.size), drafted)
    return receipt


def _files(source: FileSource) -> list[list[Any]]:
    return [[file.url, file.size, file.version] for file in source.files]


def _format_options(source: FileSource) -> Any:
    options: dict[str, Any] = {
        "name": source.format.name,
        "framing": source.format.framing(),
        "values": source.format.inference_key(),
    }
    if source.path_columns.features:
        options["partitions"] = list(source.path_columns.features)
    return json.loads(json.dumps(options))  # It is compared with what a stored manifest holds, so tuples become lists.
