"""From ranges of rows to the columns of a schema's stored features."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice, storage
from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError, SchemaError
from ingest.formats.parquet.arrow_types import plain
from ingest.formats.parquet.cast import WrongType, cast
from ingest.formats.parquet.features import as_feature
from ingest.formats.parquet.footer import read_footer
from ingest.formats.parquet.gather import Gatherer, PieceColumns
from ingest.formats.parquet.page_tables import PageTableStore
from ingest.formats.parquet.row_group import Damage, read_rows
from ingest.formats.parquet.rows import PIECE_BYTES, ParquetPiece, ParquetRows, Parsed, RowRanges
from ingest.plan.state import digest
from ingest.schema.arrays import TOO_LARGE, record_batch
from ingest.schema.dtypes import TEXT_OR_INTEGER
from ingest.schema.features import Feature
from ingest.schema.schema import Schema

_PARTS_AT_ONCE = 8


class _Decoded(NamedTuple):
    batch: pa.RecordBatch
    faults: list[tuple[NDArray[np.int64], BadRow]]
    """The rows that are bad in each way."""


class ParquetParser:
    """Pages are decoded a block at a time, before a shuffle, and so rows are only picked afterwards."""

    def __init__(self, schema: Schema, store: PageTableStore | None) -> None:
        self._store, self._arrow, self._name = store, schema.to_arrow(), digest(repr(schema))
        self._features = [(name if feature.key is None else feature.key, feature) for name, feature in schema.items()]
        self.columns = list(dict.fromkeys(key for key, _ in self._features))
        """The names that it reads from the files."""
        self._plain = pa.schema([field.with_type(plain(field.type)) for field in self._arrow])
        self._is_plain = self._plain.equals(self._arrow)
        self._gatherer = Gatherer(self._plain)

    def __call__(self, rows: ParquetRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        pieces = [self.parse(piece, False) for piece in rows.pieces]
        (owners, numbers), bad_rows = rows.in_pieces, dict[int, BadRow]()
        for owner, piece in enumerate(pieces):
            if piece.faults is not None:
                faults = piece.faults[numbers[picked := np.flatnonzero(owners == owner)]]
                found = zip(picked[faults >= 0].tolist(), faults[faults >= 0].tolist(), strict=True)
                bad_rows |= {row: piece.bad_rows[fault] for row, fault in found}
        if bad_rows:
            owners, numbers = np.delete(owners, list(bad_rows)), np.delete(numbers, list(bad_rows))
        if not self._features or not len(numbers):
            return record_batch([pa.nulls(0, kind) for kind in self._arrow.types], self._arrow, len(numbers)), bad_rows
        # A `repeat` keeps the pieces of a tiny source, and writing to a batch must not change its next pass.
        may_be_reused = sum(piece.size for piece in rows.pieces) <= PIECE_BYTES
        batch = self._gatherer.gather([piece.columns for piece in pieces], owners, numbers, may_be_reused)
        if not self._is_plain:
            columns = [cast(column, kind)[0] for column, kind in zip(batch.columns, self._arrow.types, strict=True)]
            batch = record_batch(columns, self._arrow, batch.num_rows)
        return batch, bad_rows

    def parse(self, piece: ParquetPiece, is_shuffled: bool) -> Parsed:
        """Read and decode a piece, unless this parser has done so already."""
        if self._name in piece.parsed:
            return piece.parsed[self._name]
        parts, decoded = piece.parts, list[_Decoded]()
        for start in range(0, len(parts), _PARTS_AT_ONCE):
            some = parts[start : start + _PARTS_AT_ONCE]
            decoded += map(self._read, some) if some[0].file.store.is_local else storage.concurrently(self._read, some)
        bad_rows, faults, first = list[BadRow](), None, 0
        for each in decoded:
            for rows, bad_row in reversed(each.faults):
                faults = np.full(piece.rows, -1, np.int32) if faults is None else faults
                faults[first + rows] = len(bad_rows)
                bad_rows.append(bad_row)
            first += each.batch.num_rows
        batches = [each.batch for each in decoded] or [self._nulls(0)]
        batch = batches[0] if len(batches) == 1 or not self._features else pa.concat_batches(batches)
        columns = self._gatherer.for_shuffle(batch) if is_shuffled else PieceColumns(batch)
        return piece.parsed.setdefault(self._name, Parsed(columns, faults, bad_rows))

    def _read(self, part: RowRanges) -> _Decoded:
        if part.damage is not None:
            return _Decoded(self._nulls(1), [])
        footer = read_footer(part.file)
        found, damage = read_rows(part.file, footer, part.group, part.rows, self.columns, self._store)
        faults = [(_indexes(part, each), BadRow(each.reason, each.column, CorruptRecordError)) for each in damage]
        intact = np.delete(np.arange(part.size), np.concatenate([rows for rows, _ in faults])) if damage else None
        if not (count := part.size if intact is None else len(intact)):
            return _Decoded(self._nulls(part.size), faults)
        columns = []
        for key, feature in self._features:
            stored = footer.schema.columns[key].field.type if key in found else pa.null()
            try:
                own, not_as_declared = cast(found[key] if key in found else pa.nulls(count), plain(stored))
                column, bad_values = as_feature(own, feature)
                bad_values = not_as_declared + bad_values
            except WrongType:
                raise SchemaError(_wrong_type(stored, feature), file=part.file.url, feature=key) from None
            except pa.ArrowCapacityError:
                raise SchemaError(f"it {TOO_LARGE}", file=part.file.url, feature=key) from None
            columns.append(column)
            faults += [(np.flatnonzero(r) if intact is None else intact[r], BadRow(why, key)) for r, why in bad_values]
        batch = record_batch(columns, self._plain, count)
        if intact is not None:
            # Bad rows keep their places, so that they do not move the rows after them.
            indexes = np.zeros(part.size, np.int64)
            indexes[intact] = np.arange(count)
            batch = batch.take(indexes)
        return _Decoded(batch, faults)

    def _nulls(self, count: int) -> pa.RecordBatch:
        return record_batch([pa.nulls(count, kind) for kind in self._plain.types], self._plain, count)


def _wrong_type(stored: pa.DataType, feature: Feature) -> str:
    """The user never wrote the stored features of ids and images, so the message does not quote those."""
    dtype = getattr(feature, "dtype", None)
    if dtype == TEXT_OR_INTEGER:
        return f"it holds {stored}, and Hashed and Lookup take text or whole numbers"
    if dtype == "large_binary":
        return f"it holds {stored}, and not the bytes that its feature takes"
    return f"it holds {stored}, which cannot be read as " + advice.given_feature(feature)


def _indexes(part: RowRanges, damage: Damage) -> NDArray[np.int64]:
    """The numbers of damaged rows among those of the part."""
    before = sum(len(range(rows.start, min(rows.stop, damage.rows.start))) for rows in part.rows)
    return before + np.arange(len(damage.rows))
