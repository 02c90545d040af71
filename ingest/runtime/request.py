"""What a node asks of the runtime: which rows of a source, in which order, through which functions."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ingest.plan.order import Shuffle
from ingest.plan.positions import Wanted
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.source import Names, Source
from ingest.transforms.conditions import Condition
from ingest.transforms.steps import Step

Epoch = tuple[int, ...]
"""The epoch, and then the pass of each `repeat` above a node."""


@dataclass(frozen=True)
class RowFilter:
    conditions: tuple[Condition, ...]
    names: Names
    """The columns that they test."""
    counts: NDArray[np.int64] | None = field(compare=False)
    """The rows that pass in each block. Reading in file order from the start can do without them."""


@dataclass(frozen=True)
class Order:
    """One epoch's order of a source's rows. Requests with equal orders need the same windows."""

    source: Source
    names: Names
    rows: range
    """The rows, counted in file order, that are shuffled."""
    shuffle: Shuffle | None
    epoch: Epoch
    key: int
    row_filter: RowFilter | None = None
    """If there is one, only the rows that pass it have positions."""


@dataclass(frozen=True)
class Request:
    order: Order
    wanted: Wanted
    """The positions to deliver."""
    span: range
    """The positions that any rank or resumed run may want. A chunk for `map_batches` never reaches beyond them."""
    steps: tuple[tuple[Step, int], ...]
    """Each with the key that seeds its `rng`."""
    workers: Workers
    policy: ErrorPolicy
