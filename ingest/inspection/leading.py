"""The first rows of a data set, for little more than their own bytes."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import SchemaError
from ingest.formats.rows import EncodedRows
from ingest.inspection.columns import Columns, find_columns
from ingest.inspection.sampling import BLOCK_BYTES, SparingReader, is_small, take_sample
from ingest.inspection.verifying import rows_per_step
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.sources.inference import Inferred, infer_from, infer_from_all
from ingest.sources.unsurveyed import Extent, load
from ingest.stats import Recorder

_MOST_KEPT_PIECES = 16


class Leading:
    """The first `count` rows. They are gone through twice, for their columns and their values, and fetched once."""

    def __init__(self, dataset: FileSource, count: int) -> None:
        self._dataset, self._count = dataset, count
        self._unread = _pieces(dataset)
        self._kept: list[EncodedRows] | None = []
        """What was taken from `_unread`, or None where that was too much to keep."""

    def columns(self, engine: Engine) -> Columns:
        """Columns that hold these rows and are, as far as a sample can tell, those of all rows."""
        dataset = self._dataset

        def infer() -> Inferred:
            # A later file that clashes with the first is no reason to hide the first.
            with contextlib.suppress(SchemaError):
                if is_small(dataset):
                    return infer_from_all(engine, dataset.reader, dataset.files)
                sample = (part.rows for part in take_sample(engine, dataset))
                return infer_from(dataset.format, itertools.chain(self._enough_pieces(), sample))
            return infer_from(dataset.format, self._enough_pieces())

        return find_columns(dataset, infer)

    def batches(self, decoder: Decoder, policy: ErrorPolicy) -> Iterator[pa.RecordBatch]:
        """The first `count` good rows. The rows before a bad one come before its error."""
        recorder, count = Recorder(), self._count
        pieces = _pieces(self._dataset) if self._kept is None else itertools.chain(self._kept, self._unread)
        while count and (rows := next(pieces, None)) is not None:
            start, step = 0, rows_per_step(decoder, rows)
            while count and start < len(rows):
                some = np.arange(start, start := min(start + min(step, count), len(rows)))
                batch, faults = decoder(rows.take(some))
                for skipped, (row, fault) in enumerate(faults.items()):
                    if error := policy.judge(fault, recorder):
                        yield batch.slice(0, row - skipped)
                        raise error
                count -= batch.num_rows
                yield batch

    def _enough_pieces(self) -> Iterator[EncodedRows]:
        self._unread, self._kept = _pieces(self._dataset), None
        kept, seen = list[EncodedRows](), 0
        for rows in self._unread:
            yield rows
            if len(kept) <= _MOST_KEPT_PIECES:
                kept.append(rows)
            if (seen := seen + len(rows)) >= self._count:
                break
        self._kept = kept if len(kept) <= _MOST_KEPT_PIECES else None


def _pieces(dataset: FileSource) -> Iterator[EncodedRows]:
    """Unlike a stream, it reads nothing ahead."""
    reader, loaded_bytes = SparingReader(dataset.format, BLOCK_BYTES), 0
    try:
        for file in dataset.files:
            extents = [Extent(file)]
            while extents:
                loaded = load(reader, extents, min(max(loaded_bytes, BLOCK_BYTES), dataset.reader.piece_bytes))
                extents, loaded_bytes = loaded.summary.rest, loaded_bytes + len(loaded.value.data)
                yield EncodedRows(dataset.format, [loaded.value])
    finally:
        reader.end_pass()
