"""Inferring one schema for a data set, from all of it or from a sample."""

import bisect
import contextlib
import itertools
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from ingest import storage
from ingest.engine.pipeline import Submitted, in_order
from ingest.engine.protocol import Engine
from ingest.errors import IngestError, IngestWarning, printable
from ingest.formats.base import FramedFormat
from ingest.formats.rows import EncodedRows
from ingest.progress import Progress
from ingest.schema.schema import Schema
from ingest.sources.extents import Extent, read_head
from ingest.sources.reader import Reader
from ingest.sources.scan import stored_bytes, sweep_files

READ_ALL_UP_TO = 1 << 30
_SAMPLE_PLACES = 64
_FILES_AT_EACH_PLACE = 64


@dataclass(frozen=True)
class Inferred:
    """A schema with its doubts, which hold for every run that uses it and not just the one that inferred it."""

    schema: Schema
    doubts: list[str]

    @classmethod
    def of(cls, format: FramedFormat, evidence: Any) -> Self:
        return cls(format.conclude(evidence), format.doubts(evidence))

    def with_warnings(self) -> Schema:
        for doubt in self.doubts:
            warnings.warn(printable(doubt), IngestWarning, stacklevel=1)
        return self.schema


class Evidence:
    """Infers the schema from the rows that a survey reads anyway.

    It raises nothing, since the survey must also serve files that have no schema. Inferring by itself then says why.
    """

    def __init__(self, format: FramedFormat) -> None:
        self._format = format
        self._so_far: Any = None
        self.fold = partial(_unless_failed, partial(_add_rows, format))

    def add(self, folded: Any) -> None:
        self._so_far = _unless_failed(partial(_merged, self._format), self._so_far, folded)

    def inferred(self) -> Inferred | None:
        found = _unless_failed(partial(Inferred.of, self._format), self._so_far)
        return None if found is _Failed else found


class _Failed:
    """Stands for evidence that could not be gathered."""


def _unless_failed(step: Callable[..., Any], *args: Any) -> Any:
    with contextlib.suppress(IngestError):
        if not any(each is _Failed for each in args):
            return step(*args)
    return _Failed


def infer_from(format: FramedFormat, pieces: Iterable[EncodedRows]) -> Inferred:
    return Inferred.of(format, _observe(format, pieces))


def infer_from_all(engine: Engine, reader: Reader, files: Sequence[storage.File]) -> Inferred:
    evidence = None
    with Progress("Inferring the schema", sum(file.size for file in files)) as progress:
        for scanned in sweep_files(engine, reader, files, partial(_add_rows, reader.format)):
            evidence = _merged(reader.format, evidence, scanned.value)
            progress.advance(stored_bytes(reader, scanned.tallies))
    return Inferred.of(reader.format, evidence)


def infer_from_sample(engine: Engine, reader: Reader, files: Sequence[storage.File]) -> Inferred:
    evidence = None
    jobs = (
        Submitted(engine.submit(_observe_sample, reader, *sample, about=sample[0][0].url, waits=True), 0, None)
        for sample in sample_places(files, reader.block_bytes, _SAMPLE_PLACES)
    )
    for each in in_order(engine, jobs):
        evidence = _merged(reader.format, evidence, each.job.result())
    return Inferred.of(reader.format, evidence)


def sample_places(
    files: Sequence[storage.File], block_bytes: int, places: int
) -> Iterator[tuple[Sequence[storage.File], list[int]]]:
    """Blocks spread evenly over the stored bytes. Each is a file, with any small ones after it, and its offsets."""
    files = [file for file in files if file.size]
    starts = list(itertools.accumulate((file.size for file in files), initial=0))
    chosen: dict[int, dict[int, None]] = {}
    for place in range(places if files else 0):
        byte = place * (starts[-1] - 1) // max(places - 1, 1)
        number = bisect.bisect_right(starts, byte) - 1
        # A file's first place is its start, where no guess is needed.
        offset = (byte - starts[number]) // block_bytes * block_bytes if number in chosen else 0
        chosen.setdefault(number, {})[offset] = None
    for number, offsets in chosen.items():
        stop = bisect.bisect_right(starts, starts[number] + block_bytes) - 1
        yield files[number : max(min(stop, number + _FILES_AT_EACH_PLACE), number + 1)], list(offsets)


def read_sample(reader: Reader, files: Sequence[storage.File], offsets: list[int]) -> Iterator[EncodedRows]:
    """The rows at one of `sample_places`. A compressed file gives as many blocks, but from its start."""
    reader, block = reader.for_new_pass(), reader.block_bytes
    head = read_head(reader, files[0]) if len(offsets) > 1 else None
    if head is None or reader.is_sequential(head):
        loaded = reader.load([Extent(file) for file in files], len(offsets) * block)
        reader.end_pass()
        yield EncodedRows(reader.format, [loaded.value])
        return
    for offset in offsets:
        loaded = reader.load([Extent(files[0], offset, offset + block, head)], block)
        # Nothing confirms these guesses, but a wrong one soon runs into what looks like damage.
        if not (offset and loaded.value.damage):
            yield EncodedRows(reader.format, [loaded.value])


def first_rows(reader: Reader, files: Sequence[storage.File], size: int = 64 << 10) -> EncodedRows:
    """The intact rows in the first `size` bytes of the first file that has any."""
    reader = Reader(reader.format, size)
    for file in itertools.islice((file for file in files if file.size), _FILES_AT_EACH_PLACE):
        rows = EncodedRows(reader.format, [reader.load([Extent(file)], size).value])
        reader.end_pass()
        if len(rows):
            return rows.intact()
    return EncodedRows(reader.format, [])


def _observe_sample(reader: Reader, files: Sequence[storage.File], offsets: list[int]) -> Any:
    return _observe(reader.format, read_sample(reader, files, offsets))


def _observe(format: FramedFormat, pieces: Iterable[EncodedRows]) -> Any:
    evidence = None
    for rows in pieces:
        evidence = _add_rows(format, evidence, rows)
    return evidence


def _add_rows(format: FramedFormat, evidence: Any, rows: EncodedRows) -> Any:
    rows = rows.intact()
    return _merged(format, evidence, format.observe(rows)) if len(rows) else evidence


def _merged(format: FramedFormat, earlier: Any, later: Any) -> Any:
    if earlier is None or later is None:
        return later if earlier is None else earlier
    return format.merge(earlier, later)
