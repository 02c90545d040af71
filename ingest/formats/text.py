"""Lines of text, and the framing that CSV shares with them."""

import codecs
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice, storage
from ingest.bad_row import BadRow
from ingest.errors import DataError, SchemaError, UsageError
from ingest.formats import signatures
from ingest.formats.base import FramedFormat, Frames, Parser
from ingest.formats.content import Content, open_on_demand
from ingest.formats.rows import EncodedRows, Head
from ingest.limits import Limits
from ingest.native import csv as kernel
from ingest.schema.arrays import bytes_array
from ingest.schema.dtypes import is_bytes_or_text, is_text
from ingest.schema.features import Fixed
from ingest.schema.schema import Schema

_HEAD_BYTES = 64 << 10
_LONGEST_ROW = 1 << 30  # Twice as much may be framed at once, and spans are 32 bits wide.
_UNQUOTED = ". If quotes are plain text here, pass " + advice.csv(quote=None)
_CR = "cr"

IF_A_DUMP = "; if the file is a dump whose backslashes are escapes, pass " + (
    advice.csv(dialect="spark") + ", " + advice.argument(dialect="postgres") + " or " + advice.argument(dialect="mysql")
)
JOINED_LINES = "quotes may have joined several rows into this one"
"""Among the damage of `frame_lines`, it marks a whole row that the caller must judge."""


@dataclass(frozen=True, kw_only=True)
class Text:
    """Lines of text, as `format="text"` reads them, from files in another encoding.

    Args:
        encoding: Any text encoding that Python knows, such as "cp1252" or "utf-16".

    Example:
        >>> ingest.stream("table.csv", format=ingest.Text(encoding="latin-1")).count()
        101
    """

    encoding: str = "utf-8"

    def __post_init__(self) -> None:
        object.__setattr__(self, "encoding", checked_encoding(self.encoding))


def checked_encoding(encoding: str) -> str:
    """Python's own name for it."""
    try:
        "".encode(encoding)
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, TypeError, ValueError):
        raise UsageError(f'{encoding!r} is not an encoding; try "latin-1", "cp1252" or "utf-16"') from None


def open_text(files: Sequence[storage.File], encoding: str) -> Iterator[tuple[str, Content]]:
    """The URL and content of each file that has any, for a look at its beginning."""
    for file in files:
        if file.size:
            if encoding != "utf-8" and open_on_demand(file, None)[0].peek(3) == codecs.BOM_UTF8:
                reason = f"this file is marked as UTF-8, not {encoding}; leave " + advice.argument("encoding") + " out"
                raise DataError(reason, file=file.url)
            yield file.url, open_on_demand(file, None if encoding == "utf-8" else encoding)[0]


def frame_lines(
    data: NDArray[np.uint8], start: int, stop: int, last: bool, dialect: kernel.Dialect, limits: Limits
) -> Frames:
    limit = min(limits.row_bytes, _LONGEST_ROW)
    spans, damaged, following, needed = kernel.frame(data, start, stop, last, limit, dialect)
    damage = {row: _explain(kind, limit) for row, kind in damaged}
    return Frames(spans.reshape(-1, 2), damage, following, needed)


def _explain(damage: kernel.Damage, limit: int) -> str:
    size = f"{limit} bytes" + advice.see_limit("row_bytes")
    if damage is kernel.Damage.JOINED_LINES:
        return JOINED_LINES
    if damage is kernel.Damage.TOO_LONG:
        return "the row is longer than the limit of " + size
    if damage is kernel.Damage.OPEN_QUOTE:
        return (
            "a quote that opens in this row is not closed at the end of a cell, within " + size + _UNQUOTED + IF_A_DUMP
        )
    reason = "a quoted cell goes on after its closing quote, or its quote is not closed" + _UNQUOTED
    reason += "; if it is followed by the delimiter, " + advice.argument("delimiter") + IF_A_DUMP
    return reason + "; for other escapes, " + advice.argument(escape="\\")


def text_start(head: bytes, url: str, options: Callable[..., str] = advice.csv) -> int:
    """Where the text begins in a file that starts with `head`. What is plainly not UTF-8 text is refused."""
    if reason := signatures.known_signature(head) or signatures.wide_encoding(head, options):
        raise DataError(reason, file=url)
    return len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0


@dataclass(frozen=True)
class Lines(FramedFormat):
    """Rows that end at line breaks."""

    has_lines = True

    @abstractmethod
    def kernel_dialect(self, head: Head) -> kernel.Dialect: ...

    def frame(self, data: NDArray[np.uint8], start: int, stop: int, last: bool, head: Head) -> Frames:
        return frame_lines(data, start, stop, last, self.kernel_dialect(head), self.limits)


@dataclass(frozen=True)
class TextFormat(Lines):
    """One row for each line. A lone carriage return is text, unless the file's start has no other line breaks."""

    stored_encoding: str = "utf-8"

    name = "text"

    @property
    def encoding(self) -> str | None:
        return None if self.stored_encoding == "utf-8" else self.stored_encoding

    def framing(self) -> dict[str, Any]:
        framing = {"framing": "text", "row_bytes": self.limits.row_bytes}
        return framing if self.encoding is None else framing | {"encoding": self.encoding}

    def read_head(self, peek: Callable[[int], bytes], url: str) -> Head:
        head = peek(_HEAD_BYTES)
        return Head(
            text_start(head, url, advice.text), layout=_CR if b"\r" in head[:-1] and b"\n" not in head else None
        )

    def kernel_dialect(self, head: Head) -> kernel.Dialect:
        return kernel.Dialect("", "", "", False, head.layout == _CR, kernel.Blank.NONE, "")

    def guess_start(self, data: NDArray[np.uint8], head: Head) -> int | None:
        frames = self.frame(data, 0, 1, False, head)
        return frames.next or None

    def count_lines(self, data: NDArray[np.uint8], head: Head) -> int:
        return kernel.count_lines(data, head.layout == _CR)

    def known_schema(self) -> Schema:
        return Schema({"line": "string"})

    def adapt(self, schema: Schema, first_rows: Callable[[], EncodedRows]) -> Schema:
        stored = [feature.stored() for feature in schema.values()]
        if len(stored) != 1 or not (isinstance(stored[0], Fixed) and is_bytes_or_text(stored[0].arrow_type)):
            raise SchemaError(
                advice.argument(format="text") + ' gives one column of text or bytes, as in {"line": "string"}'
            )
        return schema

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return partial(_lines, schema.to_arrow(), self.encoding)


def _lines(schema: pa.Schema, encoding: str | None, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
    encoded = rows.native()
    lines = bytes_array(schema.types[0], *encoded.join())
    try:
        lines.validate(full=is_text(lines.type))
    except pa.ArrowInvalid:
        reason = f"the line is not {encoding or 'UTF-8'} text; name the file's encoding, as in "
        reason += advice.text(encoding="latin-1" if encoding == "cp1252" else "cp1252") + ", or read its bytes with "
        reason += advice.argument(schema={"line": "binary"})
        bad = [row for row in range(len(rows)) if encoded[row].decode(errors="ignore").encode() != encoded[row]]
        lines = lines.take(np.delete(np.arange(len(rows)), bad))
        return pa.record_batch([lines], schema=schema), dict.fromkeys(bad, BadRow(reason))
    return pa.record_batch([lines], schema=schema), {}
