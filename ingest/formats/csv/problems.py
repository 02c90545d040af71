"""What to say of a row that cannot be read."""

import re

from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError
from ingest.formats.csv.columns import Column
from ingest.formats.csv.dialect import Dialect, Layout
from ingest.formats.csv.headers import NOT_UTF8
from ingest.formats.csv.inference import advice_on
from ingest.formats.csv.sample import is_word
from ingest.native import csv as kernel
from ingest.native.csv import Family
from ingest.schema.features import Fixed

_SKIP = 'pass on_error="skip" to leave such rows out'
_RESAMPLE = "; pass the type in schema= (the schema was inferred from a sample; stream.schema is a start)"
_MOST_CELLS = 1 << 20
_UNDECODED = "\udcff".encode(errors="surrogatepass")  # What transcoding puts in their place


def wrong_count(row: bytes, dialect: Dialect, layout: Layout, names: list[str]) -> BadRow:
    count = len(dialect.split(row, _MOST_CELLS))
    shown = row[:80].decode(errors="replace") + "..." * (len(row) > 80)
    if b"\n" in row:
        advice = f"It spans {len(row.splitlines())} lines, so a quote may be unclosed; mend it, or {_SKIP}"
    elif count < layout.width:
        advice = f"If it is a footer or a note, {_SKIP}, or ingest.Csv(comment=...) with its first characters"
        advice += '; for plain lines, format="text"' * (count == 1)
    elif layout.width == 1:
        advice = 'For plain lines pass format="text"; for a table, ingest.Csv(delimiter=...) or skip_rows='
    else:
        advice = f"A cell that holds {dialect.delimiter!r} needs quotes. Mend it, or {_SKIP}"
        if layout.names is not None:
            advice += "; if the header has too few names, pass ingest.Csv(names=[...])"
    reason = f"the row has {count} cell{'s' * (count != 1)}, not {layout.width}: {shown!r}. {advice}"
    return BadRow(reason, names[count] if count < len(names) else None, CorruptRecordError)


def repeated_header() -> BadRow:
    return BadRow(f"the row repeats the header, as where files were joined; {_SKIP}")


def bad_cell(problem: kernel.Problem, column: Column, source: str, cell: bytes) -> BadRow:
    """`source` is the name of the column in the file."""
    feature, text = column.feature, cell.decode(errors="replace").strip()
    shown = repr(text[:80] + "..." * (len(text) > 80))
    options = f'Fixed("{feature.dtype}", default=...)' if isinstance(feature, Fixed) else f"default= to {column.name!r}"
    if _UNDECODED in cell:
        return BadRow("the cell holds bytes that the given encoding does not have; pass another encoding=", source)
    if problem is kernel.Problem.NOT_TEXT or "\ufffd" in text:
        return BadRow(f"{cell[:80]!r} is not UTF-8 text; {NOT_UTF8}", source)
    if problem is kernel.Problem.ABSENT:
        reason = f"this file has no such column; pass {options} or nullable=True"
        return BadRow(reason + " in schema=", source, skippable=False)
    if problem is kernel.Problem.EMPTY:
        state = f"{shown} stands for a missing value" if text else "the cell is empty"
        return BadRow(f"{state}; pass {options}, nullable=True or ingest.Csv(record_defaults=...)", source)
    if column.inferred:
        return BadRow(f"{shown} is not {feature.dtype}{_RESAMPLE}", source, skippable=False)
    return BadRow(f"{shown} is not {feature.dtype}: {_advice(column.family, text)}", source)


def _advice(family: Family, text: str) -> str:
    is_whole = family in (Family.INTEGER, Family.NATURAL)
    if is_whole and re.fullmatch(r"[-+]?\d*\.(\d{1,2}|\d{4,})", text):
        return 'it has a fraction; read the column as "float64"'
    if re.fullmatch(r"[-+]?(\d+|[\d.]+[eE][-+]?\d+)", text) and Family.BOOLEAN < family <= Family.REAL:
        return 'it does not fit; read the column as a wider type, or as "string"'
    if advice := advice_on(text):
        return f"it {advice}" + ', or read the column as "float64"' * is_whole
    if family in (Family.TIMESTAMP, Family.ZONED) and not is_word(text):
        return 'a time with a zone needs a type such as "timestamp[us, tz=UTC]", and one without a type without'
    return 'if it stands for a missing value, pass ingest.Csv(null_values=[...]); else read the column as "string"'
