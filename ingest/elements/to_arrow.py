"""Building record batches from elements."""

from collections.abc import Iterable, Mapping
from typing import Any

import pyarrow as pa

from ingest.elements.columns import ColumnBuilder, as_rows, column_of
from ingest.elements.loose import settled_batch
from ingest.elements.nesting import SAME_NESTING, Nesting, as_element
from ingest.elements.promotion import naming
from ingest.errors import SchemaError

ONE_ROW = b"ingest.one_row"
"""Marks a batch whose values have no first dimension in common. They are then stored as its only row."""


class RowBuilder:
    """Collects elements as the rows of one batch, whose columns may be loose."""

    def __init__(self) -> None:
        self._nesting: Nesting | None = None
        self._columns: list[ColumnBuilder] = []
        self.size = self.bytes = 0

    def add(self, element: Any) -> None:
        element = as_element(element)
        if self._nesting is None:
            self._nesting = _nesting_of(element)
            self._columns = [ColumnBuilder() for _ in self._nesting.names]
        for name, column, value in zip(self._nesting.names, self._columns, self._nesting.values(element), strict=True):
            try:
                if isinstance(value, (dict, tuple)):
                    raise SchemaError(
                        f"it is a value in one element and {Nesting.of(value)} in another; {SAME_NESTING}"
                    )
                self.bytes += column.add(value)
            except SchemaError as error:
                raise SchemaError(error.reason, feature=name) from None
        self.size += 1

    def finish(self) -> pa.RecordBatch:
        """The batch of the elements so far, without one whose `add` failed halfway."""
        if self._nesting is None:
            return pa.record_batch([], names=[])
        columns = []
        for name, column in zip(self._nesting.names, self._columns, strict=True):
            with naming(name):
                columns.append(column.finish()[: self.size])
        return _batch(self._nesting, columns)


def batch_of_rows(elements: Iterable[Any]) -> pa.RecordBatch:
    builder = RowBuilder()
    for element in elements:
        builder.add(element)
    return builder.finish()


def batch_of_columns(element: Any, what: str, copy: bool = True) -> pa.RecordBatch:
    """A batch from values that each have one entry for every row. `what` names them in the error if they do not."""
    if isinstance(element, pa.RecordBatch | pa.Table):
        return pa.record_batch([column_of(as_rows(each), copy) for each in element.columns], schema=element.schema)
    nesting = _nesting_of(element)
    values = nesting.values(element)
    if not _are_aligned(columns := [as_rows(value) for value in values]):
        facts = {
            f"is one {type(value).__name__}" if rows is None else f"has {len(rows)}": name
            for name, value, rows in zip(nesting.names, values, columns, strict=True)
        }
        found = " and ".join(f"{name!r} {fact}" for fact, name in list(facts.items())[:3])
        raise SchemaError(f"{what} must be arrays or lists with the same number of rows, but {found}")
    return _of_aligned(nesting, columns, copy)


def batch_of_element(element: Any) -> pa.RecordBatch:
    """A batch from what a function returned after `batch`, which may hold values of any length."""
    if isinstance(element, pa.RecordBatch | pa.Table):
        return batch_of_columns(element, "a table's columns")
    element = as_element(element)
    nesting = _nesting_of(element)
    if _are_aligned(columns := [as_rows(value) for value in nesting.values(element)]):
        return _of_aligned(nesting, columns, True)
    return settled_batch(batch_of_rows([element])).replace_schema_metadata({**nesting.metadata, ONE_ROW: b"1"})


def _nesting_of(element: Any) -> Nesting:
    if element is None:
        raise SchemaError("an element is None; does the function lack a return? To leave rows out, use filter")
    if not (nesting := Nesting.of(element)).names:
        raise SchemaError(f"an element is an empty {'dict' if isinstance(element, Mapping) else 'tuple'}")
    return nesting


def _are_aligned(columns: list[Any]) -> bool:
    return all(rows is not None and len(rows) == len(columns[0]) for rows in columns)


def _of_aligned(nesting: Nesting, values: list[Any], copy: bool) -> pa.RecordBatch:
    columns = []
    for name, rows in zip(nesting.names, values, strict=True):
        with naming(name):
            columns.append(column_of(rows, copy))
    return _batch(nesting, columns)


def _batch(nesting: Nesting, columns: list[pa.Array]) -> pa.RecordBatch:
    return pa.RecordBatch.from_arrays(columns, nesting.names, metadata=nesting.metadata or None)
