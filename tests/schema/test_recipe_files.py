"""The features for images and click models in schema files."""

import pytest

import ingest
from ingest import CenterCrop, Hashed, Image, Lookup, Ragged, RandomCrop, Schema, Stack

TEXT = """
photo: {type: image, size: [224, 224], crop: random, flip: true, layout: CHW, dtype: float32,
  mean: [0.5, 0.4, 0.3], std: 2e-1}
mask: {type: image, size: [224, 224], mode: P, crop: {type: random, scale: [0.5, 1], ratio: [1, 1]}}
depth: {type: image, size: 64x48, mode: L, dtype: uint16, crop: {type: center, fraction: 1},
  resample: bicubic, antialias: false}
dense: {type: stack, names: [a, b], dtype: float32, default: [0, 1]}
ids: {type: stack, names: [c, d], dtype: {type: hashed, buckets: 1000}, default: ""}
country: {type: lookup, vocabulary: [SE, NO, 01234, 12, "13", 1.0, null, !!binary /w==], oov_buckets: 0, key: from}
tags: {type: ragged, dtype: {type: hashed, buckets: 10}, default: []}
"""
FEATURES = {
    "photo": Image(
        (224, 224), crop=RandomCrop(), flip=True, layout="CHW", dtype="float32", mean=(0.5, 0.4, 0.3), std=0.2
    ),
    "mask": Image((224, 224), "P", RandomCrop((0.5, 1), (1, 1))),
    "depth": Image((64, 48), "L", CenterCrop(1), resample="bicubic", antialias=False, dtype="uint16"),
    "dense": Stack(["a", "b"], "float32", [0, 1]),
    "ids": Stack(["c", "d"], Hashed(1000), ""),
    "country": Lookup(["SE", "NO", "01234", 12, "13", "1.0", "null", b"\xff"], 0, key="from"),
    "tags": Ragged(Hashed(10), default=[]),
}


def test_written_by_hand():
    assert dict(Schema.from_yaml(TEXT)) == FEATURES


def test_saved_and_loaded():
    assert dict(Schema.from_yaml(Schema(FEATURES).to_yaml())) == FEATURES


@pytest.mark.parametrize("name", FEATURES)
def test_a_repr_is_the_call_that_makes_the_feature(name):
    assert eval(repr(FEATURES[name]), {each: getattr(ingest, each) for each in ingest.__all__}) == FEATURES[name]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("{type: image, size: [8, 8], crop: true}", "random or center"),
        ("{type: image, size: [8, 8], crop: {type: center, scale: 1}}", "takes fraction"),
        ("{type: stack, dtype: float32}", "names"),
        ("hashed", "buckets"),
        ("{type: lookup, vocabulary: [[a]]}", "text, bytes or whole numbers"),
    ],
)
def test_mistakes_are_named(entry, words):
    with pytest.raises(ingest.SchemaError, match=words):
        Schema.from_yaml(f"x: {entry}")
