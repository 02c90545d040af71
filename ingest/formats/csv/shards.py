"""Reading the top of each file, in the light of the first."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ingest import advice
from ingest.errors import SchemaError
from ingest.formats.csv.dialect import Dialect, Layout
from ingest.formats.csv.headers import Top, find_top, header_layout
from ingest.formats.csv.names import positions_of
from ingest.formats.csv.sample import Row, Sample
from ingest.native.csv import Blank
from ingest.schema.schema import some_names


@dataclass(frozen=True)
class Model:
    """The top of the first file, and the options under which it was found."""

    layout: Layout
    prefix: bytes
    """All that comes before its first row of data."""
    header: bool | None
    names: Sequence[str] | None
    skip_rows: int | None

    def top_of(self, sample: Sample, dialect: Dialect) -> Top:
        if self.layout.names is None and self.header is False and not sample.data.startswith(b"#", sample.start):
            return Top(sample.start, self.layout)
        # Most shards begin alike. A return at the end may be half of a line break.
        prefix = self.prefix
        if self.layout.names and prefix.endswith(b"\n") and sample.data.startswith(prefix):
            first_line = sample.data[len(prefix) :].partition(b"\n")[0].rstrip(b"\r")
            if self.layout.spare or not first_line.endswith(dialect.delimiter.encode()):
                return Top(len(prefix), self.layout)
        rows = sample.rows(replace(dialect, blank=Blank.NONE))
        filled = [row for row in rows if row.filled or row.damage]
        if not filled:
            return Top(sample.start, Layout(self.layout.width, self.layout.spare))
        return self._with_header(sample, rows, filled) if self.layout.names else self._without(sample, rows, filled[0])

    def _without(self, sample: Sample, rows: list[Row], first: Row) -> Top:
        if first.damage or (first.has_values and len(first.cells) >= self.layout.width):
            return Top(sample.start, self.layout)
        top = find_top(sample, rows, self.header, self.names or (), self.skip_rows is None)
        if top.layout.names is None:
            return Top(top.start, self.layout)
        reason = "this file has a header, but the first has none; remove it, or read this file first"
        raise sample.error(first, reason, SchemaError)

    def _with_header(self, sample: Sample, rows: list[Row], filled: list[Row]) -> Top:
        known = self.layout.names or ()
        for n, row in enumerate(filled if self.skip_rows is None else filled[:1]):
            shared = sum(at >= 0 for at in positions_of(row.cells, known))
            if 2 * shared > max(row.filled, len(known)) or shared == len(known):
                return Top(row.end, header_layout(sample, row, filled[n + 1 :], self.names))
            if row.has_values and row.reach >= len(known):
                break
        top = find_top(sample, rows, self.header, None, self.skip_rows is None)
        layout = top.layout
        if layout.names is None and self.layout.width <= layout.width <= self.layout.width + self.layout.spare:
            return Top(top.start, Layout(self.layout.width, self.layout.spare))  # as `split` leaves all but the first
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
