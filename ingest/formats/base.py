"""What every format provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice, storage
from ingest.bad_row import BadRow
from ingest.formats.rows import EncodedRows, Head
from ingest.limits import Limits
from ingest.schema.schema import Schema

DOES_HAVE = ". The record does have "
IN_INFERRED_SCHEMA = (
    " in "
    + advice.argument("schema")
    + " (the schema was inferred from a sample; "
    + advice.INFERRED_SCHEMA
    + " is a start)"
)
"""It ends a parser's advice on a row that contradicts an inferred schema."""


def default_or_nullable(dtype: str) -> str:
    """A parser's advice on a value that is absent."""
    return advice.feature("Fixed", dtype, default=...) + " or " + advice.feature("Fixed", dtype, nullable=True)


@dataclass(frozen=True)
class Frames:
    """What framing found. To *frame* data is to find where its records start and end, without parsing them."""

    spans: NDArray[np.uint32]
    """The start and size of each record and each damaged stretch, with shape (n, 2)."""
    damage: dict[int, str]
    """For each damaged span, by its index, what is wrong with it."""
    next: int
    """The offset at which framing goes on."""
    needed: int
    """If not 0, the data ended too soon, and must be at least this long to go on."""


Parser = Callable[[Any], tuple[pa.RecordBatch, dict[int, BadRow]]]
"""Takes `Rows`. Returns the good ones, and the bad ones by their index. It is pickled, and shared between threads."""


class FormatOptions(ABC):
    """An object that users pass as `format=`."""

    @abstractmethod
    def resolve(self, files: Sequence[storage.File], limits: Limits) -> "Format":
        """The format of these files, with all that was left open decided."""


@dataclass(frozen=True)
class Format(ABC):
    limits: Limits

    name: ClassVar[str]
    reads_stacks: ClassVar[bool] = False
    """Whether the parser writes a `Stack` as one matrix. Otherwise it is asked for each of the stack's columns."""

    @abstractmethod
    def framing(self) -> dict[str, Any]:
        """The options that decide where rows start, as JSON data. Indexes and states are keyed by it."""

    def inference_key(self) -> Any:
        """The further options that decide the inferred schema, as JSON data."""
        return self.name

    def left_out(self, schema: Schema, rows: Any) -> set[str]:
        """The names of the features that `rows` have and that a parser of `schema` does not read."""
        return set()

    @abstractmethod
    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        """A parser for `schema`, which holds the features as they are stored, before images and the like are decoded.

        If the schema is `inferred`, a row that contradicts it is never skipped. If it is `closed`, a row with a feature
        that the schema lacks contradicts it.
        """


@dataclass(frozen=True)
class FramedFormat(Format):
    """A format whose rows are records, each a range of a file's bytes. That is every format but Parquet."""

    has_lines: ClassVar[bool] = False
    margins: ClassVar[tuple[int, int]] = (0, 0)
    """How many bytes at the start and at the end of a span are framing, which parsers do not see."""

    @property
    def encoding(self) -> str | None:
        """The files' text encoding, if they must be transcoded to UTF-8."""
        return None

    def read_head(self, peek: Callable[[int], bytes], url: str) -> Head:
        """`peek(n)` gives the file's first n uncompressed bytes."""
        return Head()

    @abstractmethod
    def guess_start(self, data: NDArray[np.uint8], head: Head) -> int | None:
        """Guess where the first record after `data[0]` starts, in data from mid-file. The guess is confirmed later."""

    @abstractmethod
    def frame(self, data: NDArray[np.uint8], start: int, stop: int, last: bool, head: Head) -> Frames:
        """The records that start in `data[start:stop]`. `last` says that nothing follows `data`.

        The spans must not depend on how much data there is. If `data` is cut at any later row's start and `last` is
        set, the spans up to there must be the same.
        """

    def count_lines(self, data: NDArray[np.uint8], head: Head) -> int:
        """The line breaks in `data`, for formats that have lines."""
        return 0

    def known_schema(self) -> Schema | None:
        """The schema, where it does not depend on the data."""
        return None

    def absent_names(
        self, wanted: Sequence[str], first_rows: Callable[[], EncodedRows]
    ) -> tuple[set[str], Collection[str]]:
        """Those of `wanted` that the first rows lack, and the names that they have."""
        return set(), ()

    def doubts_without_schema(self) -> tuple[str, ...]:
        """Warnings about guesses, to give only where the user has no schema that would confirm or refute them."""
        return ()

    def observe(self, rows: EncodedRows) -> Any:
        """Gather evidence for inferring the schema. Bad rows are ignored here, and reported when they are read."""
        raise NotImplementedError

    def merge(self, earlier: Any, later: Any) -> Any:
        """Combine the evidence of two runs of rows. It may change and return `earlier`."""
        raise NotImplementedError

    def conclude(self, evidence: Any) -> Schema:
        """The inferred schema. `evidence` is None where there are no rows."""
        raise NotImplementedError

    def doubts(self, evidence: Any) -> list[str]:
        """Warnings about columns for which `conclude` could have chosen another type."""
        return []

    def adapt(self, schema: Schema, first_rows: Callable[[], EncodedRows]) -> Schema:
        """A user's schema, checked against this format and completed."""
        return schema
