"""The first rows of a source, read with little more than their own bytes."""

import contextlib
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.engine.protocol import Engine
from ingest.errors import SchemaError
from ingest.formats.rows import Rows
from ingest.inspection.columns import Columns, find_columns
from ingest.inspection.sample import BLOCK_BYTES, is_small, take_sample
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.extents import Extent
from ingest.sources.files import FileSource
from ingest.sources.inference import Inferred, infer_from, infer_from_all
from ingest.sources.records import RecordSource
from ingest.stats import Recorder

_MAX_KEPT_PIECES = 16


class FirstRows:
    """The first `count` rows. They are read twice, to infer columns and to decode, but fetched once if few."""

    def __init__(self, source: FileSource, count: int) -> None:
        self._source, self._count = source, count
        self._unread = _pieces(source)
        self._kept: list[Rows] | None = []
        """The pieces taken from `_unread`, or None if they were too many to keep."""

    def columns(self, engine: Engine) -> Columns:
        """The columns of these rows and, as far as a sample can tell, of all the others."""

        def infer(source: RecordSource) -> Inferred:
            # If a later file contradicts the first, the first rows are still shown, with their own columns.
            with contextlib.suppress(SchemaError):
                if is_small(source):
                    return infer_from_all(engine, source.reader, source.files)
                sample = (part.rows for part in take_sample(engine, source))
                return infer_from(source.format, itertools.chain(self._enough_pieces(), sample))
            return infer_from(source.format, self._enough_pieces())

        return find_columns(self._source, infer)

    def batches(self, decoder: Decoder, policy: ErrorPolicy) -> Iterator[pa.RecordBatch]:
        """The first `count` good rows. The rows before a bad one come before its error."""
        recorder, count = Recorder(), self._count
        pieces = _pieces(self._source) if self._kept is None else itertools.chain(self._kept, self._unread)
        while count and (rows := next(pieces, None)) is not None:
            start = 0
            while count and start < len(rows):
                # No row past the last one wanted is decoded, so a bad one there raises nothing.
                stop = min(start + count, len(rows))
                for batch, bad_rows in decode_in_steps(decoder, rows.take(np.arange(start, stop))):
                    for skipped, (index, bad_row) in enumerate(bad_rows.items()):
                        if error := policy.judge(bad_row, recorder):
                            yield batch.slice(0, index - skipped)
                            raise error
                    count -= batch.num_rows
                    yield batch
                start = stop

    def _enough_pieces(self) -> Iterator[Any]:
        self._unread, self._kept = _pieces(self._source), None
        kept, row_count = list[Rows](), 0
        for rows in self._unread:
            yield rows
            if len(kept) <= _MAX_KEPT_PIECES:
                kept.append(rows)
            if (row_count := row_count + len(rows)) >= self._count:
                break
        self._kept = kept if len(kept) <= _MAX_KEPT_PIECES else None


def _pieces(source: FileSource) -> Iterator[Rows]:
    """The source's rows in pieces that start small and grow. Unlike a stream, it reads nothing ahead."""
    reader, loaded_bytes = source.reader.on_demand(BLOCK_BYTES), 0
    try:
        for file in source.files:
            extents = [Extent(file)]
            while extents:
                loaded = reader.load(extents, min(max(loaded_bytes, BLOCK_BYTES), source.reader.piece_bytes))
                extents, rows = loaded.summary.rest, reader.rows([loaded.value])
                loaded_bytes += int(rows.mean_bytes * len(rows))
                yield rows
    finally:
        reader.end_pass()
