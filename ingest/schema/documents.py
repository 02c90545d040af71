"""The schema file format, as plain data. See docs/reference/schemas.md."""

import dataclasses
import inspect
import re
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from ingest.advice import message_of
from ingest.errors import SchemaError, UsageError
from ingest.schema import decoded, ids, ranges, stack  # noqa: F401 (Importing a feature type registers it.)
from ingest.schema.crops import CROP_TYPES, CenterCrop, RandomCrop
from ingest.schema.features import FEATURE_TYPES, Feature, Fixed
from ingest.schema.nested import Nested, description

VERSION = 1

_DEEPEST = 4


def to_document(schema: Mapping[str, Feature]) -> dict[str, Any]:
    return {"version": VERSION, "features": {name: _plain(feature) for name, feature in schema.items()}}


def from_document(document: Any, file: str | None) -> dict[str, Feature]:
    """Read a schema file's content. People who write one by hand may give the features alone, with no version."""
    if isinstance(document, dict) and isinstance(version := _number(document.get("version")), int | float):
        if version != VERSION:
            raise SchemaError(f"this is schema version {version}; this ingest reads {VERSION}: upgrade it", file=file)
        if unknown := document.keys() - {"version", "features"}:
            raise SchemaError(f"unknown key {min(unknown)!r}; the columns belong under 'features'", file=file)
        document = document.get("features")
    elif isinstance(document, dict) and list(document) == ["features"] and isinstance(document["features"], dict):
        document = document if "dtype" in document["features"] else document["features"]
    if not isinstance(document, dict):
        raise SchemaError("a schema file maps names to types, as in 'label: int64'", file=file)
    features = {}
    for name, entry in document.items():
        try:
            features[name] = _feature(entry, 0)
        except (SchemaError, UsageError) as error:
            raise SchemaError(message_of(error), file=file, feature=name) from None
    return features


def _plain(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_plain(each) for each in value]
    if isinstance(value, pa.DataType):
        return description(value)
    if isinstance(value, RandomCrop | CenterCrop):
        name = next(name for name, kind in CROP_TYPES.items() if isinstance(value, kind))
        return {"type": name, **{field: _plain(each) for field, each in dataclasses.asdict(value).items()}}
    if not isinstance(value, Feature):
        # Dates, times and decimals are written as text, which casts back to them.
        return value if isinstance(value, str | bytes | int | float | None) else str(value)
    arguments = {name: _plain(argument) for name, argument in value.arguments().items()}
    if not isinstance(value, Fixed):
        return {"type": type(value).__name__.lower(), **arguments}
    return value.dtype if len(arguments) == 1 else arguments


def _feature(entry: Any, depth: int) -> Feature:
    if isinstance(entry, str):
        entry = {"type": entry} if _names_a_type(entry) else {"dtype": entry}
    if not isinstance(entry, dict) or depth > _DEEPEST:
        raise SchemaError("expected a value type such as int64, or a mapping such as {type: ragged, dtype: int64}")
    arguments = {name.lower(): value for name, value in entry.items()}
    name = arguments.pop("type", "fixed")
    if not isinstance(name, str) or name.lower() not in FEATURE_TYPES:
        shown = f"{name!r:.60}" if isinstance(name, str) else type(name).__name__
        raise SchemaError(f"'type' is one of {', '.join(FEATURE_TYPES)}, not {shown}; a value type goes under 'dtype'")
    kind = FEATURE_TYPES[name.lower()]
    for argument, value in arguments.items():
        if kind is Nested and argument == "dtype":
            continue
        if argument == "feature" or (argument == "dtype" and (isinstance(value, dict) or _names_a_type(value))):
            arguments[argument] = _feature(value, depth + 1)
        elif argument == "crop" and value is not None:
            arguments[argument] = _crop(value)
        elif isinstance(value, dict) or _is_too_large(value):
            raise SchemaError(f"{argument!r} must be one value or a list of values")
        elif argument in ("shape", "size"):
            arguments[argument] = _sizes(value)
        elif argument in ("start", "stop", "buckets", "oov_buckets"):
            arguments[argument] = _number(value)
    return _construct(kind, name, arguments)


def _crop(entry: Any) -> RandomCrop | CenterCrop:
    arguments = {key.lower(): value for key, value in entry.items()} if isinstance(entry, dict) else {"type": entry}
    name = arguments.pop("type", None)
    kind = CROP_TYPES.get(name.lower().removesuffix("crop").rstrip("_- ")) if isinstance(name, str) else None
    if kind is None or _is_too_large(arguments):
        raise SchemaError("crop is random or center, or a mapping such as {type: center, fraction: 0.875}")
    return _construct(kind, name, arguments)


def _construct(kind: Any, name: Any, arguments: dict[str, Any]) -> Any:
    try:
        inspect.signature(kind).bind(**arguments)
    except TypeError as error:
        reason = f"{error}; {name} takes {', '.join(inspect.signature(kind).parameters)}"
        other_types = ". Other features have a type, as a list does in {type: ragged, dtype: int64}"
        raise SchemaError(reason + other_types * (kind is Fixed)) from None
    return kind(**arguments)


def _number(value: Any) -> Any:
    return int(value) if isinstance(value, str) and re.fullmatch(r" *-?[0-9]{1,18} *", value) else value


def _sizes(value: Any) -> Any:
    """Sizes as people also type them: in quotes, as a Python tuple, or as 224x224."""
    if isinstance(value, str):
        value = re.findall(r"[^\s,x()]+", value)
    if not isinstance(value, list):
        return value
    return [None if size == "None" else _number(size) for size in value]


def _names_a_type(entry: Any) -> bool:
    return isinstance(entry, str) and entry.lower() in FEATURE_TYPES


def _is_too_large(value: Any) -> bool:
    """Whether YAML aliases have made a few lines stand for millions of values, or for a list that holds itself."""
    lists, count = [value], 0
    while lists and count <= 1 << 22:
        if isinstance(each := lists.pop(), list | dict):
            count += len(each)
            lists += each.values() if isinstance(each, dict) else each
    return bool(lists)
