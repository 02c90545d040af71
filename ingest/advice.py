"""Advice in messages, kept as data so that Python and the command can each word it.

The functions here return a `Message`, which is joined to other text with `+`:

    raise DataError(f"the delimiter may be {choices}; pass " + advice.csv(delimiter=...))

Python shows `ingest.Csv(delimiter=...)`, and the command shows `--delimiter`. An f-string, `join` or any other method
of `str` gives plain text, in which only Python's wording is left.
"""

import json
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, Self

_ELLIPSIS_IN_JSON = {"...": None}


class Advice(NamedTuple):
    """Something that the user can write. Among its values, `...` stands for one that the user must choose."""

    kind: Literal[
        "argument", "csv", "text", "feature", "feature_option", "given_feature", "limit", "proto", "inferred_schema"
    ]
    positional: Sequence[Any]
    named: dict[str, Any]

    def __str__(self) -> str:
        named = [f"{name}={_literal(value, name)}" for name, value in self.named.items()]
        match self.kind, self.positional:
            case "csv", _:
                return f"ingest.Csv({', '.join(named)})"
            case "text", _:
                return f"format=ingest.Text({', '.join(named)})"
            case "feature", [type_name, *values]:
                return f"{type_name}({', '.join([*map(_literal, values), *named])})"
            case "given_feature", [feature]:
                return repr(feature)
            case "limit", [name]:
                return f"Limits.{name}"
            case "proto", _:
                return "format=ingest.Proto(MessageClass)"
            case "inferred_schema", _:
                return "stream.schema"
        return ", ".join([*(f"{name}=" for name in self.positional), *named])


class Message(str):
    """Text in Python's wording that also remembers the advice in it. It can be pickled."""

    parts: tuple[str | Advice, ...]

    def __new__(cls, *parts: str | Advice) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(part for each in parts for part in parts_of(each))
        return message

    def __add__(self, text: str) -> "Message":
        return Message(self, text)

    def __radd__(self, text: str) -> "Message":
        return Message(text, self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Message, self.parts


def parts_of(text: str | Advice) -> tuple[str | Advice, ...]:
    return text.parts if isinstance(text, Message) else (text,)


def message_of(error: BaseException) -> str:
    """`str(error)`, with its advice kept. It works for warnings too."""
    return error.args[0] if len(error.args) == 1 and isinstance(error.args[0], Message) else str(error)


def argument(*name: str, **value: Any) -> Message:
    """One argument of `stream`, `convert` or `Csv`, by its name alone or with a value: `on_error="skip"`."""
    return Message(Advice("argument", name, value))


def csv(**options: Any) -> Message:
    """CSV options with the call round them: `ingest.Csv(header=True)`."""
    return Message(Advice("csv", (), options))


def text(**options: Any) -> Message:
    """The options of lines of text: `format=ingest.Text(encoding="cp1252")`."""
    return Message(Advice("text", (), options))


def feature(type_name: str, /, *values: Any, **options: Any) -> Message:
    """A feature to put in the schema: `Fixed("int64", nullable=True)`. A value may be another feature."""
    return Message(Advice("feature", (type_name, *values), options))


def feature_option(*name: str, **value: Any) -> Message:
    """One argument of a feature, by its name alone or with a value: `nullable=True`."""
    return Message(Advice("feature_option", name, value))


def given_feature(given: Any) -> Message:
    """A feature that the user's schema already has."""
    return Message(Advice("given_feature", (given,), {}))


def limit(name: str) -> Message:
    """A field of `Limits`: `Limits.features`."""
    return Message(Advice("limit", (name,), {}))


def see_limit(name: str) -> Message:
    """What follows the words on a limit that was passed: ` (Limits.features)`."""
    return " (" + limit(name) + ")"


PROTO = Message(Advice("proto", (), {}))
"""Parsing records as the user's own protobuf message."""

INFERRED_SCHEMA = Message(Advice("inferred_schema", (), {}))
"""The way to see the schema that was inferred."""


def to_json(message: str) -> str:
    """For a message that is stored. Its advice may hold only `...` and what JSON can hold."""
    return json.dumps(parts_of(message), default={...: _ELLIPSIS_IN_JSON}.__getitem__)


def from_json(text: str) -> Message:
    parts = json.loads(text, object_hook=lambda mapping: ... if mapping == _ELLIPSIS_IN_JSON else mapping)
    return Message(*(part if isinstance(part, str) else Advice(*part) for part in parts))


def _literal(value: Any, name: str = "") -> str:
    if isinstance(value, Message):
        return str(value)
    if value in (..., [...]):
        return "..." if value is ... else "[...]"
    # The start of a comment is text from the user's file, which messages always show with `repr`.
    return json.dumps(value) if isinstance(value, str | dict) and name != "comment" else repr(value)
