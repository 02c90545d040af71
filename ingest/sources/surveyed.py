"""Loading blocks whose bounds the survey gives."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ingest import native, storage
from ingest.engine.protocol import KeptOnWorker
from ingest.errors import StorageError, printable
from ingest.formats.rows import Head, Origin, Piece
from ingest.formats.seek_points import SeekPoint
from ingest.sources.reader import Reader
from ingest.sources.survey import Survey

_MOST_RANGES_IN_LOAD = 256
_LONGEST_INFLATED_RANGE = 1 << 30  # With a record of 2 GiB at its end, spans still fit 32 bits.


class Range(NamedTuple):
    """Whole rows of one file."""

    file: storage.File
    head: Head
    start: int
    stop: int
    size: int
    line: int
    rows: int
    goes_on: bool
    """Whether it is part of a sequential file, whose inflater is worth keeping."""
    ends_file: bool = False
    point: SeekPoint | None = None
    """Where to begin inflating, if not at the file's start."""


def plan_loads(
    reader: Reader, files: Sequence[storage.File], survey: Survey, blocks: NDArray[np.int64], pieces: int
) -> Iterator[list[Range]]:
    """Ascending blocks, gathered into the work of one task each: about that many pieces, if they are local."""
    load: list[Range] = []
    size = 0
    for each in _ranges(reader, files, survey, blocks):
        # Remote loads hide latency by their number.
        room = reader.piece_bytes * (pieces if each.file.store.is_local else 1) + reader.block_bytes
        is_full = size + each.size > room or len(load) == _MOST_RANGES_IN_LOAD
        if load and (is_full or each.goes_on or load[-1].goes_on):
            yield load
            load, size = [], 0
        load.append(each)
        size += each.size
    if load:
        yield load


def _ranges(
    reader: Reader, files: Sequence[storage.File], survey: Survey, blocks: NDArray[np.int64]
) -> Iterator[Range]:
    known = survey.blocks
    numbers = known.files_of(blocks)
    within = blocks - known.first_of_file[numbers]
    longest = np.where(known.is_sequential[numbers], _LONGEST_INFLATED_RANGE, reader.piece_bytes) // survey.block_bytes
    is_first = (np.diff(blocks, prepend=-2) != 1) | (within % longest == 0)
    firsts = np.flatnonzero(is_first)
    numbers, begins, ends = numbers[firsts], blocks[firsts], blocks[np.append(firsts[1:], len(blocks)) - 1] + 1
    ends_file = ends == known.first_of_file[numbers + 1]
    columns = (
        numbers,
        survey.offsets[begins],
        np.where(ends_file, survey.file_bytes[numbers], survey.offsets.take(ends, mode="clip")),
        survey.lines[begins] if len(survey.lines) else np.zeros_like(begins),
        np.add.reduceat(known.rows[blocks], firsts, dtype=np.int64),
        known.is_sequential[numbers] & ((within[firsts] > 0) | ~ends_file),
        ends_file,
    )
    for number, start, stop, line, rows, goes_on, is_last in zip(*(each.tolist() for each in columns), strict=True):
        if rows:
            yield Range(files[number], survey.heads[number], start, stop, stop - start, line, rows, goes_on, is_last)


def load_ranges(reader: Reader, ranges: Sequence[Range]) -> KeptOnWorker:
    """A task. It holds one `Piece`; its summary is a file that does not match the survey, if there is one."""
    starts = list(itertools.accumulate((each.size for each in ranges), initial=0))
    data = native.allocate(starts[-1] + native.PADDING)
    parts = [data[start:stop] for start, stop in itertools.pairwise(starts)]
    plain, whole = [], {}
    for n, (each, out) in enumerate(zip(ranges, parts, strict=True)):
        if not reader.is_sequential(each.head):
            plain.append((each.file, each.start, out))
        elif not each.goes_on and not each.file.store.is_local:
            whole[n] = np.empty(each.file.size, np.uint8)
    storage.read_ranges(plain + [(ranges[n].file, 0, out) for n, out in whole.items()])
    if len(plain) == len(ranges) and (piece := _framed_at_once(reader, ranges, data, starts)) is not None:
        return KeptOnWorker(piece)
    pieces = []
    for n, (each, part) in enumerate(zip(ranges, parts, strict=True)):
        fault = None
        if reader.is_sequential(each.head):
            stored = whole.pop(n).tobytes() if n in whole else b""
            content = reader.reopen(each.file, each.head, each.start, stored, each.point)
            # A stream that has been damaged since the survey may show that only in the checksum at its end.
            if content.read_into(each.start, part) < len(part) or (each.ends_file and content.size != each.stop):
                return KeptOnWorker(None, each.file)
            fault = content.fault if each.stop == content.size else None
            reader.park(each.file, content)
        frames = reader.format.frame(part, 0, len(part), True, each.head)
        if len(frames.spans) != each.rows:
            return KeptOnWorker(None, each.file)
        damage = frames.damage | ({each.rows - 1: fault} if fault else {})
        pieces.append(
            Piece(part, frames.spans, damage, [Origin(0, 0, each.file.url, each.start, each.line, each.head)])
        )
    return KeptOnWorker(Piece.join(data, pieces, starts))


def _framed_at_once(
    reader: Reader, ranges: Sequence[Range], data: NDArray[np.uint8], starts: list[int]
) -> Piece | None:
    """Frames all ranges in one call, which saves the Python for each. None where one must be looked at by itself."""
    if reader.format.has_lines:
        return None  # A file's last line may lack its line break, and would then run into the next range.
    frames = reader.format.frame(data[: starts[-1]], 0, starts[-1], True, ranges[0].head)
    origins = None if frames.damage else origins_of(ranges, frames.spans)
    return None if origins is None else Piece(data, frames.spans, {}, origins)


def origins_of(ranges: Sequence[Range], spans: NDArray[np.uint32]) -> list[Origin] | None:
    """For ranges that were framed end to end. None if they do not hold the rows that the survey counted."""
    firsts = list(itertools.accumulate([each.rows for each in ranges], initial=0))
    starts = list(itertools.accumulate([each.size for each in ranges[:-1]], initial=0))
    if len(spans) != firsts.pop() or [spans.item(row, 0) for row in firsts] != starts:
        return None
    places = zip(firsts, starts, ranges, strict=True)
    return [Origin(row, at, r.file.url, r.start, r.line, r.head) for row, at, r in places]


def changed_after_survey(file: storage.File) -> StorageError:
    return StorageError(
        f"{printable(file.url)} changed after it was surveyed, though its size and time did not: read it again"
    )
