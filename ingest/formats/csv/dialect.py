"""How a data set's files are written, after every option has been given or found."""

import functools
import json
from dataclasses import asdict, dataclass
from typing import Any

from ingest.formats.csv.options import ALIGNED, WHITESPACE
from ingest.native import csv as kernel

_LEAST_BLANKS = {WHITESPACE: 1, ALIGNED: 2}


@dataclass(frozen=True)
class Dialect:
    """What decides where rows and cells end."""

    delimiter: str
    quote: str | None
    escape: str | None
    comment: str | None
    trim: bool
    blank: int = int(kernel.Blank.NONE)
    program: str | None = None
    """The program whose escapes the files have, if any: "postgres", "mysql" or "spark"."""
    keeps_return: bool = False
    """For MySQL: whether a carriage return before a line feed is text."""

    @property
    def is_from_database(self) -> bool:
        return self.program in ("postgres", "mysql")

    @property
    def has_lone_returns(self) -> bool:
        """Whether a carriage return alone ends a line."""
        return self.program != "mysql"

    @property
    def holds_bytes(self) -> bool:
        """MySQL writes a BLOB as it is, so its files may look binary."""
        return self.program == "mysql"

    def key(self) -> dict[str, Any]:
        """For states and indexes. Those of ordinary CSV were first stored without the fields of dumps."""
        return {
            name: each for name, each in asdict(self).items() if self.program or name not in ("program", "keeps_return")
        }

    def native(self, watched_width: int = 0) -> kernel.Dialect:
        quote, escape, comment = self.quote or "", self.escape or "", self.comment or ""
        least_blanks = _LEAST_BLANKS.get(self.delimiter, 0)
        return kernel.Dialect(
            " " if least_blanks else self.delimiter,
            quote,
            escape,
            self.trim,
            self.has_lone_returns,
            kernel.Blank(self.blank),
            comment,
            kernel.Escapes[(self.program or "plain").upper()],
            self.keeps_return,
            least_blanks,
            watched_width,
        )

    def split(self, row: bytes, most: int = 2**31) -> list[str]:
        return [cell.decode(errors="replace") for cell in kernel.split(row, self.native(), most)]


@dataclass(frozen=True)
class Notation:
    """What decides the value of a cell."""

    decimal: str = "."
    """Empty if the files could be read with either mark."""
    thousands: str = ""
    day_first: bool | None = None
    null_values: tuple[str, ...] | None = None
    is_from_postgres: bool = False
    """Whether t and f are truth values, and bytes are written in hexadecimal."""
    refuses_null_mark: bool = False
    """Whether text that is just \\N is an error, since the files may be a dump."""

    def key(self) -> dict[str, Any]:
        """For indexes and manifests. The other fields follow from the dialect, which has a key of its own."""
        return {name: getattr(self, name) for name in ("decimal", "thousands", "day_first", "null_values")}

    def native(self) -> kernel.Notation:
        return kernel.Notation(
            self.decimal,
            self.thousands,
            self.day_first,
            self.null_values,
            self.is_from_postgres,
            self.refuses_null_mark,
        )


@dataclass(frozen=True)
class Layout:
    """The columns of one file."""

    width: int = 0
    spare: int = 0
    """How many empty cells may follow, where rows end in a delimiter."""
    names: tuple[str, ...] | None = None
    """The names in its header, or None if it has no header."""
    header: str = ""
    """The header row as it is written."""

    def encode(self) -> str:
        """For `Head.layout`. One string is quick to compare, which is done for each chunk of rows."""
        return json.dumps([self.width, self.spare, self.names, self.header])

    @staticmethod
    @functools.lru_cache(maxsize=64)
    def decode(text: str) -> "Layout":
        width, spare, names, header = json.loads(text)
        return Layout(width, spare, None if names is None else tuple(names), header)

    def native(self, sources: list[int] | None = None) -> kernel.Layout:
        return kernel.Layout(self.width, self.spare, range(self.width) if sources is None else sources, self.header)
