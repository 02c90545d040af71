"""Checking every record, on the workers."""

import functools
from collections.abc import Generator
from dataclasses import dataclass

from ingest.bad_row import BadRow
from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.engine.protocol import Engine
from ingest.errors import CorruptRecordError, SchemaError, reason_of
from ingest.formats.compression import is_lost_archive
from ingest.formats.rows import Rows
from ingest.formats.tfrecord.framing import TFRecord
from ingest.inspection.columns import unparsed
from ingest.progress import Progress
from ingest.sources.files import FileSource
from ingest.sources.scan import stored_bytes, sweep_files


@dataclass
class Verification:
    source: FileSource
    rows: int = 0
    """How many rows can be read."""
    fault_count: int = 0
    is_complete: bool = False

    def faults(self, engine: Engine) -> Generator[BadRow, None, None]:
        """Yield each fault, in file order, and update the totals on the way."""
        source = self.source
        for file in source.files:
            if is_lost_archive(file.name, file.size):
                self.fault_count += 1
                reason = "it has no bytes, though even a compressed file of no rows has some; it may be lost"
                yield BadRow(reason, error_type=CorruptRecordError, file=file.url)
        try:
            source.schema(lambda: engine, read_all=True)
            decoder = source.decoder(lambda: engine)
        except SchemaError as error:
            if not isinstance(source.format, TFRecord):
                raise
            # No schema fits all records, but their checksums can still be checked.
            self.fault_count += 1
            yield BadRow(
                reason_of(error), error.feature, type(error), file=error.file, offset=error.offset, line=error.line
            )
            decoder = unparsed(source, None).decoder()
        with Progress("Verifying", source.stored_bytes) as progress:
            for scanned in sweep_files(engine, source.reader, source.files, functools.partial(_check, decoder)):
                progress.advance(stored_bytes(source.reader, scanned.tallies))
                rows, faults = scanned.value or (0, [])
                self.rows += rows
                for fault in faults:
                    self.fault_count += 1
                    yield fault.with_lines_before(scanned.line_shift)
        self.is_complete = True


def _check(decoder: Decoder, found: tuple[int, list[BadRow]] | None, rows: Rows) -> tuple[int, list[BadRow]]:
    count, faults = found or (0, [])
    for batch, more in decode_in_steps(decoder, rows):
        count += batch.num_rows
        faults += more.values()
    return count, faults
