"""Finding the delimiter, and whether spaces follow it."""

import re
from collections.abc import Callable
from dataclasses import replace

from ingest import advice
from ingest.errors import DataError
from ingest.formats.csv.dialect import Dialect
from ingest.formats.csv.long_delimiters import find_long_delimiter
from ingest.formats.csv.options import ALIGNED, WHITESPACE
from ingest.formats.csv.sample import Row, Sample, is_value, usual_width

_USUAL = ",\t;|\x01"
_TITLE_ROWS = 4


def find_dialect(sample: Sample, given: Dialect, find_trim: bool, is_one_column: bool = False) -> Dialect:
    """Return `given` with its delimiter filled in, if that is empty: the one that splits the rows most evenly."""

    def with_delimiter(delimiter: str) -> Dialect:
        trim = _has_spaces(sample, delimiter, given.quote) if find_trim else given.trim
        return replace(given, delimiter=delimiter, trim=trim)

    if known := given.delimiter or sample.separator:
        _check_present(sample, known)
        return with_delimiter(known)
    short = _best_of_one_character(sample, given, with_delimiter)
    long = None if is_one_column else find_long_delimiter(sample, short)
    return with_delimiter(long) if long else short


def _check_present(sample: Sample, delimiter: str) -> None:
    """A delimiter of several characters that is nowhere is most likely meant as a pattern."""
    is_long = len(delimiter) > 1 and delimiter not in (WHITESPACE, ALIGNED)
    if is_long and delimiter.encode() not in sample.data and sample.data[sample.start :].strip(b"\0\r\n "):
        reason = f"the delimiter {delimiter!r} is not in the first lines. It is plain text, not a regular expression; "
        raise DataError(reason + "for runs of blanks, pass " + advice.csv(delimiter=WHITESPACE), file=sample.url)


def _best_of_one_character(sample: Sample, given: Dialect, with_delimiter: Callable[[str], Dialect]) -> Dialect:
    present = [each for each in _USUAL if each.encode() in sample.data and each not in (given.quote, given.escape)]
    tried = {dialect: sample.rows(dialect) for dialect in map(with_delimiter, present)}
    evenness = {dialect: share for dialect, rows in tried.items() if (share := _evenness(rows))}
    if not evenness:
        spaced = replace(given, delimiter=" ", trim=True)
        if _is_table_of_numbers(sample.rows(spaced)):
            return spaced
        # One column, or a header whose rows are all too short.
        return next((each for each, rows in tried.items() if rows and rows[0].used_width > 1), with_delimiter(","))
    best = [dialect for dialect, share in evenness.items() if share == max(evenness.values())]
    if len(best) > 1:  # 1,5;2,5 is two numbers, rather than two and "5;2".
        shares = {dialect: _share_of_values(tried[dialect]) for dialect in best}
        best = [dialect for dialect in best if shares[dialect] == max(shares.values())]
    best = [dialect for dialect in best if dialect.delimiter == "\t"] or best
    if len(best) > 1:
        choices = " or ".join(repr(dialect.delimiter) for dialect in best)
        raise sample.error(tried[best[0]][0], f"the delimiter may be {choices}; pass " + advice.csv(delimiter=...))
    return best[0]


def _evenness(rows: list[Row]) -> float:
    """The share of rows that have the most common number of cells, or 0 if that number is 1."""
    rows = [row for row in rows if row.filled or row.damage]
    if (width := usual_width(rows)) < 2:
        return 0
    # Commas above a row that has none belong to a title.
    top = max((n + 1 for n, row in enumerate(rows[:_TITLE_ROWS][:-1]) if len(row.cells) == 1), default=0)
    even = [len(row.cells) == width for row in rows]
    return (sum(even[top:]) or 0.5) / len(rows)


def _share_of_values(rows: list[Row]) -> float:
    cells = [cell for row in rows for cell in row.cells]
    return sum(map(is_value, cells)) / len(cells)


def _is_table_of_numbers(rows: list[Row]) -> bool:
    """Spaces are too common in text to be taken for delimiters anywhere else."""
    rows = [row for row in rows if not row.text.startswith(b"#")]
    is_even = len(rows) > 1 and len({row.used_width for row in rows}) == 1 and rows[0].used_width > 1
    return is_even and all(re.fullmatch(r"[-+.\deE]*\d|nan|", cell) for row in rows[1:] for cell in row.cells)


def _has_spaces(sample: Sample, delimiter: str, quote: str | None) -> bool:
    if delimiter in (" ", WHITESPACE, ALIGNED):
        return False
    text, mark = sample.data[sample.start : sample.start + (32 << 10)], re.escape(delimiter.encode())
    if quote is not None:
        text = re.sub(b"%b[^%b]*(%b|$)" % ((re.escape(quote.encode()),) * 3), b"\0", text)
    # A quoted cell, now a NUL, needs no space before it.
    lines = [line for line in text.splitlines() if line.strip(b" " + delimiter.encode())]
    # Titles and the header may be typed otherwise.
    body = b"\n".join(lines[min(_TITLE_ROWS, max(len(lines) - 3, 0)) :])
    return delimiter.encode() + b" " in body and not re.search(b"%b[^ \n\0%b]" % (mark, mark), body)
