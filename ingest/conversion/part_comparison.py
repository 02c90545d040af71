"""Comparing one part's stored values with the rows that it should hold."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ingest import storage
from ingest.conversion.recipe import Recipe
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


class _Unreadable(Exception):
    """A part cannot be read any further. The argument is the fault."""


@dataclass
class PartComparison:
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
