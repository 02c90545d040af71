"""The messages, with advice, for rows that cannot be read."""

import re

from ingest import advice
from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError
from ingest.formats.base import IN_INFERRED_SCHEMA
from ingest.formats.csv.columns import Column
from ingest.formats.csv.dialect import Dialect, Layout
from ingest.formats.csv.dumps import NULL_MARK_ADVICE
from ingest.formats.csv.headers import NOT_UTF8
from ingest.formats.csv.inference import advice_on
from ingest.formats.csv.options import ALIGNED, WHITESPACE
from ingest.formats.csv.sample import is_word
from ingest.formats.text import IF_A_DUMP
from ingest.native import csv as kernel
from ingest.native.csv import Family
from ingest.schema.features import Fixed

_SKIP = "pass " + advice.argument(on_error="skip") + " to leave such rows out"
_MAX_CELLS = 1 << 20
_UNDECODED = "\udcff".encode(errors="surrogatepass")  # What transcoding puts in their place


def wrong_count(row: bytes, dialect: Dialect, layout: Layout, names: list[str]) -> BadRow:
    count = len(dialect.split(row, _MAX_CELLS))
    shown = row[:80].decode(errors="replace") + "..." * (len(row) > 80)
    if b"\n" in row:
        remedy = f"It spans {len(row.splitlines())} lines, so a quote may be unclosed; mend it, or " + _SKIP
        remedy += ". If quotes are plain text here, pass " + advice.csv(quote=None)
    elif count < layout.width:
        remedy = "If it is a footer or a note, " + _SKIP + ", or " + advice.csv(comment=...)
        remedy += " with its first characters"
        if count == 1:
            remedy += "; for plain lines, " + advice.argument(format="text")
    elif layout.width == 1:
        remedy = "For plain lines pass " + advice.argument(format="text")
        remedy += "; for a table, " + advice.csv(delimiter=...) + " or " + advice.argument("skip_rows")
    else:
        held = "blanks" if dialect.delimiter in (WHITESPACE, ALIGNED) else repr(dialect.delimiter)
        remedy = f"A cell that holds {held} needs quotes. Mend it, or " + _SKIP
        if layout.names is not None:
            remedy += "; if the header has too few names, pass " + advice.csv(names=[...])
    if b"\\" in row and dialect.program is None:
        remedy += IF_A_DUMP
    reason = f"the row has {count} cell{'s' * (count != 1)}, not {layout.width}: {shown!r}. " + remedy
    return BadRow(reason, names[count] if count < len(names) else None, CorruptRecordError)


def repeated_header() -> BadRow:
    return BadRow("the row repeats the header, as where files were joined; " + _SKIP)


def bad_cell(problem: kernel.Problem, column: Column, source: str, cell: bytes) -> BadRow:
    """`source` is the name of the column in the file."""
    feature, text = column.feature, cell.decode(errors="replace").strip()
    shown = repr(text[:80] + "..." * (len(text) > 80))
    nullable = advice.feature_option(nullable=True)
    default = (
        advice.feature("Fixed", feature.dtype, default=...)
        if isinstance(feature, Fixed)
        else advice.feature_option("default") + f" to {column.name!r}"
    )
    if _UNDECODED in cell:
        reason = "the cell holds bytes that the given encoding does not have; pass another "
        return BadRow(reason + advice.argument("encoding"), source)
    if problem is kernel.Problem.NOT_TEXT or "\ufffd" in text:
        return BadRow(f"{cell[:80]!r} is not UTF-8 text; " + NOT_UTF8, source)
    if problem is kernel.Problem.NULL_MARK:
        return BadRow("the cell is \\N, which may stand for null. " + NULL_MARK_ADVICE, source, skippable=False)
    if problem is kernel.Problem.ABSENT:
        reason = "this file has no such column; pass " + default + " or " + nullable
        return BadRow(reason + " in " + advice.argument("schema"), source, skippable=False)
    if problem is kernel.Problem.EMPTY:
        state = f"{shown} stands for a missing value" if text else "the cell is empty"
        return BadRow(f"{state}; pass " + default + ", " + nullable + " or " + advice.csv(record_defaults=...), source)
    if column.inferred:
        return BadRow(f"{shown} is not {feature.dtype}; pass the type" + IN_INFERRED_SCHEMA, source, skippable=False)
    return BadRow(f"{shown} is not {feature.dtype}: " + _advice(column.family, text), source)


def _advice(family: Family, text: str) -> str:
    is_whole = family in (Family.INTEGER, Family.NATURAL)
    if is_whole and re.fullmatch(r"[-+]?\d*\.(\d{1,2}|\d{4,})", text):
        return 'it has a fraction; read the column as "float64"'
    if re.fullmatch(r"[-+]?(\d+|[\d.]+[eE][-+]?\d+)", text) and Family.BOOLEAN < family <= Family.REAL:
        return 'it does not fit; read the column as a wider type, or as "string"'
    if remedy := advice_on(text):
        return "it " + remedy + ', or read the column as "float64"' * is_whole
    if family in (Family.TIMESTAMP, Family.ZONED) and not is_word(text):
        return 'a time with a zone needs a type such as "timestamp[us, tz=UTC]", and one without a type without'
    as_missing = "if it stands for a missing value, pass " + advice.csv(null_values=[...])
    return as_missing + '; else read the column as "string"'
