"""Fitting a user's schema to the columns of the files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from ingest import advice
from ingest.errors import SchemaError
from ingest.formats.csv.names import positions_of
from ingest.schema.dtypes import arrow_type, is_bytes_or_text
from ingest.schema.features import Feature, Fixed
from ingest.schema.ids import Ids
from ingest.schema.ranges import Columns, Rest
from ingest.schema.schema import Schema, given_arrow, some_names
from ingest.schema.stack import Stack


def sources_of(name: str, feature: Feature, names: Sequence[str]) -> Sequence[str]:
    """The names of the columns that a completed feature reads."""
    if isinstance(feature, Columns):
        return names[feature.start : feature.stop]
    if isinstance(feature, Rest | Stack):
        return feature.names or ()
    return [name if feature.key is None else feature.key]


def complete(schema: Schema, names: Sequence[str], is_named: bool, defaults: Mapping[str, Fixed]) -> Schema:
    """The schema with each feature tied to its columns, so that it means the same when others are left out."""
    features = {name: _checked(name, feature, len(names)) for name, feature in schema.items()}
    if sum(isinstance(each, Rest) and each.names is None for each in features.values()) > 1:
        raise SchemaError("a schema can have only one Rest")
    if names and not is_named:
        features = _by_position(features, names)
    sources = {name: sources_of(name, feature, names) for name, feature in features.items()}
    wanted = [source for each in sources.values() for source in each]
    found = dict(zip(wanted, positions_of(wanted, names), strict=True))
    for name, feature in features.items():
        if isinstance(feature, Rest) and feature.names is None:
            taken = set(found.values())
            if not (rest := tuple(each for at, each in enumerate(names) if at not in taken)):
                raise SchemaError("the rest of the schema leaves no column for Rest", feature=name)
            features[name] = feature = replace(feature, names=rest)
            columns: Sequence[str] = rest
        else:
            columns = [names[found[source]] if found[source] >= 0 else source for source in sources[name]]
        features[name] = _with_defaults(feature, [defaults.get(column) for column in columns])
    if names and wanted and max(found.values()) < 0 and not any(isinstance(f, Rest) for f in features.values()):
        raise no_such_column(wanted[0], names)
    if features == dict(schema):
        return schema
    result = Schema(features)
    if (arrow := given_arrow(schema)) is not None and result.to_arrow().types != arrow.types:
        raise SchemaError("this pyarrow.Schema needs the columns' names; pass ingest.Csv(names=...) and no defaults")
    return result


def no_such_column(name: str, names: Sequence[str]) -> SchemaError:
    return SchemaError(f"there is no such column; there are {some_names(names)}", feature=name)


def _checked(name: str, feature: Feature, width: int) -> Feature:
    if isinstance(feature, Columns) and width:
        start, stop, _ = slice(feature.start, feature.stop).indices(width)
        if start >= stop:
            raise SchemaError(advice.given_feature(feature) + f" holds none of the {width} columns", feature=name)
        return replace(feature, start=start, stop=stop)
    stored = feature.stored()
    if not isinstance(feature, Columns | Rest | Stack) and not (isinstance(stored, Fixed) and not stored.shape):
        reason = "a CSV cell holds one value, not " + advice.given_feature(feature) + "; for several, use Columns"
        raise SchemaError(reason, feature=name)
    return feature


def _by_position(features: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """In files with no header, give the single-column features the columns that nothing else reads, in order."""
    singles = [name for name, feature in features.items() if not isinstance(feature, Columns | Rest | Stack)]
    known = set(names)
    unknown = [name for name in singles if sources_of(name, features[name], names)[0] not in known]
    if not unknown:
        return features
    taken = {each for name in features.keys() - set(unknown) for each in sources_of(name, features[name], names)}
    free = [name for name in names if name not in taken]
    order = [name for name, each in features.items() if name in unknown or (isinstance(each, Rest) and not each.names)]
    if len(free) < len(order) or (len(free) > len(order) and order == unknown):
        raise SchemaError(
            f"the files have no header, and the schema does not cover their {len(names)} columns one by one; "
            + ("pass " + advice.csv(names=[...]) + " or " + advice.argument(header=True))
            + f", or use the names {some_names(names, 3)}",
            feature=unknown[0],
        )
    rest = next((at for at, name in enumerate(order) if name not in unknown), len(order))
    keys = {name: free[at if at < rest else at - len(order)] for at, name in enumerate(order) if at != rest}
    return {name: replace(each, key=keys[name]) if name in keys else each for name, each in features.items()}


def _with_defaults(feature: Any, defaults: list[Fixed | None]) -> Feature:
    """Give the feature its default from `record_defaults`, if it has none and both are text or both are not."""
    if not isinstance(feature, Fixed | Columns | Rest | Stack | Ids) or feature.stored().default is not None:  # type: ignore[attr-defined]
        return feature
    values = [None if each is None else each.default for each in defaults]
    kind = arrow_type(feature.stored().dtype)  # type: ignore[attr-defined]
    if not values or pa.types.is_null(kind):
        return feature
    if any(value is None or isinstance(value, str | bytes) != is_bytes_or_text(kind) for value in values):
        return feature
    return replace(feature, default=values[0] if len(set(values)) == 1 else values)  # type: ignore[type-var]
