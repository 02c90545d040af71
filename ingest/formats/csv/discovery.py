"""Finding the CSV options that the user did not give, from the first files."""

import codecs
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from ingest import advice, native, storage
from ingest.errors import DataError, SchemaError
from ingest.formats.content import Content, open_on_demand
from ingest.formats.csv import defaults, row_warnings
from ingest.formats.csv.delimiters import find_dialect
from ingest.formats.csv.dialect import Dialect, Layout, Notation
from ingest.formats.csv.first_file import FirstFile
from ingest.formats.csv.format import CsvFormat
from ingest.formats.csv.headers import TableStart, find_table_start
from ingest.formats.csv.names import numbered, positions_of
from ingest.formats.csv.notations import find_notation
from ingest.formats.csv.options import Csv
from ingest.formats.csv.sample import Sample
from ingest.limits import Limits
from ingest.native.csv import Blank

_NOTATION_BYTES = 1 << 20
_NOTATION_FILES = 8

_Opened = Iterator[tuple[str, Content]]


def discover(options: Csv, files: Sequence[storage.File], limits: Limits) -> CsvFormat:
    opened = _open(files, options.encoding)
    dialect = Dialect(options.delimiter or "", options.quote, options.escape, options.comment, bool(options.trim))
    found, top, prefix = replace(dialect, delimiter=options.delimiter or ","), TableStart(0, Layout()), b""
    header_warning = None
    for url, content in opened:
        sample = Sample(content.peek, url, limits, options.skip_rows)
        found = find_dialect(sample, dialect, options.trim is None)
        rows = sample.rows(found)
        top = find_table_start(sample, rows, options.header, options.names, options.skip_rows is None)
        if top.layout.width > limits.features:
            raise SchemaError(f"it has more than {limits.features} columns" + advice.see_limit("features"), file=url)
        if top.layout.width:
            body = [row for row in rows if row.start >= top.start]
            if options.header is None and options.names is None and top.layout.names is None:
                row_warnings.warn_of_numbered_header(sample, body)
            if top.is_assumed:
                header_warning = row_warnings.header_warning(sample, rows[-len(body) - 1], body)
            row_warnings.warn_of_footer(sample, body)
            prefix, opened = sample.data[: top.start], itertools.chain([(url, content)], opened)
            break
    layout = top.layout
    if options.names is not None and layout.names is None and not layout.width:
        layout = Layout(len(options.names))
    names = _names(options, layout)
    format = CsvFormat(
        limits,
        replace(found, blank=int(_blank(options, layout))),
        Notation(day_first=options.day_first, null_values=options.null_values and tuple(options.null_values)),  # type: ignore[arg-type]
        FirstFile(layout, prefix, options.header, options.names, options.skip_rows),
        names,
        defaults.features_of(options.record_defaults, names),
        options.encoding,
        top.is_assumed,
        header_warning,
    )
    samples = list(_first_rows(format, opened))
    notation = find_notation(samples, format.dialect, format.notation, options.decimal, options.thousands)
    return replace(format, notation=notation)


def _open(files: Sequence[storage.File], encoding: str) -> _Opened:
    for file in files:
        if file.size:
            if encoding != "utf-8" and open_on_demand(file, None)[0].peek(3) == codecs.BOM_UTF8:
                reason = f"this file is marked as UTF-8, not {encoding}; leave " + advice.argument("encoding") + " out"
                raise DataError(reason, file=file.url)
            yield file.url, open_on_demand(file, None if encoding == "utf-8" else encoding)[0]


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


def _blank(options: Csv, layout: Layout) -> Blank:
    skips = options.skip_blank_rows
    if skips is None:
        # Spreadsheets save an empty row as delimiters. A program that writes one means a row of missing values.
        return Blank.DELIMITERS if layout.names is not None and options.record_defaults is None else Blank.SPACES
    return Blank.DELIMITERS if skips else Blank.NONE if layout.width == 1 else Blank.SPACES


def _first_rows(format: CsvFormat, opened: _Opened) -> Iterator[tuple[native.Rows, Layout]]:
    room = _NOTATION_BYTES
    for url, content in itertools.islice(opened, _NOTATION_FILES):
        head = format.read_head(content.peek, url)
        text = content.peek(head.start + room)[head.start :]
        data = np.frombuffer(text + bytes(native.PADDING), np.uint8)
        frames = format.frame(data[: len(text)], 0, len(text), len(text) < room, head)
        intact = np.delete(np.arange(len(frames.spans)), list(frames.damage))
        yield native.Rows((native.Piece(data, frames.spans),), intact, 0, 0), Layout.decode(head.layout)
        if (room := room - len(text)) <= 0:
            break
