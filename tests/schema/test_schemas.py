import pyarrow as pa
import pytest
from support.records import blobs, example, floats, ints, numbered, write
from support.streams import column

import ingest
import ingest.sources.inference
from ingest import Fixed, Ragged, Steps

RECORD = example(
    n=ints(5), m=ints(1, 2, 3, 4), f=floats(0.5), s=blobs(b"a"), lists={"q": [ints(1), ints(2)], "r": [ints(1, 2)]}
)


def test_a_schema_selects_orders_and_renames(tmp_path):
    schema = {"s": str, "count": Fixed("int16", key="n"), "m": Fixed("int64", (2, 2)), "f": pa.float64()}
    (batch,) = ingest.stream(write(tmp_path / "a", [RECORD]), schema)
    assert batch.schema.types == [pa.string(), pa.int16(), pa.fixed_shape_tensor(pa.int64(), (2, 2)), pa.float64()]
    assert batch.to_pylist() == [{"s": "a", "count": 5, "m": [1, 2, 3, 4], "f": 0.5}]


@pytest.mark.parametrize(
    ("name", "kind", "value"),
    [
        ("n", pa.uint8(), 5),
        ("m", pa.list_(pa.int32()), [1, 2, 3, 4]),
        ("m", pa.large_list(pa.int64()), [1, 2, 3, 4]),
        ("m", pa.list_(pa.int64(), 4), [1, 2, 3, 4]),
        ("m", pa.list_(pa.list_(pa.int64(), 2), 2), [[1, 2], [3, 4]]),
        ("m", pa.fixed_shape_tensor(pa.int8(), (1, 4)), [1, 2, 3, 4]),
        ("s", pa.large_string(), "a"),
        ("s", pa.dictionary(pa.int8(), pa.string()), "a"),
        ("q", pa.list_(pa.int64()), [1, 2]),
        ("r", pa.list_(pa.list_(pa.int64())), [[1, 2]]),
        ("r", pa.list_(pa.list_(pa.int64(), 2)), [[1, 2]]),
    ],
)
def test_an_arrow_schema_is_what_comes_back(tmp_path, name, kind, value):
    schema = pa.schema({name: kind})
    (batch,) = ingest.stream(write(tmp_path / "a", [RECORD, b""]), schema)
    batch.validate(full=True)
    assert batch.schema == schema
    assert batch[name].to_pylist() == [value, None]


def test_an_arrow_field_that_is_not_nullable_is_required(tmp_path):
    with pytest.raises(ingest.SchemaError, match="absent"):
        list(ingest.stream(write(tmp_path / "a", [b""]), pa.schema([pa.field("n", pa.int64(), nullable=False)])))


def test_a_schema_file_keeps_everything(tmp_path):
    schema = ingest.Schema(
        {
            "no": "int64",
            "1e3": Fixed("float32", (2,), default=[1e-8, 2], key="f"),
            "version": Fixed("binary", default=b"\xff\0"),
            "a: b\n": Fixed("string", default="null", nullable=True),
            "007": Ragged("string"),
            "features": Steps(Ragged("int32")),
            "never": "null",
            "when": Fixed("timestamp[ms, tz=UTC]", default="2020-01-01T00:00Z"),
        }
    )
    schema.save(tmp_path / "schema.yaml")
    loaded = ingest.Schema.load(tmp_path / "schema.yaml")
    assert list(loaded.items()) == list(schema.items())


def test_a_stream_takes_a_schema_file(tmp_path):
    path = write(tmp_path / "a", [RECORD])
    ingest.stream(path).schema.save(tmp_path / "saved.yaml")
    assert ingest.stream(path, tmp_path / "saved.yaml").to_table() == ingest.stream(path).to_table()
    (tmp_path / "typed.yaml").write_text("n: Int64\nm: {type: ragged, dtype: int32}\n")
    assert ingest.stream(path, str(tmp_path / "typed.yaml")).to_table().to_pylist() == [{"n": 5, "m": [1, 2, 3, 4]}]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("version: 2\nfeatures: {}", "version 2"),
        ("a: int64\na: float32", "given twice"),
        ("a: int65", "not a value type"),
        ("a: {dtype: int64, shap: [2]}", "shap"),
        ("a: {dtype: int64, default: x}", "does not fit"),
        ("a: {dtype: int64, default: &x [*x]}", "one value or a list"),
        ("a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("- a", "maps names to types"),
    ],
)
def test_bad_schema_files(text, message):
    with pytest.raises(ingest.IngestError, match=message):
        ingest.Schema.from_yaml(text)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Fixed("int64", (-1,)),
        lambda: Fixed("int64", default=1.5),
        lambda: Fixed("uint8", default=256),
        lambda: Fixed("int64", 3, default=[1, 2]),
        lambda: Steps(Steps("int64")),
        lambda: ingest.Schema({1: "int64"}),
        lambda: ingest.Schema(["a"]),
    ],
)
def test_bad_features(make):
    with pytest.raises(ingest.SchemaError):
        make()


@pytest.fixture
def sampled(tmp_path, monkeypatch, block_bytes):
    """Makes a data set too large to read whole for inference, with one odd record that the sample misses."""
    block_bytes(64)
    monkeypatch.setattr(ingest.sources.inference, "READ_ALL_UP_TO", 1000)
    records = numbered(range(1000, 3000))
    return lambda odd, at=15: write(tmp_path / "a", [*records[:at], odd, *records[at:]])


@pytest.mark.parametrize("odd", [example(id=ints(1, 2)), example(id=floats(1)), example(id=ints(1), new=ints(1))])
def test_what_contradicts_a_sampled_schema_is_never_skipped(sampled, odd):
    stream = ingest.stream(sampled(odd), on_error="skip")
    assert dict(stream.schema) == {"id": Fixed("int64", nullable=True)}
    with pytest.raises(ingest.SchemaError, match=r"offset 480, feature .*schema="):
        list(stream)


def test_the_sample_is_spread_over_the_data(sampled, tmp_path):
    path = write(tmp_path / "b", numbered(range(1900)) + numbered(range(100), padding=1))
    assert list(ingest.stream(path).schema) == ["id", "pad"]


def test_a_misspelt_key_names_the_right_one(tmp_path):
    path = write(tmp_path / "a", [example(label=ints(1), label_2=ints(1), image=blobs(b""))])
    for key in "LABEL", "lable":
        with pytest.raises(ingest.SchemaError, match=r"absent.*does have 'label'$"):
            list(ingest.stream(path, {key: "int64"}))
    with pytest.raises(ingest.SchemaError, match=r"nullable=True\)$"):
        list(ingest.stream(path, dict.fromkeys(["label", "label_2", "label_3"], "int64")))
    with pytest.raises(ingest.SchemaError, match=r"call it, as in Image\("):
        ingest.stream(path, {"image": ingest.Image})


def test_too_many_features_are_refused(tmp_path):
    path = write(tmp_path / "a", [example({f"f{n}": ints(n)}) for n in range(3000)])
    with pytest.raises(ingest.SchemaError, match=r"more than 2999 features \(Limits.features\)"):
        list(ingest.stream(path, limits=ingest.Limits(features=2999)))
    assert column(ingest.stream(path).take(3), "f1") == [None, 1, None]
