"""What must hold before files are appended to an earlier job. `dest` is the destination's URL, for messages."""

import contextlib
import functools
import posixpath
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ingest import advice, storage
from ingest.bad_row import BadRow
from ingest.conversion.inputs import Input
from ingest.conversion.ledger import Ledger, Steps
from ingest.conversion.manifest import Manifest
from ingest.conversion.recipe import Recipe
from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.engine.protocol import EngineFactory
from ingest.errors import DataError, IngestWarning, NotFoundError, SchemaError, UsageError, printable
from ingest.formats.parquet.arrow_types import holds
from ingest.formats.rows import Rows
from ingest.progress import Progress, counted
from ingest.sources.parquet.source import ParquetSource
from ingest.sources.scan import stored_bytes, sweep_files

DECLARE_IT = (
    "Readers drop a column that only later parts have. So declare it with "
    + advice.feature_option(nullable=True)
    + " in a "
    + advice.argument("schema")
    + ", and "
)


def only_copy(input: Input, earlier: Manifest | None) -> str:
    """What overwriting `earlier` would lose, in words, or "" if this source has all of its files."""
    listed = {file.url for file in input.source.files}
    known = earlier.with_current_names(input.source.files).files if earlier else []
    if not (absent := [url for url, _, _ in known if url not in listed]):
        return ""
    rows = f"the rows of {counted(len(absent), 'file')} that this source lacks, such as {printable(absent[0])}"
    return advice.argument(overwrite=True) + f" would remove {rows}"


def way_to_start_over(input: Input, earlier: Manifest) -> str:
    """A migration deletes its old files, and the advice to overwrite would then destroy the only copy of their rows."""
    if loss := only_copy(input, earlier):
        return "convert the new files into another folder, since " + loss
    return "convert all files again with " + advice.argument(overwrite=True)


def is_blocked_by_a_file(input: Input, earlier: Manifest, steps: Steps) -> bool:
    """Whether an unfinished run has yet to convert a file that has since changed or gone."""
    ledger, listed = Ledger(earlier, steps), {tuple(each) for each in input.files}
    return any(
        tuple(earlier.files[number]) not in listed
        for group in range(earlier.finished_groups, len(earlier.groups))
        if not ledger.is_done(group) or not any(each.source_rows for each in ledger.steps[group])
        for number in earlier.groups[group].file_numbers
    )


def check_may_give_up(input: Input, earlier: Manifest, dest: str, storage_options: storage.Options | None) -> None:
    """The files of an unfinished run may be dropped if they are gone, but not because today's source omits them."""
    listed, first = {each[0] for each in input.files}, earlier.groups[earlier.finished_groups].first_file
    omitted = [url for url, _, _ in earlier.files[first:] if url not in listed]
    for url in omitted:
        with contextlib.suppress(NotFoundError):
            storage.list_files(url, storage_options)
            raise UsageError(
                f"the last run in {dest} did not finish, and this source lacks its file "
                f"{printable(url)}. Run it again with that file first"
            )
    if omitted:
        message = f"The last run did not finish, and {counted(len(omitted), 'file')} of it can no longer be found, "
        warnings.warn(f"{message}such as {printable(omitted[0])}; their rows are left out", IngestWarning, stacklevel=6)


def check_sources_of_lost_parts(
    earlier: Manifest, steps: Steps, files: Sequence[storage.File | None], dest: str
) -> None:
    for group in Ledger(earlier, steps).unfinished_groups():
        for number in earlier.groups[group].file_numbers:
            if files[number] is None:
                raise DataError(
                    f"a part of {dest} is missing or wrong, and this file, which is needed to make it "
                    "again, is not in the source. Restore the part or the file",
                    file=earlier.files[number][0],
                )


def check_fit(
    engine: EngineFactory, input: Input, recipe: Recipe, earlier: Manifest, new: Sequence[storage.File], dest: str
) -> None:
    """New files that contradict the inferred schema are refused while the output is still whole."""
    schema, way_out = earlier.read_schema, way_to_start_over(input, earlier)
    if isinstance(source := input.source, ParquetSource):
        if unknown := input.parquet_columns_left_out(recipe.decoder.schema):
            raise _unknown_column(min(unknown), None, dest, way_out)
        return _check_footers_fit(source, source.path_columns.removed_from(schema).to_arrow(), dest, way_out)
    with Progress("Checking the new files", sum(file.size for file in new)) as progress:
        for scanned in sweep_files(engine(), recipe.reader, new, functools.partial(_first_misfit, recipe.decoder)):
            progress.advance(stored_bytes(recipe.reader, scanned.tallies))
            if scanned.value is not None:
                misfit, unknown = scanned.value[0].with_lines_before(scanned.line_shift), scanned.value[1]
                if unknown:
                    raise _unknown_column(min(unknown), misfit.file, dest, way_out)
                reason = _does_not_fit(misfit.reason.partition("; ")[0], dest, way_out)
                raise replace(misfit, reason=reason).as_error()


def _check_footers_fit(source: ParquetSource, earlier: pa.Schema, dest: str, way_out: str) -> None:
    """A cast to the earlier types could round a float or drop a struct's new field, and `verify` would do the same."""
    for number, schema in source.catalog.schemas.items():
        for field in earlier:
            # A file that lacks a column has nulls in it.
            own = schema.field(field.name) if field.name in schema.names else pa.field(field.name, pa.null())
            if not holds(field, own):
                found = f"it is {own.type}, not {field.type}"
                reason = "it may be null here" if holds(field.with_nullable(True), own) else found
                raise SchemaError(
                    _does_not_fit(reason, dest, way_out), file=source.files[number].url, feature=field.name
                )


def _unknown_column(name: str, file: str | None, dest: str, way_out: str) -> SchemaError:
    return SchemaError(f"the parts in {dest} do not have this column. " + DECLARE_IT + way_out, file=file, feature=name)


def _does_not_fit(why: str, dest: str, way_out: str) -> str:
    return f"it does not fit the schema that was inferred for {dest}: {why}. To take it in, " + way_out


def check_unchanged(input: Input, earlier: Manifest, files: Sequence[storage.File | None]) -> None:
    for (url, *before), file in zip(earlier.files, files, strict=True):
        if file is not None and [file.size, file.version] != before:
            reason = f"{printable(url)} has changed since it was converted, and " + advice.argument(append=True)
            raise UsageError(reason + " only adds files. Restore it, or " + way_to_start_over(input, earlier))


def _first_misfit(
    decoder: Decoder, found: tuple[BadRow, set[str]] | None, rows: Rows
) -> tuple[BadRow, set[str]] | None:
    """The first row that contradicts the schema, and the features near it that the schema lacks."""
    for _, bad_rows in () if found else decode_in_steps(decoder, rows):
        for bad_row in bad_rows.values():
            if not bad_row.skippable:
                return bad_row, decoder.left_out(rows) & {bad_row.feature}
    return found


def check_not_moved(new: Sequence[storage.File], missing: Sequence[list[Any]]) -> None:
    """Under another URL a file counts as new, and its rows would be there twice."""
    gone = {(posixpath.basename(url), size, version): url for url, size, version in missing if size and version}
    for file in new:
        url = gone.get((posixpath.basename(file.url), file.size, file.version), "")
        if url.endswith(f"/{file.name}"):
            raise UsageError(
                f"{printable(file.url)} seems to be {printable(url)}, which is already converted, under another URL. "
                "Its rows would be there twice, so leave it out of the source"
            )
