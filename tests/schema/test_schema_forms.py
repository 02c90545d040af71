import subprocess
import sys
import warnings
from collections import namedtuple
from types import SimpleNamespace

import pytest
from support.records import example, ints, write

import ingest
from ingest import Fixed, Image, Ragged, Raw, Schema, Steps, Tensor

# Stand-ins with TensorFlow's attributes. test_against_tensorflow.py uses the real ones.
FixedLen = namedtuple("FixedLenFeature", "shape dtype default_value", defaults=[None])
VarLen = namedtuple("VarLenFeature", "dtype")
InSequence = namedtuple("FixedLenSequenceFeature", "shape dtype allow_missing default_value", defaults=[False, None])
RaggedSpec = namedtuple("RaggedFeature", "dtype value_key partitions", defaults=[None, ()])
INT64, STRING = SimpleNamespace(name="int64"), SimpleNamespace(name="string")


def test_a_default_that_tensorflow_would_pad_with_names_padding_values(tmp_path):
    source = write(tmp_path / "a", [example(x=ints(1, 2, 3)), example(x=ints(4))])
    with pytest.warns(ingest.IngestWarning, match="padding_values=-1"):
        stream = ingest.stream(source, {"x": InSequence([], INT64, True, -1)})
    assert next(iter(stream.padded_batch(2, padding_values=-1).numpy()))["x"].tolist() == [[1, 2, 3], [4, -1, -1]]
    with warnings.catch_warnings(action="error"):
        Schema({"x": InSequence([], INT64, True, 0), "y": InSequence([], STRING, True, b"")})


def test_feature_specs():
    context = {
        "a": FixedLen([2], INT64, [1, 2]),
        "b": FixedLen([], STRING, ""),
        "c": VarLen(STRING),
        "d": RaggedSpec(INT64, "c", [SimpleNamespace(length=2)]),
        "e": InSequence([3], INT64, True),
        "f": INT64,
    }
    sequence = {"g": InSequence([], INT64), "h": InSequence([2], INT64, True), "i": VarLen(INT64)}
    assert Schema((context, sequence | {"j": RaggedSpec(INT64, "i"), "k": Image(key="frames")})) == {
        "a": Fixed("int64", (2,), default=(1, 2)),
        "b": Fixed("binary", default=b""),
        "c": Ragged("binary"),
        "d": Ragged("int64", (2,), key="c"),
        "e": Ragged("int64", (3,)),
        "f": Fixed("int64"),
        "g": Steps("int64", required=True),
        "h": Steps(Fixed("int64", (2,))),
        "i": Steps(Ragged("int64")),
        "j": Steps(Ragged("int64"), key="i"),
        "k": Steps(Image(), key="frames"),
    }


@pytest.mark.parametrize(
    ("schema", "words"),
    [
        ({"x": SimpleNamespace(index_key="i", value_key="v", dtype=INT64)}, "SparseFeature"),
        ({"x": RaggedSpec(INT64, None, [SimpleNamespace(key="lengths")])}, "'lengths' as two Ragged"),
        ({"x": SimpleNamespace(shape=[2], dtype=INT64, name=None)}, "does not say how"),
        ({"x": FixedLen([None], INT64)}, "use Ragged"),
        ({"x": FixedLen([], SimpleNamespace(name="variant"))}, "not a value type"),
        ((None, {"x": FixedLen([], INT64)}), "use FixedLenSequenceFeature"),
        (({"x": INT64}, {"x": VarLen(INT64)}), "both context and sequence"),
    ],
)
def test_specs_that_are_refused(schema, words):
    with pytest.raises(ingest.SchemaError, match=f"feature 'x'.*{words}"):
        Schema(schema)


TYPED = """
photo: image
small: {type: Image, size: [2, 3], mode: l, nullable: true, key: photo}
frames: {type: ragged, dtype: image}
pixels: {type: raw, dtype: uint8, shape: [-1, 3], byte_order: big, compression: zlib}
states: {type: steps, required: true, feature: {type: tensor, dtype: float32, shape: [null, None, 2]}}
boxes: {type: ragged, dtype: float32, shape: 4}
"""
MEANT = {
    "photo": Image(),
    "small": Image((2, 3), "L", nullable=True, key="photo"),
    "frames": Ragged(Image()),
    "pixels": Raw("uint8", (None, 3), byte_order="big", compression="zlib"),
    "states": Steps(Tensor("float32", (None, None, 2)), required=True),
    "boxes": Ragged("float32", (4,)),
}


def test_yaml_and_repr():
    schema = Schema.from_yaml(TYPED)
    assert schema == MEANT
    assert Schema.from_yaml(schema.to_yaml()) == MEANT
    assert eval(repr(schema), vars(ingest)) == MEANT


@pytest.mark.parametrize("size", ["[2, 3]", "(2, 3)", "2x3", "2 x 3", "2, 3", '["2", "3"]', "\n      - 2\n      - 3"])
def test_sizes_as_people_type_them(size):
    assert Schema.from_yaml(f'version: "1"\nfeatures:\n  x:\n    type: image\n    size: {size}') == {"x": Image((2, 3))}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("a:\n\ttype: image", "line 2 holds a tab"),
        ("a:\xa0int64\nb: int64", "line 1 holds a no-break space"),
        ("```yaml\na: int64\n```", "line 1 holds a Markdown fence"),
        ("a: {type: picture}", "not 'picture'"),
        ("a: {type: raw, dtype: uint8}", "'shape'"),
    ],
)
def test_slips_in_a_schema_file_are_named(tmp_path, text, words):
    (tmp_path / "schema.yaml").write_text(text, "utf-8")
    with pytest.raises(ingest.IngestError, match=words):
        Schema.load(tmp_path / "schema.yaml")


def test_a_nested_type_cannot_grow_by_aliases(monkeypatch):
    monkeypatch.setattr(ingest.schema.nested, "_MOST_FIELDS", 10_000)
    text = "int8"
    for n in range(40):
        text = f"{{struct: {{a: &t{n} {text}, b: *t{n}}}}}"
    with pytest.raises(ingest.SchemaError, match="too large"):
        Schema.from_yaml(f"x: {{type: nested, dtype: {text}}}")


def test_decoders_are_imported_only_when_they_are_used():
    script = "import sys, ingest; ingest.Image(); print({'PIL', 'simplejpeg', 'google.protobuf'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script]).strip() == b"set()"
