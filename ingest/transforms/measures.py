"""What the counted steps count in each row."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.elements.arrays import Numbers
from ingest.elements.tokens import Tokens
from ingest.schema.views import taken
from ingest.transforms.conditions import Condition, all_hold
from ingest.transforms.steps import Outcome, Step


@dataclass(frozen=True)
class Measure(Step):
    """Replaces each row with some whole numbers."""

    conditions: tuple[Condition, ...]
    """A row that fails one of them counts for nothing."""

    name = "counting"
    quantities = 1
    of_bad_row = 0

    @property
    def key(self) -> list[str]:
        """What its counts depend on, besides the rows."""
        return [type(self).__name__, *(each.digest for each in self.conditions)]

    @abstractmethod
    def of(self, rows: pa.RecordBatch) -> list[NDArray[Any]]: ...

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        return Outcome(self.on_batch(rows, key))

    def on_batch(self, rows: pa.RecordBatch, key: int) -> pa.RecordBatch:
        return pa.record_batch(self.of(rows), names=[""] * self.quantities)


class PassingRows(Measure):
    of_bad_row = 1  # It keeps its position, as it does with no filter.

    def of(self, rows: pa.RecordBatch) -> list[NDArray[Any]]:
        return [all_hold(self.conditions, rows)]


@dataclass(frozen=True)
class TokensAndRows(Measure):
    """A row's tokens, and whether it has any. Together they give the tokens with or without a separator."""

    names: tuple[str, ...] | None

    quantities = 2

    @property
    def key(self) -> list[str]:
        return [*super().key, *(self.names or ())]

    def of(self, rows: pa.RecordBatch) -> list[NDArray[Any]]:
        passed = all_hold(self.conditions, rows) if self.conditions else np.ones(rows.num_rows, bool)
        rows, tokens = rows.select(self.names or rows.schema.names), np.zeros(rows.num_rows, np.int64)
        tokens[passed] = Tokens.of(
            rows if passed.all() else taken(rows, np.flatnonzero(passed)), must_agree=True
        ).sizes[:, 0]
        return [tokens, tokens > 0]
