"""Loading blocks whose bounds the survey gives."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ingest import native, storage
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.rows import Head, Origin, Piece
from ingest.sources.reader import Reader
from ingest.sources.survey import Survey

_MOST_RANGES_IN_LOAD = 256
_LONGEST_INFLATED_RANGE = 1 << 30  # With a record of 2 GiB at its end, spans still fit 32 bits.


@dataclass(frozen=True, slots=True)
class Range:
    """Whole rows of one file."""

    file: storage.File
    head: Head
    start: int
    stop: int
    line: int
    rows: int
    goes_on: bool
    """Whether it is part of a sequential file, whose inflater is worth keeping."""

    @property
    def size(self) -> int:
        return self.stop - self.start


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
    for first, stop in itertools.pairwise([*np.flatnonzero(is_first).tolist(), len(blocks)]):
        number, block, end = int(numbers[first]), int(blocks[first]), int(blocks[stop - 1]) + 1
        ends_file = end == known.first_of_file[number + 1]
        if rows := int(known.rows[block:end].sum()):
            yield Range(
                files[number],
                survey.heads[number],
                int(survey.offsets[block]),
                int(survey.file_bytes[number] if ends_file else survey.offsets[end]),
                int(survey.lines[block]) if len(survey.lines) else 0,
                rows,
                bool(known.is_sequential[number] and (within[first] or not ends_file)),
            )


def load_ranges(reader: Reader, ranges: Sequence[Range]) -> KeptOnWorker:
    """A task. It holds one `Piece`; its summary is a file that does not match the survey, if there is one."""
    starts = list(itertools.accumulate((each.size for each in ranges), initial=0))
    data = native.allocate(starts[-1] + native.PADDING)
    parts = [data[start:stop] for start, stop in itertools.pairwise(starts)]
    whole = {
        n: np.empty(each.file.size, np.uint8)
        for n, each in enumerate(ranges)
        if reader.is_sequential(each.head) and not each.goes_on and not each.file.store.is_local
    }
    plain = [
        (each.file, each.start, out)
        for each, out in zip(ranges, parts, strict=True)
        if not reader.is_sequential(each.head)
    ]
    storage.read_ranges(plain + [(ranges[n].file, 0, out) for n, out in whole.items()])
    pieces = []
    for n, (each, part) in enumerate(zip(ranges, parts, strict=True)):
        fault = None
        if reader.is_sequential(each.head):
            content = reader.reopen(each.file, each.head, each.start, whole.pop(n).tobytes() if n in whole else b"")
            if content.read_into(each.start, part) < len(part):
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
