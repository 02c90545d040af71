"""Carrying out a plan, or saying what that would do."""

import posixpath
from dataclasses import replace

from ingest import storage
from ingest.conversion import sampling
from ingest.conversion.ledger import Ledger
from ingest.conversion.output import OutputFolder, part_names
from ingest.conversion.planning import Plan, Planner
from ingest.conversion.recipe import Recipe
from ingest.conversion.schedule import Schedule
from ingest.conversion.summary import DryRun
from ingest.conversion.task import write_file
from ingest.errors import DataError
from ingest.progress import Progress, counted
from ingest.stats import Recorder
from ingest.writing.partitions import folder_name


def run_job(planner: Planner, plan: Plan, ledger: Ledger, recorder: Recorder) -> set[str]:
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
        with Progress("Converting", ledger.bytes_left) as progress:
            schedule = Schedule(planner.engine(), recipe, plan.files, ledger, output, recorder, progress)
            schedule.run()
    except Exception:
        with storage.cleaning_up():
            output.discard_drafts()
        raise
    receipts = [each for each in ledger.receipts if each.group >= manifest.finished_groups]
    skipped = [record for each in receipts for record in each.skipped]
    if skipped and not any(each.source_rows for each in receipts):
        first, records = skipped[0], counted(len(skipped), "record")
        reason = f"all {records} were skipped, so nothing was converted. The first: {first.reason}"
        raise DataError(reason, file=first.file, offset=first.offset, line=first.line, feature=first.feature)
    _keep_one_part_if_empty(output, recipe, ledger)
    output.finish(ledger.receipts)
    return schedule.left_out | planner.input.parquet_columns_left_out(recipe.decoder.schema)


def _keep_one_part_if_empty(output: OutputFolder, recipe: Recipe, ledger: Ledger) -> None:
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


def try_job(planner: Planner, plan: Plan, ledger: Ledger) -> DryRun:
    """A dry run. It converts a sample in memory, and writes nothing."""
    source, recipe = planner.input.source, planner.input.recipe(plan.manifest, planner.policy)
    found = sampling.estimate(planner.engine(), source, recipe)
    numbers = {n for group in ledger.unfinished_groups() for n in plan.manifest.groups[group].file_numbers}
    share = ledger.bytes_left / max(source.stored_bytes, 1)
    left_out = found.left_out | planner.input.parquet_columns_left_out(recipe.decoder.schema)
    kept = part_names(plan.finished_steps.values())
    return DryRun(
        dest=planner.output.folder.url,
        files=tuple(plan.manifest.files[number][0] for number in sorted(numbers)),
        bytes_to_read=ledger.bytes_left,
        schema=recipe.stored_schema,
        estimated_rows=round(found.rows_written * share),
        estimated_bytes=round(found.bytes_written * share),
        parts_kept=len(kept),
        parts_removed=len(set(planner.output.own_files) - kept),
        missing_files=plan.missing_files,
        left_out=tuple(sorted(left_out)),
    )
