"""Comparing the parts of one group with the source. It runs on a worker, and holds a batch of each side at a time."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from ingest import storage
from ingest.conversion.manifest import Group, Part, Receipt
from ingest.conversion.part_comparison import PartComparison
from ingest.conversion.recipe import Reading, Recipe, end_place, extents_from
from ingest.errors import DataError, printable
from ingest.progress import counted
from ingest.writing.row_queue import RowQueue


@dataclass
class Compared:
    rows: int = 0
    """How many rows the source gave for these parts."""
    skipped: int = 0
    faults: list[DataError] = field(default_factory=list)
    wrong_parts: set[str] = field(default_factory=set)
    left_out: set[str] = field(default_factory=set)


def compare_group(
    recipe: Recipe,
    group: Group,
    files: Sequence[storage.File],
    receipts: Sequence[Receipt],
    parts: Mapping[str, storage.File],
) -> Compared:
    """`files` are the group's own. `parts` has those of the receipts' parts that exist."""
    compared, first = Compared(), group.first_file
    group, head = group._replace(first_file=0), None
    for receipt in receipts:
        reading = Reading(extents_from(files, group, receipt.start._replace(file=receipt.start.file - first), head))
        url = reading.rest[0].file.url
        try:
            _compare_step(recipe, receipt, reading, parts, compared)
            _check_accounts(receipt, reading, url)
        except DataError as error:
            compared.faults.append(error)
            compared.wrong_parts.update(part.name for part in receipt.parts)
        compared.skipped += len(reading.bad_rows)
        compared.left_out |= reading.left_out
        is_at_end = bool(reading.tallies) and end_place(receipt.start, reading.tallies) == receipt.end
        head = reading.rest[0].head if reading.rest and is_at_end else None
    recipe.reader.end_pass()
    return compared


def _compare_step(
    recipe: Recipe, receipt: Receipt, reading: Reading, files: Mapping[str, storage.File], compared: Compared
) -> None:
    url, by_folder = reading.rest[0].file.url, dict[str, list[Part]]()
    for part in receipt.parts:
        by_folder.setdefault(posixpath.dirname(part.name), []).append(part)

    def compare(part: Part, expected: Iterator[pa.RecordBatch]) -> None:
        if part.name in files and (faults := PartComparison(recipe, files[part.name]).faults(expected)):
            compared.faults += faults
            compared.wrong_parts.add(part.name)
        for _ in expected:  # The next part's rows start after these.
            pass

    def counting(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            compared.rows += batch.num_rows
            yield batch

    for folder, batches in recipe.folders(reading):
        queue, parts = RowQueue(counting(batches)), by_folder.pop(folder, [])
        for part in parts:
            compare(part, queue.take() if part is parts[-1] else queue.take(part.rows))
        if count := sum(map(len, queue.take())):
            place = f" for {printable(folder)}" if folder else ""
            compared.faults.append(DataError(f"it gives {counted(count, 'row')}{place} that no part holds", file=url))
    for parts in by_folder.values():
        for part in parts:
            compare(part, iter(()))


def _check_accounts(receipt: Receipt, reading: Reading, url: str) -> None:
    """The step must have skipped just the records that are bad, and have ended where the next one starts."""
    listed = {each.offset for each in receipt.skipped}
    for bad_row in reading.bad_rows:
        if (bad_row.offset or 0) not in listed:
            raise replace(bad_row, reason="the conversion did not skip this record, but " + bad_row.reason).as_error()
    if len(reading.bad_rows) != len(receipt.skipped):
        raise DataError(
            f"{len(receipt.skipped)} records were skipped here, but {len(reading.bad_rows)} are bad", file=url
        )
    if end_place(receipt.start, reading.tallies)[:3] != receipt.end[:3]:
        raise DataError("its records do not end where they did when it was converted", file=url)
