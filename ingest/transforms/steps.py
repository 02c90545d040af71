"""The transforms. Each can work on many rows before `batch`, and on one whole batch after it."""

import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.abandonment import is_abandoned
from ingest.elements.arrays import Numbers
from ingest.elements.nesting import Nesting, as_element
from ingest.elements.time_zones import with_time_zones
from ingest.elements.to_arrow import RowBuilder, batch_of_columns, batch_of_element
from ingest.elements.to_numpy import batch_element, row_elements
from ingest.engine.future import closed_error
from ingest.errors import SchemaError
from ingest.plan.hashing import derive
from ingest.schema.schema import Schema, selected, some_names
from ingest.schema.views import taken
from ingest.transforms.conditions import Condition
from ingest.transforms.functions import Failure, Function


@dataclass(frozen=True)
class Outcome:
    """What became of some rows."""

    rows: pa.RecordBatch
    sources: Numbers | None = None
    """The input row of each, unless there is one for every input row."""
    failure: Failure | None = None
    failed_row: int = 0
    """With a failure, the input row at which the work stopped."""
    seconds: dict[str, float] = field(default_factory=dict)
    """The time that each step took, by its `stage`."""


class Step(ABC):
    """A transform. It is pickled, and runs on the workers."""

    drops_rows = False
    makes_values = False
    whole_chunks = False
    """Whether it must see the same chunks on any rank, at any batch size and after a resume."""
    task_rows = 1 << 30
    """The most rows to give one task."""

    @property
    @abstractmethod
    def name(self) -> str:
        """How it is shown in the chain."""

    def described(self, order_only: bool) -> str:
        """With `order_only`, what a state records of it. That is nothing unless it decides which rows there are."""
        return self.name if self.drops_rows or not order_only else ""

    @property
    def stage(self) -> str:
        """Its name in `stats.stages`."""
        return self.name

    @property
    def takes_rng(self) -> bool:
        return False

    def schema(self, before: Schema | None) -> Schema | None:
        """None where only running it would tell."""
        return None

    @abstractmethod
    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        """`key` and `positions` are for seeding."""

    @abstractmethod
    def on_batch(self, rows: pa.RecordBatch, key: int) -> pa.RecordBatch | None:
        """For one element after `batch`. None drops it."""


@dataclass(frozen=True)
class Map(Step):
    function: Function

    makes_values = True
    # A function may be slow, or turn a path into a picture, so tasks are small. On Ray, fewer rows would not pay.
    task_rows = 256

    @property
    def name(self) -> str:
        return f"map({self.function.name})"

    @property
    def takes_rng(self) -> bool:
        return self.function.takes_rng

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        made = RowBuilder()
        try:
            for element, row_key in self._keyed(rows, key, positions):
                made.add(self.function(element, row_key))
        except Exception as error:
            return Outcome(with_time_zones(made.finish(), rows.schema), np.arange(made.size), Failure(error), made.size)
        return Outcome(with_time_zones(made.finish(), rows.schema))

    def on_batch(self, rows: pa.RecordBatch, key: int) -> pa.RecordBatch | None:
        return with_time_zones(batch_of_element(self.function(batch_element(rows), key)), rows.schema)

    def _keyed(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Iterator[tuple[Any, int]]:
        takes_rng = self.takes_rng
        for element, position in zip(row_elements(rows), positions.tolist(), strict=True):
            if is_abandoned():
                raise closed_error()
            yield element, derive(key, position) if takes_rng else 0


@dataclass(frozen=True)
class MapBatches(Map):
    whole_chunks = True
    task_rows = 1 << 16

    @property
    def name(self) -> str:
        return f"map_batches({self.function.name})"

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        if not rows.num_rows:
            return Outcome(rows)
        try:
            columns = self.function(batch_element(rows), derive(key, int(positions[0])))
            made = batch_of_columns(as_element(columns), "the columns that map_batches returns")
            if made.num_rows != rows.num_rows:
                raise SchemaError(
                    f"{self.name} made {made.num_rows} rows of {rows.num_rows}, but each row keeps its position. "
                    "Use filter to leave rows out, or call it after batch"
                )
        except Exception as error:
            return Outcome(rows[:0], np.arange(0), Failure(error))
        return Outcome(with_time_zones(made, rows.schema))


@dataclass(frozen=True)
class Filter(Map):
    drops_rows = True
    makes_values = False
    task_rows = 1024

    @property
    def name(self) -> str:
        return "filter"

    @property
    def stage(self) -> str:
        return f"filter({self.function.name})"

    def schema(self, before: Schema | None) -> Schema | None:
        return before

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        verdicts: list[bool] = []
        failure = None
        try:
            for element, row_key in self._keyed(rows, key, positions):
                verdicts.append(self.function.holds(element, row_key))
        except Exception as error:
            failure = Failure(error)
        kept = np.flatnonzero(verdicts)
        return Outcome(rows if len(kept) == rows.num_rows else taken(rows, kept), kept, failure, len(verdicts))

    def on_batch(self, rows: pa.RecordBatch, key: int) -> pa.RecordBatch | None:
        return rows if self.function.holds(batch_element(rows), key) else None


class MaskFilter(Step):
    """A filter that judges many rows at once. After `batch` it leaves rows out of each batch."""

    drops_rows = True

    @abstractmethod
    def mask(self, rows: pa.RecordBatch, key: int) -> NDArray[np.bool_]: ...

    def schema(self, before: Schema | None) -> Schema | None:
        return before

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        try:
            kept = np.flatnonzero(self.mask(rows, derive(key, int(positions[0]))) if rows.num_rows else [])
        except Exception as error:
            return Outcome(rows[:0], np.arange(0), Failure(error))
        return Outcome(rows if len(kept) == rows.num_rows else taken(rows, kept), kept)

    def on_batch(self, rows: pa.RecordBatch, key: int) -> pa.RecordBatch | None:
        kept = np.flatnonzero(self.mask(rows, key))
        return taken(rows, kept) if len(kept) else None


@dataclass(frozen=True)
class FilterBatches(MaskFilter):
    function: Function

    whole_chunks = True
    task_rows = MapBatches.task_rows

    @property
    def name(self) -> str:
        return "filter_batches"

    @property
    def stage(self) -> str:
        return f"filter_batches({self.function.name})"

    @property
    def takes_rng(self) -> bool:
        return self.function.takes_rng

    def mask(self, rows: pa.RecordBatch, key: int) -> NDArray[np.bool_]:
        mask = np.asarray(np.ma.filled(self.function(batch_element(rows), key), False))
        if mask.dtype != bool or mask.shape != (rows.num_rows,):
            raise SchemaError(
                f"{self.stage} must return true or false for each of its {rows.num_rows} rows, not an array of "
                f"{mask.dtype} with shape {mask.shape}"
            )
        return mask


@dataclass(frozen=True)
class FilterExpression(MaskFilter):
    """`filter(expression)` where it cannot be counted ahead, as after a function."""

    condition: Condition

    @property
    def name(self) -> str:
        return f"filter({self.condition})"

    def described(self, order_only: bool) -> str:
        return f"filter({self.condition.digest}, uncounted)" if order_only else self.name

    def mask(self, rows: pa.RecordBatch, key: int) -> NDArray[np.bool_]:
        return self.condition.holds(rows)


@dataclass(frozen=True)
class Select(Step):
    names: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"select({', '.join(map(repr, self.names))})"

    @property
    def stage(self) -> str:
        return "assembly"

    def schema(self, before: Schema | None) -> Schema | None:
        is_flat = before is not None and Nesting.of_columns(before.to_arrow()).is_flat
        return selected(before, self.names) if before is not None and is_flat else None

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        return Outcome(self.on_batch(rows, key) if rows.num_columns else rows)

    def on_batch(self, rows: pa.RecordBatch, key: int) -> pa.RecordBatch:
        nesting = Nesting.of_columns(rows.schema)
        parts = dict(zip(nesting.keys, nesting.parts, strict=True))
        for name in self.names:
            if name not in parts:
                raise SchemaError(
                    f"there is no column {name!r}; there are {some_names(map(str, nesting.keys or nesting.names))}"
                )
        chosen = Nesting("dict", self.names, tuple(parts[name] for name in self.names))
        rows = rows.select(chosen.names)
        return rows if chosen.is_flat else rows.replace_schema_metadata({**rows.schema.metadata, **chosen.metadata})


def run_steps(steps: Sequence[tuple[Step, int]], start: Outcome, positions: Numbers) -> Outcome:
    """Each step in turn, with its key. Row numbers in `start` and in the result are indexes of `positions`."""
    done, seconds = start, dict[str, float]()
    for step, key in steps:
        if done.failure is not None and step.whole_chunks:
            return Outcome(done.rows[:0], np.arange(0), done.failure)
        sources = np.arange(len(positions)) if done.sources is None else done.sources
        began = time.perf_counter()
        new = step.on_rows(done.rows, key, positions[sources])
        seconds[step.stage] = seconds.get(step.stage, 0.0) + time.perf_counter() - began
        done = replace(done, rows=new.rows, sources=done.sources if new.sources is None else sources[new.sources])
        if new.failure is not None:
            done = replace(done, failure=new.failure, failed_row=int(sources[new.failed_row]))
    return replace(done, seconds=seconds)
