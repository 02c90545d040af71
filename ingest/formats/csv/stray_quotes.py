"""Rows that stray quotes have joined.

In a file that was written with no quoting, one cell may start with a quote and a cell of a later row end with one.
That is also valid as a single row with a long cell, so only the look of its lines can tell.
"""

from dataclasses import replace

from ingest import advice
from ingest.formats.csv.dialect import Dialect
from ingest.formats.csv.sample import Row, is_value, is_word

_COMMON_IN_PROSE = ",", ";"
_MAX_LINES_CHECKED = 200
_MIN_HABIT = 3


def reason_to_refuse(row: bytes, dialect: Dialect, width: int) -> str | None:
    if not _looks_like_rows(row, dialect, width):
        return None
    return (
        f"quotes join this line and the next {len(row.splitlines()) - 1:,} into one row, though each looks like a row. "
        + ("If quotes are plain text here, pass " + advice.csv(quote=None))
        + ("; if this is one cell, " + advice.argument(quote=dialect.quote))
    )


def uses_quoting(rows: list[Row], dialect: Dialect, width: int) -> bool:
    """Whether the first rows show that their writer puts cells in quotes. Its quotes are then never doubted."""
    quote, unquoted = (dialect.quote or "").encode(), replace(dialect, quote=None)
    quoted = [row for row in rows if len(row.cells) == width and quote in row.text]
    joined = [row for row in quoted if _looks_like_rows(row.text, dialect, width)]
    if len(joined) >= _MIN_HABIT and 2 * len(joined) > len(rows):
        return True
    return any(
        b"\n" in row.text or len(unquoted.split(row.text)) != width or _doubles_quotes(row, dialect)
        for row in quoted
        if row not in joined
    )


def _doubles_quotes(row: Row, dialect: Dialect) -> bool:
    quote = dialect.quote or ""
    return any(
        quote in cell and f"{quote}{cell.replace(quote, 2 * quote)}{quote}".encode() in row.text for cell in row.cells
    )


def _looks_like_rows(row: bytes, dialect: Dialect, width: int) -> bool:
    unquoted = replace(dialect, quote=None)
    lines = [[cell.strip() for cell in unquoted.split(line)] for line in row.splitlines()[:_MAX_LINES_CHECKED] if line]
    if len(lines) < 2 or any(len(cells) != width for cells in lines):
        return False
    whole = [cell.strip() for cell in dialect.split(row)]
    # An indented line, as of code, starts with a tab.
    if len(whole) != width or (whole[0] and not all(cells[0] for cells in lines)):
        return False
    typed = [number for number, cell in enumerate(whole) if is_value(cell)]
    types_agree = not any(is_word(cells[number].strip(dialect.quote)) for cells in lines for number in typed)
    may_be_chance = width == len(lines) == 2
    if dialect.delimiter not in _COMMON_IN_PROSE:
        return types_agree or not may_be_chance
    return types_agree and not may_be_chance and (bool(typed) or f"{dialect.delimiter} ".encode() not in row)
