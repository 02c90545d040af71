"""Loading blocks of plain TFRecord files in any order before they are surveyed. See guesses.py."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.engine.protocol import KeptOnWorker
from ingest.errors import UsageError
from ingest.formats.base import FramedFormat
from ingest.formats.content import sniff
from ingest.formats.rows import Head, Piece, Pieces
from ingest.formats.tfrecord.framing import TFRecord
from ingest.sources.extents import Extent, Tally, sweep
from ingest.sources.guesses import Guesses, compression_refused, lazy_refused
from ingest.sources.reader import Reader, joined, load_extent
from ingest.sources.source import Load
from ingest.sources.survey import Survey

NEEDS_ALL_COUNTS = lazy_refused(
    "cannot serve this stream, which must know how many rows there are before it reads them. On one rank it serves "
    "shuffle(), and on several shuffle().repeat().shard(strided=True). Any take or skip must come after the shuffle, "
    "and a pack after the shard"
)

_FILES_SNIFFED = 64
_MOST_EXTENTS_IN_LOAD = 256
_SMALLEST_PIECE = 256 << 10


def check_can_be_lazy(format: FramedFormat, files: Sequence[storage.File]) -> None:
    """It looks at only some files, so that starting takes no longer with many. Any other is refused when it is read."""
    if not isinstance(format, TFRecord):
        raise UsageError(lazy_refused(f"serves only plain TFRecord files, and these are {format.name}"))
    files = [file for file in files if file.size]
    # Of files that are named differently, one may well be stored differently.
    one_of_each_ending = {"".join(filter(str.isalpha, file.name.rpartition(".")[2]))[-4:]: file for file in files}
    spread = files[:: max(-(-len(files) // _FILES_SNIFFED), 1)]
    some = list(dict.fromkeys([*spread, *itertools.islice(one_of_each_ending.values(), _FILES_SNIFFED)]))
    for file, (_, compression) in zip(some, storage.concurrently(sniff, some), strict=True):
        if compression is not None:
            raise compression_refused(file)


@dataclass(frozen=True)
class LazyLoader:
    reader: Reader
    guesses: Guesses
    finish: Callable[[], None]
    """Makes the guesses, once they are complete, the source's survey."""

    def loads(self, numbers: NDArray[np.int64], merged: int) -> Iterator[tuple[Load, list[int]]]:
        """Loads of these ascending blocks, each with the first block of each tally that it will report."""
        block, record = self.reader.block_bytes, self.guesses.usual_record_bytes
        # Reading a record or two more saves a second request. That does not pay for records the size of a block.
        margin = max(int(2 * record) if 8 * record <= block else 0, block // 256, 16)
        extents: list[Extent] = []
        firsts, size = [], 0
        for first, extent in self._extents(numbers):
            extents.append(extent)
            firsts.append(first)
            size += extent.stop - extent.start
            # Remote loads hide latency by their number.
            room = self.reader.piece_bytes * (merged if extent.file.store.is_local else 1)
            if size >= room or len(extents) == _MOST_EXTENTS_IN_LOAD:
                yield self._load(extents, size, margin), firsts
                extents, firsts, size = [], [], 0
        if extents:
            yield self._load(extents, size, margin), firsts

    def survey_task(self, number: int) -> Load:
        file = self.guesses.files[number]
        return Load(functools.partial(_survey, self.reader, file), 0, [file.url], not file.store.is_local)

    def _load(self, extents: list[Extent], size: int, margin: int) -> Load:
        task = functools.partial(_load_extents, self.reader, extents, margin)
        return Load(task, size, [each.file.url for each in extents], not extents[0].file.store.is_local)

    def _extents(self, numbers: NDArray[np.int64]) -> Iterator[tuple[int, Extent]]:
        """Runs of neighbouring blocks that are all known or all not, each with its first block."""
        guesses, block = self.guesses, self.reader.block_bytes
        known = guesses.are_known(numbers)
        is_needed = ~known | (guesses.rows[numbers] > 0)
        numbers, known = numbers[is_needed], known[is_needed]
        files = guesses.blocks.files_of(numbers)
        within = numbers - guesses.blocks.first_of_file[files]
        begins_run = (np.diff(numbers, prepend=-2) != 1) | (within % self.reader.blocks_per_piece == 0)
        begins_run[1:] |= known[1:] != known[:-1]
        for at, end in itertools.pairwise([*np.flatnonzero(begins_run).tolist(), len(numbers)]):
            file, number, start = guesses.files[files[at]], int(numbers[at]), int(within[at]) * block
            first = int(guesses.starts[number]) if known[at] else None
            yield number, Extent(file, start, min(start + (end - at) * block, file.size), Head(), first)


def _load_extents(reader: Reader, extents: Sequence[Extent], margin: int) -> KeptOnWorker:
    """A task. It keeps the pieces, and reports a tally for each extent."""

    def load(extent: Extent) -> tuple[Piece, Tally]:
        # A guess begins a little early, so that damage to the block's own first header is noticed.
        return load_extent(
            reader, extent, extent.stop - extent.start, b"", margin, min(margin, reader.block_bytes // 16)
        )

    loaded = list(map(load, extents)) if extents[0].file.store.is_local else storage.concurrently(load, extents)
    pieces = [piece for piece, _ in loaded if len(piece.spans)]
    # Each piece costs a little in every decode task, which for small files is more than a copy costs.
    if sum(len(piece.data) for piece in pieces) < _SMALLEST_PIECE * (len(pieces) - 1):
        pieces = [joined(pieces)]
    return KeptOnWorker(Pieces(pieces), [tally for _, tally in loaded])


def _survey(reader: Reader, file: storage.File) -> KeptOnWorker:
    reader = reader.for_new_pass()
    if reader.is_sequential(reader.head(file)):
        raise compression_refused(file)
    return KeptOnWorker(None, Survey.of_file(reader, sweep(reader, [Extent(file)], 0, None).tallies))
