"""The columns that a command shows: inferred from the rows that it read, and chosen by name."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from ingest.decode.decoder import Decoder
from ingest.errors import SchemaError
from ingest.formats.base import Format
from ingest.formats.tfrecord.examples import Examples
from ingest.formats.tfrecord.framing import Records
from ingest.formats.tfrecord.parser import OTHER_PAYLOADS
from ingest.schema.schema import Schema, selected
from ingest.sources.files import FileSource
from ingest.sources.inference import Inferred
from ingest.sources.records import RecordSource


@dataclass(frozen=True)
class Columns:
    source: FileSource
    format: Format
    schema: Schema
    unparsed_file: str | None = None
    """If set, this file's records are not Examples, and so all payloads are left unparsed."""

    def chosen(self, patterns: Sequence[str]) -> "Columns":
        """The columns that match one of `patterns`. Each is a name or a glob, or several with commas between."""
        names: list[str] = []
        for pattern in patterns:
            for each in [pattern] if pattern in self.schema else map(str.strip, pattern.split(",")):
                matches = [each] if each in self.schema else fnmatch.filter(self.schema, each)
                names += matches or [each]
        return replace(self, schema=selected(self.schema, dict.fromkeys(names))) if names else self

    def in_natural_order(self) -> "Columns":
        """Put `f2` before `f10`, as people expect, unless the columns have an order of their own."""
        if not isinstance(self.format, Examples) or list(self.schema) != sorted(self.schema):
            return self
        names = sorted(self.schema, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        return replace(self, schema=selected(self.schema, names))

    def decoder(self, stored: bool = False) -> Decoder:
        """With `stored`, images and tensors stay as they are in the records."""
        schema = self.source.resolved(self.schema)
        schema = Schema({name: feature.stored() for name, feature in schema.items()}) if stored else schema
        return Decoder(self.source.path_columns.around(self.format), schema, False)


def find_columns(source: FileSource, infer: Callable[[RecordSource], Inferred]) -> Columns:
    if source.known_schema is not None:
        return Columns(source, source.format, source.known_schema)
    assert isinstance(source, RecordSource)
    try:
        return Columns(source, source.format, source.completed(infer(source)))
    except SchemaError as error:
        if OTHER_PAYLOADS not in error.reason:
            raise
        return unparsed(source, error.file)


def unparsed(source: FileSource, unparsed_file: str | None) -> Columns:
    records = Records(source.format.limits)
    return Columns(source, records, source.path_columns.added_to(records.known_schema()), unparsed_file)
