"""Recognising files of other kinds by their first bytes, so that the error can say what they are."""

import codecs
import contextlib
import json
import re
from collections.abc import Callable

from ingest import advice

_UNPACK = "unpack it first"
_RECOMPRESS = "unpack it, or compress it with gzip or zstd"
_EXPORT = "save the sheet as CSV"
_OTHER = "ingest reads TFRecord, Parquet, CSV and text"
_PICTURE = "ingest reads pictures from inside TFRecord and Parquet files"

_SIGNATURES = [
    (
        rb"PAR1[\x00-\x1f]",
        "a Parquet file",
        "read it as Parquet, apart from other files and not compressed as a whole: unpack it first",
    ),
    (rb"ARROW1\0|\xff\xff\xff\xff..\0\0", "an Arrow file", "read it with pyarrow.ipc"),
    (rb"\xd0\xcf\x11\xe0", "an old Excel workbook, or another Office file", _EXPORT),
    (rb"PK(\x03\x04|\x05\x06)", "a zip archive", _UNPACK),
    (rb".{257}ustar(\0|  \0)", "a tar archive", _UNPACK),
    (rb"7z\xbc\xaf", "a 7-Zip archive", _UNPACK),
    (rb"Rar!\x1a", "a RAR archive", _UNPACK),
    (rb"\x04\x22\x4d\x18", "an LZ4 file", _RECOMPRESS),
    (rb"\xff\x06\0\0sNaPpY", "a Snappy file", _RECOMPRESS),
    (rb"\x1f\x8b\x08|\x28\xb5\x2f\xfd|BZh[1-9]1AY&SY|\xfd7zXZ\0", "compressed twice", "unpack it once"),
    (rb"\x89PNG", "a PNG image", _PICTURE),
    (rb"\xff\xd8\xff", "a JPEG image", _PICTURE),
    (rb"GIF8[79]a", "a GIF image", _PICTURE),
    (rb"RIFF....WEBP", "a WebP image", _PICTURE),
    (rb"II\*\0|MM\0\*", "a TIFF image", _PICTURE),
    (rb"BM....\0\0\0\0", "a BMP image", _PICTURE),
    (rb"%PDF-", "a PDF document", _OTHER),
    (rb"\x93NUMPY", "a NumPy array", "load it, and pass it to ingest.from_tensor_slices"),
    (rb"\x89HDF", "an HDF5 file", _OTHER),
    (rb"Obj\x01", "an Avro file", _OTHER),
    (rb"SQLite format 3\0", "an SQLite database", _OTHER),
    (rb"\x80[\x04\x05]\x95", "a Python pickle", _OTHER),
    (rb"version https://git-lfs\.", "a Git LFS pointer", "fetch the data with git lfs pull"),
]
_CONTROL = bytes(set(range(32)) - set(b"\t\n\v\f\r\x1a\x1b\x1c\x1d\x1e\x1f"))
_AS_LINES = "to read it line by line, pass " + advice.argument(format="text")


def known_signature(head: bytes) -> str | None:
    """Why a file that starts with `head` is not data that ingest reads, where its first bytes say so."""
    for pattern, what, remedy in _SIGNATURES:
        if re.match(pattern, head, re.DOTALL):
            return f"this seems to be {what}; {remedy}"
    return None


def known_archive(names: set[str]) -> str | None:
    """Why a zip archive of these files is not one of data, where it is a document."""
    if "[Content_Types].xml" in names:
        return f"this seems to be an Excel workbook (a zip archive), or another Office file; {_EXPORT}"
    if {"mimetype", "content.xml"} <= names:
        return f"this seems to be an OpenDocument spreadsheet (a zip archive); {_EXPORT}"
    return None


def wide_encoding(head: bytes, options: Callable[..., str] = advice.csv) -> str | None:
    """Why text that starts with `head` needs `encoding=`, where it is UTF-16 or UTF-32."""
    encoding = None
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encoding = "utf-32"
    elif head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif match := re.fullmatch(rb"([\t\n\r -~]\0){5,}|(\0[\t\n\r -~]){5,}", head[: min(len(head) // 2 * 2, 16)]):
        encoding = "utf-16-le" if match[1] else "utf-16-be"
    return encoding and f"this is {encoding[:6].upper()} text, not UTF-8; pass " + options(encoding=encoding)


def is_binary(head: bytes) -> bool:
    start = head[:4096]
    controls = len(start) - len(start.translate(None, _CONTROL))
    if controls * 25 <= len(start):
        return False
    # Control characters may separate cells, but then the rest is text.
    return start.count(0) * 8 > len(start) or start.decode(errors="replace").count("\ufffd") > 1


def _as_json_lines(head: bytes, uri: str) -> str:
    # A filter costs a stream its length, so it is shown only where it is needed.
    filter = '.filter(lambda row: row["line"].strip())' if re.search(rb"(^|\n)[ \t\r]*\n", head) else ""
    return (
        "These two lines of Python give its objects as rows:\n"
        "    import json, ingest\n"
        f'    rows = ingest.stream({uri!r}, format="text"){filter}.map(lambda row: json.loads(row["line"]))'
    )


def other_text(head: bytes, uri: str) -> str | None:
    """Why text that starts with `head` is not a table, where it is of another known kind. `uri` names the files."""
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if re.match(rb"<\?xml|<!doctype|<html", text, re.IGNORECASE):
        return "this seems to be HTML or XML, not TFRecord or CSV (did a download fail?); " + _AS_LINES
    first, _, rest = text.partition(b"\n")
    if text.startswith((b"{", b"[")):
        with contextlib.suppress(ValueError, RecursionError):
            is_object = isinstance(json.loads(first), dict)
            if is_object or rest.strip():
                kind = "JSON lines" if rest.strip() else "one line of JSON"
                return f"this seems to be {kind}, not TFRecord or CSV; " + _AS_LINES + ". " + _as_json_lines(head, uri)
            return "this seems to be JSON, not TFRecord or CSV; " + _AS_LINES
        if re.match(rb'[\[\s]*\{\s*"[^"\n]*"\s*:|\[\s*\n', text):
            return "this seems to be JSON, not TFRecord or CSV; " + _AS_LINES
    return None
