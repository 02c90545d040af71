"""Which of a source's rows take part in each epoch: the `take`, `skip` and counted filters before its shuffle."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.plan.blocks import totals_before
from ingest.plan.positions import ENDLESS, part
from ingest.plan.totals import within
from ingest.runtime.counting import count, measured
from ingest.runtime.request import Order, RowFilter
from ingest.runtime.run import Run
from ingest.runtime.workers import Workers
from ingest.sources.source import Source
from ingest.transforms.conditions import Condition
from ingest.transforms.measures import PassingRows

EVERYTHING = range(ENDLESS)


@dataclass(frozen=True)
class Selection:
    source: Source
    workers: Workers
    steps: tuple[range | Condition, ...] = ()
    """In the order in which they were written. A range counts the rows that the steps before it left."""
    counts: dict[Any, Any] = field(default_factory=dict, compare=False)
    """What has been counted so far, shared by all streams that were chained from one source."""

    @functools.cached_property
    def conditions(self) -> tuple[Condition, ...]:
        return tuple(step for step in self.steps if isinstance(step, Condition))

    def then(self, step: range | Condition) -> "Selection":
        return self if step == EVERYTHING else replace(self, steps=(*self.steps, step))

    def describe(self, order_only: bool) -> list[str]:
        words: list[str] = []
        for step in self.steps:
            if isinstance(step, range):
                words += describe_span(step)
            else:
                words.append(f"filter({step.digest if order_only else step})")
        return words

    def rows(self, run: Run) -> range:
        """The rows, counted in file order and before any filter, among which the selected ones are."""
        if not self.steps:
            return EVERYTHING
        before, step = self._before, self.steps[-1]
        if isinstance(step, Condition):
            return before.rows(run)
        if not before.conditions:
            return part(before.rows(run), step.start, step.stop)
        if ("rows", self.steps) not in self.counts:
            self.counts["rows", self.steps] = before._rows_around(run, step)
        return self.counts["rows", self.steps]

    def rows_per_block(self, run: Run) -> NDArray[np.int64]:
        """How many rows of each block are selected. With a filter that takes a pass, unless the index has them."""
        if not self.conditions:
            return within(run.blocks(self.source, self.workers).rows, self.rows(run))
        if self.steps not in self.counts:
            if isinstance(step := self.steps[-1], range):
                self.counts[self.steps] = within(self._before.rows_per_block(run), step)
            else:
                order, measure = self._tested(run, self.rows(run)), PassingRows(self.conditions)
                self.counts[self.steps] = count(run, order, measure, self.workers, True)[:, 0]
        return self.counts[self.steps]

    def size(self, run: Run) -> int:
        if self.conditions:
            return int(self.rows_per_block(run).sum())
        rows = self.rows(run)
        return len(part(range(run.blocks(self.source, self.workers).total_rows), rows.start, rows.stop))

    def row_filter(self, run: Run, must_count: bool) -> RowFilter | None:
        if not self.conditions:
            return None
        counts = self.rows_per_block(run) if must_count or self.steps in self.counts else None
        return RowFilter(self.conditions, self.tested_names(run), counts)

    def tested_names(self, run: Run) -> tuple[str, ...] | None:
        """The columns that the filters need, or None if the source cannot leave the others out."""
        if not self.source.can_select or (schema := self.source.schema(run.engine_factory(self.workers))) is None:
            return None
        if ("names", self.conditions) not in self.counts:
            self.counts["names", self.conditions] = _columns_of(self.conditions, schema.to_arrow())
        return self.counts["names", self.conditions]

    @property
    def _before(self) -> "Selection":
        return replace(self, steps=self.steps[:-1])

    def _tested(self, run: Run, rows: range) -> Order:
        return Order(self.source, self.tested_names(run), rows, None, (0,), 0)

    def _rows_around(self, run: Run, span: range) -> range:
        """The rows from the first of the selected rows in `span` to the last."""
        if not (span := part(range(self.size(run)), span.start, span.stop)):
            return range(0)
        return range(self._find(run, span[0]), self._find(run, span[-1]) + 1)

    def _find(self, run: Run, number: int) -> int:
        """Where the selected row of this number is among all rows. It reads that row's block."""
        selected_before, rows = totals_before(self.rows_per_block(run)), self.rows(run)
        block = int(selected_before.searchsorted(number, "right")) - 1
        start, stop = totals_before(run.blocks(self.source, self.workers).rows)[block : block + 2].tolist()
        order = self._tested(run, range(max(start, rows.start), min(stop, rows.stop)))
        passed = [values for _, values in measured(run, order, PassingRows(self.conditions), self.workers, True)]
        return order.rows[np.flatnonzero(np.concatenate(passed))[number - selected_before[block]]]


def describe_span(span: range) -> list[str]:
    return [f"skip({span.start})"] * bool(span.start) + [f"take({len(span)})"] * (span.stop < ENDLESS)


def _columns_of(conditions: tuple[Condition, ...], schema: pa.Schema) -> tuple[str, ...]:
    needed = {name for condition in conditions for name in condition.columns(schema)}
    # A constant expression needs no column, but a decoder needs at least one.
    return tuple(name for name in schema.names if name in needed) or (schema.names[0],)
