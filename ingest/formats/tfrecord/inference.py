"""One schema for all the Examples of a data set."""

import functools
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from ingest import advice
from ingest.errors import SchemaError, printable
from ingest.formats.rows import EncodedRows
from ingest.formats.tfrecord.parser import KIND_NAMES, OTHER_PAYLOADS
from ingest.native import tfrecord as kernel
from ingest.schema.features import Feature, Fixed, Ragged, Steps
from ingest.schema.schema import Schema

_MIN_RECORDS_TO_JUDGE = 3


@dataclass(frozen=True)
class SeenFeature:
    """What the records so far showed of one feature."""

    url: str
    kinds: dict[kernel.Kind, tuple[str, int]]
    """The file and offset at which each kind of value was first seen."""
    single: bool
    """Whether it always had exactly one value."""
    text: bool
    """Whether its bytes were always text."""


@dataclass
class Evidence:
    features: dict[tuple[str, bool], SeenFeature] = field(default_factory=dict)
    """The key is the feature's name, and whether it is a feature list."""
    rows: Counter[str] = field(default_factory=Counter)
    malformed: Counter[str] = field(default_factory=Counter)
    foreign: Counter[str] = field(default_factory=Counter)


def observe(rows: EncodedRows, max_features: int) -> Evidence:
    features, malformed, foreign = kernel.observe_examples(rows.native(), max_features)
    places = rows.locate(sorted({row for _, _, firsts, _, _ in features for row in firsts if row >= 0}))

    @functools.cache  # Thousands of features are mostly alike, and share one object.
    def seen_feature(single: bool, text: bool, *firsts: int) -> SeenFeature:
        kinds = {kernel.Kind(kind): places[row][:2] for kind, row in enumerate(firsts) if kind and row >= 0}
        return SeenFeature(rows.url(max(*firsts, 0)), kinds, single, text)

    evidence = Evidence(
        {(key, steps): seen_feature(single, text, *firsts) for key, steps, firsts, single, text in features}
    )
    origins, indexes = rows.origins(), rows.origin_indexes()
    for counter, counted in (
        (evidence.rows, indexes),
        (evidence.malformed, indexes[malformed]),
        (evidence.foreign, indexes[foreign]),
    ):
        for origin, count in zip(origins, np.bincount(counted).tolist(), strict=False):
            counter[origin.url] += count
    return _checked_against_limit(evidence, max_features)


def merge(earlier: Evidence, later: Evidence, max_features: int) -> Evidence:
    for key, new in later.features.items():
        seen = earlier.features.setdefault(key, new)
        if new.single < seen.single or new.text < seen.text or not new.kinds.keys() <= seen.kinds.keys():
            single, text = seen.single and new.single, seen.text and new.text
            earlier.features[key] = SeenFeature(seen.url, new.kinds | seen.kinds, single, text)
    earlier.rows.update(later.rows)
    earlier.malformed.update(later.malformed)
    earlier.foreign.update(later.foreign)
    return _checked_against_limit(earlier, max_features)


def _checked_against_limit(evidence: Evidence, max_features: int) -> Evidence:
    if len(evidence.features) > max_features:
        raise SchemaError(
            f"the records have more than {max_features} features"
            + advice.see_limit("features")
            + "; pass a schema of those you need",
            file=next(reversed(evidence.features.values())).url,
        )
    return evidence


def check_are_examples(evidence: Evidence, sampled: bool = False) -> None:
    """Refuse other protobuf messages. Many parse as an Example with only unknown fields, or with messages for keys."""
    suspects = [seen.url for (key, _), seen in evidence.features.items() if not seen.kinds and "\n" in key[:1]]
    all_odd = [
        url for url, rows in evidence.rows.items() if evidence.malformed[url] + evidence.foreign[url] == rows > 0
    ]
    if not sampled or evidence.rows.total() >= _MIN_RECORDS_TO_JUDGE:
        suspects += [url for url in all_odd if evidence.foreign[url] or not (sampled or evidence.features)]
    if suspects:
        raise SchemaError("the records are not Examples; " + OTHER_PAYLOADS, file=suspects[0])


def conclude(evidence: Evidence) -> Schema:
    check_are_examples(evidence)
    keys = {key for key, _ in evidence.features}
    features: dict[str, Feature] = {}
    for (key, steps), seen in sorted(evidence.features.items()):
        feature = _feature(key, seen)
        if not steps:
            features[key] = feature
        elif key not in features:
            features[key] = Steps(feature)
        else:
            name = f"{key}_steps"
            while name in keys or name in features:
                name += "_"
            features[name] = replace(Steps(feature), key=key)
    return Schema(features)


def _feature(key: str, seen: SeenFeature) -> Feature:
    if len(seen.kinds) > 1:
        (kind, (url, offset)), (other, (other_url, other_offset)) = sorted(seen.kinds.items(), key=lambda k: k[1])[:2]
        raise SchemaError(
            f"it holds {KIND_NAMES[kind]} values here, but {KIND_NAMES[other]} values in {printable(other_url)} at "
            f"offset {other_offset}; read these files apart, or pass a schema without this feature",
            file=url,
            offset=offset,
            feature=key,
        )
    dtypes = {kernel.Kind.INTS: "int64", kernel.Kind.FLOATS: "float32", kernel.Kind.NONE: "null"}
    dtype = dtypes.get(next(iter(seen.kinds), kernel.Kind.NONE), "string" if seen.text else "binary")
    return Fixed(dtype, nullable=True) if seen.single else Ragged(dtype)
