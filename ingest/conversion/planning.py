"""Deciding what a run will do: start a job, go on with one, add files to one, or refuse. Nothing here writes."""

import contextlib
import functools
import posixpath
import warnings
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from ingest import advice, storage
from ingest.bad_row import BadRow
from ingest.conversion import sampling
from ingest.conversion.groups import plan_groups
from ingest.conversion.inputs import Input, is_plain
from ingest.conversion.ledger import Ledger
from ingest.conversion.manifest import VERSION, Group, Manifest, Receipt, encode_schema
from ingest.conversion.options import OutputOptions
from ingest.conversion.output import Output
from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.engine.protocol import EngineFactory
from ingest.errors import DataError, IngestWarning, NotFoundError, SchemaError, UsageError, printable
from ingest.formats.rows import Rows
from ingest.progress import Progress, counted
from ingest.schema.schema import some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.scan import stored_bytes, sweep_files
from ingest.storage.output_names import MANIFEST
from ingest.writing.partitions import check_partition_keys

_PART_FILL = 0.95
"""Groups aim a little below `part_size`, since one that overflows leaves a tiny part."""

_WAY_OUT = (
    "Choose another folder, or pass " + advice.argument(overwrite=True) + ", which removes only what a conversion wrote"
)
_DECLARE_IT = (
    "Readers drop a column that only later parts have. So declare it with "
    + advice.feature_option(nullable=True)
    + " in a "
    + advice.argument("schema")
    + ", and convert all files again with "
    + advice.argument(overwrite=True)
)

Steps = dict[tuple[int, int], Receipt]


@dataclass(frozen=True)
class Plan:
    manifest: Manifest
    finished_steps: Steps
    """Those of earlier runs, by group and step."""
    files: Sequence[storage.File | None]
    """The manifest's files, with None for one that the source no longer has."""
    is_new: bool
    new_files: int
    """How many of the files no earlier run knew of."""

    @property
    def missing_files(self) -> tuple[str, ...]:
        return tuple(each[0] for each, file in zip(self.manifest.files, self.files, strict=True) if file is None)


@dataclass(frozen=True)
class Planner:
    input: Input
    options: OutputOptions
    policy: ErrorPolicy
    output: Output
    engine: EngineFactory
    overwrite: bool
    append: bool
    is_dry_run: bool
    storage_options: storage.Options | None

    def plan(self) -> Plan:
        earlier, reason = self.output.manifest, f"its {MANIFEST} is damaged"
        if earlier is not None and not (self.overwrite and self.output.is_finished):
            reason = ("" if self.append else self._other_files(earlier)) or self._other_settings(earlier)
            if not reason:
                steps = self.output.finished_steps()
                reason = self._other_policy(earlier, steps)
            if not reason:
                self._warn_of_versionless_files()
                if self.append:
                    return self._appended(earlier, steps)
                return Plan(earlier, steps, self.input.source.files, False, 0)
        self._check_may_start(reason)
        return self._new()

    def _new(self) -> Plan:
        input, source = self.input, self.input.source
        schema = input.schema(self.engine, read_all=not self.is_dry_run)
        manifest = Manifest(
            files=input.files,
            format=input.format_options,
            schema=schema.to_yaml(),
            schema_is_inferred=source.is_inferred,
            arrow_schema=encode_schema(schema.to_arrow()),
            block_bytes=source.reader.block_bytes,
            groups=[],
            parsed_schema=schema,
            options=self.options,
            transforms=input.transforms.description,
            version=1 if is_plain(self.options, input.transforms) else VERSION,
        )
        if (recipe := input.recipe(manifest, self.policy)).schema is None:
            job = self.engine().submit(sampling.made_schema, recipe, source.files, about=source.files[0].url)
            manifest = replace(manifest, output_schema=encode_schema(job.result()))
            recipe = input.recipe(manifest, self.policy)
        check_partition_keys(self.options.partition_by, recipe.stored_schema)
        if source.is_inferred:
            sampling.warn_of_lost_digits(self.engine(), source, schema)
        groups, step_blocks = self._groups(manifest, source.files)
        manifest = replace(manifest, groups=groups, step_blocks=step_blocks)
        return Plan(manifest, {}, source.files, True, len(source.files))

    def _groups(self, manifest: Manifest, files: Sequence[storage.File]) -> tuple[list[Group], int]:
        """The groups of these files, and how many blocks a step needs to fill a part."""
        source, bytes_per_part, step_blocks = self.input.source, 0, manifest.step_blocks
        if self.options.part_size:
            found = sampling.estimate(self.engine(), source, self.input.recipe(manifest, self.policy))
            share = min(_PART_FILL * self.options.part_size / max(found.bytes_written, 1), 1 / _PART_FILL)
            bytes_per_part = max(int(share * source.stored_bytes), 1)
            step_bytes = share * max(found.loaded_bytes, source.stored_bytes)
            step_blocks = max(step_blocks, int(step_bytes // manifest.block_bytes) + 1)
        return plan_groups(self.engine(), source.reader, files, bytes_per_part), step_blocks

    # Comparing with the job that is there. Each of these says in words how it differs, or returns "".

    def _other_files(self, earlier: Manifest) -> str:
        if (files := self.input.files) == earlier.files:
            return ""
        before, now = ({each[0]: each for each in side} for side in (earlier.files, files))
        if (url := next((url for url in now | before if now.get(url) != before.get(url)), None)) is None:
            return "it read the files in another order"
        if url in now and url in before:
            return f"{printable(url)} has changed since"
        if url in now:
            return f"{printable(url)} was not among its files, and only " + advice.argument(append=True) + " adds files"
        return f"{printable(url)} was among its files"

    def _other_settings(self, earlier: Manifest) -> str:
        input, source = self.input, self.input.source
        if reason := input.format_difference(earlier):
            return reason
        for name, before in asdict(earlier.options).items():
            if before != getattr(self.options, name):
                return "it had another " + advice.argument(name) + f" ({before or 'none'})"
        if reason := input.transforms.difference_from(earlier.transforms):
            return reason
        if source.is_inferred and (earlier.schema_is_inferred or self.append):
            return ""  # The earlier schema is used, and nothing is inferred again.
        if earlier.has_schema(schema := input.schema(self.engine)):
            return ""
        if self.append and (added := schema.keys() - earlier.read_schema.keys()):
            return f"it has another schema, without {some_names(sorted(added), 3)}. " + _DECLARE_IT
        return "it has another schema"

    def _other_policy(self, earlier: Manifest, steps: Steps) -> str:
        first_group = earlier.finished_groups if self.append else 0
        skipped = sum(len(each.skipped) for each in Ledger(earlier, steps).kept if each.group >= first_group)
        if not skipped or (self.policy.skips and (self.policy.max_errors is None or skipped <= self.policy.max_errors)):
            return ""
        reason = f"it skipped {skipped:,} of its records, which needs " + advice.argument(on_error="skip")
        return reason + " and a max_errors as high"

    def _check_may_start(self, reason: str) -> None:
        output = self.output
        if output.own_files and not output.has_manifest:
            raise UsageError(
                f"{output.url} holds {some_names(output.own_files, 3)} but no {MANIFEST}, so no conversion may replace "
                "them. Remove them, or choose another folder"
            )
        if output.own_files and not self.overwrite:
            way_out = "" if reason.endswith(_DECLARE_IT) else ". " + _WAY_OUT
            raise UsageError(f"{output.url} holds the output of another conversion: " + reason + way_out)
        if output.other_files and not self.overwrite:
            raise UsageError(f"{output.url} is not empty: it holds {some_names(output.other_files, 3)}. " + _WAY_OUT)
        if others := [name for name in output.other_files if name.endswith(self.options.suffix)]:
            message = (
                f"{output.url} keeps {some_names(others, 3)}, which readers of the folder will take for output too"
            )
            warnings.warn(message, IngestWarning, stacklevel=5)

    def _warn_of_versionless_files(self) -> None:
        if file := next((each for each in self.input.source.files if not each.version), None):
            message = f"{printable(file.url)} has no ETag or time of change, so the parts of the earlier run are kept "
            warnings.warn(message + "even if it was replaced by a file of the same size", IngestWarning, stacklevel=5)

    # Appending

    def _appended(self, earlier: Manifest, steps: Steps) -> Plan:
        if earlier.schema_is_inferred and not earlier.read_schema and earlier.files != self.input.files:
            return self._new()  # The first files had no rows, so the job has no columns to keep to.
        if self._is_blocked_by_a_file(earlier, steps):
            self._check_may_give_up(earlier)
            if not (count := earlier.finished_groups):
                return self._new()
            # The unfinished append starts over, so that a file which was repaired or removed no longer stops it.
            files, groups = earlier.files[: earlier.groups[count].first_file], earlier.groups[:count]
            earlier = replace(earlier, files=files, groups=groups)
            steps = {key: receipt for key, receipt in steps.items() if receipt.group < count}
        listed = {file.url: file for file in self.input.source.files}
        old = [listed.get(url) for url, _, _ in earlier.files]
        for (url, *before), file in zip(earlier.files, old, strict=True):
            if file is not None and [file.size, file.version] != before:
                raise UsageError(
                    f"{printable(url)} has changed since it was converted, and "
                    + advice.argument(append=True)
                    + " only "
                    "adds files. Restore it, or convert all files again with " + advice.argument(overwrite=True)
                )
        self._check_sources_of_lost_parts(earlier, steps, old)
        known = {each[0] for each in earlier.files}
        if not (new := [file for file in self.input.source.files if file.url not in known]):
            return Plan(earlier, steps, old, False, 0)
        _check_not_moved(new, [each for each, file in zip(earlier.files, old, strict=True) if file is None])
        if earlier.schema_is_inferred and not self.is_dry_run:
            self._check_fit(earlier, new)
        manifest = earlier.extended([[f.url, f.size, f.version] for f in new], self._groups(earlier, new)[0])
        return Plan(manifest, steps, old + new, False, len(new))

    def _is_blocked_by_a_file(self, earlier: Manifest, steps: Steps) -> bool:
        """Whether an unfinished run has yet to convert a file that has since changed or gone."""
        ledger, listed = Ledger(earlier, steps), {tuple(each) for each in self.input.files}
        return any(
            tuple(earlier.files[number]) not in listed
            for group in range(earlier.finished_groups, len(earlier.groups))
            if not ledger.is_done(group) or not any(each.source_rows for each in ledger.steps[group])
            for number in earlier.groups[group].file_numbers
        )

    def _check_may_give_up(self, earlier: Manifest) -> None:
        """The files of an unfinished run may be dropped if they are gone, but not because today's source omits them."""
        listed, first = {each[0] for each in self.input.files}, earlier.groups[earlier.finished_groups].first_file
        omitted = [url for url, _, _ in earlier.files[first:] if url not in listed]
        for url in omitted:
            with contextlib.suppress(NotFoundError):
                storage.list_files(url, self.storage_options)
                raise UsageError(
                    f"the last run in {self.output.url} did not finish, and this source lacks its file "
                    f"{printable(url)}. Run it again with that file first"
                )
        if omitted:
            message = f"The last run did not finish, and {counted(len(omitted), 'file')} of it can no longer be found, "
            warnings.warn(
                f"{message}such as {printable(omitted[0])}; their rows are left out", IngestWarning, stacklevel=6
            )

    def _check_sources_of_lost_parts(self, earlier: Manifest, steps: Steps, files: list[storage.File | None]) -> None:
        for group in Ledger(earlier, steps).unfinished_groups():
            for number in earlier.groups[group].file_numbers:
                if files[number] is None:
                    raise DataError(
                        f"a part of {self.output.url} is missing or wrong, and this file, which is needed to make it "
                        "again, is not in the source. Restore the part or the file",
                        file=earlier.files[number][0],
                    )

    def _check_fit(self, earlier: Manifest, new: Sequence[storage.File]) -> None:
        """New files that contradict an inferred schema are refused while the output is still whole."""
        recipe = self.input.recipe(earlier, self.policy)
        unknown, misfit = self.input.parquet_columns_left_out(recipe.decoder.schema), None
        with Progress("Checking the new files", sum(file.size for file in new)) as progress:
            fold = functools.partial(_first_misfit, recipe.decoder)
            for scanned in () if unknown else sweep_files(self.engine(), recipe.reader, new, fold):
                progress.advance(stored_bytes(recipe.reader, scanned.tallies))
                if scanned.value is not None:
                    misfit, unknown = scanned.value[0].with_lines_before(scanned.line_shift), scanned.value[1]
                    break
        if unknown:
            reason = f"the parts in {self.output.url} do not have this column. " + _DECLARE_IT
            raise SchemaError(reason, file=misfit.file if misfit else None, feature=min(unknown))
        if misfit is not None:
            found = f"it does not fit the schema that was inferred for {self.output.url}: "
            found += misfit.reason.partition("; ")[0] + ". Convert all files again with "
            raise replace(misfit, reason=found + advice.argument(overwrite=True)).as_error()


def _first_misfit(
    decoder: Decoder, found: tuple[BadRow, set[str]] | None, rows: Rows
) -> tuple[BadRow, set[str]] | None:
    """The first row that contradicts the schema, and the features near it that the schema lacks."""
    for _, bad_rows in () if found else decode_in_steps(decoder, rows):
        for bad_row in bad_rows.values():
            if not bad_row.skippable:
                return bad_row, decoder.left_out(rows) & {bad_row.feature}
    return found


def _check_not_moved(new: Sequence[storage.File], missing: Sequence[list[Any]]) -> None:
    """Under another URL a file counts as new, and its rows would be there twice."""
    gone = {(posixpath.basename(url), size, version): url for url, size, version in missing if size and version}
    for file in new:
        url = gone.get((posixpath.basename(file.url), file.size, file.version), "")
        if url.endswith(f"/{file.name}"):
            raise UsageError(
                f"{printable(file.url)} seems to be {printable(url)}, which is already converted, under another URL. "
                "Its rows would be there twice, so leave it out of the source"
            )
