"""The options of the CSV format."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from ingest.arguments import explaining, whole_number
from ingest.errors import UsageError
from ingest.formats.text import checked_encoding

WHITESPACE, ALIGNED = "whitespace", "aligned"
_SPELLINGS = {"\\t": "\t", "tab": "\t", "\\s+": WHITESPACE, "\\s{2,}": ALIGNED}
_DIALECTS = "postgres", "mysql", "spark", "standard"
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql"}


class _Default(str):
    """Text that the user did not pass, which tells it from the same text that they did."""


@dataclass(frozen=True, kw_only=True, repr=False)
class Csv:
    """How CSV files are written, for `format=`. An option that is None is found from the files.

    Args:
        dialect: The program that wrote the files with its own escapes and nulls: "postgres", "mysql" or "spark". With
            None, a file that looks like such a dump gets an error or a warning. "standard" says that it is no dump.
        delimiter: The text between cells, such as ";" or "::", or "tab". "whitespace" is any run of spaces and tabs,
            and "aligned" is any such run but a single space.
        header: Whether each file's first row names the columns.
        names: The names of all columns, in order. They replace those of a header.
        skip_rows: How many lines lie above the header, or above the first row, in each file.
        skip_blank_rows: Whether rows of nothing but delimiters are left out. By default they are, below a header,
            unless there are `record_defaults`.
        comment: Lines that start with this text are left out.
        quote: The character around cells that hold delimiters or line breaks. None reads quotes as text.
            Unless it is given, quotes that seem to join several rows into one are an error.
        escape: A character that makes the next one plain text, inside quotes and outside them.
        trim: Whether spaces around cells are dropped. By default they are where a space follows every delimiter.
        decimal: The decimal mark, which is a point or a comma.
        thousands: The mark between groups of digits: a comma, point, space or apostrophe, or "" for none.
        day_first: Whether 01/02/2024 is the first of February.
        null_values: What stands for a missing value, in every column. By default NA, null and the like do, except
            in text.
        encoding: Any text encoding that Python knows.
        record_defaults: What empty cells become, which also sets the types. It is one value, a list with one for each
            column, or a dict by name or position.

    Example:
        >>> format = ingest.Csv(delimiter=",", null_values=["-999"])
        >>> ingest.stream("table.csv", format=format).count()
        100
    """

    dialect: Literal["postgres", "mysql", "spark", "standard"] | None = None
    delimiter: str | None = None
    header: bool | None = None
    names: Sequence[str] | None = None
    skip_rows: int | None = None
    skip_blank_rows: bool | None = None
    comment: str | None = None
    quote: str | None = _Default('"')
    escape: str | None = None
    trim: bool | None = None
    decimal: Literal[".", ","] | None = None
    thousands: Literal[",", ".", " ", "'", ""] | None = None
    day_first: bool | None = None
    null_values: Sequence[str] | None = None
    encoding: str = "utf-8"
    record_defaults: Any = None

    def __post_init__(self) -> None:
        for name in ("header", "skip_blank_rows", "trim", "day_first"):
            if not isinstance(getattr(self, name), bool | None):
                raise UsageError(f"{name} must be True, False or None, not {getattr(self, name)!r}")
        if self.skip_rows is not None:
            self._set(skip_rows=whole_number("skip_rows", self.skip_rows))
        self._set(names=_texts("names", self.names), null_values=_texts("null_values", self.null_values))
        if self.names is not None and (not self.names or len(set(self.names)) < len(self.names)):
            raise UsageError("names must give each column a name of its own")
        self._check_characters()
        self._check_marks()
        self._set(encoding=checked_encoding(self.encoding))
        if self.dialect is not None:
            name = str(self.dialect).lower()
            if _OTHER_NAMES.get(name, name) not in _DIALECTS:
                raise UsageError(f"dialect must be one of {', '.join(_DIALECTS)}, not {self.dialect!r}")
            self._set(dialect=_OTHER_NAMES.get(name, name))

    def __repr__(self) -> str:
        given = ((each.name, getattr(self, each.name), each.default) for each in fields(self))
        return f"Csv({', '.join(f'{name}={value!r}' for name, value, usual in given if _differs(value, usual))})"

    def _set(self, **values: Any) -> None:
        for name, value in values.items():
            object.__setattr__(self, name, value)

    def _check_characters(self) -> None:
        if isinstance(self.delimiter, str) and self.delimiter in _SPELLINGS:
            self._set(delimiter=_SPELLINGS[self.delimiter])
        elif isinstance(self.delimiter, str) and self.delimiter[1:] == " ":
            self._set(delimiter=self.delimiter[0], trim=True)
        self._set(**{name: None for name in ("quote", "escape", "comment") if getattr(self, name) == ""})
        if self.escape == self.quote:
            self._set(escape=None)  # A doubled quote is always understood.
        given = {name: each for name in ("quote", "escape") if (each := getattr(self, name)) is not None}
        for name, each in given.items():
            if not isinstance(each, str) or len(each) != 1 or not each.isascii() or each in "\r\n\0":
                raise UsageError(f"{name} must be one ASCII character other than a line break, not {each!r}")
        mark = "" if self.delimiter in (None, WHITESPACE, ALIGNED) else _checked_delimiter(self.delimiter)
        if {self.quote, self.escape or (self.dialect not in (None, "standard") and "\\")} & {" ", "\t", *mark}:
            raise UsageError("delimiter, quote and escape must differ, and only the delimiter may be a space or tab")
        if self.comment is not None and not (isinstance(self.comment, str) and self.comment.isprintable()):
            raise UsageError(f'comment must be the text that such lines start with, as in "#", not {self.comment!r}')

    def _check_marks(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise UsageError(f'decimal must be "." or ",", not {self.decimal!r}')
        if self.thousands not in (None, "", ",", ".", " ", "'"):
            raise UsageError(f'thousands must be a comma, point, space or apostrophe, or "", not {self.thousands!r}')
        if self.decimal is not None and self.decimal == self.thousands:
            raise UsageError("decimal and thousands must differ")


def is_default(value: Any) -> bool:
    return isinstance(value, _Default)


def _differs(value: Any, usual: Any) -> bool:
    return repr(value) != repr(usual) or is_default(value) != is_default(usual)


def _checked_delimiter(delimiter: Any) -> str:
    is_text = isinstance(delimiter, str) and delimiter and not re.search("[\r\n\0\ud800-\udfff]", delimiter)
    if not is_text or re.fullmatch("[A-Za-z]{2,}", delimiter):
        raise UsageError(
            'delimiter must be the text between cells, such as ";" or "::", or one of "tab", '
            f'"{WHITESPACE}" and "{ALIGNED}", not {delimiter!r}'
        )
    return str(delimiter)


def _texts(name: str, values: Any) -> tuple[str, ...] | None:
    if values is None:
        return None
    if name == "null_values":  # Such as -999, or one word
        values = [values] if isinstance(values, str | int | float) else values
        values = [str(v) if isinstance(v, int | float) else v for v in values] if isinstance(values, Iterable) else 0
    if isinstance(values, Iterable) and not isinstance(values, str | Mapping):
        texts = tuple(values)
        if all(isinstance(each, str) for each in texts):
            return tuple(map(str, texts))
    raise UsageError(f"{name} must be a list of strings")


_PANDAS_OPTIONS = {
    "sep": "use delimiter=",
    "na_values": "use null_values=",
    "column_names": "use names=",
    **dict.fromkeys(["usecols", "dtype"], "name the columns and their types in the stream's schema"),
}
Csv.__init__ = explaining(_PANDAS_OPTIONS)(Csv.__init__)  # type: ignore[method-assign]
