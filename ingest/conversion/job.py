"""`ingest.convert`: deciding between a new job, an unfinished one and a refusal, and seeing it through."""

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
from ingest.conversion.manifest import Manifest, Receipt
from ingest.conversion.output import WORK, Output, part_name
from ingest.conversion.planning import plan_groups
from ingest.conversion.schedule import Ledger, Schedule
from ingest.conversion.summary import ConversionSummary
from ingest.conversion.task import Setup
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import IngestWarning, StorageError, UsageError, printable
from ingest.limits import Limits
from ingest.progress import Progress
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema, some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.stats import Recorder
from ingest.storage import MANIFEST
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
    chosen, policy = Workers(engine, workers), ErrorPolicy(on_error, max_errors)
    if not isinstance(dest, str | os.PathLike) or not dest:
        raise UsageError("dest must be the path or URL of a folder")
    if not isinstance(overwrite, bool):
        raise UsageError(f"overwrite must be True or False, not {overwrite!r}")
    dataset = FileSource(
        src, schema, format=format, storage_options=storage_options, index=index, split=split, limits=limits
    )
    output = Output(storage.Folder.at(dest, storage_options))
    with contextlib.ExitStack() as stack:
        stack.callback(chosen.close)
        started = functools.cache(lambda: stack.enter_context(chosen.session(recorder)))
        ledger = _take_over(output, dataset, policy, overwrite, started) or _start(output, dataset, started)
        if not output.is_finished or not all(map(ledger.is_done, range(len(ledger.steps)))):
            output.reopen()
            _run(output, dataset, ledger, policy, recorder, started)
    receipts = ledger.receipts
    skipped = tuple(record for each in receipts for record in each.skipped)
    rows = sum(each.rows for each in receipts)
    return ConversionSummary(
        dest=output.folder.url,
        files=len(dataset.files),
        bytes_read=dataset.stored_bytes,
        rows_read=rows + len(skipped),
        rows_written=rows,
        bytes_written=sum(each.size for each in receipts),
        parts=tuple(part_name(ledger.manifest, each.group, each.step) for each in receipts if each.size),
        parts_kept=sum(bool(each.size) for each in ledger.kept),
        skipped=skipped,
        seconds=time.monotonic() - began,
    )


def _take_over(
    output: Output, dataset: FileSource, policy: ErrorPolicy, overwrite: bool, engine: Callable[[], Engine]
) -> Ledger | None:
    """The earlier run to go on with, or None where a new job may start."""
    earlier, reason = output.manifest, f"its {MANIFEST} is damaged"
    if earlier is not None and not (overwrite and output.is_finished):
        reason = _difference(earlier, dataset, engine)
        if not reason:
            ledger = Ledger(earlier, output.finished_steps(earlier))
            skipped = sum(len(each.skipped) for each in ledger.kept)
            if not skipped or (policy.skips and (policy.max_errors is None or skipped <= policy.max_errors)):
                return ledger
            reason = f"it skipped {skipped:,} of its records, which needs " + advice.argument(on_error="skip")
            reason += " and a max_errors as high"
    if output.parts and not output.has_manifest:
        raise UsageError(
            f"{output.url} holds {some_names(output.parts, 3)} but no {MANIFEST}, so no conversion may replace them. "
            "Remove them, or choose another folder"
        )
    if output.parts and not overwrite:
        raise UsageError(f"{output.url} holds the output of another conversion: " + reason + ". " + _WAY_OUT)
    if output.other_files and not overwrite:
        raise UsageError(f"{output.url} is not empty: it holds {some_names(output.other_files, 3)}. " + _WAY_OUT)
    if others := [name for name in output.other_files if name.endswith(".parquet")]:
        message = f"{output.url} keeps {some_names(others, 3)}, which readers of the folder will take for output too"
        warnings.warn(message, IngestWarning, stacklevel=3)
    return None


def _difference(earlier: Manifest, dataset: FileSource, engine: Callable[[], Engine]) -> str:
    """How the earlier job differs from this one, if it does."""
    if (files := _files(dataset)) != earlier.files:
        before, now = ({each[0]: each for each in side} for side in (earlier.files, files))
        if (url := next((url for url in now | before if now.get(url) != before.get(url)), None)) is None:
            return "it read the files in another order"
        change = "has changed since" if url in now and url in before else f"was {'not ' * (url in now)}among its files"
        return f"{printable(url)} {change}"
    if (earlier.format, earlier.block_bytes) != (_format(dataset), dataset.reader.block_bytes):
        return "it read the files with another format or other options"
    if earlier.schema_is_inferred and dataset.known_schema is None:
        dataset.known_schema = Schema.from_yaml(earlier.schema)
    return "" if earlier.has_schema(dataset.schema(engine, read_all=True)) else "it has another schema"


def _start(output: Output, dataset: FileSource, engine: Callable[[], Engine]) -> Ledger:
    schema = dataset.schema(engine, read_all=True)
    manifest = Manifest(
        files=_files(dataset),
        format=_format(dataset),
        schema=schema.to_yaml(),
        schema_is_inferred=dataset.is_inferred,
        arrow_schema=base64.b64encode(schema.to_arrow().serialize()).decode(),
        block_bytes=dataset.reader.block_bytes,
        groups=plan_groups(engine(), dataset.reader, dataset.files),
    )
    output.start(manifest)
    return Ledger(manifest, {})


def _run(
    output: Output,
    dataset: FileSource,
    ledger: Ledger,
    policy: ErrorPolicy,
    recorder: Recorder,
    engine: Callable[[], Engine],
) -> None:
    schema = dataset.schema(engine, read_all=True)
    decoder = Decoder(dataset.format, schema, dataset.is_inferred)
    setup = Setup(dataset.reader.for_new_pass(), decoder, policy, output.folder)
    for receipt in ledger.kept:
        for record in receipt.skipped:
            recorder.skipped(record)
    try:
        with Progress("Converting", dataset.stored_bytes - sum(each.stored_bytes for each in ledger.kept)) as progress:
            Schedule(engine(), setup, dataset.files, ledger, output, recorder, progress).run()
    except Exception:
        with contextlib.suppress(StorageError):
            output.discard_drafts()
        raise
    if not any(each.size for each in ledger.receipts):
        ledger.steps[0][0] = _write_empty_part(output, ledger.manifest, ledger.steps[0][0], schema)
    output.finish(ledger.manifest, ledger.receipts)


def _write_empty_part(output: Output, manifest: Manifest, receipt: Receipt, schema: Schema) -> Receipt:
    """Readers need a file to find the schema in, even where there are no rows."""
    with output.folder.draft(part_name(manifest, 0, 0), WORK) as draft:
        with parquet_file(draft, schema.to_arrow()):
            pass
        drafted = draft.finish()
    output.commit(receipt := replace(receipt, size=drafted.size), drafted)
    return receipt


def _files(dataset: FileSource) -> list[list[Any]]:
    return [[file.url, file.size, file.version] for file in dataset.files]


def _format(dataset: FileSource) -> Any:
    options = {
        "name": dataset.format.name,
        "framing": dataset.format.framing(),
        "values": dataset.format.inference_key(),
    }
    return json.loads(json.dumps(options))
