"""Reading a few megabytes from all over a source, and estimating its rows from them."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ingest import storage
from ingest.engine.protocol import Engine
from ingest.formats.base import FramedFormat
from ingest.formats.compression import BrokenStream, inflate
from ingest.formats.content import open_on_demand
from ingest.formats.rows import EncodedRows, Piece
from ingest.formats.zip_archive import data_member
from ingest.sources.extents import Extent, Tally, read_head
from ingest.sources.files import FileSource
from ingest.sources.inference import sample_places
from ingest.sources.reader import Reader
from ingest.sources.records import RecordSource

BLOCK_BYTES = 128 << 10
_SMALL_BYTES = 8_000_000
_PLACES = 16
_REMOTE_PLACES = 8  # Each remote read takes more than its block, to save round trips.
_MAX_SAMPLE_BYTES = 3 << 20
_PROBE_BYTES = 256 << 10
_BZIP2_PROBE_BYTES = 1 << 20  # Nothing comes out of bzip2 until it has a whole block.
_PROBE_STEP = 2 << 10


@dataclass(frozen=True)
class Part:
    """The rows that one load found."""

    rows: EncodedRows
    piece: Piece
    tallies: list[Tally]
    places: int
    """How many of the sample's evenly spread places it stands for. This is its weight in the estimate."""

    @property
    def size(self) -> int:
        """Its uncompressed bytes."""
        return sum(map(_size, self.tallies))

    @property
    def knows_lines(self) -> bool:
        """Line numbers are known only for a part that starts at the beginning of a file."""
        return self.tallies[0].start == 0


def is_small(source: FileSource) -> bool:
    """Whether it is small enough to read whole rather than to sample."""
    return source.stored_bytes <= _SMALL_BYTES


def take_sample(engine: Engine, source: RecordSource) -> list[Part]:
    format, files = source.format, source.files
    max_places = _PLACES if all(file.store.is_local for file in files) else _REMOTE_PLACES
    first = [part for place in sample_places(files, BLOCK_BYTES, 1) for part in _read_place(format, *place)]
    # A place costs one whole record at least, so large records leave room for fewer.
    count = min(max_places, _MAX_SAMPLE_BYTES // max(sum(part.size for part in first), 1))
    places = list(sample_places(files, BLOCK_BYTES, max(count, 1)))
    reuses_first = bool(places) and places[0][1] == [0]
    jobs = [
        engine.submit(_read_place, format, place_files, offsets, about=place_files[0].url, waits=True)
        for place_files, offsets in places[reuses_first:]
    ]
    return first * reuses_first + [part for job in jobs for part in job.result()]


def _read_place(format: FramedFormat, files: Sequence[storage.File], offsets: list[int]) -> list[Part]:
    reader = Reader(format, BLOCK_BYTES).on_demand(BLOCK_BYTES)

    def part(extents: list[Extent], places: int) -> Part:
        loaded = reader.load(extents, places * BLOCK_BYTES)
        reader.end_pass()
        return Part(EncodedRows(format, [loaded.value]), loaded.value, loaded.summary.tallies, places)

    head = read_head(reader, files[0]) if len(offsets) > 1 else None
    if head is None or reader.is_sequential(head):
        return [part([Extent(file) for file in files], len(offsets))]
    parts = [part([Extent(files[0], offset, offset + BLOCK_BYTES, head)], 1) for offset in offsets]
    # Nothing confirms a guessed start, so what looks like damage there may be a wrong guess, and is left out.
    # The exception is a file whose only damage is its last record: that file was probably cut short.
    kept = [each for each in parts if each.knows_lines or not each.rows.damage()]
    last = parts[-1]
    is_cut = not last.knows_lines and last.tallies[-1].is_last and list(last.rows.damage()) == [len(last.rows) - 1]
    return parts if is_cut and len(kept) == len(parts) - 1 else kept


def estimate_rows(source: RecordSource, parts: Sequence[Part]) -> int:
    """The stored bytes times the mean rows per stored byte, rounded to three significant digits."""
    ratios: dict[str | None, float] = {}

    def stored_size(tally: Tally) -> float:
        if tally.start == 0 and tally.is_last:
            return tally.file.size
        if not source.reader.is_sequential(tally.head):
            return _size(tally)
        if tally.head.compression not in ratios:
            ratios[tally.head.compression] = _inflation(tally, source.format.encoding)
        return _size(tally) / ratios[tally.head.compression]

    if not (parts := [part for part in parts if len(part.rows)]):
        return 0
    densities = [len(part.rows) / max(sum(map(stored_size, part.tallies)), 1) for part in parts]
    rows = np.average(densities, weights=[part.places for part in parts]) * source.stored_bytes
    return max(round(float(f"{rows:.3g}")), sum(len(part.rows) for part in parts))


def _size(tally: Tally) -> int:
    return 0 if tally.offsets is None else int(tally.offsets[-1] - tally.offsets[0])


def _inflation(tally: Tally, encoding: str | None) -> float:
    """The ratio of uncompressed UTF-8 bytes to stored bytes, at the start of a file."""
    probe_bytes = _BZIP2_PROBE_BYTES if tally.head.compression == "bzip2" else _PROBE_BYTES
    data, ratio = storage.read(tally.file, 0, probe_bytes), 1.0
    if tally.head.compression == "zip":
        data = open_on_demand(tally.file, None)[0].peek(_PROBE_BYTES)
        ratio = data_member(tally.file).file_size / tally.file.size
    elif tally.head.compression is not None:
        stored, consumed, produced = data, 0, 0

        def steps() -> Iterator[bytes]:
            """The steps are small, since the bytes of an unfinished block inflate to nothing and must not count."""
            nonlocal consumed
            for start in range(0, len(stored), _PROBE_STEP):
                consumed = min(start + _PROBE_STEP, len(stored))
                yield stored[start:consumed]

        with contextlib.suppress(BrokenStream):
            for chunk in inflate(steps, tally.head.compression):
                data = data if produced else chunk
                ratio = (produced := produced + len(chunk)) / consumed
    if encoding is not None and data:
        ratio *= len(data.decode(encoding, "replace").encode(errors="replace")) / len(data)
    return ratio or 1.0
