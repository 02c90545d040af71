"""Checking every record, on the workers."""

import functools
from collections.abc import Generator, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import DataError, SchemaError, reason_of
from ingest.formats.rows import EncodedRows
from ingest.formats.tfrecord.framing import TFRecord
from ingest.inspection.columns import unparsed
from ingest.progress import Progress
from ingest.sources.files import FileSource
from ingest.sources.scan import stored_bytes, sweep_files

_LOADED_BYTES = 8 << 20
_DECODED_BYTES = 32 << 20


@dataclass
class Verification:
    dataset: FileSource
    rows: int = 0
    """Those that can be read."""
    fault_count: int = 0
    is_complete: bool = False

    def faults(self, engine: Engine) -> Generator[DataError, None, None]:
        """Each fault, in file order. The totals grow as they are found."""
        dataset = self.dataset
        try:
            decoder = Decoder(dataset.format, dataset.schema(lambda: engine, read_all=True), dataset.is_inferred)
        except SchemaError as error:
            if not isinstance(dataset.format, TFRecord):
                raise
            # No schema fits all records, but their checksums can still be checked.
            self.fault_count += 1
            yield error
            decoder = unparsed(dataset, None).decoder()
        with Progress("Verifying", dataset.stored_bytes) as progress:
            for scanned in sweep_files(engine, dataset.reader, dataset.files, functools.partial(_check, decoder)):
                progress.advance(stored_bytes(dataset.reader, scanned.tallies))
                rows, faults = scanned.value or (0, [])
                self.rows += rows
                for fault in faults:
                    self.fault_count += 1
                    yield shifted(fault, scanned.line_shift)
        self.is_complete = True


def _check(
    decoder: Decoder, found: tuple[int, list[DataError]] | None, rows: EncodedRows
) -> tuple[int, list[DataError]]:
    count, faults = found or (0, [])
    for batch, more in decoded(decoder, rows):
        count += batch.num_rows
        faults += more
    return count, faults


def decoded(decoder: Decoder, rows: EncodedRows) -> Iterator[tuple[pa.RecordBatch, list[DataError]]]:
    """The good rows and the faults of the others, in steps of bounded memory."""
    step = rows_per_step(decoder, rows)
    for start in range(0, len(rows), step):
        batch, faults = decoder(rows.take(np.arange(start, min(start + step, len(rows)))))
        yield batch, [fault.as_error() for fault in faults.values()]


def rows_per_step(decoder: Decoder, rows: EncodedRows) -> int:
    """How many of one load's rows to decode at once."""
    return max(int(_DECODED_BYTES / decoder.row_bytes(_LOADED_BYTES / max(len(rows), 1))), 1)


def shifted(error: DataError, lines: int | None) -> DataError:
    """`error` with that many lines added to its own, or with no line where they are not known."""
    line = None if lines is None or error.line is None else error.line + lines
    return type(error)(reason_of(error), file=error.file, offset=error.offset, line=line, feature=error.feature)
