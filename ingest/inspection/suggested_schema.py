"""The schema that `inspect` suggests: for each column, the feature that a training job would ask for."""

import contextlib
import math
import re
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.inspection.blobs import Blob
from ingest.inspection.findings import Findings
from ingest.inspection.profiles import MinMax, Profile
from ingest.schema.decoded import Image, Tensor
from ingest.schema.features import Feature, Fixed, Ragged, Steps
from ingest.schema.nested import Nested
from ingest.schema.schema import Schema

_MIN_ROWS_FOR_SHAPE = 5
"""Lists get a fixed shape only if they are equally long in at least this many rows."""


def contents(profile: Profile) -> list[Blob]:
    """Each kind of thing that a column's bytes seem to hold, with its shape and detail where those never vary."""
    kinds = {blob.kind for blob in profile.blobs}
    # Some raw values pass for text or for a message by chance.
    if kinds <= {"bytes", "protobuf", "text"} and ("bytes" in kinds or len(kinds) > 1):
        return [Blob("raw" if _constant(profile.sizes) else "bytes")]
    found = []
    for kind in sorted(kinds):
        shapes, details = zip(*((blob.shape, blob.detail) for blob in profile.blobs if blob.kind == kind), strict=True)
        shape, detail = shapes[0] if len(set(shapes)) == 1 else None, details[0] if len(set(details)) == 1 else ""
        found.append(Blob(kind, shape, detail))
    return found


def _constant(bounds: MinMax | None) -> int | None:
    """The length or size that all values have, or None if it varies."""
    return bounds[0].as_py() if bounds is not None and bounds[0] == bounds[1] else None


def suggest_schema(findings: Findings) -> Schema:
    """The inferred schema, made as exact as the rows that were read allow. A given schema is kept as it is."""
    schema = findings.columns.schema
    if not findings.source.is_inferred or not findings.summary.rows or findings.columns.unparsed_file:
        return schema
    profiles = findings.summary.profiles
    return Schema({name: _as_mask(name, _exact(schema[name], profiles[name]), profiles[name]) for name in schema})


def _as_mask(name: str, feature: Feature, profile: Profile) -> Feature:
    """Read as a picture, a mask would give its palette's colours, and resizing would blend its classes."""
    has_indices = all(blob.kind == "png" and blob.detail in ("L", "P") for blob in profile.blobs)
    if isinstance(feature, Image) and has_indices and re.search("mask|seg|label|annotation", name.lower()):
        return replace(feature, mode="P")
    return feature


def _exact(feature: Feature, profile: Profile) -> Feature:
    if not isinstance(feature, Steps):
        return _exact_item(feature, profile, bool(profile.absent))
    return replace(feature, feature=_exact_item(feature.feature, profile, bool(profile.absent_items)))


def _exact_item(feature: Feature, profile: Profile, is_ever_absent: bool) -> Feature:
    if isinstance(feature, Fixed) and feature.default is None:
        return _decoded(profile, is_ever_absent, feature.key) or replace(feature, nullable=is_ever_absent)
    if isinstance(feature, Nested) and (decoded := _decoded(profile, is_ever_absent, feature.key)):
        # Hugging Face's images are structs, alone or in a list.
        return Ragged(_decoded(profile, False, None)) if profile.lengths else decoded
    if not isinstance(feature, Ragged):
        return feature
    if decoded := _decoded(profile, False, None):
        return replace(feature, dtype=decoded)
    if (length := _constant(profile.lengths[-1])) and profile.rows - profile.absent >= _MIN_ROWS_FOR_SHAPE:
        return Fixed(feature.dtype, (length,), nullable=is_ever_absent, key=feature.key)
    return feature


def _decoded(profile: Profile, nullable: bool, key: str | None) -> Feature | None:
    blobs = profile.blobs
    if not blobs or profile.sizes is None or not profile.sizes[0].as_py():
        return None
    shapes, details = {blob.shape or () for blob in blobs}, {blob.detail for blob in blobs}
    if all(blob.is_image for blob in blobs):
        size: Any = shapes.pop() if len(shapes) == 1 else None
        return Image(size, "L" if details <= {"1", "L"} else "RGB", nullable=nullable, key=key)
    if all(blob.kind == "tensor" for blob in blobs) and len(details) == len(set(map(len, shapes))) == 1:
        shape = tuple(sizes[0] if len(set(sizes)) == 1 else None for sizes in zip(*shapes, strict=True))
        with contextlib.suppress(SchemaError):  # Arrow lacks some of TensorFlow's types.
            return Tensor(details.pop(), shape, nullable=nullable, key=key)
    return None


def as_python(schema: Schema) -> str:
    """Source code for `schema`, in which no name can end its string or move a terminal's cursor."""
    return "\n".join(["schema = {", *(f"    {_source(k)}: {_source(v)}," for k, v in schema.items()), "}"])


def _type_source(kind: pa.DataType) -> str:
    """A nested column has no feature that users can write, so it is given by its pyarrow type."""
    if isinstance(kind, pa.BaseExtensionType) or pa.types.is_dictionary(kind):
        return _type_source(kind.value_type if pa.types.is_dictionary(kind) else kind.storage_type)
    if pa.types.is_struct(kind):
        fields = (f"{_source(field.name)}: {_type_source(field.type)}" for field in kind)
        return f"pa.struct({{{', '.join(fields)}}})"
    if pa.types.is_map(kind):
        return f"pa.map_({_type_source(kind.key_type)}, {_type_source(kind.item_type)})"
    if pa.types.is_nested(kind):
        return f"pa.list_({_type_source(kind.value_type)})"
    if pa.types.is_timestamp(kind):
        return f"pa.timestamp({_source(kind.unit)}, {_source(kind.tz)})"
    if pa.types.is_fixed_size_binary(kind):
        return f"pa.binary({kind.byte_width})"
    return f"pa.{kind}" if pa.types.is_decimal(kind) else f"pa.type_for_alias({_source(kind)})"


def _source(value: Any) -> str:
    if isinstance(value, Nested):
        return _type_source(value.dtype)
    if isinstance(value, Feature):
        arguments = value.arguments()
        if isinstance(value, Fixed) and len(arguments) == 1:
            return _source(value.dtype)
        listed = (
            _source(v) if name in ("dtype", "feature") else f"{name}={_source(v)}" for name, v in arguments.items()
        )
        return f"ingest.{type(value).__name__}({', '.join(listed)})"
    if isinstance(value, tuple):
        return f"({', '.join(map(_source, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if isinstance(value, bytes | int | float | None):
        return repr(value)
    quoted = repr(str(value))
    return quoted if '"' in quoted else f'"{quoted[1:-1]}"'
