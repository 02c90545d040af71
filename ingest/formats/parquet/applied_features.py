"""Reading a conversion's output with the schema that the conversion had.

Its columns are already what their features make: an `Image` is pixels and no longer a JPEG, a `Hashed` is an id, and
each column has its own name and not its `key`. Such a column is passed on as it is.
"""

import json
from collections.abc import Iterable
from dataclasses import replace

import pyarrow as pa

from ingest.errors import SchemaError
from ingest.plan.state import digest
from ingest.schema.documents import to_document
from ingest.schema.dtypes import is_bytes_or_text
from ingest.schema.features import Feature, Fixed, Ragged, Steps
from ingest.schema.lists import holds_lists
from ingest.schema.nested import Nested
from ingest.schema.schema import Schema

_APPLIED = b"ingest.applied"
"""A key in a file's metadata, which lists the features that made its columns: ids look like any other numbers."""
_VERSION = "1"


def with_applied_features(schema: Schema) -> pa.Schema:
    """The Arrow schema to write a stream of `schema` with."""
    arrow = schema.to_arrow()
    marks = [_mark(name, each) for name, each in schema.items() if each.key is not None or each.stored() != each]
    return arrow.with_metadata((arrow.metadata or {}) | {_APPLIED: " ".join([_VERSION, *marks])}) if marks else arrow


def applied_features(schemas: Iterable[pa.Schema]) -> set[str]:
    """Those that all files have."""
    words = [(schema.metadata or {}).get(_APPLIED, b"").decode(errors="replace").split() for schema in schemas]
    if any(each and each[0] != _VERSION for each in words):
        raise SchemaError(
            "a newer ingest noted which features made these files' columns: upgrade it, or pass no schema"
        )
    return set.intersection(*(set(each[1:]) for each in words or [[]]))


def left_to_apply(name: str, feature: Feature, columns: dict[str, pa.DataType], applied: set[str]) -> Feature:
    """The feature that reads a file's column as `feature` wants it. `columns` are the types of the files' own."""
    if name not in columns:
        return feature
    if _mark(name, feature) in applied or _is_result(columns[name], feature):
        return Nested(columns[name])
    return feature if feature.key is None or feature.key in columns else replace(feature, key=None)  # type: ignore[type-var]


def _mark(name: str, feature: Feature) -> str:
    """It follows from the feature's form in a schema file, which no release may change."""
    return digest(json.dumps(to_document({name: feature})["features"], sort_keys=True, default=bytes.hex))


def _is_result(kind: pa.DataType, feature: Feature) -> bool:
    """Whether a column can only be what the feature makes, and not what it reads."""
    if not isinstance(stored := feature.stored(), Fixed | Ragged | Steps | Nested):
        # It gathers many columns into one.
        return holds_lists(kind) or isinstance(kind, pa.FixedShapeTensorType)
    if stored == feature or kind != feature.arrow_type:
        return False
    item = stored.feature if isinstance(stored, Steps) else stored
    while holds_lists(kind):
        kind = kind.value_type
    return item.dtype == "large_binary" and not is_bytes_or_text(kind)
