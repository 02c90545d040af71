"""A few megabytes from all over a data set, and what they say of the whole."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ingest import storage
from ingest.engine.protocol import Engine
from ingest.formats.base import Format
from ingest.formats.compression import BrokenStream, inflate
from ingest.formats.content import Content
from ingest.formats.glance import glance
from ingest.formats.rows import EncodedRows, Head, Piece
from ingest.sources.files import FileSource
from ingest.sources.inference import sample_places
from ingest.sources.reader import Reader, read_head
from ingest.sources.unsurveyed import Extent, Tally, load

BLOCK_BYTES = 128 << 10
_SMALL_BYTES = 8_000_000
_PLACES = 16
_REMOTE_PLACES = 8  # Each remote read takes more than its block, to save round trips.
_MOST_BYTES = 3 << 20
_PROBE_BYTES = 256 << 10
_PROBE_STEP = 2 << 10


class SparingReader(Reader):
    """Unlike a stream's reader, it fetches no more of a compressed file than it inflates."""

    def open(self, file: storage.File, stored: bytes = b"") -> tuple[Content, Head]:
        if stored:
            return super().open(file, stored)
        content, compression = glance(file, self.format.encoding, self.format.limits.decompressed_bytes)
        return content, replace(self.format.read_head(content.peek, file.url), compression=compression)


@dataclass(frozen=True)
class Part:
    """The rows that one load found."""

    rows: EncodedRows
    piece: Piece
    tallies: list[Tally]
    places: int
    """How many of the evenly spread places it stands for."""

    @property
    def size(self) -> int:
        """Uncompressed."""
        return sum(map(_size, self.tallies))

    @property
    def knows_lines(self) -> bool:
        return self.tallies[0].start == 0


def is_small(dataset: FileSource) -> bool:
    """Whether to read all of it rather than a sample."""
    return dataset.stored_bytes <= _SMALL_BYTES


def take_sample(engine: Engine, dataset: FileSource) -> list[Part]:
    format, files = dataset.format, dataset.files
    most = _PLACES if all(file.store.is_local for file in files) else _REMOTE_PLACES
    first = [part for place in sample_places(files, BLOCK_BYTES, 1) for part in _read_place(format, *place)]
    # A place costs one whole record at least, so large records leave room for fewer.
    count = min(most, _MOST_BYTES // max(sum(part.size for part in first), 1))
    places = list(sample_places(files, BLOCK_BYTES, max(count, 1)))
    is_first_done = bool(places) and places[0][1] == [0]
    jobs = [
        engine.submit(_read_place, format, some, offsets, about=some[0].url, waits=True)
        for some, offsets in places[is_first_done:]
    ]
    return first * is_first_done + [part for job in jobs for part in job.result()]


def _read_place(format: Format, files: Sequence[storage.File], offsets: list[int]) -> list[Part]:
    reader = SparingReader(format, BLOCK_BYTES)

    def part(extents: list[Extent], places: int) -> Part:
        loaded = load(reader, extents, places * BLOCK_BYTES)
        reader.end_pass()
        return Part(EncodedRows(format, [loaded.value]), loaded.value, loaded.summary.tallies, places)

    head = read_head(reader, files[0]) if len(offsets) > 1 else None
    if head is None or reader.is_sequential(head):
        return [part([Extent(file) for file in files], len(offsets))]
    parts = [part([Extent(files[0], offset, offset + BLOCK_BYTES, head)], 1) for offset in offsets]
    # Nothing confirms a guessed start, so what looks like damage there may be none. A cut end alone is believed.
    kept = [each for each in parts if each.knows_lines or not each.rows.damage()]
    last = parts[-1]
    is_cut = not last.knows_lines and last.tallies[-1].is_last and list(last.rows.damage()) == [len(last.rows) - 1]
    return parts if is_cut and len(kept) == len(parts) - 1 else kept


def estimate_rows(dataset: FileSource, parts: Sequence[Part]) -> int:
    """The stored bytes times the mean rows per stored byte, to three digits."""
    ratios: dict[str | None, float] = {}

    def stored_size(tally: Tally) -> float:
        if tally.start == 0 and tally.is_last:
            return tally.file.size
        if not dataset.reader.is_sequential(tally.head):
            return _size(tally)
        if tally.head.compression not in ratios:
            ratios[tally.head.compression] = _growth(tally, dataset.format.encoding)
        return _size(tally) / ratios[tally.head.compression]

    if not (parts := [part for part in parts if len(part.rows)]):
        return 0
    densities = [len(part.rows) / max(sum(map(stored_size, part.tallies)), 1) for part in parts]
    rows = np.average(densities, weights=[part.places for part in parts]) * dataset.stored_bytes
    return max(round(float(f"{rows:.3g}")), sum(len(part.rows) for part in parts))


def _size(tally: Tally) -> int:
    return 0 if tally.offsets is None else int(tally.offsets[-1] - tally.offsets[0])


def _growth(tally: Tally, encoding: str | None) -> float:
    """How many bytes of content each of a file's first stored bytes gives."""
    data, growth = storage.read(tally.file, 0, _PROBE_BYTES), 1.0
    if tally.head.compression is not None:
        stored, taken, given = data, 0, 0

        def steps() -> Iterator[bytes]:
            """Small ones, since the bytes of an unfinished block give nothing and must not count."""
            nonlocal taken
            for start in range(0, len(stored), _PROBE_STEP):
                taken = min(start + _PROBE_STEP, len(stored))
                yield stored[start:taken]

        with contextlib.suppress(BrokenStream):
            for chunk in inflate(steps, tally.head.compression):
                data = data if given else chunk
                growth = (given := given + len(chunk)) / taken
    if encoding is not None and data:
        growth *= len(data.decode(encoding, "replace").encode(errors="replace")) / len(data)
    return growth or 1.0
