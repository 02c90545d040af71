"""Finding where each file's table starts, by comparing its first lines with those of the data set's first file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ingest import advice
from ingest.errors import SchemaError
from ingest.formats.csv.dialect import Dialect, Layout
from ingest.formats.csv.headers import TableStart, find_table_start, header_layout
from ingest.formats.csv.names import positions_of
from ingest.formats.csv.sample import Row, Sample
from ingest.native.csv import Blank
from ingest.schema.schema import some_names


@dataclass(frozen=True)
class FirstFile:
    """How the first file starts, and the options with which that was found."""

    layout: Layout
    prefix: bytes
    """The bytes before its first row of data."""
    header: bool | None
    names: Sequence[str] | None
    skip_rows: int | None

    def table_start_of(self, sample: Sample, dialect: Dialect) -> TableStart:
        if self.layout.names is None and self.header is False and not sample.data.startswith(b"#", sample.start):
            return TableStart(sample.start, self.layout)
        # Most shards begin alike. A return at the end may be half of a line break.
        prefix = self.prefix
        if self.layout.names and prefix.endswith(b"\n") and sample.data.startswith(prefix):
            first_line = sample.data[len(prefix) :].partition(b"\n")[0].rstrip(b"\r")
            if self.layout.spare or not first_line.endswith(dialect.delimiter.encode()):
                return TableStart(len(prefix), self.layout)
        rows = sample.rows(replace(dialect, blank=Blank.NONE))
        filled = [row for row in rows if row.filled or row.damage]
        if not filled:
            return TableStart(sample.start, Layout(self.layout.width, self.layout.spare))
        return (
            self._with_header(sample, rows, filled)
            if self.layout.names
            else self._without_header(sample, rows, filled[0])
        )

    def _without_header(self, sample: Sample, rows: list[Row], first: Row) -> TableStart:
        if first.damage or (first.has_values and len(first.cells) >= self.layout.width):
            return TableStart(sample.start, self.layout)
        top = find_table_start(sample, rows, self.header, self.names or (), self.skip_rows is None)
        if top.layout.names is None:
            return TableStart(top.start, self.layout)
        reason = "this file has a header, but the first has none; remove it, or read this file first"
        raise sample.error(first, reason, SchemaError)

    def _with_header(self, sample: Sample, rows: list[Row], filled: list[Row]) -> TableStart:
        known = self.layout.names or ()
        for n, row in enumerate(filled if self.skip_rows is None else filled[:1]):
            shared = sum(at >= 0 for at in positions_of(row.cells, known))
            if 2 * shared > max(row.filled, len(known)) or shared == len(known):
                return TableStart(row.end, header_layout(sample, row, filled[n + 1 :], self.names))
            if row.has_values and row.used_width >= len(known):
                break
        top = find_table_start(sample, rows, self.header, None, self.skip_rows is None)
        layout = top.layout
        if layout.names is None and self.layout.width <= layout.width <= self.layout.width + self.layout.spare:
            return TableStart(
                top.start, Layout(self.layout.width, self.layout.spare)
            )  # as `split` leaves all but the first
        is_meant = (self.header or (self.names and not top.is_assumed)) and layout.width == len(known)
        if layout.names and (is_meant or max(positions_of(layout.names, known)) >= 0):
            return top
        raise sample.error(
            filled[0],
            f"this file starts with {some_names(filled[0].cells, 4)}, but the first has the columns "
            f"{some_names(known, 4)}. All files need the same delimiter and some names in common; where they have "
            "no header, pass " + advice.csv(header=False),
            SchemaError,
        )
