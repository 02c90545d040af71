"""Writing one part. It runs on a worker, and leaves a draft that only the driver can make visible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from ingest import storage
from ingest.bad_row import BadRow
from ingest.conversion.output import WORK, disturbed
from ingest.conversion.planning import BLOCKS_PER_PART
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import KeptOnWorker
from ingest.engine.threads import is_abandoned
from ingest.errors import NotFoundError, StorageError, WorkerError, printable
from ingest.formats.rows import EncodedRows
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.reader import Reader
from ingest.sources.unsurveyed import Extent, Tally, load
from ingest.writing.parquet import parquet_file

_DECODED_BYTES = 16 << 20


@dataclass(frozen=True)
class Setup:
    """What all tasks of a job share."""

    reader: Reader
    decoder: Decoder
    policy: ErrorPolicy
    folder: storage.Folder


@dataclass
class Written:
    rest: Sequence[Extent]
    """What is left of the task's extents."""
    tallies: list[Tally] = field(default_factory=list)
    rows: int = 0
    faults: list[BadRow] = field(default_factory=list)
    drafted: storage.Drafted | None = None
    """None where there are no rows, or where the faults end the job."""


def write_part(setup: Setup, extents: Sequence[Extent], name: str) -> Written:
    written = Written(extents)
    batches = _batches(setup, written)
    if (first := next(batches, None)) is None:
        return written
    try:
        draft = setup.folder.draft(name, WORK)
    except NotFoundError:
        if storage.MANIFEST in setup.folder.entries(prefix=storage.MANIFEST):
            raise disturbed(setup.folder) from None
        raise StorageError(
            f"{printable(setup.folder.url)}: a worker cannot see this folder. On a cluster, the destination must be "
            "a URL such as s3://bucket/folder, or a folder that every node mounts at the same path"
        ) from None
    with draft:
        with parquet_file(draft, setup.decoder.schema.to_arrow()) as add:
            add(first)
            del first
            for batch in batches:
                add(batch)
        if not _is_lost(setup.policy, written.faults):
            written.drafted = draft.finish()
    return written


def _batches(setup: Setup, written: Written) -> Iterator[pa.RecordBatch]:
    """The rows of one part. What else is found on the way goes into `written`."""
    reader, decoder = setup.reader, setup.decoder
    room = BLOCKS_PER_PART * reader.block_bytes
    ahead: storage.Pending[KeptOnWorker] | None = None
    while written.rest and room > 0:
        loaded, ahead = ahead.result() if ahead else load(reader, written.rest, reader.piece_bytes), None
        written.rest = loaded.summary.rest
        written.tallies += loaded.summary.tallies
        room -= sum(tally.stop - tally.start for tally in loaded.summary.tallies)
        if written.rest and room > 0 and not written.rest[0].file.store.is_local:
            ahead = storage.Pending(load, reader, written.rest, reader.piece_bytes)
        rows = EncodedRows(reader.format, [loaded.value])
        step = max(int(_DECODED_BYTES / decoder.row_bytes(len(loaded.value.data) / max(len(rows), 1))), 1)
        for start in range(0, len(rows), step):
            if is_abandoned():
                raise WorkerError("the conversion was stopped")
            batch, faults = decoder(rows.take(np.arange(start, min(start + step, len(rows)))))
            written.rows += batch.num_rows
            written.faults += faults.values()
            if faults and _is_lost(setup.policy, written.faults, len(faults)):
                return
            if batch.num_rows:
                yield batch


def _is_lost(policy: ErrorPolicy, faults: list[BadRow], newest: int = 0) -> bool:
    """Whether the driver is sure to raise for these faults, of which all but the `newest` are known to be skippable."""
    too_many = policy.max_errors is not None and len(faults) > policy.max_errors
    return too_many or not all(policy.skips and fault.skippable for fault in faults[-newest:])
