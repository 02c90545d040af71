"""How a data set's files are written, after every option has been given or found."""

import functools
import json
from dataclasses import dataclass

from ingest.native import csv as kernel


@dataclass(frozen=True)
class Dialect:
    """What decides where rows and cells end."""

    delimiter: str
    quote: str | None
    escape: str | None
    comment: str | None
    trim: bool
    blank: int = int(kernel.Blank.NONE)

    def native(self) -> kernel.Dialect:
        quote, escape, comment = self.quote or "", self.escape or "", self.comment or ""
        return kernel.Dialect(self.delimiter, quote, escape, self.trim, True, kernel.Blank(self.blank), comment)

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

    def native(self) -> kernel.Notation:
        return kernel.Notation(self.decimal, self.thousands, self.day_first, self.null_values)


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
