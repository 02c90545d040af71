"""A `pyarrow.compute` expression as a test of rows."""

import contextlib
import functools
import hashlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.elements.arrays import Arrays, Form, present_rows, spread
from ingest.elements.loose import settled_batch
from ingest.errors import SchemaError, UsageError, printable
from ingest.schema.schema import some_names
from ingest.schema.views import taken

_LONGEST_SHOWN = 200
_TYPES_FOR_NULLS = pa.bool_(), pa.int64(), pa.string(), pa.list_(pa.int64()), pa.timestamp("us")
_MOST_CHOICES = len(_TYPES_FOR_NULLS) ** 3


def is_expression(value: Any) -> bool:
    # pyarrow.compute is slow to import, and whoever has an expression has imported it.
    return type(value).__module__.startswith("pyarrow.") and type(value).__name__ == "Expression"


@dataclass(frozen=True)
class Condition:
    expression: Any = field(compare=False)
    serialized: bytes
    """Two different expressions can print alike, so this is what tells them apart."""

    @classmethod
    def of(cls, expression: Any) -> "Condition":
        try:
            return cls(expression, expression.__reduce__()[1][0].to_pybytes())
        except pa.ArrowException as error:
            raise UsageError(
                f"filter cannot use this expression; name its columns, not their numbers ({error})"
            ) from None

    @functools.cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.serialized).hexdigest()[:32]

    def __str__(self) -> str:
        text = " ".join(str(self.expression).split())
        return printable(text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}...")

    def columns(self, schema: pa.Schema) -> list[str]:
        """The columns that it needs. It raises if it does not fit `schema`."""
        # pyarrow does not list them, but their names are in the serialized form, so only those few have to be tried.
        names = self._mentioned(schema)
        empty = pa.RecordBatch.from_pylist([], pa.schema(schema.field(name) for name in names))
        self._verdicts(empty, schema.names)
        for name in list(names):
            try:
                self._verdicts(empty.select([other for other in names if other != name]), ())
                names.remove(name)
            except SchemaError:
                pass
        return names

    def holds(self, rows: pa.RecordBatch) -> NDArray[np.bool_]:
        """For each row, whether the expression is true. Null is false."""
        if not rows.num_rows:
            return np.zeros(0, bool)
        tested = settled_batch(rows.select(self._mentioned(rows.schema)))
        try:
            return self._verdicts(tested, rows.schema.names).fill_null(False).to_numpy()
        except SchemaError:
            for typed in _with_types_for_nulls(tested):
                with contextlib.suppress(SchemaError):
                    return self._verdicts(typed, ()).fill_null(False).to_numpy()
            raise

    def _mentioned(self, schema: pa.Schema) -> list[str]:
        return [name for name in schema.names if name.encode() in self.serialized]

    def _verdicts(self, rows: pa.RecordBatch, all_names: Sequence[str]) -> pa.ChunkedArray:
        from pyarrow import acero

        steps = [
            acero.Declaration("table_source", acero.TableSourceNodeOptions(pa.Table.from_batches([_as_lists(rows)]))),
            acero.Declaration("project", acero.ProjectNodeOptions([self.expression])),
        ]
        try:
            verdicts = acero.Declaration.from_sequence(steps).to_table(use_threads=False).column(0)
        except pa.ArrowException as error:
            reason = str(error).partition("\n")[0]
            if reason.startswith("No match for"):
                reason = f"it names a column that is not there; there are {some_names(all_names)}"
            raise SchemaError(f"filter({self}) fails: {reason}") from None
        if verdicts.type != pa.bool_():
            raise SchemaError(f"filter({self}) gives {verdicts.type}, not true or false; compare it with something")
        return verdicts


def _as_lists(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Arrow's functions take no tensors, and a function's lists are tensors wherever they happen to be equally long."""
    for number, column in enumerate(rows.columns):
        if isinstance(column, pa.ExtensionArray) and (form := Form.of(column.type)) is not None:
            lists = spread(Arrays.of(column, form).as_lists(), present_rows(column))
            rows = rows.set_column(number, rows.schema.names[number], lists)
    return rows


def _with_types_for_nulls(rows: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
    """`rows` with each choice of types for the columns that have none, because a function gave only None in them.

    Most of Arrow's functions refuse such a column. Its values stay null, so any type that fits gives the same result.
    """
    untyped = [field.name for field in rows.schema if pa.types.is_null(field.type)]
    choices = itertools.product(_TYPES_FOR_NULLS, repeat=len(untyped)) if untyped else ()
    for kinds in itertools.islice(choices, _MOST_CHOICES):
        nulls = {name: pa.nulls(len(rows), kind) for name, kind in zip(untyped, kinds, strict=True)}
        yield pa.record_batch({name: nulls.get(name, rows[name]) for name in rows.schema.names})


def all_hold(conditions: Sequence[Condition], rows: pa.RecordBatch) -> NDArray[np.bool_]:
    """Each condition sees only the rows that passed those before it, as in a chain of filters."""
    passed = conditions[0].holds(rows)
    for condition in conditions[1:]:
        passed[passed] = condition.holds(taken(rows, np.flatnonzero(passed)))
    return passed
