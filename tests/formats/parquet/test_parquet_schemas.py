"""One schema from many files, and features on Parquet's columns."""

import decimal
import itertools

import numpy as np
import pyarrow as pa
import pytest
from support.command import flat_image
from support.parquet_files import write_table
from support.records import blobs, example, floats, ints, write

import ingest
from ingest import Fixed, Image, Ragged, Raw, SchemaError, Steps


def read(path, schema=None, **options):
    return ingest.stream(path, schema, **options).to_table()


def test_files_with_other_columns_give_one_schema_in_any_order(tmp_path):
    price = decimal.Decimal
    strict = pa.schema([pa.field("id", pa.int32(), False), ("price", pa.decimal128(4, 1)), ("note", pa.null())])
    tables = [
        pa.table({"id": [0], "price": [price("123.5")], "note": [None]}, strict),
        pa.table({"user": [{"name": "a"}], "id": [2**40], "price": [price("0.125")], "kind": ["x"]}),
        pa.table({"id": [None, 3], "user": [{"age": 3, "name": "b"}, None], "note": ["n", None]}),
        pa.table({"id": [4], "kind": pa.array(["y"]).dictionary_encode(), "tags": [[1]]}),
    ]
    paths = [write_table(tmp_path / f"{n}.parquet", table) for n, table in enumerate(tables)]
    nothing = dict.fromkeys(["id", "price", "note", "user", "kind", "tags"])
    rows = [[nothing | row for row in table.to_pylist()] for table in tables]
    rows[1][0]["user"]["age"] = None
    for order in itertools.permutations(range(4)):
        table = read([paths[n] for n in order])
        assert table.to_pylist() == [row for n in order for row in rows[n]]
        assert (table["id"].type, table["price"].type) == (pa.int64(), pa.decimal128(6, 3))


@pytest.mark.parametrize(
    ("first", "second"),
    [([1], ["a"]), ([2**60 + 1], [0.5]), (pa.array([2**63], pa.uint64()), [-1]), ([{"a": 1}], [{"a": [1]}])],
)
def test_a_conflict_names_the_column_and_both_files(first, second, tmp_path):
    for name, values in ("a", [None]), ("b", first), ("c", second):
        write_table(tmp_path / f"{name}.parquet", {"id": [1], "x": values})
    with pytest.raises(SchemaError, match=r"c\.parquet, feature 'x': .* in .*b\.parquet"):
        read(tmp_path)
    assert read(tmp_path, {"id": "int64"}).num_rows == 3


def test_dictionaries_that_differ_between_files_give_one_type(tmp_path, block_bytes):
    block_bytes(100)
    words = [f"word {n}" for n in range(300)]
    for n in range(3):
        column = pa.DictionaryArray.from_arrays(pa.array(range(100), pa.int8()), words[n * 100 : n * 100 + 100])
        write_table(tmp_path / f"{n}.parquet", {"word": column})
    (batch,) = ingest.stream(tmp_path).shuffle().batch(300)
    assert batch["word"].type == pa.dictionary(pa.int32(), pa.string())
    assert sorted(batch["word"].to_pylist()) == sorted(words)


def test_features_apply_to_columns(tmp_path):
    red, blue = flat_image((255, 0, 0)), flat_image((0, 0, 255))
    table = {
        "image": [{"bytes": red, "path": "a.png"}, {"bytes": blue, "path": None}, None],
        "frames": [[red, blue], [], None],
        "raw": [np.arange(n, n + 2, dtype="<i2").tobytes() for n in range(3)],
        "flat": [[1, 2, 3, 4], None, [5, 6, 7, 8]],
        "deep": [[[1.5, 2], [3, 4]]] * 3,
        "n": [1, None, 3],
    }
    schema = {
        "image": Image((1, 1), nullable=True),
        "frames": Ragged(Image((1, 1))),
        "raw": Raw("int16", (2,)),
        "square": Fixed("int32", (2, 2), default=[0, 0, 0, 9], key="flat"),
        "pairs": Ragged("int64", (2,), key="flat"),
        "deep": Fixed("float32", (2, 2)),
        "steps": Steps(Ragged("float32"), key="deep"),
        "n": Fixed("float32", default=-1),
        "listed": Ragged("int8", key="n"),
        "missing": Fixed("string", default="none"),
    }
    assert read(write_table(tmp_path / "rows", table), schema).to_pydict() == {
        "image": [[255, 0, 0], [0, 0, 255], None],
        "frames": [[[255, 0, 0], [0, 0, 255]], [], None],
        "raw": [[0, 1], [1, 2], [2, 3]],
        "square": [[1, 2, 3, 4], [0, 0, 0, 9], [5, 6, 7, 8]],
        "pairs": [[[1, 2], [3, 4]], None, [[5, 6], [7, 8]]],
        "deep": [[1.5, 2, 3, 4]] * 3,
        "steps": table["deep"],
        "n": [1, -1, 3],
        "listed": [[1], None, [3]],
        "missing": ["none"] * 3,
    }


@pytest.mark.parametrize(
    ("values", "feature", "reason"),
    [
        ([1, None, 3], "int64", "it is absent"),
        ([1, 300, 3], "int8", "does not fit int8"),
        ([1, -1, 3], "uint64", "does not fit uint64"),
        ([1, 1.5, 3], "int64", "does not fit int64"),
        ([float("inf"), 1e300, 0.1], "float32", "does not fit float32"),
        ([1, 70000, 3], "float16", "does not fit float16"),
        (pa.array([0, 3_600_000, 86_400_000], pa.timestamp("ms")), "date32", "does not fit date32"),
        ([1, 2, 0], "bool", "neither 0 nor 1"),
        ([b"a", b"\xff", b"c"], "string", "not UTF-8"),
        ([[1], [1, 300], []], Ragged("int8"), "does not fit int8"),
        ([[1, 2], [1], [3, 4]], Fixed("int64", (2,)), "does not have the shape"),
        ([[[1], [2]], [[1, 2], []], [[3], [4]]], Fixed("int64", (2, 1)), "does not have the shape"),
        ([flat_image(0), b"no image", flat_image(0)], Image(), "image"),
    ],
)
def test_a_value_that_does_not_fit_is_one_bad_row(values, feature, reason, tmp_path):
    path, schema = write_table(tmp_path / "rows", {"id": [0, 1, 2], "x": values}), {"id": "int64", "x": feature}
    with pytest.raises(SchemaError, match=f"rows, offset 1, feature 'x': .*{reason}"):
        read(path, schema)
    stream = ingest.stream(path, schema, on_error="skip").shuffle()
    assert sorted(stream.to_table()["id"].to_pylist()) == [0, 2]
    assert [(each.file, each.offset) for each in stream.stats.skipped] == [(str(path), 1)]


def test_a_column_that_is_missing_or_of_another_kind_is_not_skipped(tmp_path):
    path = write_table(tmp_path / "rows", {"label": ["1"]})
    with pytest.raises(SchemaError, match="no column 'lable'; there are 'label'"):
        ingest.stream(path, {"lable": "string"})
    with pytest.raises(SchemaError, match="rows, feature 'label': it holds string, which cannot be read as"):
        read(path, {"label": "int64"}, on_error="skip")
    with pytest.raises(SchemaError, match="are for CSV; name the columns in a Stack"):
        ingest.stream(path, {"all": ingest.Columns(0, 1, "float32")})


def test_ids_and_stacks(tmp_path):
    columns = {"a": [1, 2, None], "b": [0.5, 1.5, 2.5], "city": pa.array(["Oslo", "Lima", "Oslo"]).dictionary_encode()}
    schema = {
        "dense": ingest.Stack(["a", "b"], "float32", default=0),
        "city": ingest.Lookup(["Lima", "Oslo"]),
        "known": ingest.Lookup([2, 1], nullable=True, key="a"),
    }
    assert read(write_table(tmp_path / "rows", columns), schema).to_pydict() == {
        "dense": [[1, 0.5], [2, 1.5], [0, 2.5]],
        "city": [1, 0, 1],
        "known": [1, 0, None],
    }


@pytest.mark.parametrize("is_given", [True, False])
def test_converted_records_come_back_with_the_same_schema(is_given, tmp_path):
    records = [
        example(
            a=ints(n),
            b=ints(-n),
            score=floats(n, 0.5),
            tokens=ints(*range(n % 4)),
            raw=blobs(bytes([n, 1, 2, 3])),
            image=blobs(flat_image((n, 0, 0), (2 + n % 2, 2))),
        )
        for n in range(20)
    ]
    write(tmp_path / "rows.tfrecord", records)
    schema = {
        "b": Fixed("int64", key="a"),
        "a": Fixed("int32", key="b"),
        "hashed": ingest.Hashed(1000, key="a"),
        "both": ingest.Stack(["a", "b"], "float32"),
        "score": Fixed("float32", (2,)),
        "tokens": Ragged("int64"),
        "raw": Raw("uint8", (2, 2)),
        "image": Image(),
        "small": Image((2, 2), key="image"),
    }
    schema = schema if is_given else None
    ingest.convert(tmp_path / "rows.tfrecord", tmp_path / "out", schema, engine="local")
    expected = read(tmp_path / "rows.tfrecord", schema)
    for back in (schema, None, ingest.stream(tmp_path / "rows.tfrecord", schema).schema if not is_given else None):
        table = read(tmp_path / "out", back)
        assert table.schema.equals(expected.schema)
        assert table.to_pylist() == expected.to_pylist()
