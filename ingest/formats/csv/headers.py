"""Where a file's table begins, and whether its first row names the columns."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ingest import advice
from ingest.errors import CorruptRecordError
from ingest.formats.csv import names as naming
from ingest.formats.csv.dialect import Layout
from ingest.formats.csv.sample import NULL_WORDS, Row, Sample, is_value, is_word, usual_width

NOT_UTF8 = (
    "name the encoding, as in "
    + advice.csv(encoding="cp1252")
    + " for Windows or "
    + advice.argument(encoding="latin-1")
)
HEADER_OR_NOT = advice.csv(header=True) + " or " + advice.argument(header=False)
USUAL_NAME = re.compile(
    r"(\w+[ _]|user|file|first|last)?(name|id|code|type|text|label|path|url)s?|title|word|sentence|question|answer"
    r"|prompt|input|output|source|target|class|category|description|comment|note|key|value|city|country|e-?mail",
    re.IGNORECASE,
)

_MAX_SPARE = 16_384  # Excel's columns
_MISSING = NULL_WORDS - {"-"}
_YEAR = re.compile(r"(19|20)\d\d")
_AXIS_LABEL = re.compile(r"\d+([-/.])\d+\1\d+|\d{4}-\d\d|\d\d?:\d\d|[\d.]+%")  # a date, a time of day or a percentile
_ADDRESS = re.compile(r"\w+(://)\S+|[^\s@]+(@)[\w-]+\.[\w.-]+|.+(\.[a-zA-Z][a-zA-Z\d]{1,3})")
"""A URL, a mail address or a file's name. What its group matches tells which."""


@dataclass(frozen=True)
class TableStart:
    """Where a file's rows of data start, and which columns they have."""

    start: int
    """The offset of the first row of data."""
    layout: Layout
    is_assumed: bool = False
    """Whether the header was taken for one only because most files have one."""


def find_table_start(
    sample: Sample, rows: list[Row], header: bool | None, names: Sequence[str] | None, titles: bool
) -> TableStart:
    """With `titles`, lines above the table, such as titles and notes, are found and skipped."""
    filled = [row for row in rows if row.filled or row.damage]
    if not filled:
        return TableStart(rows[0].end if header and rows else sample.start, Layout(len(rows[0].cells) if rows else 0))
    table = filled[_count_titles(sample, filled, header) if titles else 0 :]
    first, body = table[0], [row for row in table[1:] if row.cells and row.text != table[0].text]
    if first.damage and header is not False:
        raise sample.error(first, first.damage, CorruptRecordError)
    verdict = header if header is not None else _is_header(sample, first, body, names)
    if verdict is False or (verdict is None and names is not None):
        width = usual_width(table)
        spare = width - len(names) if names and all(row.used_width <= len(names) for row in table) else 0
        layout = Layout(width - max(spare, 0), max(spare, 0))
        return TableStart(sample.start if first is filled[0] else first.start, layout)
    return TableStart(first.end, header_layout(sample, first, body, names), verdict is None)


def find_dump_start(sample: Sample, rows: list[Row], header: bool | None, names: Sequence[str] | None) -> TableStart:
    """A database writes no titles, and a header only when asked. So the first row is one only if it plainly is."""
    is_assumed = False
    if header is None and rows and rows[0].filled == len(rows[0].cells) > 0 and not rows[0].has_values:
        first, body = rows[0], [row for row in rows[1:] if row.cells]
        is_named = names is not None and 2 * sum(at >= 0 for at in naming.positions_of(names, first.cells)) > len(names)
        typed = [n for n in _value_columns(len(first.cells), body) if not any(map(is_word, _column(n, body)))]
        words_over_values = sum(is_word(first.cells[n]) for n in typed)
        has_usual_name = any(map(USUAL_NAME.fullmatch, first.cells)) and all(map(str.isidentifier, first.cells))
        # Either sign alone may be chance, and is taken with a warning.
        signs = words_over_values + (has_usual_name and (bool(words_over_values) or not names))
        header, is_assumed = is_named or signs > 0, not is_named and signs == 1
    if header or not rows:
        return replace(find_table_start(sample, rows, bool(header), names, False), is_assumed=is_assumed)
    return TableStart(sample.start, Layout(usual_width(rows) or len(rows[0].cells)))


def header_layout(sample: Sample, header: Row, body: list[Row], names: Sequence[str] | None = None) -> Layout:
    try:
        text = header.text.decode()
    except UnicodeDecodeError:
        raise sample.error(header, "the header is not UTF-8 text; " + NOT_UTF8) from None
    usual = usual_width(body)
    width = max([header.used_width, *(row.used_width for row in body if len(row.cells) <= len(header.cells))])
    is_padded = usual > len(header.cells) and all(row.used_width <= width for row in body)
    most = usual if is_padded else len(header.cells)
    if names is not None and width < len(names) <= max(most, usual):
        width = len(names)
    cells = (header.cells + [""] * width)[:width]
    return Layout(width, min(max(most - width, 0), _MAX_SPARE), naming.from_header(cells), text)


def counted_columns(row: Row) -> list[int]:
    """The positions of the row's numbers if they count up from 0 or 1, and otherwise none."""
    columns = [n for n, cell in enumerate(row.cells) if is_value(cell)]
    first = int(bool(columns) and row.cells[columns[0]] == "1")
    return columns if all(row.cells[n] == str(number) for number, n in enumerate(columns, first)) else []


def _count_titles(sample: Sample, rows: list[Row], header: bool | None) -> int:
    """How many of the first rows are titles or notes above the table."""
    width = usual_width(rows)
    notes = sum(1 for _ in itertools.takewhile(lambda row: _is_note(row, width), rows[:-1]))
    if notes or header is False:
        return notes and notes + _count_titles(sample, rows[notes:], header)
    count = _first_full_row(rows, width)
    row, body = rows[count], [each for each in rows[count + 1 :] if each.cells]
    is_title = body and not row.has_values and not body[0].has_values and _is_apart(sample, row, body[0])
    if is_title and _words_over_values(body[0], body[1:]):
        return count + 1  # It is as wide as the table.
    if not count or (_is_series(row, body) if row.has_values else _words_over_values(row, body)):
        return count
    # Over text, only its shape can tell a title from a header with too few names.
    last = rows[count - 1]
    is_title = _is_apart(sample, last, row) or (last.used_width == 1 and row.filled > 1)
    if is_title and not row.has_values and not any(each.has_values for each in rows[:count] if each.used_width > 2):
        return count
    is_lone = rows[0].used_width == 1 and not any(each.has_values for each in rows[:count])
    if is_lone and _is_apart(sample, last, row) and _words_over_values(rows[0], [row, *body]):
        return count  # a title above a table with no header
    if is_lone and header is None and (len(rows[0].cells) == 1 or _words_over_values(rows[0], [row, *body])):
        raise sample.error(
            rows[0],
            f"this line has one cell, but the rows below have {width} and no header. If it is a title, pass "
            + advice.csv(skip_rows=sample.line_at(row.start) - 1)
            + ("; else pass " + advice.argument(header=True) + ", the right " + advice.argument("delimiter"))
            + (", or " + advice.argument(format="text") + " for plain lines"),
        )
    return 0


def _is_note(row: Row, width: int) -> bool:
    """Whether the row is a comment line. `#id,name` is a header rather than a comment, and `#1` is a cell."""
    return row.text.startswith(b"# ") if width == 1 else row.text.startswith(b"#") and len(row.cells) != width


def _first_full_row(rows: list[Row], width: int) -> int:
    fitting = [row for row in rows if row.used_width <= width <= len(row.cells)]
    fullest, used_width = (
        max((row.filled for row in fitting), default=0),
        max((row.used_width for row in fitting), default=0),
    )
    for number, row in enumerate(rows):
        # An unnamed first column is the index that pandas writes.
        is_full = 2 * row.filled > fullest or (row.used_width == width and row.cells[:1] == [""])
        if is_full and row.used_width <= width and len(row.cells) >= used_width:
            return number
    return 0


def _is_apart(sample: Sample, upper: Row, lower: Row) -> bool:
    """Whether there is an empty line between two rows."""
    between = sample.data[upper.end : lower.start]
    return between != b"" and not (between == b"\r\n" and sample.data[upper.end - 1] == 13)


def _value_columns(width: int, body: list[Row]) -> list[int]:
    """The columns that hold more values than words."""
    columns = itertools.islice(itertools.zip_longest(*(row.cells for row in body[:30]), fillvalue=""), width)
    return [n for n, cells in enumerate(columns) if sum(map(is_value, cells)) > sum(map(is_word, cells))]


def _words_over_values(row: Row, body: list[Row]) -> int:
    """In how many columns the row has a word while the rows below mostly have values."""
    return sum(is_word(row.cells[n]) for n in _value_columns(len(row.cells), body))


def _is_series(row: Row, body: list[Row]) -> bool:
    """Whether the row's numbers are column names: years or dates above other numbers, or 0, 1, 2 above fractions."""
    values = {n: cell for n, cell in enumerate(row.cells) if is_value(cell)}
    below = [each.cells[n] for each in body[:30] for n in values if n < len(each.cells) and each.cells[n]]
    names = list(values.values())
    if not below or len(set(names)) < len(names):
        return False
    if counted_columns(row) and names[0] == "0":
        return _is_from_pandas(row, body[:30])
    for pattern in (_YEAR, _AXIS_LABEL):
        if all(map(pattern.fullmatch, names)) and 2 * len(list(filter(pattern.fullmatch, below))) < len(below):
            steps = {int(b) - int(a) for a, b in itertools.pairwise(names)} if pattern is _YEAR else {1}
            return _words_over_values(row, body) > 0 or (len(names) > 1 and steps in ({1}, {-1}, {5}, {10}))
    return False


def _is_from_pandas(row: Row, body: list[Row]) -> bool:
    """Whether 0, 1, 2 names columns: it stands beside an unnamed index, or mostly over fractions."""
    if not row.cells[0] and len(body) > 1 and all(each.cells[0] == str(n) for n, each in enumerate(body)):
        return True
    below = [[cell for cell in _column(n, body) if cell] for n in counted_columns(row)]
    fractions = sum(bool(cells) and not any(cell.lstrip("-").isdigit() for cell in cells) for cells in below)
    return len(below) > 2 and 2 * fractions > len(below)


def _is_header(sample: Sample, first: Row, body: list[Row], names: Sequence[str] | None) -> bool | None:
    """Whether `first` is a header. None means that nothing shows either way, and so a header is assumed."""
    if names and 2 * sum(at >= 0 for at in naming.positions_of(names, first.cells)) > len(names):
        return True
    typed = _value_columns(len(first.cells), body)
    words = [n for n in typed if is_word(first.cells[n])]
    skip = advice.argument(skip_rows=sample.line_at(first.end) - 1)
    say_which = "so it may be a header or not; pass " + HEADER_OR_NOT + ", or " + skip + " to leave it out"
    if first.has_values:
        if _is_series(first, body):
            return True
        # Some hexadecimal ids are all digits.
        words = [n for n in words if not any(is_word(c) and len(c) == len(first.cells[n]) for c in _column(n, body))]
        if not words and (typed or not body or names):
            return False
        raise sample.error(first, "this row mixes names and values, " + say_which)
    if words:
        _check_second_row(sample, body)
        return True
    if typed and typed != [0]:
        return False  # Its values are all missing.
    if any(_is_address_like_those_below(cell, _column(n, body)) for n, cell in enumerate(first.cells)):
        return False
    if not names and any(_is_like_those_below(cell, _column(n, body)) for n, cell in enumerate(first.cells)):
        raise sample.error(first, "this row looks like those below, " + say_which)
    return None


def _column(position: int, body: list[Row]) -> list[str]:
    return [row.cells[position] for row in body if position < len(row.cells)]


def _is_address_like_those_below(cell: str, below: list[str]) -> bool:
    def marks(text: str) -> tuple[str, ...] | None:
        return match.groups() if (match := _ADDRESS.fullmatch(text)) else None

    own = marks(cell)
    return own is not None and 2 * sum(marks(each) == own for each in below) > len(below)


def _is_like_those_below(cell: str, below: list[str]) -> bool:
    is_id = len(cell) >= 8 and re.search(r"\d.*\d", cell) and len(below) > 2 and {*map(len, below)} == {len(cell)}
    return bool(is_id) or (len(cell) > 1 and below.count(cell) > 1)


def _check_second_row(sample: Sample, body: list[Row]) -> None:
    """A row of units, or a second row of names, would turn every column into text."""
    if len(body) < 4 or body[0].has_values:
        return
    typed = _value_columns(len(body[0].cells), body[1:])
    if sum(body[0].cells[n].lower() not in _MISSING for n in typed) > 1:
        line = sample.line_at(body[0].start)
        raise sample.error(
            body[0],
            "this row holds words where all below hold values, like a second header or units. If it is the header, "
            + ("pass " + advice.csv(skip_rows=line - 1))
            + ("; to leave it out, " + advice.argument(skip_rows=line) + " and " + advice.argument(names=[...]))
            + ("; if it is data, " + advice.argument(header=True) + ", with " + advice.argument(null_values=[...]))
            + " for words that stand for missing values",
        )
