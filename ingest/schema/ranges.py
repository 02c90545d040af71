"""Features that deliver many CSV columns as one."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import pyarrow as pa

from ingest import advice
from ingest.arguments import whole_number
from ingest.errors import SchemaError
from ingest.hints import DType
from ingest.schema.dtypes import arrow_type, dtype_name, shaped
from ingest.schema.features import Feature, as_default


class _Range(Feature, abstract=True):
    key = None
    dtype: Any
    default: Any
    nullable: bool

    def width(self) -> int | None:
        """How many columns it takes, where that is known without the files."""
        raise NotImplementedError

    @property
    def arrow_type(self) -> pa.DataType:
        if (width := self.width()) is None:
            reason = "the width of " + advice.given_feature(self) + " depends on the CSV files that it reads"
            raise SchemaError(reason + "; see " + advice.INFERRED_SCHEMA)
        return shaped(arrow_type(self.dtype), (width,))

    def decoded_bytes(self, record_bytes: float) -> float:
        return 4 * (self.width() or 1)

    def _settle_values(self) -> None:
        if not isinstance(self.nullable, bool):
            raise SchemaError(f"nullable must be true or false, not {self.nullable!r}")
        dtype = dtype_name(self.dtype)
        count = self.width() or (len(self.default) if isinstance(self.default, list | tuple) else 1)
        self._settle(dtype=dtype, default=as_default(self.default, dtype, (count,)))


@dataclass(frozen=True, repr=False)
class Columns(_Range):
    """A range of a CSV file's columns, read as one column: an array of numbers, or a list of text, in each row.

    For a wide table this is much faster than a column for each.

    Args:
        start: The first column, counted as in a Python slice.
        stop: The column after the last, or None for all that follow.
        dtype: The type of the cells, such as "float32" or "string".
        default: What an empty cell becomes: one value, or one for each column.
        nullable: Whether an empty cell is null, where there is no default. Otherwise it is an error, or "" in text.

    Example:
        >>> rows = ingest.stream("table.csv", {"x": ingest.Columns(0, 2, "float32")})
        >>> next(iter(rows.batch(8).numpy()))["x"].shape
        (8, 2)
    """

    start: int | None
    stop: int | None
    dtype: DType
    default: Any = None
    _: KW_ONLY
    nullable: bool = False

    def __post_init__(self) -> None:
        for name in ("start", "stop"):
            if (value := getattr(self, name)) is not None:
                self._settle(**{name: whole_number(f"the {name} of Columns", value, -(2**31), 2**31 - 1)})
        if self.width() == 0:
            raise SchemaError(
                advice.feature("Columns", self.start, self.stop) + " holds no column; stop is one past the last"
            )
        self._settle_values()

    def width(self) -> int | None:
        start = self.start or 0
        return None if self.stop is None or min(start, self.stop) < 0 else max(self.stop - start, 0)

    def __repr__(self) -> str:
        options = [f", {name}={value!r}" for name, value in list(self.arguments().items())[3:]]
        return f"Columns({self.start}, {self.stop}, {self.dtype!r}{''.join(options)})"


@dataclass(frozen=True, repr=False)
class Rest(_Range):
    """All columns of a CSV file that the schema does not take elsewhere, read as one column, as `Columns` is.

    Args:
        dtype: The type of the cells, such as "float32" or "string".
        default: What an empty cell becomes: one value, or one for each column.
        nullable: Whether an empty cell is null, where there is no default. Otherwise it is an error, or "" in text.
        names: The columns that it takes. Leave it out: the stream fills it in, in the first file's order, so that
            `stream.schema` tells which is which.

    Example:
        >>> rows = ingest.stream("table.csv", {"name": "string", "x": ingest.Rest("float32")})
        >>> rows.schema["x"].names
        ('id', 'label', 'score')
    """

    dtype: DType
    default: Any = None
    _: KW_ONLY
    nullable: bool = False
    names: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.names is not None:
            if not (isinstance(self.names, list | tuple) and {type(name) for name in self.names} == {str}):
                raise SchemaError(f"the names of Rest must be a list of column names, not {self.names!r:.80}")
            self._settle(names=tuple(self.names))
        self._settle_values()

    def width(self) -> int | None:
        return None if self.names is None else len(self.names)

    def __repr__(self) -> str:
        options = [f", {name}={value!r}" for name, value in self.arguments().items() if name not in ("dtype", "names")]
        return f"Rest({self.dtype!r}{''.join(options)})"
