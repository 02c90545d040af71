"""Leaving out the files that a folder holds beside its data, where both their names and their content show it.

A listing passes over some names whatever they hold. The names here could also be those of data, so such a file is left
out only if it cannot be one more file of the data set's format.
"""

import enum
import json
import os
import posixpath
import re
import warnings
from functools import partial
from typing import Any

from ingest import storage
from ingest.errors import DataError, IngestWarning, printable
from ingest.formats import signatures
from ingest.formats.content import open_on_demand
from ingest.formats.detection import format_name
from ingest.formats.sidecar_names import STRUCTURED_ENDINGS, Named, kind_of
from ingest.schema.schema import some_names

_HEAD_BYTES = 64 << 10
_LIKELIEST_DATA = [Named.DATA], [Named.METADATA_TABLE], [Named.METADATA, Named.STRUCTURED]
_LINES_COMPARED = 5
_DELIMITERS = b",\t;|"


class _Verdict(enum.Enum):
    READ = enum.auto()
    LEAVE_OUT = enum.auto()
    LEAVE_OUT_AND_SAY = enum.auto()


def without_sidecars(files: list[storage.File], uri: storage.Uri, format: Any) -> list[storage.File]:
    """`format` is the user's argument. A file that `uri` names by itself is always read."""
    named = {os.path.basename(each) for each in ([uri] if isinstance(uri, str | os.PathLike) else uri)}
    kinds = {file: Named.DATA if file.name in named else kind_of(file.name) for file in files}
    if set(kinds.values()) == {Named.DATA}:
        return files
    # An empty file gives no rows, and stays among the files that a saved state names.
    filled = [file for file in files if file.size]
    data = next(filter(None, ([file for file in filled if kinds[file] in each] for each in _LIKELIEST_DATA)), [])
    try:
        name = format_name(format, data) if data else "text"
    except DataError:
        return data  # They are refused again, for what they are rather than for what lies beside them.
    if name == "text":
        return files  # Any file is lines of text, so nothing but its name would tell.
    data_kinds = {kinds[file] for file in data} | ({Named.METADATA_TABLE} if name == "csv" else set())
    doubtful = [file for file in filled if kinds[file] not in data_kinds]
    judge = partial(_judge_beside_csv, data[0], _first_line(_head(data[0]))) if name == "csv" else _judge
    verdicts = dict(zip(doubtful, storage.concurrently(judge, doubtful), strict=True))
    if said := [file.name for file, verdict in verdicts.items() if verdict is _Verdict.LEAVE_OUT_AND_SAY]:
        message = f"Beside {data[0].url}, files that are no {name} and seem to describe the data are left out: "
        message += f"{some_names(said, 3)}. To choose the files yourself, pass a pattern or a list"
        warnings.warn(printable(message), IngestWarning, stacklevel=1)
    return [file for file in files if verdicts.get(file, _Verdict.READ) is _Verdict.READ]


def _head(file: storage.File) -> bytes:
    try:
        return open_on_demand(file, None)[0].peek(_HEAD_BYTES)
    except DataError:
        return storage.read(file, 0, _HEAD_BYTES)  # An archive, such as a Word document


def _first_line(head: bytes) -> bytes:
    return head.lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n")[0]


def _judge(file: storage.File, head: bytes | None = None) -> _Verdict:
    """For a file beside TFRecord or Parquet files."""
    head, kind = head or _head(file), kind_of(file.name)
    # A damaged file of the data set is binary too. Every TFRecord file has a zero among its first bytes.
    is_binary = b"\0" in head[:12] or head.startswith(b"PAR1") or signatures.is_binary(head)
    is_other = not head.startswith(b"PAR1") and (signatures.known_signature(head) or signatures.wide_encoding(head))
    if is_binary and not is_other:
        return _Verdict.READ
    if _holds_records(head):
        return _Verdict.READ if kind is Named.STRUCTURED else _Verdict.LEAVE_OUT_AND_SAY
    return _Verdict.LEAVE_OUT if kind in (Named.DOCUMENT, Named.METADATA) else _Verdict.LEAVE_OUT_AND_SAY


def _judge_beside_csv(table: storage.File, first_line: bytes, file: storage.File) -> _Verdict:
    """`first_line` is that of `table`, the first file of the data."""
    head, ending = _head(file), posixpath.splitext(file.name)[1].lower()
    if ending in STRUCTURED_ENDINGS:
        return _judge(file, head)
    own, lines = _first_line(head), head.strip().splitlines()[:_LINES_COMPARED]
    marks = [mark for mark in _DELIMITERS if mark in first_line]
    has_as_many_cells = any(all(line.count(mark) == first_line.count(mark) for line in lines) for mark in marks)
    has_same_ending = ending == posixpath.splitext(table.name)[1].lower()
    if own == first_line or (has_as_many_cells and len(lines) > 1):
        return _Verdict.READ
    if kind_of(file.name) is Named.DOCUMENT:
        return _Verdict.LEAVE_OUT_AND_SAY if has_same_ending and not marks else _Verdict.LEAVE_OUT
    if has_as_many_cells or has_same_ending or _cells(own) & _cells(first_line):
        return _Verdict.READ
    verdict = _judge(file, head)
    is_other_shape = marks and not any(mark in own for mark in marks)
    return _Verdict.LEAVE_OUT_AND_SAY if verdict is _Verdict.LEAVE_OUT and not is_other_shape else verdict


def _cells(line: bytes) -> set[bytes]:
    return {cell.strip(b'" \r').lower() for cell in re.split(b"[%b]" % _DELIMITERS, line)}


def _holds_records(head: bytes) -> bool:
    """Whether it is JSON Lines, or a JSON list of objects."""
    text = head.lstrip(b"\xef\xbb\xbf \t\r\n")
    first, _, rest = text.partition(b"\n")
    if text.startswith(b"[") and text[1:].lstrip().startswith(b"{"):
        return True
    try:
        return isinstance(json.loads(first), dict | list) and bool(rest.strip())
    except (ValueError, RecursionError):
        return False
