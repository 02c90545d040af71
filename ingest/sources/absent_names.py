"""Noticing a misspelt name in a schema, where a default or a null would hide the mistake."""

import difflib
import re
import warnings
from collections.abc import Collection, Iterator

from ingest.errors import IngestWarning, printable
from ingest.schema.features import Feature, Ragged, Steps
from ingest.schema.ranges import Columns, Rest
from ingest.schema.schema import Schema, some_names
from ingest.schema.stack import Stack

_MOST_COMPARED = 20


def warn_if_misspelt(schema: Schema, absent: Collection[str], seen: Collection[str], is_certain: bool) -> None:
    """`absent` are the names that `schema` reads in vain, and `seen` those that the files have.

    Unless that `is_certain`, later rows may have more, so a name is only doubted if an unread one resembles it.
    """
    optional = (key for name, each in schema.items() if _may_be_absent(each) for key in _keys(name, each))
    if not seen or not (doubted := [key for key in optional if key in absent]):
        return
    unread = sorted(set(seen).difference(keys_of(schema)))
    near = next(((key, like) for key in doubted[:_MOST_COMPARED] if (like := _alike(key, unread))), None)
    if near is None and not is_certain:
        return
    where, result = ("The files", "every row gets") if is_certain else ("The first rows", "they get")
    message = f"{where} have no {some_names([near[0]] if near else doubted, 3)}, so {result} the default or a null. "
    message += f"Did you mean {near[1]!r}?" if near else f"They have {some_names(sorted(seen))}"
    warnings.warn(printable(message), IngestWarning, stacklevel=1)


def has_optional(schema: Schema) -> bool:
    """Whether any feature may be absent. A misspelt name of any other is an error at the first row."""
    return any(map(_may_be_absent, schema.values()))


def keys_of(schema: Schema) -> Iterator[str]:
    """The names in the files that a schema asks for."""
    return (key for name, feature in schema.items() for key in _keys(name, feature))


def _keys(name: str, feature: Feature) -> Collection[str]:
    if isinstance(feature, Columns | Rest):
        return ()
    return feature.names if isinstance(feature, Stack) else [feature.key or name]


def _may_be_absent(feature: Feature) -> bool:
    has_default = getattr(feature, "default", None) is not None
    return has_default or isinstance(feature, Ragged | Steps) or getattr(feature, "nullable", False)


def _alike(key: str, names: list[str]) -> str | None:
    """Sparse features are often numbered, so a name with other digits is another feature and no misspelling."""
    digits = re.sub(r"\D", "", key)
    by_lower = {name.lower(): name for name in names if re.sub(r"\D", "", name) == digits}
    close = difflib.get_close_matches(key.lower(), by_lower, 1, 0.8)
    close = close or [name for name in by_lower if key.lower() in name.split("/")]
    return by_lower[close[0]] if close else None
