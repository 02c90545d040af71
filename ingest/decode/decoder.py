"""Turns encoded rows into a record batch of the stream's schema: it runs the parser, and then each column's decoder."""

import functools
import posixpath
import zlib
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice
from ingest.bad_row import BadRow
from ingest.decode import sizes, stacks
from ingest.decode.columns import column_decoder, is_random
from ingest.decode.values import ColumnDecoder, Seeds
from ingest.errors import CorruptRecordError
from ingest.formats.base import DOES_HAVE, Format
from ingest.formats.rows import Rows
from ingest.schema.arrays import record_batch, shaped_array
from ingest.schema.decoded import Encoded
from ingest.schema.features import Feature
from ingest.schema.ids import Ids
from ingest.schema.schema import Schema
from ingest.schema.stack import Stack
from ingest.schema.stored import stored_schema


class Decoder:
    """It can be pickled, and shared between threads."""

    needs_seeds: bool
    """Whether a feature makes random draws, for which a stream must pass `seeds`."""
    default_bytes: int
    """The bytes that a row takes for text defaults which its record may lack. `row_bytes` does not count them."""
    is_size_uncertain: bool
    """Whether a row may be far larger than `row_bytes` says, as an image without `size` may."""

    def __init__(self, format: Format, schema: Schema, inferred: bool, is_whole: bool = True) -> None:
        self.format, self.schema = format, schema
        self._stored = stored = stored_schema(schema, format.reads_stacks)
        self._parse = format.parser(stored, inferred, inferred and is_whole)
        self._decoded = {name: feature for name, feature in schema.items() if feature.stored() != feature}
        self._is_parsed_as_is = not self._decoded and stored.to_arrow().equals(schema.to_arrow(), check_metadata=True)
        self._plain_bytes = sum(each.decoded_bytes(0) for name, each in schema.items() if name not in self._decoded)
        self.needs_seeds = any(map(is_random, self._decoded.values()))
        self.default_bytes = sum(map(sizes.default_bytes, schema.values()))
        self.is_size_uncertain = any(map(sizes.is_size_uncertain, schema.values()))

    def row_bytes(self, record_bytes: float) -> float:
        """About how much memory a row takes at most, encoded or decoded.

        It decides where the chunks that `map_batches` sees are cut, so its results must not change.
        """
        decoded = sum(feature.decoded_bytes(record_bytes) for feature in self._decoded.values())
        return max(record_bytes, self._plain_bytes + decoded, 1)

    def __call__(self, rows: Rows, seeds: Seeds | None = None) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        """Return the good rows, and what is wrong with each of the others.

        Conversion and inspection have no epoch, and pass no `seeds`. Draws then follow each row's place in its file.
        """
        problems = {row: BadRow(reason, error_type=CorruptRecordError) for row, reason in rows.damage().items()}
        good = _without(len(rows), problems)
        batch, misfits = self._parse(rows if good is None else rows.take(good))
        problems |= _renumbered({row: self._advised(each) for row, each in misfits.items()}, good)
        if not self._is_parsed_as_is:
            good = _without(len(rows), problems)
            seeds = seeds or seeds_by_place(rows) if self.needs_seeds else None
            batch, misfits = self._decode(batch, seeds if seeds is None or good is None else (seeds[0], seeds[1][good]))
            problems |= _renumbered(misfits, good)
        places = sorted(rows.locate(list(problems)).items()) if problems else []
        return batch, {row: replace(problems[row], file=url, offset=at, line=line) for row, (url, at, line) in places}

    def left_out(self, rows: Rows) -> set[str]:
        """The names of the features that `rows` have and that the schema does not read."""
        return self.format.left_out(self._stored, rows)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_column_decoders"}

    @functools.cached_property
    def _column_decoders(self) -> dict[str, ColumnDecoder]:
        """They hold objects of the kernel, so each process makes its own."""
        return {name: column_decoder(feature, self.format.limits) for name, feature in self._decoded.items()}

    def _decode(self, batch: pa.RecordBatch, seeds: Seeds | None) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        columns, stored, schema = [], iter(batch.columns), self.schema.to_arrow()
        problems: dict[int, BadRow] = {}
        for (name, feature), kind in zip(self.schema.items(), schema.types, strict=True):
            if isinstance(feature, Stack) and not self.format.reads_stacks:
                column = stacks.stacked(feature.stored(), [next(stored) for _ in feature.names])
            else:
                column = next(stored)
            if name in self._decoded:
                column, reasons = self._column_decoders[name](column, seeds)
                problems = {row: BadRow(reason, name) for row, reason in reasons.items()} | problems
            columns.append(column if column.type == kind else _cast(column, kind))
        batch = record_batch(columns, schema, batch.num_rows)
        return batch.take(_without(batch.num_rows, problems)) if problems else batch, problems

    def _advised(self, problem: BadRow) -> BadRow:
        """Reword a parser's advice, which is about the stored feature that the user never wrote."""
        for name, feature in self._decoded.items():
            if (feature.key or name) == problem.feature and isinstance(feature, Encoded | Ids):
                found = problem.reason.partition("; ")[0].replace("large_binary", "bytes")
                near = "".join(problem.reason.partition(DOES_HAVE)[1:])
                return replace(problem, reason=f"{found}; " + _advice_for(feature) + near)
        return problem


def _advice_for(feature: Feature) -> str:
    name, if_absent = type(feature).__name__, advice.feature_option(nullable=True)
    start: str
    if isinstance(feature, Ids):
        start = f"{name} takes one text or whole number: pass " + advice.feature_option(default=...) + " or "
    else:
        start = f"{name} decodes one bytes value: pass "
    any_number = advice.feature("Ragged", advice.feature(name, ...))
    return start + if_absent + " if it may be absent, or " + any_number + " for any number"


def seeds_by_place(rows: Rows) -> Seeds:
    """A number for each row from its file's name and its offset, which no choice of workers or tasks changes."""
    numbers = np.zeros(len(rows), np.int64)
    for row, (url, offset, _) in rows.locate(list(range(len(rows)))).items():
        numbers[row] = zlib.crc32(posixpath.basename(url).encode(errors="replace")) << 31 ^ offset
    return 0, numbers


def _cast(column: pa.Array, kind: pa.DataType) -> pa.Array:
    if isinstance(column.type, pa.FixedShapeTensorType) and pa.types.is_fixed_size_list(kind):
        # A tensor's storage is flat, and Arrow does not cast that to nested lists.
        valid = column.storage.buffers()[0]
        column = shaped_array(kind, column.storage.values, column.type.shape, len(column), valid)
    return (column.dictionary_encode() if pa.types.is_dictionary(kind) else column).cast(kind)


def _without(size: int, rows: Iterable[int]) -> NDArray[np.int64] | None:
    """The numbers below `size` that are not among `rows`, or None if that is all of them."""
    rows = list(rows)
    return np.delete(np.arange(size), rows) if rows else None


def _renumbered(problems: dict[int, BadRow], good: NDArray[np.int64] | None) -> dict[int, BadRow]:
    """Turn numbers that count only the `good` rows into numbers that count all rows."""
    return problems if good is None else {int(good[row]): problem for row, problem in problems.items()}
