"""`ingest.verify`: proving that a conversion's output holds exactly what its source gives."""

from __future__ import annotations

import contextlib
import os
import posixpath
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ingest import advice, storage
from ingest.conversion.comparison import Compared, compare_group
from ingest.conversion.inputs import Input
from ingest.conversion.ledger import Ledger
from ingest.conversion.manifest import Manifest
from ingest.conversion.opening import open_input
from ingest.conversion.output import OutputFolder, part_names
from ingest.conversion.transforms import Transforms
from ingest.engine.pipeline import Submitted, in_order
from ingest.engine.protocol import Engine
from ingest.errors import DataError, IngestWarning, StorageError, UsageError, printable
from ingest.hints import EngineName, Path
from ingest.limits import Limits
from ingest.progress import Progress, counted
from ingest.schema.schema import some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.stats import Recorder
from ingest.storage.output_names import MANIFEST, SKIPPED, SUCCESS
from ingest.streams.source_hints import FormatLike
from ingest.streams.stream import Stream


@dataclass(frozen=True)
class Verdict:
    """What `verify` found. It is true if there is no fault, and `print` gives it in words.

    Attributes:
        dest: The folder that was checked.
        files: How many source files were compared.
        parts: How many output files were compared.
        rows: How many rows were compared.
        rows_skipped: How many bad records of the source the conversion skipped.
        faults: A `DataError` for each fault, with the part or source `file` and, for one column, the `feature`.
        files_not_compared: The job's files that the given source does not have.
        left_out: The features and `key=value` folders that the source has and the conversion's schema lacks.
        can_be_mended: Whether running the conversion again will replace the parts that are missing or wrong.
    """

    dest: str
    files: int
    parts: int
    rows: int
    rows_skipped: int
    faults: tuple[DataError, ...] = field(repr=False)
    files_not_compared: tuple[str, ...] = field(repr=False)
    left_out: tuple[str, ...]
    can_be_mended: bool

    @property
    def ok(self) -> bool:
        """Whether there is no fault."""
        return not self.faults

    def __bool__(self) -> bool:
        return self.ok

    def __str__(self) -> str:
        return "\n".join([*(printable(str(fault)) for fault in self.faults), *self._conclusion()])

    def _conclusion(self) -> list[str]:
        """The lines that follow the faults in `str()`."""
        amount = f"{counted(self.rows, 'row')} of {counted(self.files, 'file')}"
        dest = f"{counted(self.parts, 'part')} in {printable(self.dest)}"
        if self.faults:
            lines = [f"{counted(len(self.faults), 'fault')} in comparing {amount} with {dest}."]
        else:
            lines = [f"Every value arrived: {amount} equal {dest}."]
        if self.can_be_mended:
            lines.append("Run the conversion again to replace the parts that are missing or wrong.")
        if self.rows_skipped:
            lines.append(f"Not converted: {counted(self.rows_skipped, 'bad record')}, as {SKIPPED} lists.")
        if self.left_out:
            lines.append(f"Not converted: {printable(some_names(self.left_out))}, which the schema leaves out.")
        if urls := self.files_not_compared:
            lines.append(f"Not compared: {counted(len(urls), 'file')} of the job that the source lacks now, such as ")
            lines[-1] += f"{printable(urls[0])}."
        return lines


def verify(
    dest: Path,
    against: storage.Uri | Stream,
    *,
    format: FormatLike | None = None,
    engine: EngineName = "auto",
    workers: int | None = None,
    storage_options: storage.Options | None = None,
    index: Path | None = None,
    split: str | None = None,
    limits: Limits | None = None,
    partitions: bool | None = None,
    function_version: str | None = None,
) -> Verdict:
    """Read a conversion's output and its source on the workers, and compare every value.

    The schema and the options for writing come from `dest`. Parts that are wrong are noted there, so that the next run
    of the conversion makes them again.

    Args:
        dest: The folder that `convert` wrote.
        against: Its source files, or some of them. If they went through functions, it must be the same stream.
        format: The `ingest.Csv` or `ingest.Proto` that `convert` was given, if any.
        engine: "local" for threads, "ray" for actors, or "auto" for Ray only if a cluster is connected or named.
        workers: How many threads or actors to use. The default is one for each core.
        storage_options: Arguments for the fsspec file systems of both sides, such as credentials.
        index: The folder of the cache, as for `ingest.stream`.
        split: The split of a TensorFlow Datasets folder that `convert` was given, if any.
        limits: The `ingest.Limits` that `convert` was given, if any.
        partitions: Whether the source's `key=value` folders give columns. By default it is as in the conversion.
        function_version: The text that `convert` was given, if any.

    Returns:
        A result that is true if both sides agree. Otherwise its `faults` name the parts and columns that differ.

    Example:
        >>> summary = ingest.convert("data/train-*", "parquet/")
        >>> ingest.verify("parquet/", "data/train-*").ok
        True
    """
    output = OutputFolder(storage.Folder.at(dest, storage_options))
    if not output.has_manifest:
        reason = f"{output.url} has no {MANIFEST}, so it is not the output of a conversion"
        raise UsageError(f"{reason}. Name the output first, and then the source to compare it against")
    if (manifest := output.manifest) is None:
        raise DataError("it is damaged, so nothing can be compared", file=f"{output.folder.url}/{MANIFEST}")
    reading = {"format": format, "index": index, "split": split, "limits": limits, "partitions": partitions}
    if not isinstance(against, Stream):
        reading |= _reading_like(manifest, reading)
    input, pool, _ = open_input(against, reading, storage_options, (engine, workers), ("skip", None), function_version)
    if not isinstance(against, Stream):
        input = replace(input, transforms=Transforms.from_description(manifest.transforms))
    if reason := input.transforms.difference_from(manifest.transforms):
        raise UsageError(f"{output.url} was converted from another stream: {reason}")
    if reason := input.format_difference(manifest):
        raise UsageError(f"Pass the same source and options as to the conversion in {output.url}: " + reason)
    with contextlib.closing(pool), pool.session(Recorder()) as session:
        return _Verifier(output, manifest.with_current_names(input.source.files), input).verdict(session)


def _reading_like(manifest: Manifest, given: dict[str, Any]) -> dict[str, Any]:
    """The arguments for reading that the user left out, and that the manifest knows."""
    name, columns = manifest.format["name"], manifest.format.get("partitions", ())
    has_origin = "origin_offset" in columns
    known = {"partitions": len(columns) > 2 * has_origin, "origin": has_origin}
    known |= {"format": name} if name in ("tfrecord", "records", "text", "csv", "parquet") else {}
    return {key: value for key, value in known.items() if given.get(key) is None}


class _Verifier:
    def __init__(self, output: OutputFolder, manifest: Manifest, input: Input) -> None:
        self._output, self._manifest, self._input = output, manifest, input
        self._ledger = Ledger(manifest, output.receipts())
        self._stored = output.folder.files(storage.is_data)
        self._files = _matched(manifest, input.source.files)
        self._faults: list[DataError] = []

    def verdict(self, engine: Engine) -> Verdict:
        self._check_source_files()
        lost = self._check_parts()
        groups = [number for number in range(len(self._manifest.groups)) if self._can_compare(number)]
        total, wrong = Compared(), set[str]()
        for number, compared in self._compare(engine, groups):
            total.rows, total.skipped = total.rows + compared.rows, total.skipped + compared.skipped
            total.left_out |= compared.left_out
            self._faults += compared.faults
            wrong |= compared.wrong_parts if self._is_unchanged(number) else set()
        names = part_names(receipt for number in groups for receipt in self._ledger.steps[number])
        total.left_out |= self._input.parquet_columns_left_out(self._manifest.read_schema)
        total.left_out |= self._input.folder_keys_left_out(self._manifest.read_schema)
        is_noted = self._note(self._output.wrong_parts() - names | wrong)
        return Verdict(
            dest=self._output.folder.url,
            files=len({each for number in groups for each in self._manifest.groups[number].file_numbers}),
            parts=len(names),
            rows=total.rows,
            rows_skipped=total.skipped,
            faults=tuple(self._faults),
            files_not_compared=self._manifest.absent_from(self._files),
            left_out=tuple(sorted(total.left_out)),
            can_be_mended=bool(wrong and is_noted) or lost,
        )

    def _fault(self, reason: str, file: str) -> None:
        self._faults.append(DataError(reason, file=file))

    def _check_source_files(self) -> None:
        matched = {file.url for file in self._files if file is not None}
        for file in self._input.source.files:
            if file.url not in matched:
                self._fault("it has not been converted; " + advice.argument(append=True) + " adds it", file.url)
        for (_, size, _), found in zip(self._manifest.files, self._files, strict=True):
            if found is not None and found.size != size:
                self._fault(f"it has {found.size:,} bytes, but had {size:,} when it was converted", found.url)

    def _check_parts(self) -> bool:
        """Check what the listing shows, and say whether a part is missing."""
        folder, names = self._output.folder, part_names(self._ledger.receipts)
        if not self._output.is_finished or self._ledger.unfinished_groups():
            self._fault(f"the conversion is not finished, or has lost its {SUCCESS}; run it again", folder.url)
        lost = [part for each in self._ledger.receipts for part in each.parts if part.name not in self._stored]
        for part in lost:
            self._fault(f"this part is missing, with its {counted(part.rows, 'row')}", folder.url_of(part.name))
        sources = {each[0] for each in self._manifest.files}
        for name, file in sorted(self._stored.items()):
            if name not in names and file.url not in sources:
                self._fault("the conversion did not write this file, but readers will take it for output", file.url)
        return bool(lost)

    def _can_compare(self, number: int) -> bool:
        numbers = self._manifest.groups[number].file_numbers
        present = [file for each in numbers if (file := self._files[each]) is not None]
        if present and len(present) < len(numbers):
            absent = next(self._manifest.files[each][0] for each in numbers if self._files[each] is None)
            reason = f"its rows share their parts with those of {printable(absent)}, so the source must have both"
            self._fault(reason, present[0].url)
        sizes = [self._manifest.files[each][1] for each in numbers]
        return [file.size for file in present] == sizes and bool(self._ledger.steps[number])

    def _is_unchanged(self, number: int) -> bool:
        """Parts that differ from a changed or copied source need not be wrong."""
        pairs = ((self._files[each], self._manifest.files[each]) for each in self._manifest.groups[number].file_numbers)
        return all(file is not None and [file.url, file.size, file.version] == before for file, before in pairs)

    def _compare(self, engine: Engine, groups: Sequence[int]) -> Iterator[tuple[int, Compared]]:
        recipe, steps = engine.share(self._input.recipe(self._manifest, ErrorPolicy("skip"))), self._ledger.steps

        def submitted(number: int) -> Submitted[int]:
            group = self._manifest.groups[number]
            files = [file for each in group.file_numbers if (file := self._files[each]) is not None]
            parts = {name: self._stored[name] for name in part_names(steps[number]) if name in self._stored}
            job = engine.submit(compare_group, recipe, group, files, steps[number], parts, about=files[0].url)
            return Submitted(job, 0, number)

        with Progress("Comparing", sum(each.stored_bytes for number in groups for each in steps[number])) as progress:
            for task in in_order(engine, map(submitted, groups)):
                yield task.note, task.job.result()
                progress.advance(sum(each.stored_bytes for each in steps[task.note]))

    def _note(self, wrong: set[str]) -> bool:
        try:
            self._output.note_wrong_parts(wrong)
        except StorageError as error:
            message = f"The wrong parts cannot be noted for the next run, so remove them before it ({error})"
            warnings.warn(message, IngestWarning, stacklevel=4)
            return False
        return True


def _matched(manifest: Manifest, listed: Sequence[storage.File]) -> list[storage.File | None]:
    """The source's file for each of the manifest's. If no URL agrees, the source is a copy, and names decide."""
    by_url = {file.url: file for file in listed}
    if any(url in by_url for url, _, _ in manifest.files):
        return [by_url.get(url) for url, _, _ in manifest.files]
    by_name, urls = {file.name: file for file in listed}, [url for url, _, _ in manifest.files]
    root = posixpath.dirname(os.path.commonprefix(urls))  # noqa: RUF071
    while (found := [by_name.get(url[len(root) + 1 :]) for url in urls]) and not any(found) and "/" in root:
        root = root.rpartition("/")[0]
    return found
