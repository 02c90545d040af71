"""Finding delimiters of more than one character: marks such as `::`, and the blanks that align columns.

Both are common inside text too, so they are chosen only where they split the rows plainly better than one character.
"""

import re
from dataclasses import replace

from ingest import advice
from ingest.formats.csv.dialect import Dialect
from ingest.formats.csv.options import ALIGNED, WHITESPACE
from ingest.formats.csv.sample import NULL_WORDS, Row, Sample, is_value, is_word, usual_width

_MARK = re.compile(rb"<[A-Z]{3}>|[:|~^#@*$!%&=+]{2,}")
_QUOTED = re.compile(rb'"[^"]*"')
_LONGEST_MARK = 7
_MAX_MARKS = 6
_EVEN_ENOUGH = 0.9
_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|\.\d+)([eE][-+]?\d+)?")
_GAP = re.compile(rb"\S(?:[ \t]{2,}|\t)\S")
_TITLE_ROWS = 4


def find_long_delimiter(sample: Sample, short: Dialect) -> str | None:
    """A delimiter that fits better than `short`, the best of one character."""
    rows = _without_notes(sample.rows(short))
    if not rows:
        return None
    return _find_mark(sample, short, rows) or _find_blanks(sample, short, rows)


def doubt_of_one_column(sample: Sample, rows: list[Row]) -> str | None:
    """A warning for a file that is read as one column, though its lines may have several."""
    lines = [_QUOTED.sub(b"x", row.text).strip() for row in _without_notes(rows) if row.text.strip()]
    if len(lines) < 2:
        return None
    if marks := [mark for mark in _marks(lines[0]) if all(mark.encode() in line for line in lines)]:
        remedy = f"if {marks[0]!r} separates cells, pass " + advice.csv(delimiter=marks[0])
    elif _has_gaps(lines) or _has_numbers_beside_words(lines):
        remedy = "if blanks separate cells, pass " + advice.csv(delimiter=WHITESPACE) + " or, where cells hold single "
        remedy += "spaces, " + advice.argument(delimiter=ALIGNED)
    else:
        return None
    reason = "each line is read as one cell; " + remedy + "; for plain lines, " + advice.argument(format="text")
    return advice.message_of(sample.error(rows[0], reason))


def _has_gaps(lines: list[bytes]) -> bool:
    return bool(_GAP.search(lines[0])) and sum(bool(_GAP.search(line)) for line in lines) >= 0.8 * len(lines)


def _has_numbers_beside_words(lines: list[bytes]) -> bool:
    rows = [line.decode(errors="replace").split() for line in lines]
    if len({len(cells) for cells in rows}) > 1 or len(rows[0]) < 2 or is_value(" ".join(rows[-1])):
        return False
    return any(all(map(_NUMBER.fullmatch, cells)) for cells in zip(*rows[1:], strict=True))


def _without_notes(rows: list[Row]) -> list[Row]:
    return [row for row in rows if not row.text.startswith(b"#")]


def _split(sample: Sample, short: Dialect, delimiter: str) -> list[Row]:
    """If quotes are only text in this file, they must not hide the delimiter. Reading will then say what to pass."""
    rows = sample.rows(dialect := replace(short, delimiter=delimiter, trim=False))
    return _without_notes(sample.rows(replace(dialect, quote=None)) if any(row.damage for row in rows) else rows)


def _share_of(rows: list[Row], width: int) -> float:
    return sum(len(row.cells) == width for row in rows) / max(len(rows), 1)


def _has_column_of_values(rows: list[Row]) -> bool:
    width = usual_width(rows)
    columns = zip(*(row.cells for row in rows[len(rows) > 1 :] if len(row.cells) == width), strict=True)
    return any(any(map(is_value, cells)) and not any(map(is_word, cells)) for cells in columns)


def _marks(line: bytes) -> list[str]:
    """The longest first. Around an empty cell two marks touch, as in `a::::c`."""
    runs = {run.decode() for run in _MARK.findall(_QUOTED.sub(b"x", line))}
    halves = {run[: len(run) // 2] for run in runs if len(run) > 3 and run == 2 * run[: len(run) // 2]}
    marks = (mark for mark in runs | halves if len(mark) <= _LONGEST_MARK and _is_unlike_text(mark))
    return sorted(marks, key=lambda mark: (-len(mark), mark))[:_MAX_MARKS]


def _is_unlike_text(mark: str) -> bool:
    """Text has `**`, `==` and `!=` of its own. People invent delimiters such as `::`, `~|` and `*|*`."""
    if len(set(mark)) == 1:
        return mark[0] in ":|~^@$"
    return mark == mark[::-1] or set(mark) <= set("|~^") or mark.startswith("<")


def _find_mark(sample: Sample, short: Dialect, short_rows: list[Row]) -> str | None:
    short_width = usual_width(short_rows)
    is_short_even = short_width > 1 and _share_of(short_rows, short_width) >= _EVEN_ENOUGH
    found = {}
    for mark in _marks(short_rows[0].text):
        rows = _split(sample, short, mark) if not {short.quote, short.escape} & set(mark) else []
        width = usual_width(rows)
        if width < 2 or len(rows[0].cells) != width or (evenness := _share_of(rows, width)) < _EVEN_ENOUGH:
            continue
        if not is_short_even:
            # Two words, as in `std::map`, may be one name. So may the parts of an IPv6 address.
            is_better = (width > 2 and len(rows) > 1) or _has_column_of_values(rows)
            is_better &= not all(_is_address(row.text) for row in rows)
        elif short.delimiter in mark:
            # `1||x` may as well have an empty cell in the middle, but no header would leave that without a name.
            is_only_in_marks = short_width - 1 == (width - 1) * mark.count(short.delimiter)
            is_better = is_only_in_marks and (width > 2 or set(mark) != {short.delimiter} or not rows[0].has_values)
        else:
            is_better = width > short_width and not _has_column_of_values(short_rows) and _has_column_of_values(rows)
        if is_better:
            found[mark] = evenness, width
    return max(found, key=found.__getitem__, default=None)


def _is_address(line: bytes) -> bool:
    return line.count(b"::") == 1 and re.fullmatch(rb"(?=.*[a-f]|.*[^:]:[^:])[\da-f:]+(/\d+)?", line) is not None


def _find_blanks(sample: Sample, short: Dialect, short_rows: list[Row]) -> str | None:
    if short.delimiter == " ":  # A table of numbers, of which only some lines may end in blanks
        return WHITESPACE if len({len(row.cells) for row in short_rows if row.has_values}) > 1 else None
    is_one_column = usual_width(short_rows) < 2
    if not (is_one_column or _has_gaps_in_cells(short_rows) or _is_padded_with_tabs(short, short_rows)):
        return None
    # Tabs are blanks themselves. Any other delimiter gives way only where it is a decimal comma.
    if not is_one_column and short.delimiter != "\t":
        cells = [cell for row in _split(sample, short, WHITESPACE) for cell in row.cells]
        if not all(_NUMBER.fullmatch(cell) for cell in cells if short.delimiter in cell):
            return None
    has_gaps = any(_GAP.search(row.text) for row in short_rows)
    for delimiter in (WHITESPACE, ALIGNED):
        rows = _split(sample, short, delimiter)
        width = usual_width(rows)
        # Above the table there may be titles, or a header with no name for the index.
        top = max((n + 1 for n, row in enumerate(rows[:_TITLE_ROWS]) if len(row.cells) != width), default=0)
        table = rows[top:]
        if width < 2 or len(table) < 2 or _share_of(table, width) < (_EVEN_ENOUGH if has_gaps else 1):
            continue
        if top and (not (has_gaps and is_one_column) or len(rows[0].cells) < 2 or len(table) <= top):
            continue
        numbers = _columns_of_numbers(table[1:], width)
        if has_gaps:
            is_table = numbers > 0 or (is_one_column and not top and _is_aligned(table))
        else:  # Single spaces are what text has too, and dates such as `5 Jan 2024`.
            is_table = width > 2 and numbers > 1 and not any(is_value(row.text.decode("latin-1")) for row in table)
            is_table &= not _is_one_sentence(table[1:])
        # Where single spaces are evenly spread by chance, as between first and last names, the header shows it.
        is_header_aligned = (
            delimiter == WHITESPACE and top and _share_of(_split(sample, short, ALIGNED), len(rows[0].cells)) == 1
        )
        if is_table and not is_header_aligned:
            return delimiter
    return None


def _is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None or cell.lower() in NULL_WORDS


def _columns_of_numbers(rows: list[Row], width: int) -> int:
    columns = zip(*(row.cells for row in rows if len(row.cells) == width), strict=True)
    return sum(all(map(_is_number, cells)) and any(map(_NUMBER.fullmatch, cells)) for cells in columns)


def _is_one_sentence(rows: list[Row]) -> bool:
    """Whether the rows differ mostly in their numbers, as `Room 7 floor 2` and `Room 9 floor 1` do."""
    words = [set(cells) for cells in zip(*(row.cells for row in rows), strict=True) if not all(map(_is_number, cells))]
    return len(rows) > 1 and 2 * sum(len(each) == 1 for each in words) > len(words)


def _is_aligned(rows: list[Row]) -> bool:
    """Whether a cell starts after a gap at the same place in each line."""
    lines = [row.text.decode(errors="replace") for row in rows]
    places = {gap.end() for line in lines for gap in re.finditer(r"(?<=\S)  +", line)}
    return len(rows) > 2 and any(all(re.fullmatch(r" \S", line[at - 1 : at + 1]) for line in lines) for at in places)


def _has_gaps_in_cells(rows: list[Row]) -> bool:
    """Whether one column holds several numbers in each row, some of them with more than a space between them."""
    width = usual_width(rows)
    for cells in zip(*(row.cells for row in rows if len(row.cells) == width), strict=True):
        if any("  " in cell for cell in cells):
            parts = [cell.split() for cell in cells[len(cells) > 1 :]]  # The first may be a header.
            if all(len(each) > 1 and all(map(_is_number, each)) for each in parts):
                return True
    return False


def _is_padded_with_tabs(short: Dialect, rows: list[Row]) -> bool:
    """Whether tabs give rows of unequal length, as where some columns are lined up with two."""
    rows = [row for row in rows if row.filled > 1]
    is_uneven = len({len(row.cells) for row in rows}) > 1 and len({row.used_width for row in rows}) > 1
    return short.delimiter == "\t" and is_uneven and any(re.search(rb"\t\t\S|\S  +\S", row.text) for row in rows)
