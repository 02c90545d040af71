"""Parses rows of CSV into a record batch."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice
from ingest.bad_row import BadRow
from ingest.formats.csv import bad_rows
from ingest.formats.csv.columns import Column
from ingest.formats.csv.conventions import Conventions
from ingest.formats.csv.dialect import Layout
from ingest.formats.csv.names import positions_of
from ingest.formats.csv.schemas import sources_of
from ingest.formats.kernel_batches import BatchImporter, reporting_overflow
from ingest.formats.rows import EncodedRows
from ingest.native import csv as kernel
from ingest.schema.schema import Schema

_MAX_PLANS = 1024


def layouts_of(rows: EncodedRows) -> tuple[list[str], NDArray[np.int64] | None]:
    """The distinct `Head.layout`s and, where there are several, which one each row has."""
    if len(distinct := rows.layouts()) <= 1:
        return list(distinct), None
    numbers: dict[str, int] = {}
    origins = rows.origins()
    of_origin = [numbers.setdefault(origin.head.layout, len(numbers)) for origin in origins]
    return list(numbers), np.array(of_origin, np.int64)[rows.origin_indexes()]


@dataclass(frozen=True)
class _Plan:
    """How the files with one layout are read."""

    layout: Layout
    names: list[str]
    sources: list[int]
    native: kernel.Layout
    unseen: str | None
    """A column of these files that the schema lacks, if the schema must cover all columns."""


class CsvParser:
    def __init__(self, format: Conventions, schema: Schema, inferred: bool, closed: bool) -> None:
        self._format, self._schema, self._inferred, self._closed = format, schema, inferred, closed
        self._columns = [
            Column(name, feature, inferred and name not in format.defaults) for name, feature in schema.items()
        ]
        self._slots = [
            (column, source)
            for column in self._columns
            for source in sources_of(column.name, column.feature, format.names)
        ]
        self._dialect = format.dialect.native()
        specs = [column.spec() for column in self._columns]
        self._kernel = kernel.Parser(self._dialect, specs, format.notation.native())
        self._import = BatchImporter(schema.to_arrow())
        self._plans: dict[str, _Plan] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return CsvParser, (self._format, self._schema, self._inferred, self._closed)

    def __call__(self, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        layouts, layout_of_row = layouts_of(rows)
        plans = [self._plan(layout) for layout in layouts or [Layout().encode()]]
        encoded, size = rows.native(), len(rows)
        with reporting_overflow():
            columns, faults = self._kernel.parse(encoded, [plan.native for plan in plans], layout_of_row)
        batch = self._import(columns, size)
        found = {
            row: self._problem(encoded[row], plans[0 if layout_of_row is None else layout_of_row[row]], problem, slot)
            for row, problem, slot in faults
        }
        for number, plan in enumerate(plans):
            if plan.unseen is not None:
                reason = "the first files do not have this column; name the columns to read in " + advice.argument(
                    "schema"
                )
                unfit = range(size) if layout_of_row is None else np.flatnonzero(layout_of_row == number).tolist()
                found |= dict.fromkeys(unfit, BadRow(reason, plan.unseen, skippable=False))
        return batch.take(np.delete(np.arange(size), list(found))) if found else batch, found

    def _plan(self, encoded: str) -> _Plan:
        if (plan := self._plans.get(encoded)) is None:
            layout, wanted = Layout.decode(encoded), [source for _, source in self._slots]
            names = self._format.names_in(layout)
            # Names are matched to the first file's first, so that this file's `Unit` is not taken for a missing `UNIT`.
            known = self._format.names
            wanted = [
                known[at] if at >= 0 else name for name, at in zip(wanted, positions_of(wanted, known), strict=True)
            ]
            sources = positions_of([*wanted, *known], names)[: len(wanted)]
            unused = sorted(set(range(len(names))) - set(sources)) if self._closed else []
            plan = _Plan(layout, names, sources, layout.native(sources), names[unused[0]] if unused else None)
            if len(self._plans) < _MAX_PLANS:
                self._plans[encoded] = plan
        return plan

    def _problem(self, row: bytes, plan: _Plan, problem: kernel.Problem, slot: int) -> BadRow:
        if problem is kernel.Problem.CELL_COUNT:
            return bad_rows.wrong_count(row, self._format.dialect, plan.layout, plan.names)
        if plan.layout.header and row == plan.layout.header.encode():
            return bad_rows.repeated_header()
        at = plan.sources[slot]
        return bad_rows.bad_cell(
            problem, *self._slots[slot], kernel.split(row, self._dialect, at + 1)[at] if at >= 0 else b""
        )
