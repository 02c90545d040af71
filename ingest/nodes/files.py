"""Files as a source of rows."""

import functools
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.decode.decoder import Decoder
from ingest.engine.pipeline import Pause
from ingest.errors import SchemaError, printable
from ingest.formats.rows import EncodedRows, Piece
from ingest.nodes.node import Run
from ingest.nodes.row_source import RowReader, Window
from ingest.plan.order import Shuffle, plan_epoch
from ingest.plan.positions import Positions, Wanted, as_array, part
from ingest.progress import readable_size
from ingest.runtime import windows
from ingest.runtime.windows import Loaded
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema, selected, some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.sources.survey import Survey


@dataclass(eq=False)
class Files:
    dataset: FileSource
    workers: Workers
    policy: ErrorPolicy
    columns: tuple[str, ...] | None = None
    """The only columns to parse, if not all."""
    _decoder: Decoder | None = field(default=None, init=False)
    _has_planned: bool = field(default=False, init=False)

    knows_size = False

    def describe(self) -> str:
        files = self.dataset.files
        stem = os.path.commonprefix([file.url for file in files])  # noqa: RUF071
        where = stem if len(files) == 1 else f"{stem}*"
        amount = f"{len(files):,} file{'s' * (len(files) > 1)}, {readable_size(self.dataset.stored_bytes)}"
        chosen = "" if self.columns is None else f".select({', '.join(map(repr, self.columns))})"
        return f"{self.dataset.format.name}({printable(where)}: {amount}){chosen}"

    def identity(self) -> tuple[list[str], list[int], object]:
        files = self.dataset.files
        return [file.name for file in files], [file.size for file in files], self.dataset.format.framing()

    def may_be_damaged(self, run: Run) -> bool:
        return self._survey(run).is_damaged

    def size(self, run: Run) -> int:
        return self._survey(run).blocks.total_rows

    def row_bytes(self, run: Run) -> float:
        return self.decoder(run).row_bytes(self._survey(run).blocks.file_bytes.sum() / max(self.size(run), 1))

    def schema(self, run: Run) -> Schema:
        return self.decoder(run).schema

    def selecting(self, names: tuple[str, ...]) -> "Files":
        if self.columns is not None and (missing := [name for name in names if name not in self.columns]):
            raise SchemaError(f"there is no column {missing[0]!r}; there are {some_names(self.columns)}")
        if self.dataset.known_schema is not None:
            selected(self.dataset.known_schema, names)
        return Files(self.dataset, self.workers, self.policy, names)

    def known_schema(self) -> Schema | None:
        schema = self.dataset.known_schema
        return schema if schema is None or self.columns is None else selected(schema, self.columns)

    def decoder(self, run: Run) -> Decoder:
        if self._decoder is None:
            schema = self.dataset.schema(lambda: run.engine(self.workers))
            is_whole = self.columns is None
            schema = schema if self.columns is None else selected(schema, self.columns)
            self._decoder = Decoder(self.dataset.format, schema, self.dataset.is_inferred, is_whole)
        return self._decoder

    def reader(self, run: Run) -> RowReader:
        return functools.partial(_decode, self.decoder(run))

    def windows(
        self, run: Run, rows: range, shuffle: Shuffle | None, key: int, wanted: Wanted
    ) -> Iterator[Window | Pause]:
        for each in self._loaded(run, rows, shuffle, key, wanted):
            if isinstance(each, Pause):
                yield each
                continue
            run.recorder.loaded(each.size)
            if each.positions:
                yield _window(each, self.decoder(run))
            del each

    def _survey(self, run: Run) -> Survey:
        begin = None if run.shard is None else run.shard.rank / run.shard.world_size
        return self.dataset.survey(lambda: run.engine(self.workers), begin)

    def _loaded(
        self, run: Run, rows: range, shuffle: Shuffle | None, key: int, wanted: Wanted
    ) -> Iterable[Loaded | Pause]:
        engine, reader = run.engine(self.workers), self.dataset.reader.for_columns(len(self.schema(run)))
        if shuffle is None and self.dataset.known_survey is None:
            return windows.scanned_windows(engine, reader, self.dataset.files, wanted)
        survey = self._survey(run)
        if shuffle is None:
            plans = windows.plans_in_file_order(reader, survey, wanted)
        elif rows := part(range(survey.blocks.total_rows), rows.start, rows.stop):
            if not self._has_planned:
                self._has_planned = True
                windows.warn_of_local_mixing(survey, shuffle.buffer)
            plans = windows.shuffled_plans(plan_epoch(survey.blocks, rows, key, shuffle.buffer), wanted)
        else:
            return ()
        return windows.SurveyedWindows(engine, self.dataset, survey, plans)


def _window(loaded: Loaded, decoder: Decoder) -> Window:
    row_bytes = decoder.row_bytes(loaded.size / len(loaded.positions))

    def sections() -> list[tuple[int, float]]:
        if loaded.block_rows is None or loaded.block_sizes is None:
            return [(len(loaded.positions), row_bytes)]
        blocks = zip(loaded.block_rows.tolist(), loaded.block_sizes.tolist(), strict=True)
        return [(rows, decoder.row_bytes(size / rows)) for rows, size in blocks if rows]

    def inputs(rows: Positions) -> tuple[object, ...]:
        return rows, loaded.unused, loaded.line_shift, loaded.order, *loaded.pieces

    return Window(loaded.positions, row_bytes, loaded.about, inputs, sections, loaded.advance, len(decoder.schema))


def _decode(
    decoder: Decoder, rows: Positions, unused: int, line_shift: int, order: NDArray[np.uint32] | None, *pieces: Piece
) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
    if order is None:
        picks = as_array(rows)
    else:
        picks = order[slice(rows.start, rows.stop, rows.step) if isinstance(rows, range) else rows] + np.int64(unused)
    batch, bad = decoder(EncodedRows(decoder.format, pieces, picks))
    return batch, {row: each.with_lines_before(line_shift) for row, each in bad.items()}
