"""Deciding what a run will do: start a job, go on with one, add files to one, or refuse. Nothing here writes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ingest import advice, storage
from ingest.conversion import appending, sampling
from ingest.conversion.groups import plan_groups
from ingest.conversion.inputs import Input
from ingest.conversion.ledger import Ledger, Steps
from ingest.conversion.lost_digits import warn_of_lost_digits
from ingest.conversion.manifest import VERSION, Group, Manifest, encode_schema
from ingest.conversion.options import OutputOptions
from ingest.conversion.output import OutputFolder
from ingest.engine.protocol import EngineFactory
from ingest.errors import IngestWarning, UsageError, printable
from ingest.schema.schema import some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.storage.output_names import MANIFEST
from ingest.writing.partitions import check_partition_keys

_PART_FILL = 0.95
"""Groups aim a little below `part_size`, since one that overflows leaves a tiny part."""

_WAY_OUT = (
    "Choose another folder, or pass " + advice.argument(overwrite=True) + ", which removes only what a conversion wrote"
)


@dataclass(frozen=True)
class Plan:
    """The job that a run works on, and what earlier runs have done of it."""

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
        return self.manifest.absent_from(self.files)


@dataclass(frozen=True)
class Planner:
    input: Input
    options: OutputOptions
    policy: ErrorPolicy
    output: OutputFolder
    engine: EngineFactory
    overwrite: bool
    append: bool
    is_dry_run: bool
    storage_options: storage.Options | None

    def plan(self) -> Plan:
        earlier, reason = self.output.manifest, f"its {MANIFEST} is damaged"
        if earlier is not None and not (self.overwrite and self.output.is_finished):
            stored, earlier = earlier, earlier.with_current_names(self.input.source.files)
            reason = ("" if self.append else self._other_files(earlier)) or self._other_settings(earlier)
            if not reason:
                steps = self.output.finished_steps()
                reason = self._other_policy(earlier, steps)
            if not reason:
                self._warn_of_versionless_files(stored)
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
            version=VERSION if self.options != OutputOptions() or input.transforms.description else 1,
        )
        if (recipe := input.recipe(manifest, self.policy)).schema is None:
            job = self.engine().submit(sampling.made_schema, recipe, source.files, about=source.files[0].url)
            manifest = replace(manifest, output_schema=encode_schema(job.result()))
            recipe = input.recipe(manifest, self.policy)
        check_partition_keys(self.options.partition_by, recipe.stored_schema)
        if source.is_inferred:
            warn_of_lost_digits(self.engine(), source, schema)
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
        if earlier.options != self.options:
            return "to go on with it, pass what it had, which is " + earlier.options.difference_from(self.options)
        if reason := input.transforms.difference_from(earlier.transforms):
            return reason
        if source.is_inferred and (earlier.schema_is_inferred or self.append):
            return ""  # The earlier schema is used, and nothing is inferred again.
        if earlier.has_schema(schema := input.schema(self.engine)):
            return ""
        if self.append and (added := schema.keys() - earlier.read_schema.keys()):
            reason = f"it has another schema, without {some_names(sorted(added), 3)}. " + appending.DECLARE_IT
            return reason + appending.way_to_start_over(input, earlier)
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
        loss = appending.only_copy(self.input, output.manifest) if output.own_files else ""
        if loss and self.overwrite and self.is_dry_run:
            warnings.warn(loss, IngestWarning, stacklevel=5)
        if output.own_files and not self.overwrite:
            way_out = ". Choose another folder; " + loss if loss else ". " + _WAY_OUT
            way_out = "" if appending.DECLARE_IT in reason else way_out
            raise UsageError(f"{output.url} holds the output of another conversion: " + reason + way_out)
        if output.other_files and not self.overwrite:
            raise UsageError(f"{output.url} is not empty: it holds {some_names(output.other_files, 3)}. " + _WAY_OUT)
        if others := [name for name in output.other_files if name.endswith(self.options.suffix)]:
            message = f"{output.url} keeps {some_names(others, 3)}, which readers of the folder "
            warnings.warn(message + "will take for output too", IngestWarning, stacklevel=5)

    def _warn_of_versionless_files(self, earlier: Manifest) -> None:
        listed = {file.url for file in self.input.source.files}
        if url := next((url for url, _, version in earlier.files if not version and url in listed), None):
            message = (
                f"{printable(url)} had no ETag or time of change in the earlier run, so that run's parts are kept "
            )
            warnings.warn(message + "even if it was replaced by a file of the same size", IngestWarning, stacklevel=5)

    # Appending

    def _appended(self, earlier: Manifest, steps: Steps) -> Plan:
        if earlier.schema_is_inferred and not earlier.read_schema and earlier.files != self.input.files:
            return self._new()  # The first files had no rows, so the job has no columns to keep to.
        if appending.is_blocked_by_a_file(self.input, earlier, steps):
            appending.check_may_give_up(self.input, earlier, self.output.url, self.storage_options)
            if not (count := earlier.finished_groups):
                return self._new()
            # The unfinished append starts over, so that a file which was repaired or removed no longer stops it.
            files, groups = earlier.files[: earlier.groups[count].first_file], earlier.groups[:count]
            earlier = replace(earlier, files=files, groups=groups)
            steps = {key: receipt for key, receipt in steps.items() if receipt.group < count}
        listed = {file.url: file for file in self.input.source.files}
        old = [listed.get(url) for url, _, _ in earlier.files]
        appending.check_unchanged(self.input, earlier, old)
        appending.check_sources_of_lost_parts(earlier, steps, old, self.output.url)
        known = {each[0] for each in earlier.files}
        if not (new := [file for file in self.input.source.files if file.url not in known]):
            return Plan(earlier, steps, old, False, 0)
        appending.check_not_moved(new, [each for each, file in zip(earlier.files, old, strict=True) if file is None])
        if earlier.schema_is_inferred and not self.is_dry_run:
            recipe = self.input.recipe(earlier, self.policy)
            appending.check_fit(self.engine, self.input, recipe, earlier, new, self.output.url)
            warn_of_lost_digits(self.engine(), self.input.source, earlier.read_schema)
        manifest = earlier.extended([[f.url, f.size, f.version] for f in new], self._groups(earlier, new)[0])
        return Plan(manifest, steps, old + new, False, len(new))
