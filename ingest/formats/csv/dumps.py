"""The dumps of Postgres, MySQL and Spark: how one is written, and the signs of one that is read as ordinary CSV."""

import enum
import re
from collections import Counter
from dataclasses import replace

from ingest import advice
from ingest.errors import DataError
from ingest.formats.csv.delimiters import find_dialect
from ingest.formats.csv.dialect import Dialect
from ingest.formats.csv.options import Csv, is_default
from ingest.formats.csv.sample import Sample

_EITHER_DATABASE = advice.csv(dialect="postgres") + " or " + advice.argument(dialect="mysql")
_IF_NO_DUMP = "; to read it as it is written, " + advice.argument(dialect="standard")
NULL_MARK_ADVICE = (
    "If the file is a database's dump, pass "
    + _EITHER_DATABASE
    + ("; if \\N alone is special, " + advice.argument(null_values=["\\N"]))
    + _IF_NO_DUMP
)

_NUMBER_OR_NULL = re.compile(rb"[-+.\deE]+|\\N")
_SQL = re.compile(rb"(--\r?\n|/\*M!.*\n)?-- (PostgreSQL database|MySQL|MariaDB) dump")
_SPARK_PART = re.compile(r"part-\d{5}-[-\da-f]{36}[-.]c\d{3}\.csv[.\w]*$")


def dump_dialect(sample: Sample, given: Dialect, options: Csv) -> Dialect:
    """`given` with what the program's own options decide: the delimiter, and for MySQL quotes and line ends."""
    if given.program == "spark":
        return find_dialect(sample, given, False)
    # Neither database writes a backslash that escapes nothing, so this leaves only the characters that have a meaning.
    bare = re.sub(rb"(?s)%b[^N]" % re.escape((given.escape or "").encode()), b"x", sample.data[sample.start :])
    if given.program == "mysql":
        # MySQL does not escape a carriage return unless it ends its lines with one.
        given = replace(given, keeps_return=bare.count(b"\r") != bare.count(b"\r\n") or not _ends_in_return(bare))
    if not given.delimiter:
        given = replace(given, delimiter=_delimiter(sample, given, bare))
    if is_default(options.quote) and not (given.program == "mysql" and _is_enclosed(sample, given)):
        given = replace(given, quote=None)
    return given


def _ends_in_return(bare: bytes) -> bool:
    """Whether all lines end in CRLF. Line feeds inside quotes are text."""
    outside = re.sub(rb'"[^"]*("|$)', b"", bare) if re.search(rb'(?m)^"|[,;|\t]"', bare) else bare
    return 0 < outside.count(b"\r\n") == outside.count(b"\n")


def _delimiter(sample: Sample, given: Dialect, bare: bytes) -> str:
    """A tab, unless there is none and another character is as frequent in each row."""
    if b"\t" in bare.partition(b"\n")[0]:
        return "\t"
    for delimiter in "\t|;,":
        for quote in (given.quote, None):
            rows = sample.rows(replace(given, delimiter=delimiter, quote=quote))
            if len(widths := Counter(len(row.cells) for row in rows)) != 1 or max(widths) < 2:
                continue
            if delimiter == "," and given.program == "postgres":
                reason = "this file has commas and no tabs. If COPY wrote it with FORMAT csv, leave "
                reason += advice.argument("dialect") + " out; else pass " + advice.argument(delimiter=",")
                raise sample.error(rows[0], reason + ", or " + advice.argument(delimiter="tab") + " for one column")
            if delimiter == "\t" or any(row.has_values or b"\\N" in row.text or b'"' in row.text for row in rows):
                return delimiter
            reason = f"the rows may be cells with {delimiter!r} between them, or one column of text; pass "
            raise sample.error(
                rows[0], reason + advice.argument(delimiter=delimiter) + " or " + advice.argument(delimiter="tab")
            )
    return "\t"


def _is_enclosed(sample: Sample, given: Dialect) -> bool:
    """Whether MySQL was told ENCLOSED BY, and so has put all text in quotes. Otherwise a quote is itself text."""
    rows = sample.rows(given)
    mark = re.escape(given.delimiter.encode())
    quoted = re.compile(rb'(?s)(?:^|(?<=%b))"(?:[^"\\]|\\.)*"(?=%b|$)' % (mark, mark))
    cells = [cell for row in rows for cell in quoted.sub(b"0", row.text).split(given.delimiter.encode())]
    if not all(map(_NUMBER_OR_NULL.fullmatch, cells)):
        return False
    # Where the first rows have no text at all, the delimiter tells: who chooses commas nearly always chooses quotes.
    return given.delimiter != "\t" or any(b'"' in row.text for row in rows)


class Sign(enum.Flag):
    """What the backslashes of some text suggest."""

    NONE = 0
    NULL = enum.auto()
    """A cell of \\N."""
    ESCAPE = enum.auto()
    """An escape that either database may write."""
    MYSQL_ESCAPE = enum.auto()
    STRAY_BACKSLASH = enum.auto()
    """One that neither would write, as in a Windows path."""
    ESCAPED_LETTER = enum.auto()
    SPARK_ESCAPE = enum.auto()
    """Two backslashes inside quotes."""
    NOT_SPARK = enum.auto()
    STANDARD_QUOTING = enum.auto()
    """A quoted cell with a doubled quote in it."""


_IN_A_CELL = rb"[^\t,;|\x01\r\n]"
_NULL = re.compile(rb"\\N(?<!%b\\N)(?!%b)" % (_IN_A_CELL, _IN_A_CELL))
_PATTERNS = {
    Sign.ESCAPE: re.compile(rb"\\[nrt]"),
    Sign.MYSQL_ESCAPE: re.compile(rb"\\[\n\t0]"),
    Sign.STRAY_BACKSLASH: re.compile(rb'\\(?:[^nrtbfv0\n\r\t,;|".]|(?<=\b[A-Za-z]:\\))'),
    Sign.STANDARD_QUOTING: re.compile(rb'"(?<![^\t\n]")[^"\t]+""'),
    Sign.ESCAPED_LETTER: re.compile(rb"\\\w"),
}
_DOUBLED_QUOTE = re.compile(rb'""(?<=[^\\\t,;|\n]"")')
_QUOTED = re.compile(rb'"(?<![^\t,;|\n]")([^"]*)"')


def signs_in(text: bytes) -> Sign:
    if b"\\" not in text:
        return Sign.NONE
    single = text.replace(b"\\\\", b"\xff\xff")
    signs = Sign.ESCAPE if single != text else Sign.NONE
    if signs and _DOUBLED_QUOTE.search(single):
        signs |= Sign.NOT_SPARK
    elif signs:
        quoted = b"".join(_QUOTED.findall(single.replace(b'\\"', b"")))
        signs |= Sign.NOT_SPARK if b"\\" in quoted else Sign.SPARK_ESCAPE if b"\xff\xff" in quoted else Sign.NONE
    single, nulls = _NULL.subn(b"", single)
    for sign, pattern in _PATTERNS.items():
        signs |= sign if pattern.search(single) else Sign.NONE
    return signs | Sign.NULL if nulls else signs


def refuse_dump(sample: Sample, signs: Sign, options: Csv) -> None:
    """Refuse a file that is plainly a dump, whose text would otherwise be delivered with its escapes in it."""
    if program := _SQL.match(sample.data, sample.start):
        reason = f"this is a script of SQL statements that {program[2].split()[0].decode()} wrote, not a table; export "
        reason += "the table with COPY ... TO or SELECT ... INTO OUTFILE, and pass " + _EITHER_DATABASE
        raise DataError(reason, file=sample.url)
    is_misread = options.escape == "\\" or (has_escapes(signs) and options.null_values is None)
    if options.dialect is None and Sign.NULL in signs and is_misread:
        raise DataError("this file has cells of \\N. " + _database_advice(signs), file=sample.url)


def doubt_of(signs: Sign, dialect: Dialect, width: int) -> str | None:
    """A warning for a file that may be a dump, though it may as well be meant as it is written."""
    if dialect.escape == "\\":
        if not signs & (Sign.ESCAPED_LETTER | Sign.NULL):
            return None
        doubt = "a backslash before a letter is dropped, as " + advice.argument("escape") + " says. If a program "
        return doubt + "wrote this file, pass " + _EITHER_DATABASE + " or " + advice.argument(dialect="spark")
    if has_escapes(signs) and (dialect.delimiter == "\t" or width == 1 or Sign.NULL in signs):
        return "backslashes are read as text, but they look like escapes. " + _database_advice(signs)
    if Sign.SPARK_ESCAPE in signs and Sign.NOT_SPARK not in signs and dialect.quote == '"':
        kept = "two backslashes inside quotes are read as two. If Spark wrote this file, pass "
        return kept + advice.csv(dialect="spark") + "; if MySQL did, " + advice.argument(dialect="mysql") + _IF_NO_DUMP
    return None


def doubt_of_quotes(sample: Sample, signs: Sign, dialect: Dialect, has_header: bool) -> str | None:
    """A warning for a dump whose text has no escapes, and yet is changed by being read as ordinary CSV."""
    rows, mark = sample.data[sample.start :], re.escape(dialect.delimiter.encode())
    is_dump = Sign.NULL in signs and dialect.delimiter == "\t" and not has_header
    if is_dump and dialect.quote == '"' and re.search(rb'(?m)(^|\t)"', rows):
        return "quotes around cells are dropped, but a database's dump has them as text. " + _database_advice(signs)
    if _SPARK_PART.search(sample.url) and all(
        re.search(rb"(?m)(^|%b)%b%b|%b%b\r?$" % (mark, cell, mark, mark, cell), rows) for cell in (b"", b'""')
    ):
        doubt = 'Spark writes empty text as "" and a null as nothing, but in a column of text both are read as empty. '
        return doubt + "To keep them apart, pass " + advice.csv(dialect="spark") + _IF_NO_DUMP
    return None


def has_escapes(signs: Sign) -> bool:
    against = Sign.STRAY_BACKSLASH if Sign.NULL in signs else Sign.STRAY_BACKSLASH | Sign.STANDARD_QUOTING
    return bool(signs & (Sign.ESCAPE | Sign.MYSQL_ESCAPE)) and not signs & against


def _database_advice(signs: Sign) -> str:
    which = advice.csv(dialect="mysql") if Sign.MYSQL_ESCAPE in signs else _EITHER_DATABASE
    return "If it is a database's dump, pass " + which + _IF_NO_DUMP
