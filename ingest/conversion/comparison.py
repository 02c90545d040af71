"""Comparing the parts of one group with the source. It runs on a worker, and holds a batch of each side at a time."""

import io
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from ingest import storage
from ingest.conversion.manifest import Group, Part, Receipt
from ingest.conversion.recipe import Reading, Recipe, end_place, extents_from
from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.elements.equality import first_difference
from ingest.errors import DataError, StorageError, printable
from ingest.formats.tfrecord.framing import Records
from ingest.progress import counted
from ingest.sources.extents import Extent, each_piece
from ingest.sources.reader import Reader
from ingest.writing.examples import ExampleEncoder
from ingest.writing.row_queue import RowQueue

_BATCH_BYTES = 8 << 20
_MAX_BATCH_ROWS = 1 << 16
_MAX_COLUMNS_NAMED = 10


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
        if part.name in files and (faults := _PartComparison(recipe, files[part.name]).faults(expected)):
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


class _Unreadable(Exception):
    """A part cannot be read any further. The argument is the fault."""


@dataclass
class _PartComparison:
    recipe: Recipe
    file: storage.File

    def faults(self, expected: Iterator[pa.RecordBatch]) -> list[DataError]:
        is_parquet = self.recipe.options.to == "parquet"
        stored = RowQueue(self._parquet_batches() if is_parquet else self._record_batches())
        encode = None if is_parquet or self.recipe.is_raw else self._encoder(self.recipe.file_schema)
        differences: dict[str | None, int] = {}
        expected_rows = stored_rows = 0
        try:
            for batch in expected:
                wanted, at = batch if encode is None else pa.record_batch({"record": encode(batch)}), 0
                for found in stored.take(len(batch)):
                    for name, ours, theirs in zip(wanted.schema.names, wanted.columns, found.columns, strict=True):
                        if (row := first_difference(ours.slice(at, len(found)), theirs)) is not None:
                            column = name if encode is None else self._feature(batch.slice(at + row, 1), theirs[row])
                            differences.setdefault(column, stored_rows + row)
                    at, stored_rows = at + len(found), stored_rows + len(found)
                expected_rows += len(batch)
            stored_rows += sum(map(len, stored.take()))
        except _Unreadable as unreadable:
            return [unreadable.args[0]]
        if stored_rows != expected_rows:
            row = min(differences.values(), default=min(stored_rows, expected_rows))
            reason = f"it has {counted(stored_rows, 'row')}, but the source gives {expected_rows:,} for it"
            return [self._fault(f"{reason}; they differ from row {row:,} on")]
        named = list(differences.items())[:_MAX_COLUMNS_NAMED]
        return [self._fault(f"row {row:,} has another value than the source", column) for column, row in named]

    def _fault(self, reason: str, column: str | None = None) -> DataError:
        return DataError(reason, file=self.file.url, feature=column)

    def _parquet_batches(self) -> Iterator[pa.RecordBatch]:
        """pyarrow reads the part, and not ingest's own reader, since that is what others will read it with."""
        schema = self.recipe.file_schema
        try:
            yield from _read_parquet(self.file, schema.names, None)
        except StorageError:
            raise
        except (OSError, pa.ArrowException, ValueError) as error:
            suspects = schema.names if _is_readable(self.file, schema.names, None) else []
            column = next((name for name in suspects if not _is_readable(self.file, schema.names, name)), None)
            reason = f"it cannot be read: {printable(str(error).strip()):.300}"
            raise _Unreadable(self._fault(reason, column)) from None

    def _record_batches(self) -> Iterator[pa.RecordBatch]:
        format = Records(self.recipe.decoder.format.limits)
        reader, decoder = Reader(format, self.recipe.reader.block_bytes), Decoder(format, format.known_schema(), False)
        try:
            for rows, _ in each_piece(reader, [Extent(self.file)]):
                for batch, bad_rows in decode_in_steps(decoder, rows):
                    for bad_row in bad_rows.values():
                        raise bad_row.as_error()
                    yield batch
        except DataError as error:
            raise _Unreadable(error) from None
        finally:
            reader.end_pass()

    def _encoder(self, schema: pa.Schema) -> ExampleEncoder:
        return ExampleEncoder(schema, self.recipe.options.round_floats)

    def _feature(self, row: pa.RecordBatch, record: pa.Scalar) -> str | None:
        """The first column of `row` whose encoded entry is not in the stored record."""
        data = record.as_py()
        for name in row.schema.names:
            column = row.select([name])
            if not all(each[0].as_py() in data for each in self._encoder(column.schema).entries(column) if each):
                return name
        return None


def _read_parquet(file: storage.File, names: list[str], columns: list[str] | None) -> Iterator[pa.RecordBatch]:
    import pyarrow.parquet as pq

    with pq.ParquetFile(_Stored(file), pre_buffer=True, page_checksum_verification=True) as parquet:
        if (found := parquet.schema_arrow.names) != names:
            odd = sorted(set(found) ^ set(names))
            raise ValueError(f"its columns differ from the source's{f', in {odd[0]!r}' if odd else ' in their order'}")
        for number in range(parquet.num_row_groups) if columns != [] else ():
            group = parquet.metadata.row_group(number)
            rows = min(max(group.num_rows * _BATCH_BYTES // max(group.total_byte_size, 1), 1), _MAX_BATCH_ROWS)
            yield from parquet.iter_batches(rows, [number], columns, use_threads=False)


def _is_readable(file: storage.File, names: list[str], column: str | None) -> bool:
    """Whether one column can be read or, for None, the footer."""
    try:
        for _ in _read_parquet(file, names, [] if column is None else [column]):
            pass
    except (OSError, pa.ArrowException, ValueError):
        return False
    return True


class _Stored(io.RawIOBase):
    """A listed file as a Python file, for pyarrow."""

    def __init__(self, file: storage.File) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def read(self, size: Any = -1) -> bytes:
        data = storage.read(self._file, self._position, self._file.size if size < 0 else size)
        self._position += len(data)
        return data
