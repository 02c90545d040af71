"""The first rows of a file, as text."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ingest.errors import DataError
from ingest.formats.csv.dialect import Dialect
from ingest.formats.signatures import is_binary
from ingest.formats.text import frame_lines, text_start
from ingest.limits import Limits
from ingest.native import csv as kernel

FIRST_MEBIBYTE = 1 << 20
"""How much of the first files is searched for what a few rows may not show."""
_FIRST_BYTES = 64 << 10
_MIN_ROWS = 6
_MAX_ROWS = 200
_BREAK = re.compile(rb"\r\n?|\n")
_SEPARATOR_LINE = re.compile(rb'"?sep=([\t -~])"?[,;\t]*(\r\n?|\n)', re.IGNORECASE)
_VALUE = re.compile(
    r"[-+\u2212(]?[$€£]?[.,]?\d[\d.,:/'\-+ \u00a0\u202f]*(e[-+]?\d+|t[\d:.+\-]+z?|z|[ap]m|utc|[%)$€£])?"
    r"|true|false|[-+]?inf|\d\d?[ -][a-z]{3,9}[ -]\d{2,4}|[a-z]{3,9} \d\d?, \d{4}",
    re.IGNORECASE,
)
NULL_WORDS = {"", "na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-"}


def is_value(cell: str) -> bool:
    """Whether it looks like a number, date or truth value, in any notation."""
    return _VALUE.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return cell.lower() not in NULL_WORDS and not is_value(cell)


@dataclass(frozen=True)
class Row:
    start: int
    end: int
    """Where the next line starts."""
    text: bytes
    cells: list[str]
    """Without spaces around them. A damaged row has none."""
    damage: str | None

    @functools.cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @functools.cached_property
    def used_width(self) -> int:
        """The number of cells up to the last that is not empty."""
        return len(self.cells) - sum(1 for _ in itertools.takewhile(lambda cell: not cell, reversed(self.cells)))

    @functools.cached_property
    def has_values(self) -> bool:
        return any(map(is_value, self.cells))


def usual_width(rows: Iterable[Row]) -> int:
    """The most common number of cells. A tie goes to the earlier row, unless that has only one cell."""
    counts = Counter(len(row.cells) for row in rows if row.filled)
    return max(counts, key=lambda width: (counts[width], width > 1), default=0)


class Sample:
    """The first bytes of a file. `start` is past the byte order mark, `skip_rows` lines, and Excel's `sep=` line."""

    def __init__(
        self,
        peek: Callable[[int], bytes],
        url: str,
        limits: Limits,
        skip_rows: int | None,
        may_hold_bytes: bool = False,
    ) -> None:
        self.url, self._peek, self._limits = url, peek, limits
        self._size = _FIRST_BYTES
        self.data = peek(self._size)
        self.start = text_start(self.data, url)
        if not may_hold_bytes and is_binary(self.data) and len(self.data) > 1:
            raise DataError("this is not CSV text: it seems to be a TFRecord file, or other binary data", file=url)
        separator = _SEPARATOR_LINE.match(self.data, self.start)
        self.separator = separator and separator[1].decode()
        for _ in range(skip_rows or 0):
            while (
                not ((found := _BREAK.search(self.data, self.start)) and found.end() < len(self.data)) and self._grow()
            ):
                pass
            self.start = found.end() if found else len(self.data)
            if not found:
                break
        self.start = max(self.start, separator.end() if separator else 0)

    @property
    def is_whole(self) -> bool:
        return len(self.data) < self._size

    def line_at(self, offset: int) -> int:
        return 1 + kernel.count_lines(np.frombuffer(self.data, np.uint8, offset), True)

    def error(self, row: Row, reason: str, kind: type[DataError] = DataError) -> DataError:
        return kind(reason, file=self.url, offset=row.start, line=self.line_at(row.start))

    def rows(self, dialect: Dialect) -> list[Row]:
        """The first few hundred rows at most, without empty lines."""
        while len(rows := self._rows(dialect)) < _MIN_ROWS and self._grow():
            pass
        # A compressed stream that breaks off ends in a NUL, and its last row is not whole.
        return rows[:-1] if self.is_whole and self.data.endswith(b"\0") else rows

    def _rows(self, dialect: Dialect) -> list[Row]:
        data = np.frombuffer(self.data, np.uint8)
        frames = frame_lines(data, self.start, len(data), self.is_whole, dialect.native(), self._limits)
        rows = []
        for number in np.flatnonzero(frames.spans[:, 1]).tolist():
            start, size = frames.spans[number].tolist()
            if (text := self.data[start : start + size]).strip(b" \x1a"):
                damage = frames.damage.get(number)
                cells = [] if damage else [cell.strip() for cell in dialect.split(text, self._limits.features + 2)]
                after = None if damage else _BREAK.match(self.data, start + size)
                rows.append(Row(start, after.end() if after else start + size, text, cells, damage))
            if len(rows) == _MAX_ROWS:
                break
        return rows

    def _grow(self) -> bool:
        if self.is_whole or self._size > self.start + 2 * self._limits.row_bytes + 4:
            return False
        self._size = min(8 * self._size, self.start + 2 * self._limits.row_bytes + 5)
        self.data = self._peek(self._size)
        return True
