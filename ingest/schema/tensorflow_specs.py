"""TensorFlow's feature specs, which are known by their attributes so that TensorFlow is never imported."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ingest.errors import IngestWarning, SchemaError
from ingest.schema.features import Feature, Fixed, Ragged, Steps, as_feature


def from_spec(spec: Any, in_sequence: bool = False) -> Any:
    """The feature for a spec. Anything else is returned as it is."""
    if isinstance(spec, Feature | str):
        return spec
    if hasattr(spec, "index_key"):
        raise SchemaError("a SparseFeature is made of several features; read its index and value keys as Ragged")
    if hasattr(spec, "allow_missing"):
        return _sequence(spec, in_sequence)
    if hasattr(spec, "default_value"):
        if in_sequence:
            raise SchemaError("a FixedLenFeature cannot read a feature list; use FixedLenSequenceFeature")
        return Fixed(spec.dtype, spec.shape, default=_plain(spec.default_value))
    if hasattr(spec, "partitions"):
        return _ragged(spec, in_sequence)
    if hasattr(spec, "dtype") and not isinstance(spec, type):
        if hasattr(spec, "shape"):
            raise SchemaError(
                f"a {type(spec).__name__} does not say how values are stored; use Fixed, Ragged, Raw or Tensor"
            )
        return Steps(Ragged(spec.dtype)) if in_sequence else Ragged(spec.dtype)
    return spec


def is_pair(schema: Any) -> bool:
    """Whether this is the (context, sequence) of `tf.io.parse_sequence_example`. Either may be None."""
    return (
        isinstance(schema, tuple | list)
        and len(schema) == 2
        and all(isinstance(each, Mapping | None) for each in schema)
    )


def from_pair(context: Mapping[str, Any] | None, sequence: Mapping[str, Any] | None) -> dict[str, Any]:
    features = dict(context or {})
    for name, spec in (sequence or {}).items():
        try:
            if name in features:
                raise SchemaError("it is in both context and sequence; name one column otherwise, with key=")
            feature = as_feature(from_spec(spec, in_sequence=True))
        except SchemaError as error:
            raise SchemaError(error.reason, feature=name) from None
        features[name] = feature if isinstance(feature, Steps) else _steps_of(feature)
    return features


def _steps_of(feature: Feature) -> Steps:
    return Steps(replace(feature, key=None), key=feature.key)  # type: ignore[type-var]


def _sequence(spec: Any, in_sequence: bool) -> Feature:
    # TensorFlow takes this spec for a plain feature only with allow_missing, and its default is then only padding.
    if spec.allow_missing and not in_sequence:
        if (padding := _plain(getattr(spec, "default_value", None))) is not None and any(np.ravel(padding).tolist()):
            padding = np.asarray(padding).tolist()
            warnings.warn(
                f"the default_value of a FixedLenSequenceFeature is not used: each row keeps its own length, and "
                f"padded_batch pads with 0 or empty text. To pad as tf.io.parse_example does, pass "
                f"padding_values={padding!r} to padded_batch, and leave default_value out",
                IngestWarning,
                stacklevel=1,
            )
        return Ragged(spec.dtype, spec.shape)
    return Steps(Fixed(spec.dtype, spec.shape), required=not spec.allow_missing)


def _ragged(spec: Any, in_sequence: bool) -> Feature:
    if keyed := [each for each in spec.partitions if not hasattr(each, "length")]:
        raise SchemaError(
            f"the partition {type(keyed[0]).__name__} lies in another feature; read the values and "
            f"{getattr(keyed[0], 'key', 'it')!r} as two Ragged columns, and join them with map"
        )
    feature = Ragged(spec.dtype, tuple(each.length for each in spec.partitions), key=spec.value_key)
    return _steps_of(feature) if in_sequence else feature


def _plain(default: Any) -> Any:
    return default.numpy() if hasattr(default, "numpy") else default
