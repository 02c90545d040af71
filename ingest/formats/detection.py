"""Finding a data set's format."""

import os
from collections.abc import Sequence
from typing import Any

from ingest import storage
from ingest.errors import DataError, UsageError
from ingest.formats import signatures
from ingest.formats.base import Format, FormatOptions
from ingest.formats.content import open_on_demand
from ingest.formats.csv.discovery import discover
from ingest.formats.csv.options import Csv
from ingest.formats.parquet.footer import starts_as_parquet
from ingest.formats.parquet.format import Parquet, is_named_as_parquet, is_parquet
from ingest.formats.text import Text, TextFormat, open_text
from ingest.formats.tfrecord.examples import Examples
from ingest.formats.tfrecord.framing import Records
from ingest.limits import Limits
from ingest.native import tfrecord as kernel

_HEAD_BYTES = 256 << 10
_MAX_FILES = 32
_NAMED: dict[str, type[Format] | Csv] = {
    "tfrecord": Examples,
    "parquet": Parquet,
    "records": Records,
    "csv": Csv(),
    "text": TextFormat,
}


def resolve_format(option: Any, files: Sequence[storage.File], limits: Limits) -> Format:
    """The format that `option` names or, for None, that the first file with any content has."""
    name = _detect(files) if option is None else option
    chosen = _NAMED.get(name.lower()) if isinstance(name, str) else None
    if isinstance(options := chosen or option, Csv):
        return discover(options, files, limits)
    if isinstance(options, Text):
        next(open_text(files, options.encoding), None)  # This refuses a file that is marked as another encoding.
        return TextFormat(limits, options.encoding)
    if isinstance(options, FormatOptions):
        return options.resolve(files, limits)
    if not isinstance(chosen, type):
        names = ", ".join([*map(repr, _NAMED), "ingest.Csv(...)", "ingest.Text(...)"])
        raise UsageError(f"format must be None, one of {names} or ingest.Proto(...), not {option!r}")
    return chosen(limits)


def format_name(option: Any, files: Sequence[storage.File]) -> str:
    """Which kind of files `option` means or, for None, which these are. Records of any kind count as "tfrecord"."""
    if isinstance(option, Csv | Text):
        return "csv" if isinstance(option, Csv) else "text"
    name = _detect(files) if option is None else str(option).lower()
    return name if name in ("csv", "text", "parquet") else "tfrecord"


def _detect(files: Sequence[storage.File]) -> str:
    for file in [file for file in files if file.size][:_MAX_FILES]:
        if is_named_as_parquet(file) and is_parquet(file):
            return "parquet"
        content, compression = open_on_demand(file, None)
        head = content.peek(_HEAD_BYTES)
        # A compressed file that breaks before its first byte says no more about the format than an empty one.
        if not head or (content.fault and len(head) == 1):
            continue
        if kernel.find_record_header(head[:12], 0) == 0:
            return "tfrecord"
        if starts_as_parquet(head) and compression is None:
            return "parquet"
        reason = signatures.known_signature(head) or signatures.wide_encoding(head)
        if reason is None and _is_damaged_tfrecord(head, file.name):
            return "tfrecord"
        if reason is None and signatures.is_binary(head):
            reason = content.fault or "this is neither a TFRecord file nor text: it seems to be other binary data"
        if reason := reason or signatures.other_text(head, _pattern_for(files)):
            raise DataError(reason, file=file.url)
        return "csv"
    if any(map(is_named_as_parquet, files)):
        return "parquet"
    return "csv" if any(".csv" in file.name.lower() for file in files) else "tfrecord"


def _pattern_for(files: Sequence[storage.File]) -> str:
    """A URI that names the files, for a message. Unlike the one that the user gave, it holds no credentials."""
    urls = [file.url for file in files]
    start = os.path.commonprefix(urls)  # noqa: RUF071
    if len(set(urls)) == 1:
        return start
    rests = [url[len(start) :] for url in urls]
    if any("/" in rest for rest in rests):
        return start + "*"
    return start + "*" + os.path.commonprefix([rest[::-1] for rest in rests])[::-1]  # noqa: RUF071


def _is_damaged_tfrecord(head: bytes, name: str) -> bool:
    # Where the first header is damaged or cut, a later header or the zeros of a length still tell.
    has_length = b"\0\0\0\0".startswith(head[4:8]) and (len(head) > 4 or b"\0" in head or ".tfrec" in name)
    return has_length or (b"\0\0\0\0" in head and kernel.find_record_header(head, 0) is not None)
