"""Warnings about a first or last row that may be read as the wrong thing: a header as data, or data as a header."""

import itertools
import re
import warnings

from ingest import advice, storage
from ingest.errors import DataError, IngestWarning
from ingest.formats.content import Content, Plain
from ingest.formats.csv.dialect import Dialect
from ingest.formats.csv.headers import HEADER_OR_NOT, USUAL_NAME, counted_columns
from ingest.formats.csv.sample import FIRST_MEBIBYTE, Row, Sample, is_word

_TOTAL = re.compile(r"((grand )?totals?|sum|summe|gesamt)\W?", re.IGNORECASE)
_MIN_NUMBERED = 4
_TAIL_BYTES = 4096
_MAX_WORDS_IN_A_NAME = 4


def warn_of_numbered_header(sample: Sample, rows: list[Row]) -> None:
    """0, 1, 2, 3 is how pandas names columns, but it is also how a table of counting numbers begins."""
    if len(rows) < 3 or len(columns := counted_columns(rows[0])) < _MIN_NUMBERED:
        return
    below = [int(cell) for n, cell in enumerate(rows[1].cells) if n in columns and re.fullmatch(r"-?\d{1,18}", cell)]
    if len({b - a for a, b in itertools.pairwise(below)}) != 1:
        _warn(sample, rows[0], "it may number the columns; say which with " + HEADER_OR_NOT)


def warn_of_footer(sample: Sample, content: Content, dialect: Dialect, rows: list[Row]) -> None:
    """Warn if the file's last row looks like a total or a note. `rows` are its first rows."""
    if not sample.is_whole or (rows and sample.data[rows[-1].end :].strip()):
        rows = rows + _last_rows(sample, content, dialect)
    filled = [row for row in rows if row.filled]
    if len(filled) < 3 or not (filled[-1].start < 0 or (sample.is_whole and not sample.data[rows[-1].end :].strip())):
        return
    *others, last = filled
    label = last.cells[0]
    is_total = _TOTAL.fullmatch(label) and last.has_values and all(row.cells[0] != label for row in others)
    is_apart = not rows[max(n for n, row in enumerate(rows) if row is last) - 1].filled
    is_note = is_apart and last.used_width == 1 and is_word(label) and all(row.used_width > 1 for row in others)
    if is_total or is_note:
        start = re.split(rb"(?<=.)[\s,;|\"]", last.text)[0] if is_note else last.text[: _end_of(label, last)]
        kind = "a total of the others" if is_total else "a note below the table"
        option = advice.csv(comment=start.decode(errors="replace"))
        _warn(sample, last, f"it may be {kind}; to leave it out, pass " + option)


def _last_rows(sample: Sample, content: Content, dialect: Dialect) -> list[Row]:
    """The last lines, as rows whose `start` is -1. Of a compressed file they are seen only if it is small."""
    if isinstance(content, Plain) and not sample.is_whole:
        tail = storage.read(content.file, max(content.file.size - _TAIL_BYTES, 0), _TAIL_BYTES)
    elif len(whole := content.peek(FIRST_MEBIBYTE)) < FIRST_MEBIBYTE:
        tail = whole[-_TAIL_BYTES:]
    else:
        return []
    lines = [line for line in tail.splitlines()[1:] if line.strip(b" \x1a")]
    lines = [line for line in lines if not (dialect.comment and line.startswith(dialect.comment.encode()))]
    return [Row(-1, -1, line, [cell.strip() for cell in dialect.split(line)], None) for line in lines]


def _end_of(cell: str, row: Row) -> int:
    return max(row.text.find(cell.encode()), 0) + len(cell.encode())


def header_warning(sample: Sample, header: Row, body: list[Row]) -> str | None:
    """A warning if the header of an all-text table may be data.

    It is taken for a true header if it has usual column names, or is written in another style than the cells below.
    """
    if not body or any(map(USUAL_NAME.fullmatch, header.cells)) or max(map(len, header.cells)) == 1:
        return None
    below = itertools.zip_longest(*(row.cells for row in body), fillvalue="")
    columns = zip(header.cells, below, strict=False)
    stands_out = any(any(cells) and _style(name) not in map(_style, filter(None, cells)) for name, cells in columns)
    if stands_out and not any(map(_is_sentence, header.cells)):
        return None
    return assumed_header_warning(sample, header)


def assumed_header_warning(sample: Sample, header: Row) -> str:
    reason = "this row is read as the header, but it may be data; say which with " + HEADER_OR_NOT
    return advice.message_of(sample.error(header, reason))


def _is_sentence(cell: str) -> bool:
    return cell.endswith((".", "!", "?")) or len(cell.split()) > _MAX_WORDS_IN_A_NAME


def _style(cell: str) -> tuple[bool, ...]:
    return cell.islower(), cell.isupper(), "_" in cell, any(map(str.isdigit, cell)), _is_sentence(cell)


def _warn(sample: Sample, row: Row, doubt: str) -> None:
    if row.start < 0:
        error = DataError("the last row is read as data, but " + doubt, file=sample.url)
    else:
        error = sample.error(row, "this row is read as data, but " + doubt)
    warnings.warn(advice.message_of(error), IngestWarning, stacklevel=1)
