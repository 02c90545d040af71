"""Leaving large records in their files until they are decoded, so that each byte is copied once and not twice.

It is done only for local files that the system has in its page cache, which then serves as the shuffle window. Reading
rows in shuffled order from a disk or over a network would be far slower than loading whole blocks.
"""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import native, storage
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.rows import Head, Piece
from ingest.formats.tfrecord.framing import TFRecord
from ingest.native import tfrecord as kernel
from ingest.sources.reader import Reader
from ingest.sources.surveyed import Range, changed_after_survey, load_ranges, origins_of

# Each row costs a few system calls, which outweigh the copy of a smaller row.
_SMALLEST_ROW = 24 << 10
_NO_BYTES = np.empty(0, np.uint8)


@dataclass(frozen=True, kw_only=True)
class UnreadPiece(Piece):
    """Its `data` is empty. The kernel reads each row as it is needed, or raises `native.Unreadable`."""

    reader: Reader = field(repr=False)
    ranges: Sequence[Range]

    @property
    def size(self) -> int:
        return sum(each.size for each in self.ranges)

    @functools.cached_property
    def for_kernel(self) -> native.Piece:
        return kernel.piece_in_files(_for_kernel(self.ranges), self.spans)

    @functools.cached_property
    def loaded(self) -> Piece:
        """The same rows, loaded in the ordinary way. That reports a changed file, and finds damaged records."""
        outcome = load_ranges(self.reader, self.ranges)
        if outcome.summary is not None:
            raise changed_after_survey(outcome.summary)
        return outcome.value

    def part(self, rows: NDArray[np.int64]) -> Piece:
        """The rows are read here, since only this machine is known to have them in its cache."""
        try:
            return super().part(rows)
        except native.Unreadable:
            return self.loaded.part(rows)

    def __reduce__(self) -> tuple[Any, ...]:
        rebuild = functools.partial(UnreadPiece, reader=self.reader, ranges=self.ranges)
        return rebuild, (self.data, self.spans, self.damage, self.origins)


def may_stay_unread(reader: Reader, ranges: Sequence[Range]) -> bool:
    return (
        isinstance(reader.format, TFRecord)
        and all(each.file.store.is_local and not reader.is_sequential(each.head) for each in ranges)
        and sum(each.size for each in ranges) >= _SMALLEST_ROW * sum(each.rows for each in ranges)
    )


def starts_with_unread_row(reader: Reader, file: storage.File) -> bool:
    """Whether a load would leave the file's first record unread, now that it has been looked at."""
    if not isinstance(reader.format, TFRecord) or not file.store.is_local:
        return False
    size = int.from_bytes(storage.read(file, 0, 8), "little") + sum(reader.format.margins)
    if not _SMALLEST_ROW <= size <= min(file.size, reader.format.limits.record_bytes):
        return False
    try:
        kernel.frame_in_files(_for_kernel([Range(file, Head(), 0, size, size, 0, 1, False)]), size)
    except native.Unreadable:
        return False
    return True


def frame_or_load(reader: Reader, ranges: Sequence[Range]) -> KeptOnWorker:
    """A task like `load_ranges`, which reads only the records' headers if all of them are in the page cache."""
    try:
        spans = kernel.frame_in_files(_for_kernel(ranges), reader.format.limits.record_bytes).reshape(-1, 2)
    except native.Unreadable:
        return load_ranges(reader, ranges)
    if (origins := origins_of(ranges, spans)) is None:
        return load_ranges(reader, ranges)
    return KeptOnWorker(UnreadPiece(_NO_BYTES, spans, {}, origins, reader=reader, ranges=ranges))


def loaded(pieces: Sequence[Piece]) -> list[Piece]:
    return [piece.loaded if isinstance(piece, UnreadPiece) else piece for piece in pieces]


def _for_kernel(ranges: Sequence[Range]) -> list[tuple[bytes, int, float, int, int]]:
    return [(os.fsencode(r.file.path), r.file.size, float(r.file.version), r.start, r.size) for r in ranges]
