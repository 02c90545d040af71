"""Writing one part. It runs on a worker, and leaves a draft that only the driver can make visible."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from ingest import storage
from ingest.bad_row import BadRow
from ingest.conversion.groups import BLOCKS_PER_PART
from ingest.conversion.output import changed_meanwhile
from ingest.decode.decoder import Decoder
from ingest.decode.in_steps import decode_in_steps
from ingest.engine.protocol import KeptOnWorker
from ingest.engine.threads import is_abandoned
from ingest.errors import NotFoundError, StorageError, WorkerError, printable
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.extents import Extent, ExtentReader, Tally
from ingest.storage.output_names import MANIFEST, WORK
from ingest.writing.parquet import parquet_file


@dataclass(frozen=True)
class Setup:
    """What all tasks of a job share."""

    reader: ExtentReader
    decoder: Decoder
    schema: pa.Schema
    """That of the parts."""
    policy: ErrorPolicy
    folder: storage.Folder


@dataclass
class Written:
    """What a task reports to the driver."""

    rest: Sequence[Extent]
    """What is left of the task's extents."""
    tallies: list[Tally] = field(default_factory=list)
    rows: int = 0
    bad_rows: list[BadRow] = field(default_factory=list)
    drafted: storage.Drafted | None = None
    """None if there are no rows, or if the bad rows make the job fail."""


def write_part(setup: Setup, extents: Sequence[Extent], name: str) -> Written:
    written = Written(extents)
    batches = _batches(setup, written)
    if (first := next(batches, None)) is None:
        return written
    try:
        draft = setup.folder.draft(name, WORK)
    except NotFoundError:
        if MANIFEST in setup.folder.entries(prefix=MANIFEST):
            raise changed_meanwhile(setup.folder) from None
        raise StorageError(
            f"{printable(setup.folder.url)}: a worker cannot see this folder. On a cluster, the destination must be "
            "a URL such as s3://bucket/folder, or a folder that every node mounts at the same path"
        ) from None
    with draft:
        with parquet_file(draft, setup.schema) as add:
            add(first)
            del first
            for batch in batches:
                add(batch)
        if not _must_fail(setup.policy, written.bad_rows):
            written.drafted = draft.finish()
    return written


def _batches(setup: Setup, written: Written) -> Iterator[pa.RecordBatch]:
    """The good rows of one part. The counts, the bad rows and what is left to read are added to `written`."""
    reader = setup.reader
    bytes_left = BLOCKS_PER_PART * reader.block_bytes
    ahead: storage.Pending[KeptOnWorker] | None = None
    while written.rest and bytes_left > 0:
        loaded, ahead = ahead.result() if ahead else reader.load(written.rest, reader.piece_bytes), None
        written.rest = loaded.summary.rest
        written.tallies += loaded.summary.tallies
        bytes_left -= sum(tally.stop - tally.start for tally in loaded.summary.tallies)
        if written.rest and bytes_left > 0 and not written.rest[0].file.store.is_local:
            ahead = storage.Pending(reader.load, written.rest, reader.piece_bytes)
        for batch, bad_rows in decode_in_steps(setup.decoder, reader.rows([loaded.value])):
            if is_abandoned():
                raise WorkerError("the conversion was stopped")
            written.rows += batch.num_rows
            written.bad_rows += bad_rows.values()
            if bad_rows and _must_fail(setup.policy, written.bad_rows, len(bad_rows)):
                return
            if batch.num_rows:
                yield batch


def _must_fail(policy: ErrorPolicy, bad_rows: list[BadRow], newest: int = 0) -> bool:
    """Whether the driver is sure to raise for these rows. With `newest`, only that many of the last are examined."""
    too_many = policy.max_errors is not None and len(bad_rows) > policy.max_errors
    return too_many or not all(policy.skips and row.skippable for row in bad_rows[-newest:])
