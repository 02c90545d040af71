"""Columns that come from where a row lies: its file's `key=value` folders, the file's URL, and the row's offset."""

import urllib.parse
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ingest import advice, storage
from ingest.bad_row import BadRow
from ingest.errors import IngestWarning, SchemaError, UsageError, printable
from ingest.formats.base import Format, Parser
from ingest.formats.rows import Rows
from ingest.schema.arrays import record_batch
from ingest.schema.dtypes import TEXT_OR_INTEGER
from ingest.schema.features import Feature, Fixed, token_bytes
from ingest.schema.schema import Schema, given_arrow, selected, some_names
from ingest.schema.stored import stored_schema
from ingest.storage.output_names import NULL_PARTITION

ORIGIN_FILE, ORIGIN_OFFSET = "origin_file", "origin_offset"


def partitions_of(file: storage.File) -> dict[str, str | None]:
    """A file's name starts below the folder that was given, so only the folders in between count."""
    found: dict[str, str | None] = {}
    for folder in file.name.split("/")[:-1]:
        key, has_value, value = folder.partition("=")
        if key and has_value:
            found[_unescaped(key)] = None if value == NULL_PARTITION else _unescaped(value)
    return found


def warn_of_partitions(files: Sequence[storage.File]) -> None:
    if keys := next(filter(None, (partitions_of(file) for file in files if "=" in file.name)), None):
        message = f"The names of the folders give values for {printable(some_names(keys))}, which are not read. Pass "
        message += advice.argument(partitions=True) + " to make columns of them, or "
        warnings.warn(message + advice.argument(partitions=False) + " to leave them out", IngestWarning, stacklevel=5)


@dataclass(frozen=True)
class PathColumns:
    """It is pickled with a decoder, and so reaches each worker once."""

    features: dict[str, Fixed]
    """What each column is, unless the user's schema says otherwise."""
    file_numbers: dict[str, int]
    """By URL."""
    texts: dict[str, pa.Array]
    """For each column but the offset, its value in each file."""

    @classmethod
    def of(
        cls, files: Sequence[storage.File], partitions: bool, origin: bool, own_names: Callable[[], Collection[str]]
    ) -> Self:
        """A partition's column may be in the files too. If it is among `own_names`, it is read from there."""
        files = list({file.url: file for file in files}.values())
        found = [partitions_of(file) for file in files] if partitions else []
        keys = dict.fromkeys(key for each in found for key in each)
        own = own_names() if keys or origin else ()
        texts = {key: pa.array([each.get(key) for each in found], pa.string()) for key in keys if key not in own}
        features = {key: Fixed("string", nullable=bool(values.null_count)) for key, values in texts.items()}
        if origin:
            for name in sorted({ORIGIN_FILE, ORIGIN_OFFSET}.intersection([*own, *features])):
                raise UsageError(f"there is a column {name!r} already, so leave out " + advice.argument(origin=True))
            features |= {ORIGIN_FILE: Fixed("string"), ORIGIN_OFFSET: Fixed("int64")}
            texts[ORIGIN_FILE] = pa.array([_as_text(file.url) for file in files], pa.string())
        return cls(features, {file.url: number for number, file in enumerate(files)} if features else {}, texts)

    def gives(self, name: str, feature: Feature) -> bool:
        """Whether a schema's column is made from one of these."""
        return (feature.key or name) in self.features

    def removed_from(self, schema: Schema) -> Schema:
        """The columns of `schema` that are read from the files."""
        names = [name for name, feature in schema.items() if not self.gives(name, feature)]
        return schema if len(names) == len(schema) else selected(schema, names)

    def added_to(self, schema: Schema) -> Schema:
        """Those that `schema` does not use already come last."""
        if not self.features:
            return schema
        used = {*schema, *(feature.key for feature in stored_schema(schema).values())}
        return _joined(schema, Schema({name: each for name, each in self.features.items() if name not in used}))

    def adapted(self, schema: Schema, adapt: Callable[[Schema], Schema]) -> Schema:
        """Let a format check and complete its own part of the user's schema, and add these columns to the result."""
        if (own := self.removed_from(schema)) is schema:
            return self.added_to(adapt(schema))
        whole = _joined(adapt(own) if own else own, selected(schema, (name for name in schema if name not in own)))
        return self.added_to(selected(whole, schema) if whole.keys() == schema.keys() else whole)

    def around(self, format: Format) -> Format:
        """A format whose parsers give these columns as well as those of `format`."""
        return _WithPathColumns(format.limits, format, self) if self.features else format

    def values(self, name: str, feature: Feature) -> pa.Array | None:
        """A stored feature's value in each file, or None for the offset."""
        key = feature.key or name
        if not isinstance(feature, Fixed) or feature.shape:
            reason = "it comes from the file's path, so give it a type of single values, not "
            raise SchemaError(reason + advice.given_feature(feature), feature=key)
        if key not in self.texts:
            return None
        try:
            values = self.texts[key].cast(feature.arrow_type)
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError) as error:
            reason = f"a folder's name gives it a value that is not {feature.dtype}: {printable(str(error))}"
            raise SchemaError(reason, feature=key) from None
        if (default := feature.default) is not None:
            return values.fill_null(token_bytes(default) if feature.dtype == TEXT_OR_INTEGER else default)
        if values.null_count and not feature.nullable:
            reason = "the file's folders give it no value; pass " + advice.feature_option(nullable=True)
            raise SchemaError(reason, file=list(self.file_numbers)[values.to_pylist().index(None)], feature=key)
        return values


@dataclass(frozen=True)
class _WithPathColumns(Format):
    format: Format
    columns: PathColumns

    @property
    def reads_stacks(self) -> bool:  # type: ignore[override]
        return self.format.reads_stacks

    def framing(self) -> dict[str, Any]:
        return self.format.framing()

    def left_out(self, schema: Schema, rows: Rows) -> set[str]:
        return self.format.left_out(self.columns.removed_from(schema), rows)

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        own = self.columns.removed_from(schema)
        if own is schema:
            return self.format.parser(schema, inferred, closed)
        values = {name: self.columns.values(name, feature) for name, feature in schema.items() if name not in own}
        parse = self.format.parser(own, inferred, closed) if own else None
        return _PathParser(parse, schema.to_arrow(), values, self.columns.file_numbers)


@dataclass(frozen=True)
class _PathParser:
    parse: Parser | None
    schema: pa.Schema
    values: dict[str, pa.Array | None]
    file_numbers: dict[str, int]

    def __call__(self, rows: Rows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        batch, bad_rows = self.parse(rows) if self.parse else (None, {})
        urls, url_of_row, offsets = (
            rows.take(np.delete(np.arange(len(rows)), list(bad_rows))) if bad_rows else rows
        ).places()
        files = pa.array(np.array([self.file_numbers[url] for url in urls], np.int64)[url_of_row])
        parsed, columns = iter(() if batch is None else batch.columns), []
        for field in self.schema:
            if field.name not in self.values:
                columns.append(next(parsed))
            elif (values := self.values[field.name]) is None:
                columns.append(pa.array(offsets).cast(field.type))
            else:
                columns.append(values.take(files))
        return record_batch(columns, self.schema, len(offsets)), bad_rows


def _joined(first: Schema, second: Schema) -> Schema:
    if not second:
        return first
    arrow = given_arrow(first)
    return Schema({**first, **second} if arrow is None else pa.schema([*arrow, *second.to_arrow()], arrow.metadata))


def _unescaped(text: str) -> str:
    return urllib.parse.unquote(_as_text(text), errors="backslashreplace")


def _as_text(name: str) -> str:
    """A path may hold bytes that are not UTF-8, which Arrow's strings may not."""
    return name.encode(errors="surrogateescape").decode(errors="backslashreplace")
