"""What a conversion reads: files, the columns to take from them, and the transforms of a stream."""

import copy
import json
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from ingest import advice
from ingest.conversion.manifest import Manifest, decode_schema
from ingest.conversion.recipe import Recipe
from ingest.conversion.transforms import Transforms
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import EngineFactory
from ingest.formats.parquet.applied_features import with_applied_features
from ingest.formats.tfrecord.examples import Examples
from ingest.formats.tfrecord.framing import Records
from ingest.schema.decoded import Image
from ingest.schema.features import Feature
from ingest.schema.schema import Schema, some_names
from ingest.schema.stored import stored_schema
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.sources.parquet.source import ParquetSource
from ingest.sources.path_columns import partitions_of


@dataclass(frozen=True)
class Input:
    source: FileSource
    transforms: Transforms = field(default_factory=Transforms)
    decodes_images: bool = True

    @property
    def files(self) -> list[list[Any]]:
        """The files as the manifest lists them."""
        return [[file.url, file.size, file.version] for file in self.source.files]

    def format_difference(self, earlier: Manifest) -> str:
        """How an earlier job read its files, in words, or "" if it read them as they would be read now."""
        before, now = (each.get("partitions", []) for each in (earlier.format, self.format_options))
        if before != now:
            reason = f"its columns from the files' paths were {some_names(before)}, and are now {some_names(now)}. "
            reason += "Only folders below the given one count, so name one day as in 'events/day=2024-01-31*'; and see "
            return reason + advice.argument("partitions")
        if (earlier.format, earlier.block_bytes) != (self.format_options, self.source.reader.block_bytes):
            return "it read the files with another format or other options"
        return ""

    @property
    def format_options(self) -> Any:
        format = self.source.format
        options: dict[str, Any] = {"name": format.name, "framing": format.framing(), "values": format.inference_key()}
        if self.source.path_columns.features:
            options["partitions"] = list(self.source.path_columns.features)
        return json.loads(json.dumps(options))  # It is compared with a stored manifest, so tuples become lists.

    def schema(self, engine: EngineFactory, read_all: bool = True) -> Schema:
        """The columns to read."""
        source = self.source
        if source.infers_from_rows and source.known_schema is not None and read_all:
            # A stream may have inferred its schema from a sample, and a conversion must not rely on that.
            source = copy.copy(source)
            source.known_schema = None
        schema = self.transforms.columns_to_read(source.schema(engine, read_all))
        if self.decodes_images or not any(map(_holds_images, schema.values())):
            return schema
        return Schema({name: each.stored() if _holds_images(each) else each for name, each in schema.items()})

    def recipe(self, manifest: Manifest, policy: ErrorPolicy) -> Recipe:
        """The schema is the manifest's, so that every run of a job reads its files alike."""
        source, schema, is_inferred = copy.copy(self.source), manifest.read_schema, manifest.schema_is_inferred
        source.is_inferred = is_inferred
        is_whole, resolved, format = self.transforms.names is None, source.resolved(schema), source.format
        if isinstance(format, Examples):
            format = replace(format, reads_ints_as_floats=not is_inferred)
        format, reports_left_out = source.path_columns.around(format), is_whole and not is_inferred
        may_have_other_features = isinstance(source.format, Examples) and reports_left_out
        return Recipe(
            reader=source.reader.for_new_pass(),
            decoder=Decoder(format, resolved, is_inferred, is_whole),
            closed_decoder=Decoder(format, resolved, True) if may_have_other_features else None,
            reports_left_out=reports_left_out,
            transforms=self.transforms.keyed,
            schema=self._output_schema(manifest, schema),
            options=manifest.options,
            is_raw=isinstance(source.format, Records) and not self.transforms.has_functions and len(schema) == 1,
            policy=policy,
            step_bytes=manifest.step_blocks * manifest.block_bytes,
        )

    def parquet_columns_left_out(self, schema: Schema) -> set[str]:
        """The footers say which columns there are, so no row needs to be looked at."""
        if not isinstance(self.source, ParquetSource) or self.transforms.names is not None:
            return set()
        read = {*schema, *(feature.key or name for name, feature in stored_schema(schema).items())}
        return {name for each in self.source.catalog.schemas.values() for name in each.names} - read

    def folder_keys_left_out(self, schema: Schema) -> set[str]:
        """The values of `key=value` folders are in no file, and so are lost with the source unless they were read."""
        if self.transforms.names is not None:
            return set()
        return {key for file in self.source.files for key in partitions_of(file)} - set(schema)

    def _output_schema(self, manifest: Manifest, schema: Schema) -> pa.Schema | None:
        if manifest.output_schema is not None:
            return decode_schema(manifest.output_schema)
        known = self.transforms.schema(schema)
        return None if known is None else with_applied_features(known)


def _holds_images(feature: Feature) -> bool:
    inner = getattr(feature, "feature", getattr(feature, "dtype", None))  # `Steps` and `Ragged` can hold images.
    return isinstance(feature, Image) or (isinstance(inner, Feature) and _holds_images(inner))
