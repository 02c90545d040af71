"""Job files: the arguments of a conversion, in YAML. See docs/reference/command.md."""

import os
import re
from typing import Any

from ingest import storage
from ingest.advice import message_of
from ingest.cli import options, values
from ingest.cli.options import Settings
from ingest.errors import SchemaError, UsageError, printable
from ingest.yaml_files import read_yaml

VERSION = 2

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)(?::-([^{}]*))?\})?", re.ASCII)
_MAX_DEPTH = 32


def read_job(uri: str, storage_options: storage.Options | None) -> Settings:
    document = read_yaml(uri, storage_options)
    try:
        return _settings(document)
    except (UsageError, SchemaError) as error:
        raise UsageError(
            f"{printable(storage.list_files(uri, storage_options)[0].url)}: " + message_of(error)
        ) from None


def overridden(job: Settings, flags: Settings) -> Settings:
    """A flag replaces its own key, and leaves the other CSV and storage options as they are."""
    both = {key: job[key] | flags[key] for key in ("csv", "storage_options") if key in job and key in flags}
    if flags.get("on_error") == "raise":
        job = {key: value for key, value in job.items() if key != "max_errors"}
    for flag, other in ("append", "overwrite"), ("overwrite", "append"):
        job = job | {other: False} if flags.get(flag) else job
    return job | flags | both


def _settings(document: Any) -> Settings:
    if not isinstance(document, dict):
        raise UsageError("a job file has lines such as `source: data/` and `destination: parquet/`")
    # The version comes first, since a newer file may well have keys that are unknown here.
    version = next((values.number("version", v) for key, v in document.items() if str(key).lower() == "version"), 1)
    if not 1 <= version <= VERSION:
        raise UsageError(f"this is job file version {version}; this ingest reads versions 1 and {VERSION}")
    if version > 1:
        document = _expanded(document, (), {})
    if "encoding" in document and "csv" not in document:  # Lines of text have one too, and are no CSV.
        document = {key: each for key, each in document.items() if key != "encoding"} | {
            "csv": {"encoding": document["encoding"]}
        }
    for key in _CSV_KEYS.keys() & document.keys():
        raise UsageError(f"{key!r} belongs under `csv:`, indented")
    settings = _mapping("a job file", document, _KEYS)
    settings.pop("version", None)
    return settings


def _expanded(value: Any, keys: tuple[str, ...], done: dict[int, Any]) -> Any:
    """Fill in `${VARIABLE}` in all values. The file is parsed first, so a variable's text can never add a key.

    `done` has the results for lists and mappings, since YAML's aliases can repeat one very many times.
    """
    if isinstance(value, str):
        text = _VARIABLE.sub(_variable, value)
        # File systems take their options as they are, and the text "false" would be true.
        is_storage_option = len(keys) > 1 and re.sub("[-_ ]", "", keys[0].lower()) == "storageoptions"
        return values.typed(keys[-1], text) if is_storage_option and text != value else text
    if not isinstance(value, dict | list):
        return value
    if len(keys) > _MAX_DEPTH:
        raise UsageError("its lists and mappings are nested too deeply")
    if id(value) not in done and isinstance(value, dict):
        done[id(value)] = {key: _expanded(each, (*keys, str(key)), done) for key, each in value.items()}
    elif id(value) not in done:
        done[id(value)] = [_expanded(each, (*keys, keys[-1]), done) for each in value]
    return done[id(value)]


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    if match[0] == "$${":
        return "${"
    if name is None:
        raise UsageError("a variable is written ${NAME} or ${NAME:-default}; for the text ${ itself, write $${")
    # An empty one counts as unset, since `${ROOT}/out` would otherwise mean `/out`.
    if (value := os.environ.get(name) or default) is None:
        raise UsageError(f"the variable {name} is not set, or is empty; set it, or write ${{{name}:-default}}")
    return value


def _mapping(name: str, document: Any, readers: dict[str, values.Reader]) -> Settings:
    if not isinstance(document, dict):
        raise UsageError(f"{name} takes `key: value` lines, indented below it")
    settings: Settings = {}
    for spelled, value in document.items():
        if (key := values.known_key(spelled, readers)) in settings:
            raise UsageError(f"{key!r} is given twice")
        if value is not None:
            settings[key] = readers[key](key, value)
        elif key == "quote":
            settings[key] = None  # For this setting alone, None differs from the default: it turns quoting off.
        elif key == "comment":
            raise UsageError("comment has no value; put it in quotes, as in '#', or leave the line out")
    return settings


_CSV_KEYS = {option.name: option.read for option in options.CSV.options}
_KEYS: dict[str, values.Reader] = {
    "version": values.number,
    "source": values.texts,
    "destination": values.text,
    **{
        option.name: option.read
        for group in options.ALL
        if group not in (options.CSV, options.PROTO)
        for option in group.options
    },
    "csv": lambda name, value: _mapping(name, value, _CSV_KEYS),
}
