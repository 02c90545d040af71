"""The CSV format of one data set."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import advice
from ingest.errors import SchemaError
from ingest.formats.base import Parser
from ingest.formats.csv import inference, schemas
from ingest.formats.csv.conventions import Conventions
from ingest.formats.csv.dialect import Layout
from ingest.formats.csv.inference import Evidence
from ingest.formats.csv.names import positions_of
from ingest.formats.csv.parser import CsvParser, layouts_of
from ingest.formats.csv.sample import Sample
from ingest.formats.rows import EncodedRows, Head
from ingest.formats.text import Lines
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
    header_warning: str | None

    name = "csv"
    reads_stacks = True

    @property
    def encoding(self) -> str | None:
        return None if self.stored_encoding == "utf-8" else self.stored_encoding

    def framing(self) -> dict[str, Any]:
        # Whether another file has a header is judged by the first file's.
        top = {"skip_rows": self.first_file.skip_rows, "columns": digest(self.first_file.layout.encode())}
        rules = {"encoding": self.stored_encoding, "row_bytes": self.limits.row_bytes}
        return {"framing": "csv", **asdict(self.dialect), **top, **rules}

    def inference_key(self) -> Any:
        return [self.name, asdict(self.notation), self.names, repr(self.defaults)]

    def read_head(self, peek: Callable[[int], bytes], url: str) -> Head:
        sample = Sample(peek, url, self.limits, self.first_file.skip_rows)
        top = self.first_file.table_start_of(sample, self.dialect)
        # The NUL that stands for a broken stream must stay among the rows.
        start = min(top.start, len(sample.data) - (sample.is_whole and sample.data.endswith(b"\0")))
        return Head(start, sample.line_at(start), top.layout.encode())

    def kernel_dialect(self, head: Head) -> kernel.Dialect:
        return self.dialect.native()

    def guess_start(self, data: NDArray[np.uint8], head: Head) -> int | None:
        """The first line break after which a few rows look right, since it may lie inside a quoted cell."""
        breaks = kernel.Dialect("", "", "", False, True, kernel.Blank.NONE, "")
        first = at = kernel.frame(data, 0, 1, False, self.limits.row_bytes, breaks)[2]
        for _ in range(_GUESSES):
            if not 0 < at < len(data):
                break
            if self._starts_rows(data[at : at + 16 * _GUESS_BYTES], head):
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
        return kernel.count_lines(data, True)

    def known_schema(self) -> Schema | None:
        return Schema(self.defaults) if self.names and tuple(self.defaults) == self.names else None

    def doubt_without_schema(self) -> str | None:
        return self.header_warning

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
            evidence = self.merge(evidence, found)
        return evidence

    def merge(self, earlier: Evidence, later: Evidence) -> Evidence:
        return inference.merge(earlier, later, self.limits.features)

    def conclude(self, evidence: Evidence | None) -> Schema:
        return Schema(inference.conclude(evidence or self._no_evidence(), self.notation) | self.defaults)

    def doubts(self, evidence: Evidence | None) -> list[str]:
        return inference.find_doubts(evidence, self.defaults) if evidence else []

    def _no_evidence(self) -> Evidence:
        return Evidence(list(self.names), np.zeros((len(self.names), len(Kind)), np.int64))

    def adapt(self, schema: Schema, first_rows: Callable[[], EncodedRows]) -> Schema:
        if self.is_header_assumed and schema and all(isinstance(each, Columns | Rest) for each in schema.values()):
            raise SchemaError("the first row is all text, so it may be a header or not; pass " + advice.csv(header=...))
        is_named = self.first_file.layout.names is not None or self.first_file.names is not None
        return schemas.complete(schema, self.names, is_named, self.defaults)

    def left_out(self, schema: Schema, rows: EncodedRows) -> set[str]:
        read = [each for name, feature in schema.items() for each in schemas.sources_of(name, feature, self.names)]
        left_out = set()
        for layout in rows.layouts():
            names = self.names_in(Layout.decode(layout))
            left_out |= set(names) - {names[at] for at in positions_of(read, names) if at >= 0}
        return left_out

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return CsvParser(self, schema, inferred, closed or schema == self.known_schema())
