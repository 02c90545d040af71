"""Warnings about columns that are read as whole numbers, though they may be meant as something else."""

import re
from collections.abc import Iterator, Sequence

from ingest import advice
from ingest.formats.csv.sample import NULL_WORDS, Row

_LIST_OF_THREE_DIGITS = re.compile(r"[1-9]\d\d(,[1-9]\d\d)*")
_DATE_NAME = re.compile(r"(^|[\W_])(?i:date|datum|fecha|dob|birthday)([\W_]|$)|[a-z]Date$")
_SERIAL_DAYS = range(10_000, 73_051)  # From 1927 to 2099


def doubts_of_numbers(names: Sequence[str], body: list[Row], finds_thousands: bool) -> Iterator[str]:
    columns = zip(*(row.cells for row in body if len(row.cells) == len(names)), strict=True)
    for name, column in zip(names, columns, strict=False):
        if not (finds_thousands or _DATE_NAME.search(name)):
            continue
        if not (cells := [cell for cell in column if cell.lower() not in NULL_WORDS]):
            continue
        # Among amounts, some would start with fewer than three digits, or have a group that starts with a zero.
        if (
            finds_thousands
            and all(map(_LIST_OF_THREE_DIGITS.fullmatch, cells))
            and "," in (cell := max(cells, key=len))
        ):
            yield (
                f"column {name!r} is read as numbers, but {cell!r:.40} may be a list; pass "
                + (advice.csv(thousands="") + " to keep it as text, or " + advice.argument(thousands=","))
            )
        elif _DATE_NAME.search(name) and all(
            re.fullmatch(r"[0-9]{5}(\.\d+)?", c) and int(c[:5]) in _SERIAL_DAYS for c in cells
        ):
            yield (
                f"column {name!r} is read as numbers, but {cells[0]} may be a spreadsheet's count of days since "
                "1899-12-30; save the column as dates, convert it with map_batches, or give its type in "
                + advice.argument("schema")
            )
