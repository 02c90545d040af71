"""What a conversion does to rows between their files and the writer. `verify` does the same, and compares."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from ingest import storage
from ingest.abandonment import is_abandoned
from ingest.bad_row import BadRow
from ingest.conversion.manifest import Group, Place
from ingest.conversion.options import OutputOptions
from ingest.decode.decoder import Decoder, seeds_by_place
from ingest.decode.in_steps import rows_in_steps
from ingest.elements.arrays import Numbers
from ingest.elements.loose import settled_batch
from ingest.elements.uniform import with_schema
from ingest.engine.protocol import KeptOnWorker
from ingest.errors import WorkerError
from ingest.formats.rows import Head, Rows
from ingest.plan.positions import ENDLESS
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.extents import Extent, ExtentReader, Tally
from ingest.transforms.steps import Step
from ingest.writing.partitions import by_partition
from ingest.writing.spark import for_spark, spark_schema

_ROWS_SEARCHED_FOR_NAMES = 64


@dataclass
class Reading:
    """How far a step has read, and what it found. The task returns it to the driver."""

    rest: Sequence[Extent]
    """What is left of the task's extents."""
    tallies: list[Tally] = field(default_factory=list)
    rows: int = 0
    """The good rows, before any transform."""
    bad_rows: list[BadRow] = field(default_factory=list)
    left_out: set[str] = field(default_factory=set)
    """The features that the records have and the schema lacks."""


@dataclass(frozen=True)
class Recipe:
    """All tasks of a job share it."""

    reader: ExtentReader
    decoder: Decoder
    closed_decoder: Decoder | None
    """One that refuses records with other features than the schema's, which is the cheapest way to notice those."""
    reports_left_out: bool
    transforms: tuple[tuple[Step, int], ...]
    schema: pa.Schema | None
    """The columns after the transforms. It is None only while they are being found."""
    options: OutputOptions
    is_raw: bool
    """Whether the rows are unparsed records, which go into TFRecord files as they are."""
    policy: ErrorPolicy
    step_bytes: int

    @functools.cached_property
    def stored_schema(self) -> pa.Schema:
        """The columns as they are stored, with those that name folders."""
        return spark_schema(self.schema) if self.options.compat else self.schema

    @functools.cached_property
    def file_schema(self) -> pa.Schema:
        schema = self.stored_schema
        return pa.schema([each for each in schema if each.name not in self.options.partition_by], schema.metadata)

    def folders(self, reading: Reading) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
        """The rows of one step, as the parts hold them, for each folder in turn. Without partitions that is ""."""
        batches = (batch for rows in self._pieces(reading) for batch in self.batches(rows, reading))
        keys = self.options.partition_by
        return by_partition(batches, keys) if keys else iter([("", batches)])

    def batches(self, piece: Rows, reading: Reading) -> Iterator[pa.RecordBatch]:
        """Decode and transform a loaded piece. No batch is empty."""
        if self.reports_left_out:
            reading.left_out |= self.decoder.left_out(piece.take(np.arange(min(len(piece), _ROWS_SEARCHED_FOR_NAMES))))
        for rows in rows_in_steps(self.decoder, piece):
            batch, bad_rows = self._decode(rows, reading)
            reading.rows += batch.num_rows
            reading.bad_rows += bad_rows.values()
            if bad_rows and self.must_fail(reading.bad_rows, len(bad_rows)):
                reading.rest = ()
                return
            for each in self._transformed(batch, rows, bad_rows) if self.transforms else [batch]:
                if is_abandoned():
                    raise WorkerError("the conversion was stopped")
                if each.num_rows and self.options.compat and self.schema is not None:
                    yield for_spark(each, self.stored_schema, self.options.partition_by)
                elif each.num_rows:
                    yield each

    def must_fail(self, bad_rows: list[BadRow], newest: int = 0) -> bool:
        """Whether the driver is sure to raise for these rows. With `newest`, only that many are examined."""
        too_many = self.policy.max_errors is not None and len(bad_rows) > self.policy.max_errors
        return too_many or not all(self.policy.skips and row.skippable for row in bad_rows[-newest:])

    def _pieces(self, reading: Reading) -> Iterator[Rows]:
        reader, bytes_left = self.reader, self.step_bytes
        ahead: storage.Pending[KeptOnWorker] | None = None
        while reading.rest and bytes_left > 0:
            loaded, ahead = ahead.result() if ahead else reader.load(reading.rest, reader.piece_bytes), None
            reading.rest = loaded.summary.rest
            reading.tallies += loaded.summary.tallies
            bytes_left -= sum(tally.stop - tally.start for tally in loaded.summary.tallies)
            if reading.rest and bytes_left > 0 and not reading.rest[0].file.store.is_local:
                ahead = storage.Pending(reader.load, reading.rest, reader.piece_bytes)
            yield reader.rows([loaded.value])

    def _decode(self, rows: Rows, reading: Reading) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        if self.closed_decoder is not None and not reading.left_out:
            batch, refused = self.closed_decoder(rows)
            if not refused:
                return batch, refused
            reading.left_out |= self.decoder.left_out(rows.take(np.array(list(refused))))
        return self.decoder(rows)

    def _transformed(self, batch: pa.RecordBatch, rows: Rows, bad_rows: Iterable[int]) -> Iterator[pa.RecordBatch]:
        # Rows have no position here, since that would take a survey. So `rng` follows each row's place in its file.
        takes_rng = any(step.takes_rng for step, _ in self.transforms)
        seeds = np.delete(seeds_by_place(rows)[1], list(bad_rows)) if takes_rng else np.zeros(len(batch), np.int64)
        for made in _through(self.transforms, batch, seeds):
            yield made if self.schema is None else with_schema(made, self.schema)


def _through(steps: Sequence[tuple[Step, int]], batch: pa.RecordBatch, seeds: Numbers) -> Iterator[pa.RecordBatch]:
    """Each step gets few rows at a time, since a function may make much of little."""
    if not steps:
        yield settled_batch(batch)
        return
    (step, key), *later = steps
    for start in range(0, len(batch), step.task_rows):
        own_seeds = seeds[start : start + step.task_rows]
        outcome = step.on_rows(batch.slice(start, step.task_rows), key, own_seeds)
        if outcome.failure is not None:
            raise outcome.failure.error
        if (sources := outcome.sources) is not None:
            # Rows that were made from one row each get a seed of their own.
            own_seeds = own_seeds[sources] ^ (np.arange(len(sources)) - sources.searchsorted(sources)) << 40
        if outcome.rows.num_rows:
            yield from _through(later, outcome.rows, own_seeds)


def extents_from(
    files: Sequence[storage.File | None], group: Group, place: Place | None, head: Head | None = None
) -> list[Extent]:
    """What is left of a group from `place` on. With None, the group's first record must be guessed."""
    numbers = range(group.first_file if place is None else place.file, group.file_numbers.stop)
    extents = [Extent(file) for number in numbers if (file := files[number]) is not None]
    extents[0] = Extent(extents[0].file, group.start, group.stop or ENDLESS, head)
    if place is not None and place.block_start:
        extents[0] = replace(extents[0], start=place.block_start, first=place.offset, line=place.line)
    return extents


def end_place(start: Place, tallies: Sequence[Tally]) -> Place:
    """Where a step that began at `start` has ended."""
    file, last = start.file + sum(tally.is_last for tally in tallies), tallies[-1]
    assert last.offsets is not None
    return Place(file, 0, 0, 0) if last.is_last else Place(file, last.stop, int(last.offsets[-1]), int(last.lines[-1]))
