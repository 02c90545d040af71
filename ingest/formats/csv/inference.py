"""Inferring the types of columns, with no loss of what is written."""

import re
from collections.abc import Container
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ingest import advice, native
from ingest.errors import SchemaError, printable
from ingest.formats.csv.dialect import Dialect, Layout, Notation
from ingest.formats.csv.dumps import NULL_MARK_ADVICE, Sign
from ingest.formats.csv.names import positions_of
from ingest.native import csv as kernel
from ingest.native.csv import Kind
from ingest.schema.features import Fixed

_NULLS = {Kind.EMPTY, Kind.NULL_WORD, Kind.NULL_MARK}
MISSING = [*sorted(_NULLS), Kind.NOT_FINITE]
NUMBERS = [Kind.NATURAL, Kind.NEGATIVE, Kind.LONG_NATURAL, Kind.LONG_NEGATIVE, Kind.HUGE, Kind.REAL]
DATED = [Kind.DATE, *map(Kind, range(Kind.TIMESTAMP, Kind.FINE_ZONED + 1))]

# The first type that holds all kinds of cell in a column is its type.
_TYPES = {
    "int64": {Kind.NATURAL, Kind.NEGATIVE, Kind.LONG_NATURAL, Kind.LONG_NEGATIVE},
    "uint64": {Kind.NATURAL, Kind.LONG_NATURAL, Kind.HUGE},
    "float64": {Kind.NATURAL, Kind.NEGATIVE, Kind.REAL, Kind.NOT_FINITE},
    "bool": {Kind.BOOLEAN},
    "date32": {Kind.DATE},
    "time64[us]": {Kind.TIME},
    "time64[ns]": {Kind.TIME, Kind.FINE_TIME},
    "timestamp[us]": {Kind.DATE, Kind.TIMESTAMP, Kind.DISTANT_TIMESTAMP},
    "timestamp[ns]": {Kind.TIMESTAMP, Kind.FINE_TIMESTAMP},
    "timestamp[us, tz=UTC]": {Kind.ZONED, Kind.DISTANT_ZONED},
    "timestamp[ns, tz=UTC]": {Kind.ZONED, Kind.FINE_ZONED},
}
_MAX_WARNINGS = 3
_MARKED_NUMBER = re.compile(r"[-+]?(\d+[.,]\d+|\d{1,3}([., '\u00a0\u202f]\d{3})+[.,]\d+|\d{1,3}(,\d{3})+)")
_NUMBER_WITH_UNIT = re.compile(r"-?[$€£¥] ?-?\d[\d.,]*|-?\d[\d.,]*\s?[%$€£]|\(\d+[.,]\d+\)")
_SLASHED_DATE = re.compile(r"\d\d?([/-])\d\d?\1\d{4}\b.*")
_SHORT_DATE = re.compile(r"(\d\d?/\d\d?/|[0-3]\d\.[01]\d\.|\d\d?-[A-Z][a-z]{2}-)\d\d( \d.*)?")
_PLACEHOLDERS = {"?", "-", "--", "."}


@dataclass
class Evidence:
    names: list[str]
    counts: NDArray[np.int64]
    """For each column and each `Kind`, how many cells."""
    texts: dict[int, tuple[str, str]] = field(default_factory=dict)
    """For each column that has any, its first cell of text and the file that holds it."""
    signs: Sign = Sign.NONE
    """Whether the rows look like those of a dump."""


def count_kinds(
    rows: native.Rows, dialect: Dialect, layout: Layout, notation: Notation
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """For each column and each `Kind`, how many cells there are, and the first row that has one."""
    counts, firsts = kernel.observe(rows, dialect.native(), layout.native(), notation.native())
    return counts.reshape(-1, len(Kind)), firsts.reshape(-1, len(Kind))


def merge(earlier: Evidence, later: Evidence, max_columns: int) -> Evidence:
    positions = positions_of(later.names, earlier.names)
    for n, name in enumerate(later.names):
        if positions[n] < 0:
            positions[n] = len(earlier.names)
            earlier.names.append(name)
    if len(earlier.names) > max_columns:
        raise SchemaError(f"the files have more than {max_columns} columns" + advice.see_limit("features"))
    counts = np.zeros((len(earlier.names), len(Kind)), np.int64)
    counts[: len(earlier.counts)] = earlier.counts
    counts[positions] += later.counts
    texts = {positions[n]: text for n, text in later.texts.items()} | earlier.texts
    return Evidence(earlier.names, counts, texts, earlier.signs | later.signs)


def conclude(evidence: Evidence, has_null_text: bool) -> dict[str, Fixed]:
    rows, features = evidence.counts.sum(axis=1), {}
    max_rows = rows.max(initial=0)
    for n, (name, counts) in enumerate(zip(evidence.names, evidence.counts, strict=True)):
        dtype = _type_of({Kind(kind) for kind in np.flatnonzero(counts).tolist()})
        # An empty cell of text is "", unless the files have a way to write null, or a file lacks the column.
        features[name] = Fixed(dtype, nullable=bool(dtype != "string" or has_null_text or rows[n] < max_rows))
    return features


def find_doubts(evidence: Evidence, decided: Container[str], has_lists: bool) -> list[str]:
    """Warnings about text columns that may be meant as values. Those in `decided` have given types, and get none.

    If the files are known to have no mark between thousands, then `has_lists`, and 101,205 is no number.
    """
    doubts = []
    for n, (text, url) in sorted(evidence.texts.items()):
        name = evidence.names[n]
        is_list = has_lists and re.fullmatch(r"\d+(,\d{3})+", text)
        if name not in decided and not is_list and (doubt := _why_not_values(evidence.counts[n], text)):
            doubts.append(f"{printable(url)}: column {name!r} is read as text, as written, since {text!r:.60} " + doubt)
    return doubts[:_MAX_WARNINGS]


def doubt_of_null_marks(evidence: Evidence) -> str | None:
    """A warning if a column of text has cells of \\N, which stay as they are."""
    for n in np.flatnonzero(evidence.counts[:, Kind.NULL_MARK]).tolist():
        if _type_of({Kind(kind) for kind in np.flatnonzero(evidence.counts[n]).tolist()}) == "string":
            return f"column {evidence.names[n]!r} has cells of \\N, which are read as text. " + NULL_MARK_ADVICE
    return None


def _type_of(kinds: set[Kind]) -> str:
    if kinds <= {Kind.EMPTY}:
        return "null"
    if kinds <= set(MISSING):
        return "string"
    return next((name for name, held in _TYPES.items() if kinds - _NULLS <= held), "string")


def is_ip_address(text: str) -> bool:
    parts = text.split(".")
    return len(parts) == 4 and all(len(part) <= 3 and part.isdecimal() and int(part) < 256 for part in parts)


def advice_on(text: str) -> str | None:
    """If `text` looks like a number or date, advice on how to read it as one."""
    if _SLASHED_DATE.fullmatch(text):
        return (
            "may be a date either way round; pass "
            + advice.csv(day_first=True)
            + " or "
            + advice.argument(day_first=False)
        )
    if _SHORT_DATE.fullmatch(text):
        return "may be a date with no century; save years with four digits, or convert the text with map_batches"
    if _MARKED_NUMBER.fullmatch(text) and not is_ip_address(text):
        return "may be a number with other marks; pass " + advice.csv(decimal=..., thousands=...)
    if _NUMBER_WITH_UNIT.fullmatch(text):
        return "holds a unit or sign that numbers do not have; remove it, or convert the text with map_batches"
    return None


def _why_not_values(counts: NDArray[np.int64], text: str) -> str | None:
    """Why a column of text may have been meant for values."""
    values = counts[[*NUMBERS, *DATED, Kind.BOOLEAN]].sum()
    fewest_values = 1 if text.strip() in _PLACEHOLDERS else 3 * counts[Kind.TEXT]
    if (remedy := advice_on(text.strip())) or counts[Kind.CODE] or values < fewest_values:
        return remedy
    return "is not a value like the others. If it stands for a missing one, pass " + advice.csv(null_values=[...])
