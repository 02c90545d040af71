"""The values of settings, as they are typed after a flag or written in a job file."""

import contextlib
import csv
import dataclasses
import datetime
import difflib
import json
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

from ingest.arguments import byte_size
from ingest.errors import UsageError
from ingest.limits import Limits
from ingest.schema.documents import from_document
from ingest.yaml_files import parse_yaml

Reader = Callable[[str, Any], Any]
"""Takes a setting's name and what the user wrote, and returns the value that the library takes."""

_CREDENTIAL = re.compile("key|secret|token|pass|user|account|name|project", re.IGNORECASE)
_SWITCHES = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def text(name: str, value: Any) -> str:
    if type(value) is datetime.date:
        return value.isoformat()
    if isinstance(value, dict | list):
        raise UsageError(f"{name} takes one value, not a {'list' if isinstance(value, list) else 'mapping'}")
    if not isinstance(value, str):
        # YAML has lost how it was spelled: 007 is 7 by now, and `no` is False.
        raise UsageError(f"{name} must be text, but YAML reads {json.dumps(value, default=str)}; put it in quotes")
    return value


def word(name: str, value: Any) -> str:
    return text(name, value).strip().lower()


def one_of(*choices: str) -> Reader:
    def read(name: str, value: Any) -> str:
        if (chosen := word(name, value)) not in choices:
            raise UsageError(f"{name} must be one of {', '.join(choices)}, not {chosen!r:.60}")
        return chosen

    return read


def texts(name: str, value: Any) -> list[str]:
    return [text(name, each) for each in (value if isinstance(value, list) else [value])]


def names(name: str, value: Any) -> list[str]:
    """A list, or text with commas between its items. As in CSV, quotes protect a comma."""
    if isinstance(value, str):
        return next(csv.reader([value.replace("\n", " ").replace("\r", "")], skipinitialspace=True)) or [""]
    return texts(name, value)


def repeated_names(name: str, values: list[str]) -> list[str]:
    """`--flag a --flag b` means the same as `--flag a,b`."""
    return [each for value in values for each in names(name, value)]


def null_values(name: str, value: Any) -> list[str]:
    if isinstance(value, str):
        return names(name, value)
    items = value if isinstance(value, list) else [value]
    return [str(each) if type(each) in (int, float) else text(name, each) for each in items]


def delimiter(name: str, value: Any) -> str:
    if value == "":
        raise UsageError(f"{name} is empty; put the character in quotes, as in '|'")
    return text(name, value)


def defaults(name: str, value: Any) -> Any:
    """Lists may nest only as deep as TensorFlow's `[[0], [""]]`, which also refuses a list that holds itself."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    for item in items:
        inner = item if isinstance(item, list) else [item]
        if len(inner) > 1 or any(isinstance(each, list | dict) for each in inner):
            raise UsageError(f"{name} takes one value, a list of values, or a mapping of column names to values")
    return value


def defaults_in_yaml(name: str, value: str) -> Any:
    is_bare_list = "," in value and not value.lstrip().startswith(("[", "{", "'", '"'))
    return defaults(name, parse_yaml(f"[{value}]" if is_bare_list else value, name) if value else "")


def proto(name: str, value: str) -> Any:
    from ingest.formats.proto import Proto

    sys.path.append(os.getcwd())  # As `python -m` would, for a module that protoc wrote here.
    try:
        return Proto(pkgutil.resolve_name(value))
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"{name} takes a class, as in events_pb2:Event, but {value!r} is none: {error}") from None


def number(name: str, value: Any) -> int:
    if isinstance(value, str | int | float) and re.fullmatch(r"\s*\+?\d{1,18}(\.0*)?\s*", str(value)):
        return int(str(value).partition(".")[0])
    raise UsageError(f"{name} must be a whole number, in digits alone{_not(value)}")


def size(name: str, value: Any) -> str:
    byte_size(name, value if isinstance(value, str | int | float) else text(name, value))
    return str(value)


def switch(name: str, value: Any) -> bool:
    if isinstance(value, str | int) and (found := _SWITCHES.get(str(value).strip().lower())) is not None:
        return found
    raise UsageError(f"{name} must be true or false{_not(value)}")


def schema(name: str, value: Any) -> Any:
    """The path of a schema file, or what such a file holds."""
    return from_document(value, None) if isinstance(value, dict) else text(name, value)


def limits(name: str, value: Any) -> Limits:
    known = [each.name for each in dataclasses.fields(Limits)]
    return Limits(**{known_key(key, known, "limit"): number(key, each) for key, each in _pairs(name, value).items()})


def storage_options(name: str, value: Any) -> dict[str, Any]:
    return _pairs(name, value)


def known_key(key: Any, known: Iterable[str], noun: str = "key") -> str:
    """The one of `known` that `key` spells, in any case and with any separator."""
    known, spelled = list(known), re.sub("[-_ ]", "", str(key).lower())
    by_spelling = {each.replace("_", ""): each for each in known}
    if spelled in by_spelling:
        return by_spelling[spelled]
    close = difflib.get_close_matches(spelled, by_spelling, 1, 0.5)
    advice = f"did you mean {by_spelling[close[0]]!r}?" if close else f"the {noun}s are {', '.join(known)}"
    raise UsageError(f"unknown {noun} {key!r:.60}; {advice}")


def _pairs(name: str, value: Any) -> dict[str, Any]:
    """A mapping, or a list of `NAME=VALUE`. No error repeats it, since it may hold credentials."""
    if isinstance(value, dict):
        return value
    if not isinstance(value, list) or not all(isinstance(each, str) and "=" in each for each in value):
        raise UsageError(f"{name} takes names with values: NAME=VALUE after a flag, or `name: value` in a job file")
    pairs = dict(each.split("=", 1) for each in value)
    return {key: typed(key, each) for key, each in pairs.items()}


def typed(key: str, value: str) -> Any:
    """A flag's text as a boolean, number, list or mapping if it is one. A credential of digits stays text."""
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(parsed := json.loads(value), dict | list) or not _CREDENTIAL.search(key):
            return parsed
    return value


def _not(value: Any) -> str:
    """The end of an error that repeats the wrong value. A list or mapping is left out: it may be huge or secret."""
    return "" if isinstance(value, dict | list) else f", not {value!r:.60}"
