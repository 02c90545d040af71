"""The columns of a quick look: inferred from the rows at hand, and chosen by name."""

import fnmatch
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ingest.decode.decoder import Decoder
from ingest.errors import SchemaError
from ingest.formats.base import Format
from ingest.formats.tfrecord.examples import Examples
from ingest.formats.tfrecord.framing import Records
from ingest.formats.tfrecord.parser import OTHER_PAYLOADS
from ingest.schema.schema import Schema, selected
from ingest.sources.files import FileSource
from ingest.sources.inference import Inferred


@dataclass(frozen=True)
class Columns:
    format: Format
    schema: Schema
    foreign_file: str | None = None
    """A file whose records are no Examples, for which the payloads are left unparsed."""

    def chosen(self, patterns: Sequence[str]) -> "Columns":
        """Only those that match one of `patterns`: names, globs, or several with commas between."""
        names: list[str] = []
        for pattern in patterns:
            for each in [pattern] if pattern in self.schema else map(str.strip, pattern.split(",")):
                matches = [each] if each in self.schema else fnmatch.filter(self.schema, each)
                names += matches or [each]
        return Columns(self.format, selected(self.schema, dict.fromkeys(names)), self.foreign_file) if names else self

    def in_natural_order(self) -> "Columns":
        """For people, `f2` before `f10`, where the order is only that of the alphabet."""
        if not isinstance(self.format, Examples) or list(self.schema) != sorted(self.schema):
            return self
        names = sorted(self.schema, key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
        return Columns(self.format, selected(self.schema, names), self.foreign_file)

    def decoder(self, stored: bool = False) -> Decoder:
        """With `stored`, images and tensors stay as they are in the records."""
        schema = Schema({name: feature.stored() for name, feature in self.schema.items()}) if stored else self.schema
        return Decoder(self.format, schema, False)


def find_columns(dataset: FileSource, infer: Callable[[], Inferred]) -> Columns:
    if dataset.known_schema is not None:
        return Columns(dataset.format, dataset.known_schema)
    try:
        return Columns(dataset.format, infer().with_warnings())
    except SchemaError as error:
        if OTHER_PAYLOADS not in error.reason:
            raise
        return unparsed(dataset, error.file)


def unparsed(dataset: FileSource, foreign_file: str | None) -> Columns:
    records = Records(dataset.format.limits)
    return Columns(records, records.known_schema(), foreign_file)
