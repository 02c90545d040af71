"""Encoded rows to a record batch of the stream's schema."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice
from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError
from ingest.formats.base import Format
from ingest.formats.rows import EncodedRows
from ingest.schema.arrays import record_batch, shaped_array
from ingest.schema.features import Feature, Fixed
from ingest.schema.schema import Schema


class Decoder:
    """It is pickled, and shared between threads."""

    def __init__(self, format: Format, schema: Schema, inferred: bool, is_whole: bool = True) -> None:
        self.format, self.schema = format, schema
        stored = Schema({name: feature.stored() for name, feature in schema.items()})
        self._parse = format.parser(stored, inferred, inferred and is_whole)
        self._decoded = [(n, name) for n, name in enumerate(schema) if stored[name] != schema[name]]
        self._recast = bool(self._decoded) or not stored.to_arrow().equals(schema.to_arrow(), check_metadata=True)
        self._encoded = {schema[name].key or name: schema[name] for _, name in self._decoded if _is_blob(stored[name])}
        self._plain_bytes = sum(f.decoded_bytes(0) for name, f in schema.items() if stored[name] == f)

    def row_bytes(self, record_bytes: float) -> float:
        """About how much memory a row takes at most, encoded or decoded."""
        decoded = sum(self.schema[name].decoded_bytes(record_bytes) for _, name in self._decoded)
        return max(record_bytes, self._plain_bytes + decoded, 1)

    def __call__(self, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        """The good rows, and the fault of each other one."""
        problems = {row: BadRow(reason, error_type=CorruptRecordError) for row, reason in rows.damage().items()}
        good = _without(len(rows), problems)
        batch, misfits = self._parse(rows if good is None else rows.take(good))
        problems |= {row if good is None else int(good[row]): self._advised(each) for row, each in misfits.items()}
        if self._recast:
            batch, misfits = self._finish(batch)
            good = _without(len(rows), problems) if misfits else None
            problems |= {row if good is None else int(good[row]): problem for row, problem in misfits.items()}
        faults = {}
        for row, (url, offset, line) in sorted(rows.locate(list(problems)).items()):
            faults[row] = replace(problems[row], file=url, offset=offset, line=line)
        return batch, faults

    def _advised(self, problem: BadRow) -> BadRow:
        """A parser's advice is about the stored feature, which the user never wrote."""
        if problem.feature not in self._encoded:
            return problem
        found, name = problem.reason.partition("; ")[0], type(self._encoded[problem.feature]).__name__
        reason = f"{found.replace('large_binary', 'bytes')}; {name} decodes one bytes value: pass "
        reason += advice.feature_option(nullable=True) + " if it may be absent, or "
        return replace(problem, reason=reason + advice.feature("Ragged", advice.feature(name, ...)) + " for any number")

    def _finish(self, batch: pa.RecordBatch) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        columns, schema = batch.columns, self.schema.to_arrow()
        problems: dict[int, BadRow] = {}
        for number, name in self._decoded:
            columns[number], reasons = self.schema[name].decode(columns[number], self.format.limits)
            problems = {row: BadRow(reason, name) for row, reason in reasons.items()} | problems
        columns = [
            each if each.type == kind else _cast(each, kind) for each, kind in zip(columns, schema.types, strict=True)
        ]
        batch = record_batch(columns, schema, batch.num_rows)
        return batch.take(_without(batch.num_rows, problems)) if problems else batch, problems


def _is_blob(stored: Feature) -> bool:
    return isinstance(stored, Fixed) and stored.dtype == "large_binary"


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if isinstance(column.type, pa.FixedShapeTensorType) and pa.types.is_fixed_size_list(kind):
        # A tensor's storage is flat, and Arrow does not cast that to nested lists.
        valid = column.storage.buffers()[0]
        column = shaped_array(kind, column.storage.values, column.type.shape, len(column), valid)
    return (column.dictionary_encode() if pa.types.is_dictionary(kind) else column).cast(kind)


def _without(size: int, rows: Iterable[int]) -> NDArray[np.int64] | None:
    rows = list(rows)
    return np.delete(np.arange(size), rows) if rows else None
