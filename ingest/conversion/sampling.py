"""Trying a job on a few of its rows, to learn the columns that its functions make and the size of its output."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa

from ingest import storage
from ingest.bad_row import BadRow
from ingest.conversion.recipe import Reading, Recipe
from ingest.elements.arrays import Form
from ingest.elements.uniform import common_schema, sampled_schema
from ingest.engine.protocol import Engine
from ingest.errors import UsageError
from ingest.formats.rows import Rows
from ingest.inspection.sample import estimate_rows, take_sample
from ingest.sources.extents import Extent, each_piece
from ingest.sources.files import FileSource
from ingest.sources.parquet.source import ParquetSource
from ingest.sources.records import RecordSource

_READ_WHOLE_UP_TO = 3 << 20
_MAX_PIECES = 2


@dataclass(frozen=True)
class Estimate:
    """Of all the source's files."""

    loaded_bytes: int
    """The size of the input once it is inflated."""
    rows_written: int
    bytes_written: int
    left_out: set[str]


def estimate(engine: Engine, source: FileSource, recipe: Recipe) -> Estimate:
    pieces, total_rows = _sample(engine, source)
    reading, sink, written = Reading(()), _CountingSink(), 0
    # Bad rows are the real run's business.
    recipe = replace(recipe, policy=replace(recipe.policy, on_error="skip", max_errors=None))
    with recipe.options.file_writer(recipe.is_raw)(sink, recipe.file_schema) as add:
        for batch in itertools.chain.from_iterable(recipe.batches(piece, reading) for piece in pieces):
            add(batch.select(recipe.file_schema.names))
            written += batch.num_rows
    scale = total_rows / max(sum(map(len, pieces)), 1)
    loaded = sum(piece.mean_bytes * len(piece) for piece in pieces)
    return Estimate(int(loaded * scale), round(written * scale), int(sink.size * scale), reading.left_out)


def made_schema(recipe: Recipe, files: Sequence[storage.File]) -> pa.Schema:
    """A task. It finds the columns that the transforms make of the first rows, and of the last file's first rows."""

    bad_rows: list[BadRow] = []

    def batches(files: Sequence[storage.File], max_pieces: int | None) -> Iterator[pa.RecordBatch]:
        reading = Reading((), bad_rows=bad_rows)
        for piece, _ in itertools.islice(each_piece(recipe.reader, list(map(Extent, files))), max_pieces):
            yield from recipe.batches(piece, reading)
            if recipe.must_fail(bad_rows):
                return

    samples = batches(files, None), batches(files[1:][-1:], 1)
    found = [pa.RecordBatch.from_pylist([], schema) for each in samples if (schema := sampled_schema(each)[0])]
    recipe.reader.end_pass()
    if not found and bad_rows:
        raise bad_rows[0].as_error()
    if not found:
        raise UsageError("the stream has no rows, so the columns that its functions make are not known")
    # A column that has had no value so far is most likely the source's column of that name.
    made, read = common_schema(found), recipe.decoder.schema.to_arrow()
    fields = [read.field(each.name) if _is_untyped(each.type) and each.name in read.names else each for each in made]
    return pa.schema(fields, made.metadata)


def _sample(engine: Engine, source: FileSource) -> tuple[list[Rows], int]:
    """Some rows from all over the files, and how many there are in all."""
    if isinstance(source, ParquetSource):
        return [rows for rows, _ in source.sample()], source.known_blocks.total_rows
    assert isinstance(source, RecordSource)
    if source.stored_bytes <= _READ_WHOLE_UP_TO:
        pieces = each_piece(reader := source.reader.for_new_pass(), list(map(Extent, source.files)))
        whole = [rows for rows, _ in itertools.islice(pieces, _MAX_PIECES + 1)]
        reader.end_pass()
        if len(whole) <= _MAX_PIECES:
            return whole, sum(map(len, whole))
    parts = take_sample(engine, source)
    return [source.reader.rows([part.piece for part in parts])], estimate_rows(source, parts)


def _is_untyped(kind: pa.DataType) -> bool:
    return pa.types.is_null(kind) or ((form := Form.of(kind)) is not None and _is_untyped(form.values))


class _CountingSink:
    """It stands in for a draft, and keeps only the size."""

    closed, size = False, 0

    def write(self, data: Any) -> int:
        self.size += (count := memoryview(data).nbytes)
        return count
