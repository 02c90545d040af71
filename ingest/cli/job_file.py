"""Job files: the arguments of a conversion, in YAML. See docs/command.md."""

from typing import Any

from ingest import storage
from ingest.advice import message_of
from ingest.cli import options, values
from ingest.cli.options import Settings
from ingest.errors import SchemaError, UsageError, printable
from ingest.yaml_files import read_yaml

VERSION = 1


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
    return job | flags | both


def _settings(document: Any) -> Settings:
    if not isinstance(document, dict):
        raise UsageError("a job file has lines such as `source: data/` and `destination: parquet/`")
    # The version comes first, since a newer file may well have keys that are unknown here.
    for key, value in document.items():
        if str(key).lower() == "version" and (version := values.number("version", value)) != VERSION:
            raise UsageError(f"this is job file version {version}; this ingest reads version {VERSION}")
    for key in _CSV_KEYS.keys() & document.keys():
        raise UsageError(f"{key!r} belongs under `csv:`, indented")
    settings = _mapping("a job file", document, _KEYS)
    settings.pop("version", None)
    return settings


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
