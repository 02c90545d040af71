"""What a file's name says of whether it is a *sidecar*: a file that lies beside data and describes it."""

import enum
import posixpath
import re


class Named(enum.Enum):
    DATA = enum.auto()
    """Nothing in the name suggests a sidecar."""
    DOCUMENT = enum.auto()
    """A README, a licence, checksums or a script."""
    METADATA = enum.auto()
    """Statistics, a label map, a configuration or the like."""
    METADATA_TABLE = enum.auto()
    """The same as CSV, which beside other CSV files may as well be data."""
    STRUCTURED = enum.auto()
    """JSON or YAML of any other name."""


_DOCUMENT_WORD = r"(read[-_ ]?me|licen[cs]e|copying|copyright|changelog|(check|md5|sha\d+)[-_]?sums?)"
_DOCUMENT = re.compile(
    rf"(.*[-_. ])?{_DOCUMENT_WORD}([-_. ].*)?\.(txt|text|html?|rtf|docx?)|{_DOCUMENT_WORD}(-[a-z]+[-\d.]*)?"
    r"|.*\.(md|rst|pdf|cff|bib|names|sha\d+(sum)?|md5sum|cksum|py|sh|ipynb|proto)",
    re.IGNORECASE,
)
_METADATA_WORDS = re.compile(
    r"(^|[-_. ])(mixer|meta(data)?|infos?|stats?|statistics|summary|manifest|config|params|schema|state|index|card"
    r"|croissant|datapackage|labels?|labelmap|class(es|names)?|categories|id2label|label2id|synsets?|vocab(ulary)?"
    r"|tokenizer|counts?|description|notes?|version|checksums?|hashes|md5|sha\d+"
    r"|notice|authors|citations?|terms|changes|licen[cs]es)([-_. ]|$)",
    re.IGNORECASE,
)
STRUCTURED_ENDINGS = ".json", ".yaml", ".yml", ".toml"
_PLAIN = "", ".txt", ".xml", ".ini", ".cfg", ".log", ".pb", ".pkl", ".npy"


def kind_of(path: str) -> Named:
    name = posixpath.basename(path).lower()
    stem, ending = posixpath.splitext(name)
    if _DOCUMENT.fullmatch(name):
        return Named.DOCUMENT
    if _METADATA_WORDS.search(stem) and (ending or _METADATA_WORDS.fullmatch(stem)):
        if ending in (*STRUCTURED_ENDINGS, *_PLAIN):
            return Named.METADATA
        if ending in (".csv", ".tsv"):
            return Named.METADATA_TABLE
    return Named.STRUCTURED if ending in STRUCTURED_ENDINGS else Named.DATA
