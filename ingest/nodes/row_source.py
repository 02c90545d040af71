"""What a leaf needs of a source whose rows can be picked by position."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from ingest.bad_row import BadRow
from ingest.engine.pipeline import Pause
from ingest.nodes.node import Run, Source
from ingest.plan.order import Shuffle
from ingest.plan.positions import Positions, Wanted
from ingest.schema.schema import Schema
from ingest.sources.error_policy import ErrorPolicy

TASK_BYTES = 8 << 20

RowReader = Callable[..., tuple[pa.RecordBatch, dict[int, BadRow]]]
"""Runs on a worker, from a window's `inputs` to the good rows and the faults of the others, in order."""


@dataclass(frozen=True)
class Window:
    """A run of positions whose rows are ready to be read."""

    positions: range
    row_bytes: float
    about: str
    inputs: Callable[[Positions], tuple[Any, ...]]
    """The reader's arguments for some rows, numbered from the window's start."""
    sections: Callable[[], Iterable[tuple[int, float]]]
    """The rows, and bytes per row, of its parts, which depend on the data alone and not on how it was loaded."""
    advance: Callable[[float], None] = lambda _: None
    """To be told what part of the window has been delivered."""
    columns: int = 1


class RowSource(Source, Protocol):
    @property
    def policy(self) -> ErrorPolicy: ...

    @property
    def knows_size(self) -> bool:
        """Whether `size` is free."""

    def describe(self) -> str: ...

    def size(self, run: Run) -> int: ...

    def row_bytes(self, run: Run) -> float: ...

    def schema(self, run: Run) -> Schema | None: ...

    def selecting(self, names: tuple[str, ...]) -> "RowSource | None":
        """The source with only these columns, if that saves it work."""

    def reader(self, run: Run) -> RowReader: ...

    def windows(
        self, run: Run, rows: range, shuffle: Shuffle | None, key: int, wanted: Wanted
    ) -> Iterator[Window | Pause]:
        """In order, at least those that hold wanted positions. A shuffle is of `rows` only, by the epoch's `key`."""
