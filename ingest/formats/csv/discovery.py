"""Finding the CSV options that the user did not give, from the first files."""

import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ingest import advice, native, storage
from ingest.errors import DataError, IngestWarning, SchemaError, printable, reason_of
from ingest.formats.content import Content
from ingest.formats.csv import defaults, dumps, notations, row_warnings, stray_quotes
from ingest.formats.csv.delimiters import find_dialect
from ingest.formats.csv.dialect import Dialect, Layout, Notation
from ingest.formats.csv.first_file import FirstFile
from ingest.formats.csv.format import CsvFormat
from ingest.formats.csv.headers import TableStart, find_dump_start, find_table_start
from ingest.formats.csv.inference import Evidence, count_kinds
from ingest.formats.csv.long_delimiters import doubt_of_one_column
from ingest.formats.csv.names import numbered, positions_of
from ingest.formats.csv.notations import find_notation
from ingest.formats.csv.options import Csv, is_default
from ingest.formats.csv.sample import FIRST_MEBIBYTE, Row, Sample
from ingest.formats.csv.value_warnings import doubts_of_numbers
from ingest.formats.text import IF_A_DUMP, open_text
from ingest.limits import Limits
from ingest.native.csv import Blank

_NOTATION_FILES = 8

_Opened = Iterator[tuple[str, Content]]


@dataclass(frozen=True)
class _FirstTable:
    """The first file that has any columns."""

    sample: Sample
    content: Content
    dialect: Dialect
    top: TableStart
    rows: list[Row]
    signs: dumps.Sign

    @property
    def body(self) -> list[Row]:
        return [row for row in self.rows if row.start >= self.top.start]


def discover(options: Csv, files: Sequence[storage.File], limits: Limits) -> CsvFormat:
    given = _given_dialect(options)
    if given.program:
        # These programs write no titles, and numbers in one way.
        thousands = options.thousands or ""
        decimal = options.decimal or ("," if thousands == "." else ".")
        options = replace(options, skip_rows=options.skip_rows or 0, decimal=decimal, thousands=thousands)
    given_or_found = replace(given, delimiter=options.delimiter or ",")
    opened = open_text(files, options.encoding)
    for url, content in opened:
        first = _first_table(
            Sample(content.peek, url, limits, options.skip_rows, given.holds_bytes), content, given, options
        )
        if first.top.layout.width > limits.features:
            raise SchemaError(f"it has more than {limits.features} columns" + advice.see_limit("features"), file=url)
        if first.top.layout.width:
            format = _format(options, first.dialect, first.top, first.sample.data[: first.top.start], limits)
            samples = list(_first_rows(format, itertools.chain([(url, content)], opened)))
            notation = find_notation(samples, format.dialect, format.notation, options.decimal, options.thousands)
            return _with_doubts(replace(format, notation=notation), first, samples, options)
        given_or_found = first.dialect
    top = TableStart(0, Layout(len(options.names or ())))
    format = _format(options, given_or_found, top, b"", limits)
    return replace(
        format, notation=find_notation([], format.dialect, format.notation, options.decimal, options.thousands)
    )


def _given_dialect(options: Csv) -> Dialect:
    program = None if options.dialect == "standard" else options.dialect
    escape = options.escape or ("\\" if program else None)
    quote = options.quote and "".join(options.quote)  # As plain text, without the mark of a default.
    return Dialect(options.delimiter or "", quote, escape, options.comment, bool(options.trim), program=program)


def _first_table(sample: Sample, content: Content, given: Dialect, options: Csv) -> _FirstTable:
    signs = dumps.signs_in(content.peek(FIRST_MEBIBYTE)) if options.dialect is None else dumps.Sign.NONE
    dumps.refuse_dump(sample, signs, options)
    try:
        if given.program:
            dialect = dumps.dump_dialect(sample, given, options)
        else:
            dialect = find_dialect(sample, given, options.trim is None, len(options.names or ()) == 1)
        rows = sample.rows(dialect)
        if dialect.is_from_database:
            top = find_dump_start(sample, rows, options.header, options.names)
        else:
            top = find_table_start(sample, rows, options.header, options.names, options.skip_rows is None)
    except DataError as error:
        if not dumps.has_escapes(signs) or "dialect" in error.reason:
            raise
        raise type(error)(reason_of(error) + IF_A_DUMP, file=error.file, offset=error.offset, line=error.line) from None
    return _FirstTable(sample, content, dialect, top, rows, signs)


def _format(options: Csv, dialect: Dialect, top: TableStart, prefix: bytes, limits: Limits) -> CsvFormat:
    layout, names = top.layout, _names(options, top.layout)
    # What the first file of a dump shows holds for all, since one command wrote them.
    header = layout.names is not None if dialect.is_from_database else options.header
    is_like_a_dump = options.dialect is None and dialect.delimiter == "\t" and layout.names is None
    notation = Notation(
        day_first=options.day_first,
        null_values=None if options.null_values is None else tuple(options.null_values),
        is_from_postgres=dialect.program == "postgres",
        refuses_null_mark=is_like_a_dump and options.null_values is None,
    )
    return CsvFormat(
        limits,
        replace(dialect, blank=int(_blank(options, dialect, layout))),
        notation,
        FirstFile(layout, prefix, header, options.names, options.skip_rows),
        names,
        defaults.features_of(options.record_defaults, names),
        options.encoding,
        top.is_assumed,
        are_thousands_known=options.thousands == "",
        is_standard=options.dialect == "standard",
    )


def _with_doubts(format: CsvFormat, first: _FirstTable, samples: notations.Rows, options: Csv) -> CsvFormat:
    """Warn of what may be misread, and tell the format what to look out for in the rest of the files."""
    sample, dialect, body, layout = first.sample, first.dialect, first.body, first.top.layout
    without_schema: list[str | None] = []
    if first.top.is_assumed:
        header = first.rows[-len(body) - 1]
        if dialect.is_from_database:
            without_schema.append(row_warnings.assumed_header_warning(sample, header))
        else:
            without_schema.append(row_warnings.header_warning(sample, header, body))
    if dialect.program:
        return replace(format, warnings_without_schema=tuple(filter(None, without_schema)))

    if options.header is None and options.names is None and layout.names is None:
        row_warnings.warn_of_numbered_header(sample, body)
    row_warnings.warn_of_footer(sample, first.content, dialect, body)
    if layout.width == 1 and options.delimiter is None and options.names is None:
        without_schema.append(doubt_of_one_column(sample, first.rows))
    finds_thousands = options.thousands is None and format.notation.thousands == ","
    place = f"{printable(sample.url)}: "
    without_schema += [
        place + each for each in itertools.islice(doubts_of_numbers(format.names, body, finds_thousands), 3)
    ]
    of_dump = None
    if options.dialect is None and first.signs:
        counts = count_kinds(samples[0][0], format.dialect, samples[0][1], format.notation)[0]
        of_dump = format.doubt_of_dump(Evidence(list(format.names), counts, signs=first.signs))
    if options.dialect is None and not of_dump and is_default(options.quote):
        of_dump = dumps.doubt_of_quotes(sample, first.signs, dialect, layout.names is not None)
    if of_dump:
        warnings.warn(place + of_dump, IngestWarning, stacklevel=1)
    return replace(
        format,
        warnings_without_schema=tuple(filter(None, without_schema)),
        doubts_quotes=is_default(options.quote) and not stray_quotes.uses_quoting(first.rows, dialect, layout.width),
        may_be_dump=options.dialect is None and not of_dump,
    )


def _names(options: Csv, layout: Layout) -> tuple[str, ...]:
    if options.names is None:
        return layout.names or tuple(map(numbered, range(layout.width)))
    if len(options.names) != layout.width:
        raise SchemaError(
            f"names has {len(options.names)} entries, but the files have {layout.width} columns; "
            "to read only some, name those in " + advice.argument("schema")
        )
    # The header's own names in another order cannot be meant to swap the columns.
    positions = positions_of(layout.names or (), options.names)
    return tuple(options.names[at] for at in positions) if positions and -1 not in positions else tuple(options.names)


def _blank(options: Csv, dialect: Dialect, layout: Layout) -> Blank:
    skips = options.skip_blank_rows
    if skips is None and dialect.program:
        # Every line of a dump is a row, even one of nothing but empty text.
        skips = False
    if skips is None:
        # Spreadsheets save an empty row as delimiters. A program that writes one means a row of missing values.
        return Blank.DELIMITERS if layout.names is not None and options.record_defaults is None else Blank.SPACES
    return Blank.DELIMITERS if skips else Blank.NONE if layout.width == 1 else Blank.SPACES


def _first_rows(format: CsvFormat, opened: _Opened) -> Iterator[tuple[native.Rows, Layout]]:
    room = FIRST_MEBIBYTE
    for url, content in itertools.islice(opened, _NOTATION_FILES):
        head = format.read_head(content.peek, url)
        text = content.peek(head.start + room)[head.start :]
        data = np.frombuffer(text + bytes(native.PADDING), np.uint8)
        frames = format.frame(data[: len(text)], 0, len(text), len(text) < room, head)
        intact = np.delete(np.arange(len(frames.spans)), list(frames.damage))
        yield native.Rows((native.Piece(data, frames.spans),), intact, 0, 0), Layout.decode(head.layout)
        if (room := room - len(text)) <= 0:
            break
