"""Warnings about a first or last row that may be read as the wrong thing: a header as data, or data as a header."""

import itertools
import re
import warnings

from ingest import advice
from ingest.errors import IngestWarning
from ingest.formats.csv.headers import HEADER_OR_NOT, counted_columns
from ingest.formats.csv.sample import Row, Sample, is_word

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt)\W?", re.IGNORECASE)
_MIN_NUMBERED = 4
_USUAL_NAME = re.compile(
    r"(\w+[ _]|user|file|first|last)?(name|id|code|type|text|label|path|url)s?|title|word|sentence|question|answer"
    r"|prompt|input|output|source|target|class|category|description|comment|note|key|value|city|country|e-?mail",
    re.IGNORECASE,
)
_MAX_WORDS_IN_A_NAME = 4


def warn_of_numbered_header(sample: Sample, rows: list[Row]) -> None:
    """0, 1, 2, 3 is how pandas names columns, but it is also how a table of counting numbers begins."""
    if len(rows) < 3 or len(columns := counted_columns(rows[0])) < _MIN_NUMBERED:
        return
    below = [int(cell) for n, cell in enumerate(rows[1].cells) if n in columns and re.fullmatch(r"-?\d{1,18}", cell)]
    if len({b - a for a, b in itertools.pairwise(below)}) != 1:
        _warn(sample, rows[0], "it may number the columns; say which with " + HEADER_OR_NOT)


def warn_of_footer(sample: Sample, rows: list[Row]) -> None:
    """Warn if the last row looks like a total or a note. It can tell only if the sample holds the whole file."""
    filled = [row for row in rows if row.filled]
    if len(filled) < 3 or not sample.is_whole or sample.data[rows[-1].end :].strip():
        return
    *others, last = filled
    label = last.cells[0]
    is_total = _TOTAL.fullmatch(label) and last.has_values and all(row.cells[0] != label for row in others)
    is_apart = not rows[rows.index(last) - 1].filled
    is_note = is_apart and last.used_width == 1 and is_word(label) and all(row.used_width > 1 for row in others)
    if is_total or is_note:
        start = re.split(rb"(?<=.)[\s,;|\"]", last.text)[0] if is_note else last.text[: _end_of(label, last)]
        kind = "a total of the others" if is_total else "a note below the table"
        option = advice.csv(comment=start.decode(errors="replace"))
        _warn(sample, last, f"it may be {kind}; to leave it out, pass " + option)


def _end_of(cell: str, row: Row) -> int:
    return row.text.index(cell.encode()) + len(cell.encode())


def header_warning(sample: Sample, header: Row, body: list[Row]) -> str | None:
    """A warning if the header of an all-text table may be data.

    It is taken for a true header if it has usual column names, or is written in another style than the cells below.
    """
    if not body or any(map(_USUAL_NAME.fullmatch, header.cells)) or max(map(len, header.cells)) == 1:
        return None
    below = itertools.zip_longest(*(row.cells for row in body), fillvalue="")
    columns = zip(header.cells, below, strict=False)
    stands_out = any(any(cells) and _style(name) not in map(_style, filter(None, cells)) for name, cells in columns)
    if stands_out and not any(map(_is_sentence, header.cells)):
        return None
    reason = "this row is read as the header, but it may be data; say which with " + HEADER_OR_NOT
    return advice.message_of(sample.error(header, reason))


def _is_sentence(cell: str) -> bool:
    return cell.endswith((".", "!", "?")) or len(cell.split()) > _MAX_WORDS_IN_A_NAME


def _style(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), "_" in cell, any(map(str.isdigit, cell)), _is_sentence(cell)


def _warn(sample: Sample, row: Row, doubt: str) -> None:
    message = advice.message_of(sample.error(row, "this row is read as data, but " + doubt))
    warnings.warn(message, IngestWarning, stacklevel=1)
