"""What streams, conversion and inspection need of a source of rows.

A source is a list of *blocks*, each a run of rows. *Loading* brings some blocks into a worker's memory, as one *piece*.
*Decoding* picks rows out of pieces, in any order, and makes a record batch of them. What a block is, and what a piece
holds, is the source's own business.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.engine.protocol import Engine, EngineFactory, KeptOnWorker
from ingest.plan.blocks import Blocks
from ingest.plan.order import WindowPlan, window_in_file_order
from ingest.schema.schema import Schema

if TYPE_CHECKING:
    from ingest.sources.kept import KeptRows
    from ingest.sources.scan import Scan

Names = tuple[str, ...] | None
"""The columns to read, or None for all of them."""

Seeds = tuple[int, NDArray[np.int64]]
"""What random draws depend on: the epoch's key, and each row's position in the epoch."""


@dataclass(frozen=True)
class Load:
    """The task that loads one piece."""

    task: functools.partial[KeptOnWorker]
    size: int
    """About how many bytes the piece takes."""
    urls: Sequence[str]
    is_remote: bool = False
    sequence: Hashable = None
    """Loads that share one run in order and on one worker, as the parts of a compressed file must."""


class Loader(ABC):
    """Plans the loads of one pass over a source."""

    piece_bytes: int
    """The size of a piece that is worth a task."""

    @abstractmethod
    def loads(self, blocks: NDArray[np.int64], merged: int, is_shuffled: bool = False) -> Iterable[Load]:
        """Loads of about `merged * piece_bytes`, whose pieces hold the rows of these ascending blocks in order.

        `is_shuffled` says that rows will be picked from all over the pieces, which may then lay them out to suit that.
        """

    def window_in_file_order(self, blocks: Blocks, position: int, most_bytes: int) -> WindowPlan:
        """The blocks to load together from `position` on. No task should hold much more than `most_bytes`."""
        return window_in_file_order(blocks, position, min(self.piece_bytes, most_bytes))

    def check(self, summary: Any) -> None:  # noqa: B027
        """Look at what a finished load told the driver, and raise if its piece must not be used."""

    def scan(self, engine: Engine) -> "Scan":
        """Load all blocks in order, before they are known. Only a source without `known_blocks` needs it."""
        raise NotImplementedError

    def close(self) -> None:  # noqa: B027
        """Free what the loads kept for one another."""


class RowDecoder(Protocol):
    """It is pickled, and runs on many workers at once."""

    @property
    def columns(self) -> int: ...

    @property
    def default_bytes(self) -> float:
        """What defaults may add to a row, beyond `row_bytes`."""

    @property
    def is_size_uncertain(self) -> bool:
        """Whether rows may be far larger than `row_bytes` says, as images of unknown size can."""

    @property
    def needs_seeds(self) -> bool: ...

    def row_bytes(self, loaded_bytes: float) -> float:
        """About how much memory a row takes, from its share of its block's size.

        The chunks that `map_batches` sees follow from this number, so for a given schema it may never change.
        """

    def __call__(
        self, pieces: Sequence[Any], picks: NDArray[np.int64], seeds: Seeds | None
    ) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        """The good rows among `picks`, which count through the rows of all pieces, and the bad ones by their index."""


class Source(ABC):
    can_select = True
    """Whether it can leave columns out. Otherwise `names` is always None, and `select` follows as a step."""

    is_size_free = False
    """Whether its rows can be counted without reading them, so that `len` works even in file order."""

    is_first_look = False
    """Whether this process has had to find both its schema and its blocks."""

    is_lazy = False
    """Whether the user has asked that no pass wait for a survey."""

    known_schema: Schema | None
    """Its schema, if that is known without reading."""

    @property
    @abstractmethod
    def known_blocks(self) -> Blocks | None:
        """Its blocks, if they are known without reading."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def identity(self) -> tuple[list[str], list[int], dict[str, Any]]:
        """The names and sizes of its files, and the options that decide where rows start, for a state's fingerprint."""

    @abstractmethod
    def schema(self, engine: EngineFactory) -> Schema | None:
        """None where its columns have types that no feature describes."""

    @abstractmethod
    def blocks(self, engine: EngineFactory, begin: float | None = None) -> Blocks:
        """It surveys the files if it must. Processes share that work by each giving another `begin`, from 0 to 1."""

    def survey_and_keep(self, engine: EngineFactory, begin: float | None, most_bytes: int) -> "KeptRows | None":
        """If the files must be surveyed, do so now, and leave their rows on the workers if they fit `most_bytes`."""
        return None

    def awaits_survey(self) -> bool:
        """Whether it is lazy, and its blocks are not known yet."""
        return False

    def rows_found(self) -> int:
        """How many rows the lazy survey has come across so far."""
        raise NotImplementedError

    def first_row_bytes(self) -> float:
        """Of a lazy source, the mean size of its first rows."""
        raise NotImplementedError

    def is_damaged(self, engine: EngineFactory) -> bool:
        """Whether its blocks count damaged records among their rows."""
        return False

    def counts_key(self, engine: EngineFactory, names: Names) -> Any:
        """JSON data for all that decides the values of these columns, besides the files."""
        return None

    def read_counts(self, files: range, key: Any) -> NDArray[np.int64] | None:
        """What `write_counts` has kept for the files of these numbers."""
        return None

    def write_counts(self, files: range, key: Any, counts: NDArray[np.int64]) -> None:  # noqa: B027
        """Keep what a counted step has found, for later runs. A source with no index keeps nothing."""

    @abstractmethod
    def loader(self, engine: EngineFactory, names: Names, tested: Names = None) -> Loader:
        """Its pieces serve the row decoder of `names` and, if a filter has `tested` columns, that of those too."""

    @abstractmethod
    def row_decoder(self, engine: EngineFactory, names: Names) -> RowDecoder: ...
