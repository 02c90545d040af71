"""A schema: the ordered columns of a stream."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import pyarrow as pa

from ingest import storage
from ingest.errors import SchemaError, reason_of
from ingest.hints import Path
from ingest.schema import documents, tensorflow_specs, tfds_features
from ingest.schema.arrow import arrow_field, feature_of
from ingest.schema.features import Feature, as_feature
from ingest.yaml_files import format_yaml, parse_yaml, read_yaml


class Schema(Mapping[str, Feature]):
    """The columns of a stream, as an ordered, read-only mapping of names to features. `stream.schema` is one.

    Wherever a schema is asked for, a plain dict will do. This class adds saving and loading.

    Args:
        features: A dict of names and features, where a type's name such as "int64" is short for `Fixed("int64")`. It
            may also be a `pyarrow.Schema`, a TensorFlow feature spec, or the pair of specs for a SequenceExample.

    Example:
        >>> ingest.stream("data/train-*").schema.save("schema.yaml")
        >>> ingest.Schema.load("schema.yaml")["tokens"]
        Ragged('int64')
    """

    def __init__(self, features: Mapping[str, Any] | pa.Schema | tuple[Any, Any]) -> None:
        self._given_arrow: pa.Schema | None = getattr(features, "_given_arrow", None)
        if isinstance(features, pa.Schema):
            if len(set(features.names)) < len(features):
                raise SchemaError("the schema gives a name twice")
            self._given_arrow, features = features, {field.name: field for field in features}
        elif tensorflow_specs.is_pair(features):
            features = tensorflow_specs.from_pair(*features)
        if not isinstance(features, Mapping):
            raise SchemaError(
                f"a schema is a mapping of names to features, a pyarrow.Schema or the path of a schema file, "
                f"not {type(features).__name__}; to choose columns by name alone, use select"
            )
        self._features = {name: _as_named_feature(name, feature) for name, feature in features.items()}

    def __getitem__(self, name: str) -> Feature:
        return self._features[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._features)

    def __len__(self) -> int:
        return len(self._features)

    def __repr__(self) -> str:
        return repr(self._features)

    def to_arrow(self) -> pa.Schema:
        """Return the `pyarrow.Schema` of the record batches that these features give."""
        return self._arrow

    def to_yaml(self) -> str:
        """Return the text of a schema file."""
        return format_yaml(documents.to_document(self))

    def save(self, uri: Path, storage_options: storage.Options | None = None) -> None:
        """Write a schema file, which `ingest.stream` and the flag `--schema` accept in place of a schema.

        Args:
            uri: The path or URL of the file, such as "schema.yaml". A file that is there is replaced.
            storage_options: Arguments for the fsspec file system, such as credentials.
        """
        folder, name = os.path.split(os.fspath(uri))
        storage.Folder.at(folder or ".", storage_options).write(name, self.to_yaml().encode())

    @classmethod
    def from_yaml(cls, text: str) -> Self:
        """Make a schema from the text of a schema file.

        Args:
            text: YAML, such as "label: int64", or what `to_yaml` returned.
        """
        return cls(documents.from_document(parse_yaml(text, "the schema"), None))

    @classmethod
    def load(cls, uri: Path, storage_options: storage.Options | None = None) -> Self:
        """Read a schema file, or the `features.json` of a TensorFlow Datasets folder.

        Args:
            uri: The path or URL of the file.
            storage_options: Arguments for the fsspec file system, such as credentials.
        """
        document, name = read_yaml(uri, storage_options), os.path.basename(uri)
        read = tfds_features.from_document if tfds_features.is_tfds(document) else documents.from_document
        return cls(read(document, name))

    @functools.cached_property
    def _arrow(self) -> pa.Schema:
        if self._given_arrow is not None:
            return self._given_arrow
        return pa.schema([arrow_field(name, feature) for name, feature in self.items()])


def as_schema(schema: Any, storage_options: storage.Options | None = None) -> Schema:
    """A schema from anything that `ingest.stream` takes for one."""
    return Schema.load(schema, storage_options) if isinstance(schema, str | os.PathLike) else Schema(schema)


def given_arrow(schema: Schema) -> pa.Schema | None:
    """The `pyarrow.Schema` that `schema` was made from, if it was."""
    return schema._given_arrow


def with_features(schema: Schema, features: Mapping[str, Feature]) -> Schema:
    """A schema whose batches are those of `schema`, but are read by other features of the same names."""
    changed = Schema(features)
    changed._given_arrow = schema.to_arrow()
    return changed


def selected(schema: Schema, names: Iterable[str]) -> Schema:
    names = list(names)
    for name in names:
        if name not in schema:
            raise SchemaError(f"there is no column {name!r}; there are {some_names(schema)}")
    arrow = given_arrow(schema)
    return Schema({name: schema[name] for name in names} if arrow is None else pa.schema(map(arrow.field, names)))


def some_names(names: Iterable[str], most: int = 12) -> str:
    names = list(names)
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(f"{name!r:.60}" for name in names[:most]) + more or "none"


def _as_named_feature(name: Any, feature: Any) -> Feature:
    if not isinstance(name, str):
        raise SchemaError(f"the names in a schema must be text, not {name!r}")
    try:
        if isinstance(feature, pa.Field | pa.DataType):
            return feature_of(feature)
        return as_feature(tensorflow_specs.from_spec(feature))
    except SchemaError as error:
        raise SchemaError(reason_of(error), feature=name) from None
