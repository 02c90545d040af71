"""Arrays in memory as a source of rows."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import pyarrow as pa

from ingest.bad_row import BadRow
from ingest.errors import SchemaError
from ingest.nodes.node import Run
from ingest.nodes.row_source import RowReader, Window
from ingest.nodes.source import Leaf
from ingest.plan.hashing import Purpose, derive, permutation
from ingest.plan.order import Shuffle
from ingest.plan.positions import Positions, Wanted, as_array, part
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema
from ingest.sources.error_policy import ErrorPolicy


@dataclass(frozen=True, eq=False)
class Slices:
    """All rows are one window, whatever the shuffle's buffer."""

    rows: pa.RecordBatch
    workers: Workers

    policy = ErrorPolicy()
    knows_size = True

    def describe(self) -> str:
        return f"from_tensor_slices({self.rows.num_rows:,} rows)"

    def identity(self) -> tuple[list[str], list[int], object]:
        return [], [], {"rows in memory": self.rows.num_rows}

    def may_be_damaged(self, run: Run) -> bool:
        return False

    def size(self, run: Run) -> int:
        return self.rows.num_rows

    def row_bytes(self, run: Run) -> float:
        return self.rows.nbytes / max(self.rows.num_rows, 1)

    def schema(self, run: Run) -> Schema | None:
        return self.known_schema()

    def known_schema(self) -> Schema | None:
        try:
            return Schema(self.rows.schema)
        except SchemaError:
            return None  # Arrow has types that no feature reads.

    def selecting(self, names: tuple[str, ...]) -> None:
        return None

    def reader(self, run: Run) -> RowReader:
        return functools.partial(_take, self.rows)

    def windows(self, run: Run, rows: range, shuffle: Shuffle | None, key: int, wanted: Wanted) -> Iterator[Window]:
        rows, row_bytes = part(range(self.rows.num_rows), rows.start, rows.stop), self.row_bytes(run)
        order = None if shuffle is None else permutation(derive(key, Purpose.ROWS, 0), len(rows)) + rows.start

        def inputs(positions: Positions) -> tuple[Positions]:
            run.recorder.loaded(int(len(positions) * row_bytes))
            return (positions if order is None else order[as_array(positions)],)

        if rows:
            yield Window(range(len(rows)), row_bytes, self.describe(), inputs, lambda: [(len(rows), row_bytes)])


def slices_of(rows: pa.RecordBatch, workers: Workers) -> Leaf:
    return Leaf(Slices(rows, workers))


def _take(rows: pa.RecordBatch, picks: Positions) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
    # Always a copy, so that writing to a batch leaves the caller's arrays, and the next epoch, as they are.
    return rows.take(as_array(picks)), {}
