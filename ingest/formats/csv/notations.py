"""Finding how numbers and dates are written, by trying each way on the first rows."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import native
from ingest.formats.csv.dialect import Dialect, Layout, Notation
from ingest.formats.csv.inference import DATED, MISSING, NUMBERS, count_kinds, is_ip_address
from ingest.native.csv import Kind

_MARKS = [(".", ""), (",", ""), (".", ","), (",", "."), (".", " "), (",", " "), (".", "'"), (",", "'")]

_LEADING_ZERO = re.compile(rb'(?:^|["\t|])(?:-?\d+,0\d+|-\d+,\d+)(?:$|["\t|])')
_DOTTED = re.compile(rb"(?<![\d.])\d{1,3}(?:\.\d{3}){2,}(?![\d.])")
_SEARCHED_ROWS = 1000

Rows = Sequence[tuple[native.Rows, Layout]]


def find_notation(
    samples: Rows, dialect: Dialect, given: Notation, decimal: str | None, thousands: str | None
) -> Notation:
    """`given` with its marks filled in, and the order of its dates where the samples leave no doubt."""
    choices = [(d, t) for d, t in _MARKS if decimal in (None, d) and thousands in (None, t)]
    notation = replace(given, decimal=choices[0][0], thousands=choices[0][1])
    if not samples:
        return notation
    counts = _counts(samples, dialect, notation)
    if len(choices) > 1:
        marks = _find_marks(samples, dialect, notation, counts, choices)
        notation = replace(notation, decimal=marks[0], thousands=marks[1])
    if notation.day_first is None and counts[:, Kind.TEXT].any():
        day, month = (
            _only(_counts(samples, dialect, replace(notation, day_first=each)), DATED) for each in (True, False)
        )
        if (day & ~month).any() != (month & ~day).any():
            # Dates with dots are always read day first, so they say nothing of those with slashes.
            proof = (day ^ month) & ~_only(counts, DATED)
            notation = replace(notation, day_first=bool((day & proof).any()) if proof.any() else None)
    return notation


def _find_marks(
    samples: Rows, dialect: Dialect, usual: Notation, counts: NDArray[np.int64], choices: list[tuple[str, str]]
) -> tuple[str, str]:
    if not counts[:, Kind.TEXT].any() and dialect.delimiter != ";":
        return choices[0]
    if choices[0][1] != "." and _has_addresses(samples):
        choices = [marks for marks in choices if marks[1] != "."]
    numeric, kinds = {}, {}
    for marks in choices:
        found = kinds[marks] = _counts(samples, dialect, replace(usual, decimal=marks[0], thousands=marks[1]))
        numeric[marks] = _only(found, NUMBERS)
        if marks[1] == " ":  # 555 123 456 may be a telephone number, unless it stands among other numbers.
            numeric[marks] &= found[:, Kind.REAL] + counts[:, NUMBERS].sum(axis=1) > 0
        if marks[1] == "." and dialect.delimiter != ";":  # 12.345.678 may be an id, and must not make 1.250 a thousand.
            numeric[marks] &= found[numeric[marks], Kind.REAL].any()
    most = max(int(each.sum()) for each in numeric.values())
    best = [marks for marks in choices if numeric[marks].sum() == most]
    if best[0] == choices[0]:
        # Between semicolons, 1.234 is as likely a thousand as a fraction.
        rival = (",", ".")
        has_points = usual.decimal == "." and counts[:, Kind.REAL].any()
        is_ambiguous = (
            dialect.delimiter == ";" and has_points and rival in best and (numeric[rival] == numeric[best[0]]).all()
        )
        return ("", "") if is_ambiguous else best[0]
    # "1,234" may be a thousand, and "1,5" a list: in a file of commas, or as the odd one among whole numbers.
    found = kinds[best[0]][numeric[best[0]]]
    may_be_lists = dialect.delimiter == "," or (found[:, Kind.REAL] < found[:, Kind.NATURAL]).all()
    is_ambiguous = (".", ",") in best or (may_be_lists and not _has_long_fractions(samples))
    if best[0] == (",", "") and dialect.delimiter != ";" and is_ambiguous:
        return choices[0]
    return best[0]


def _has_long_fractions(samples: Rows) -> bool:
    """A list of numbers would not hold one with a leading zero, as 1,05 does."""
    return any(map(_LEADING_ZERO.search, _texts(samples)))


def _has_addresses(samples: Rows) -> bool:
    """Whether all the numbers with several points in them are IP addresses."""
    dotted = [each.decode() for text in _texts(samples) for each in _DOTTED.findall(text)]
    return bool(dotted) and all(map(is_ip_address, dotted))


def _texts(samples: Rows) -> Iterator[bytes]:
    return (rows[n] for rows, _ in samples for n in range(min(len(rows), _SEARCHED_ROWS)))


def _counts(samples: Rows, dialect: Dialect, notation: Notation) -> NDArray[np.int64]:
    """Each column of each file counts as a column of its own."""
    return np.concatenate([count_kinds(rows, dialect, layout, notation)[0] for rows, layout in samples])


def _only(counts: NDArray[np.int64], kinds: list[Kind]) -> NDArray[Any]:
    """A mask of the columns whose cells are all of these kinds, or missing."""
    wanted = counts[:, kinds].sum(axis=1)
    return (wanted > 0) & (wanted + counts[:, MISSING].sum(axis=1) == counts.sum(axis=1))
