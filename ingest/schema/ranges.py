"""Features that deliver many CSV columns as one."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import pyarrow as pa

from ingest import advice
from ingest.arguments import whole_number
from ingest.errors import SchemaError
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
    """The CSV columns from `start` to `stop`, as a Python slice counts them: a tensor, or a list of text.

    An empty cell gets `default`, else null if `nullable`, else it is an error; in text it is "".
    """

    start: int | None
    stop: int | None
    dtype: Any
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
    """Every CSV column that the schema does not take elsewhere, in the first file's order. Otherwise as `Columns`."""

    dtype: Any
    default: Any = None
    _: KW_ONLY
    nullable: bool = False
    names: tuple[str, ...] | None = None
    """The columns that it takes. A stream fills them in, so `stream.schema` tells which is which."""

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
