"""The CSV format of one data set."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import advice, native
from ingest.errors import SchemaError
from ingest.formats.base import Frames, Parser
from ingest.formats.csv import dumps, inference, schemas, stray_quotes
from ingest.formats.csv.conventions import Conventions
from ingest.formats.csv.dialect import Layout
from ingest.formats.csv.inference import Evidence
from ingest.formats.csv.names import positions_of
from ingest.formats.csv.parser import CsvParser, layouts_of
from ingest.formats.csv.sample import Sample
from ingest.formats.rows import EncodedRows, Head
from ingest.formats.text import JOINED_LINES, Lines
from ingest.native import csv as kernel
from ingest.native.csv import Kind
from ingest.plan.state import digest
from ingest.schema.ranges import Columns, Rest
from ingest.schema.schema import Schema

_GUESSES = 64
_GUESS_BYTES = 4096


@dataclass(frozen=True)
class CsvFormat(Conventions, Lines):
    stored_encoding: str
    is_header_assumed: bool
    warnings_without_schema: tuple[str, ...] = ()
    doubts_quotes: bool = False
    """Whether a row that stray quotes may have made of several is refused."""
    may_be_dump: bool = False
    """Whether inference looks for the signs of a dump. It does not if the user or a warning has settled that."""
    are_thousands_known: bool = False
    """Whether the user or the dialect has said what a comma between digits is."""
    is_standard: bool = False
    """Whether the user said that the files are no dump."""

    name = "csv"
    reads_stacks = True

    @property
    def encoding(self) -> str | None:
        return None if self.stored_encoding == "utf-8" else self.stored_encoding

    def framing(self) -> dict[str, Any]:
        # Whether another file has a header is judged by the first file's.
        top = {"skip_rows": self.first_file.skip_rows, "columns": digest(self.first_file.layout.encode())}
        rules = {"encoding": self.stored_encoding, "row_bytes": self.limits.row_bytes}
        return {"framing": "csv", **self.dialect.key(), **top, **rules}

    def inference_key(self) -> Any:
        # Warnings are kept with the schema, so a run that is to give none needs an entry of its own.
        return [self.name, self.notation.key(), self.names, repr(self.defaults)] + ["standard"] * self.is_standard

    def read_head(self, peek: Callable[[int], bytes], url: str) -> Head:
        sample = Sample(peek, url, self.limits, self.first_file.skip_rows, self.dialect.holds_bytes)
        top = self.first_file.table_start_of(sample, self.dialect)
        # The NUL that stands for a broken stream must stay among the rows.
        start = min(top.start, len(sample.data) - (sample.is_whole and sample.data.endswith(b"\0")))
        return Head(start, sample.line_at(start), top.layout.encode())

    def kernel_dialect(self, head: Head) -> kernel.Dialect:
        width = Layout.decode(head.layout).width if self.doubts_quotes else 0
        return self.dialect.native(width if width > 1 else 0)

    def frame(self, data: NDArray[np.uint8], start: int, stop: int, last: bool, head: Head) -> Frames:
        frames = super().frame(data, start, stop, last, head)
        for row in [row for row, reason in frames.damage.items() if reason is JOINED_LINES]:
            at, size = frames.spans[row].tolist()
            width = Layout.decode(head.layout).width
            if reason := stray_quotes.reason_to_refuse(data[at : at + size].tobytes(), self.dialect, width):
                frames.damage[row] = reason
            else:
                del frames.damage[row]
        return frames

    def guess_start(self, data: NDArray[np.uint8], head: Head) -> int | None:
        """The first line break after which a few rows look right, since it may lie inside a quoted cell."""
        breaks = kernel.Dialect("", "", "", False, self.dialect.has_lone_returns, kernel.Blank.NONE, "")
        first = at = kernel.frame(data, 0, 1, False, self.limits.row_bytes, breaks)[2]
        for _ in range(_GUESSES):
            if not 0 < at < len(data):
                break
            is_escaped = self.dialect.program == "mysql" and _ends_in_escape(data[max(at - _GUESS_BYTES, 0) : at - 1])
            if not is_escaped and self._starts_rows(data[at : at + 16 * _GUESS_BYTES], head):
                return at
            at = kernel.frame(data, at, at + 1, True, self.limits.row_bytes, breaks)[2]
        return first or None

    def _starts_rows(self, data: NDArray[np.uint8], head: Head) -> bool:
        layout, quote = Layout.decode(head.layout), (self.dialect.quote or "\n").encode()
        frames = self.frame(data, 0, _GUESS_BYTES, False, head)
        rows = [data[start : start + size].tobytes() for start, size in frames.spans[:4].tolist()]
        widths = [len(self.dialect.split(row, layout.width + layout.spare + 1)) - layout.width for row in rows]
        return all(0 <= each <= layout.spare for each in widths) and not any(row.count(quote) % 2 for row in rows[:1])

    def count_lines(self, data: NDArray[np.uint8], head: Head) -> int:
        return kernel.count_lines(data, self.dialect.has_lone_returns)

    def known_schema(self) -> Schema | None:
        return Schema(self.defaults) if self.names and tuple(self.defaults) == self.names else None

    def doubts_without_schema(self) -> tuple[str, ...]:
        return self.warnings_without_schema

    def observe(self, rows: EncodedRows) -> Evidence:
        evidence = self._no_evidence()
        layouts, layout_of_row = layouts_of(rows)
        for number, layout in enumerate(map(Layout.decode, layouts)):
            own = rows if layout_of_row is None else rows.take(np.flatnonzero(layout_of_row == number))
            encoded = own.native()
            counts, firsts = inference.count_kinds(encoded, self.dialect, layout, self.notation)
            found, cells = Evidence(self.names_in(layout), counts), {}
            for column in np.flatnonzero(counts[:, Kind.TEXT]).tolist():
                if (row := int(firsts[column, Kind.TEXT])) not in cells:
                    cells[row] = self.dialect.split(encoded[row]), own.url(row)
                found.texts[column] = cells[row][0][column][:100], cells[row][1]
            found.signs = _signs_in(encoded) if self.may_be_dump else found.signs
            evidence = self.merge(evidence, found)
        return evidence

    def merge(self, earlier: Evidence, later: Evidence) -> Evidence:
        return inference.merge(earlier, later, self.limits.features)

    def conclude(self, evidence: Evidence | None) -> Schema:
        has_null_text = bool(self.notation.null_values or self.dialect.program)
        return Schema(inference.conclude(evidence or self._no_evidence(), has_null_text) | self.defaults)

    def doubts(self, evidence: Evidence | None) -> list[str]:
        if evidence is None:
            return []
        of_dump = self.doubt_of_dump(evidence) if self.may_be_dump else None
        return inference.find_doubts(evidence, self.defaults, self.are_thousands_known) + (
            ["In these files, " + of_dump] if of_dump else []
        )

    def doubt_of_dump(self, evidence: Evidence) -> str | None:
        doubt = dumps.doubt_of(evidence.signs, self.dialect, len(self.names))
        return doubt or (None if self.notation.refuses_null_mark else inference.doubt_of_null_marks(evidence))

    def _no_evidence(self) -> Evidence:
        return Evidence(list(self.names), np.zeros((len(self.names), len(Kind)), np.int64))

    def adapt(self, schema: Schema, first_rows: Callable[[], EncodedRows]) -> Schema:
        if self.is_header_assumed and schema and all(isinstance(each, Columns | Rest) for each in schema.values()):
            raise SchemaError("the first row is all text, so it may be a header or not; pass " + advice.csv(header=...))
        is_named = self.first_file.layout.names is not None or self.first_file.names is not None
        return schemas.complete(schema, self.names, is_named, self.defaults)

    def absent_names(
        self, wanted: Sequence[str], first_rows: Callable[[], EncodedRows]
    ) -> tuple[set[str], Collection[str]]:
        return {name for name, at in zip(wanted, positions_of(wanted, self.names), strict=True) if at < 0}, self.names

    def left_out(self, schema: Schema, rows: EncodedRows) -> set[str]:
        read = [each for name, feature in schema.items() for each in schemas.sources_of(name, feature, self.names)]
        left_out = set()
        for layout in rows.layouts():
            names = self.names_in(Layout.decode(layout))
            left_out |= set(names) - {names[at] for at in positions_of(read, names) if at >= 0}
        return left_out

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return CsvParser(self, schema, inferred, closed or schema == self.known_schema())


def _ends_in_escape(data: NDArray[np.uint8]) -> bool:
    text = data.tobytes()
    return (len(text) - len(text.rstrip(b"\\"))) % 2 == 1


def _signs_in(rows: native.Rows) -> dumps.Sign:
    values, offsets = rows.join()
    if b"\\" not in values.tobytes():
        return dumps.Sign.NONE
    return dumps.signs_in(np.insert(values, offsets[1:], ord("\n")).tobytes())
