"""Reading files by ranges of their bytes, which needs no survey. Conversion and the commands read every format so."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.abandonment import is_abandoned
from ingest.engine.protocol import KeptOnWorker
from ingest.formats.rows import Head, Rows
from ingest.plan.positions import ENDLESS


@dataclass(frozen=True)
class Extent:
    """The records that start in a range of whole blocks."""

    file: storage.File
    start: int = 0
    stop: int = ENDLESS
    head: Head | None = None
    first: int | None = None
    """Where framing stands at `start`. Past a file's beginning, None means that it must be guessed."""
    line: int = 0
    """The line at `first`. Lines after a guess count from 0."""
    stored: bytes = field(default=b"", compare=False, repr=False)
    """The whole file, if an earlier load has fetched it and then had no room for its rows."""

    @property
    def is_guess(self) -> bool:
        return self.start > 0 and self.first is None


@dataclass(frozen=True)
class Tally:
    """What was found in the blocks from `start` to `stop`."""

    file: storage.File
    head: Head
    start: int
    stop: int
    is_last: bool
    """Whether the content ends at `stop`."""
    rows: NDArray[np.int64]
    offsets: NDArray[np.int64] | None
    """Where each block's rows begin, and then where framing goes on. None where a guess found no row."""
    lines: NDArray[np.int64]
    """The line at each of `offsets`."""
    is_damaged: bool
    block_bytes: int
    seek_points: bytes = b""
    """Those of a large gzip file, encoded, in the last tally that a survey makes of it."""

    @property
    def block_sizes(self) -> NDArray[np.int64]:
        return np.minimum(self.stop - np.arange(self.start, self.stop, self.block_bytes), self.block_bytes)


@dataclass(frozen=True)
class Report:
    tallies: list[Tally]
    rest: list[Extent]
    """What is left of the task's extents."""
    value: Any = None
    is_kept: bool = False
    """Whether a sweep left its pieces on the worker."""


class ExtentReader(ABC):
    """All that a task must know to load extents of a data set's files."""

    block_bytes: int

    @property
    @abstractmethod
    def piece_bytes(self) -> int:
        """How much is worth one load."""

    @abstractmethod
    def head(self, file: storage.File) -> Head: ...

    @abstractmethod
    def load(self, extents: Sequence[Extent], budget: int) -> KeptOnWorker:
        """Load about `budget` bytes from the start of `extents`: a piece, and a `Report` for the driver."""

    @abstractmethod
    def rows(self, pieces: Sequence[Any], picks: NDArray[np.int64] | None = None) -> Rows:
        """Rows of loaded pieces, for a decoder. `picks` count through all pieces, and None means every row."""

    @abstractmethod
    def on_demand(self, block_bytes: int) -> "ExtentReader":
        """A reader for a look at a few rows, which fetches as little as it can."""

    def is_sequential(self, head: Head) -> bool:
        """Whether a file can only be read from its start."""
        return False

    def for_new_pass(self) -> Self:
        return self

    def end_pass(self) -> None:  # noqa: B027
        """Drop what this process kept for the pass's next loads."""


def read_head(reader: ExtentReader, file: storage.File) -> Head:
    return reader.head(file)


def each_piece(reader: ExtentReader, extents: Sequence[Extent]) -> Iterator[tuple[Rows, list[Tally]]]:
    """All of `extents`, a piece at a time."""
    while extents and not is_abandoned():
        loaded = reader.load(extents, reader.piece_bytes)
        extents = loaded.summary.rest
        yield reader.rows([loaded.value]), loaded.summary.tallies


def sweep(reader: ExtentReader, extents: Sequence[Extent], budget: int, fold: Callable[..., Any] | None) -> Report:
    """Go through all of `extents`, and keep only `fold(value so far or None, rows)`."""
    tallies, value = [], None
    for rows, found in each_piece(reader, extents):
        tallies += found
        value = None if fold is None else fold(value, rows)
    return Report(tallies, [], value)
