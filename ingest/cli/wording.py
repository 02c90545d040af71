"""The advice in messages, worded for the command: as flags, and as entries of a schema file."""

import inspect
import json
import shlex
from typing import Any

from ingest.advice import Advice, Message, message_of, parts_of
from ingest.cli import options
from ingest.schema.documents import to_document
from ingest.schema.features import FEATURE_TYPES, Feature

_OPTIONS = {option.name: option for group in options.ALL for option in group.options}


def for_the_command_line(message: str | BaseException) -> str:
    parts = parts_of(message if isinstance(message, str) else message_of(message))
    return "".join(_worded(part) if isinstance(part, Advice) else part for part in parts)


def _worded(advice: Advice) -> str:
    match advice.kind, advice.positional:
        case "feature", [type_name, *values]:
            return _schema_entry(type_name.lower(), values, advice.named)
        case "feature_option", names:
            return f"`{names[0]}:`" if names else f"`{_yaml(advice.named)[1:-1]}`"
        case "given_feature", [feature]:
            return _yaml(feature)
        case "limit", [name]:
            return f"--limit {name}=N"
        case "proto", _:
            return "--proto MODULE:CLASS"
        case "inferred_schema", _:
            return "`ingest schema --all`"
    arguments = dict.fromkeys(advice.positional, ...) | advice.named
    return " ".join(_flag(name, value) for name, value in arguments.items())


def _flag(name: str, value: Any) -> str:
    option = _OPTIONS[name]
    if isinstance(value, bool):
        return option.flag if value else option.negated_flag
    if value in (..., [...]):
        return option.flag if option.metavar else f"{option.flag} or {option.negated_flag}"
    if name == "schema":
        return f"{option.flag} and a file that holds {_yaml(value)}"
    if isinstance(value, list):
        value = ",".join(value)
    return f"{option.flag} {shlex.quote('' if value is None else str(value))}"


def _schema_entry(type_name: str, values: list[Any], named: dict[str, Any]) -> str:
    if values == [...]:
        return f"{{type: {type_name}, ...}}"
    arguments = dict(zip(inspect.signature(FEATURE_TYPES[type_name]).parameters, values, strict=False)) | named
    return _yaml(arguments if type_name == "fixed" else {"type": type_name} | arguments)


def _yaml(value: Any) -> str:
    match value:
        case Message():
            return for_the_command_line(value)
        case Feature():
            return _yaml(to_document({"only": value})["features"]["only"])
        case dict():
            return f"{{{', '.join(f'{name}: {_yaml(each)}' for name, each in value.items())}}}"
        case tuple() | list():
            return f"[{', '.join(map(_yaml, value))}]"
        case str() if value.isidentifier():
            return value
    return "..." if value is ... else json.dumps(value, default=repr)
