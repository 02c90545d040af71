"""What a lazy survey has found so far.

A block that is read out of order begins in mid-record, so its first record is *guessed*: it is the first place that
holds a length and that length's checksum. A guess is *confirmed* when the records before it end just there. A file
that gives any cause for doubt is surveyed from its start instead, which makes all of its blocks *exact*.
"""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import advice, storage
from ingest.errors import DataError, StorageError, UsageError, printable
from ingest.formats.rows import Head
from ingest.plan.blocks import Blocks
from ingest.sources.extents import Tally
from ingest.sources.index import Index
from ingest.sources.survey import Survey

_VERSION = 1
_UNKNOWN, _GUESSED, _EXACT, _EXACT_IN_DAMAGED_FILE = range(4)
# Saving rewrites the whole entry, so a large one is saved only when it has grown by a share.
_MOST_BLOCKS_ALWAYS_SAVED, _SAVES_PER_DOUBLING = 1 << 15, 64

_changing = threading.Lock()
"""Several passes may read one source at once. It is not an attribute, since streams are pickled."""


def lazy_refused(reason: str) -> str:
    way_out = ". Run `ingest index SRC` once beforehand, with the stream's index, or leave that argument out"
    return advice.argument(survey="lazy") + f" {reason}{way_out}"


def compression_refused(file: storage.File) -> UsageError:
    return UsageError(lazy_refused(f"serves only plain TFRecord files, and {printable(file.url)} is compressed"))


class Guesses:
    """For each block of plain TFRecord files: its rows, and the offsets at which they begin and end."""

    def __init__(self, files: Sequence[storage.File], index: Index) -> None:
        self.files, self.block_bytes = files, index.block_bytes
        self._file_bytes = np.array([file.size for file in files], np.int64)
        self.blocks = Blocks.of_byte_ranges(
            self.block_bytes, self._file_bytes, np.empty(0, np.uint32), np.zeros(len(files), bool)
        )
        """Their sizes, which are all that the order of blocks depends on. Their rows are in `rows`."""
        self._table = np.zeros((4, len(self.blocks.sizes)), np.int64)
        self._entry = index.entry("partial", files, _VERSION)
        if (data := self._entry.read()) is not None:
            saved = np.frombuffer(data, "<i8").reshape(5, -1)
            self._table[:, saved[0]] = saved[1:]
        self._saved_blocks = int(np.count_nonzero(self._state))

    @property
    def _state(self) -> NDArray[np.int64]:
        return self._table[0]

    @property
    def rows(self) -> NDArray[np.int64]:
        return self._table[1]

    @property
    def starts(self) -> NDArray[np.int64]:
        """Where each block's first record begins in its file. It means nothing for a block without rows."""
        return self._table[2]

    @property
    def _ends(self) -> NDArray[np.int64]:
        return self._table[3]

    def are_known(self, numbers: NDArray[np.int64]) -> NDArray[np.bool_]:
        with _changing:
            return self._state[numbers] != _UNKNOWN

    def is_exact(self, file: int) -> bool:
        return bool(self._state[self.blocks.first_of_file[file]] >= _EXACT)

    @property
    def is_complete(self) -> bool:
        """Whether every block is known, and so confirmed."""
        with _changing:
            return bool(self._state.all())

    @property
    def usual_record_bytes(self) -> float:
        return float(np.count_nonzero(self._state) * self.block_bytes / max(self.rows.sum(), 1))

    def add(self, found: Sequence[tuple[int, Tally]]) -> list[int]:
        """Take in the tallies that begin at these blocks, all or none. Returns the files that are in doubt, if none."""
        if not found:
            return []
        numbers = np.concatenate([np.arange(first, first + len(tally.rows)) for first, tally in found])
        table = np.concatenate([_table_of(tally) for _, tally in found], axis=1)
        damaged = np.array([first for first, tally in found if tally.is_damaged], np.int64)
        with _changing:
            is_new = self._state[numbers] == _UNKNOWN
            differing = numbers[~is_new & _differ(self._table[:, numbers], table)]
            self._table[:, numbers[is_new]] = table[:, is_new]
            # A chain of records inside another record soon runs into what looks like damage.
            doubted = [differing, damaged[self._state[damaged] < _EXACT], self._conflicts(numbers[is_new])]
            if files := np.unique(self.blocks.files_of(np.concatenate(doubted))).tolist():
                self._table[:, numbers[is_new]] = 0
        return list(files)

    def correct(self, number: int, survey: Survey) -> None:
        """Take in a file's survey. If it shows that a guess which is in use was wrong, that is an error."""
        file, own = self.files[number], slice(*self.blocks.first_of_file[number : number + 2])
        state = np.full(len(survey.rows), _EXACT_IN_DAMAGED_FILE if survey.is_damaged else _EXACT)
        table = np.array([state, survey.rows, survey.offsets, np.append(survey.offsets[1:], file.size)])
        with _changing:
            # The guess stays, and nothing of this survey is kept: a run that resumes must meet the same error.
            for block in np.flatnonzero((self._state[own] != _UNKNOWN) & _differ(self._table[:, own], table)):
                raise DataError(_WRONG_GUESS, file=file.url, offset=int(block) * self.block_bytes)
            self._table[:, own] = table

    def changed(self, file: int) -> StorageError:
        self._entry.remove()
        return StorageError(
            f"{printable(self.files[file].url)} changed after it was read, though its size and time did not. What the "
            "index knew of it is dropped: build the stream anew"
        )

    def save(self) -> None:
        """Keep the guesses in the index, so that a resume need not read again what came before it."""
        with _changing:
            known = np.flatnonzero(self._state)
            step = len(known) // _SAVES_PER_DOUBLING if len(known) > _MOST_BLOCKS_ALWAYS_SAVED else 0
            if not self._saved_blocks + step < len(known) < len(self._state):
                return
            self._saved_blocks, saved = len(known), np.vstack([known, self._table[:, known]])
        self._entry.write(saved.astype("<i8").tobytes())

    def forget_saved(self) -> None:
        self._entry.remove()

    def survey_of(self, files: range) -> Survey:
        """Of the files with these numbers, once the guesses are complete."""
        own, count = slice(*self.blocks.first_of_file[[files.start, files.stop]]), len(files)
        sizes, rows = self._file_bytes[files.start : files.stop], self.rows[own]
        offsets = np.where(rows > 0, self.starts[own], self._ends[own][_latest_with_rows(rows)])
        is_damaged = bool((self._state[own] == _EXACT_IN_DAMAGED_FILE).any())
        arrays = sizes, offsets, np.empty(0, np.int64), rows.astype(np.uint32), np.zeros(count, bool)
        return Survey(self.block_bytes, *arrays, [Head()] * count, is_damaged)

    def _conflicts(self, new: NDArray[np.int64]) -> NDArray[np.int64]:
        """The blocks that do not go on where the records before them end: among the neighbours of the new blocks or,
        once all are known, anywhere."""
        if self._state.all():
            later = np.flatnonzero(self._follows)
            earlier = _latest_with_rows(self.rows)[later - 1]
        else:
            later = np.concatenate([new, new[new + 1 < len(self._state)] + 1])
            later = later[self._follows[later] & (self._state[later] != _UNKNOWN) & (self.rows[later - 1] > 0)]
            earlier = later - 1
        within = later - self.blocks.first_of_file[self.blocks.files_of(later)]
        end, stop = self._ends[earlier], within * self.block_bytes + self.blocks.sizes[later]
        return later[np.where(self.rows[later] > 0, self.starts[later] != end, end < stop)]

    @functools.cached_property
    def _follows(self) -> NDArray[np.bool_]:
        """For each block, whether it is not the first of its file."""
        follows = np.ones(len(self._state) + 1, bool)
        follows[self.blocks.first_of_file] = False
        return follows[:-1]


_WRONG_GUESS = (
    advice.argument(survey="lazy")
    + " guessed wrongly where this block's records begin, because one record holds other TFRecord data or the file is "
    "damaged here. This pass may have given false rows, and the states saved in it are not exact. Run "
    "`ingest index SRC`, with the stream's index, and begin the epoch again"
)


def _table_of(tally: Tally) -> NDArray[np.int64]:
    table = np.zeros((4, len(tally.rows)), np.int64)
    table[0], table[1] = _GUESSED, tally.rows
    if tally.offsets is not None:
        table[2], table[3] = tally.offsets[:-1], tally.offsets[1:]
    return table


def _differ(one: NDArray[np.int64], other: NDArray[np.int64]) -> NDArray[np.bool_]:
    return (one[1] != other[1]) | ((one[1] > 0) & (one[2:] != other[2:]).any(axis=0))


def _latest_with_rows(rows: NDArray[Any]) -> NDArray[np.int64]:
    """For each block, the last one up to it that has rows. That is in the same file, since a first block has one."""
    return np.maximum.accumulate(np.where(rows > 0, np.arange(len(rows)), 0))
