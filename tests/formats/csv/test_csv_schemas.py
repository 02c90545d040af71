"""Defaults, ranges of columns and selection."""

import numpy as np
import pyarrow as pa
import pytest

import ingest
from ingest import Columns, Csv, Fixed, Rest


def lists(stream):
    return stream.to_table().to_pydict()


def test_800_columns_with_one_default(save):
    values = np.random.default_rng(0).integers(0, 4, (30, 800)) / 2
    folder = save("".join(",".join(f"{v:g}" if v else "" for v in row) + "\n" for row in values))
    found = ingest.stream(folder, format=Csv(record_defaults=0)).to_table()
    assert set(found.schema.types) == {pa.float64()}
    assert (np.column_stack([each.to_numpy() for each in found.columns]) == values).all()
    for schema, options in (
        ({"x": Rest("float32", default=0)}, None),
        ({"x": Rest("float32")}, Csv(record_defaults=0)),
    ):
        matrix = ingest.stream(folder, schema, format=options).to_table()["x"].combine_chunks().to_numpy_ndarray()
        assert matrix.dtype == np.float32
        assert (matrix == values).all()


def test_two_ranges_and_the_rest(save):
    schema = {"a": Columns(0, 2, "string"), "b": Columns(2, 3, "string", default="?"), "x": Rest("float32", default=0)}
    stream = ingest.stream(save("p,q,r,1.5,2\ns,,,,4\n"), schema)
    expected = {"a": [["p", "q"], ["s", ""]], "b": [["r"], ["?"]], "x": [[1.5, 2], [0, 4]]}
    assert lists(stream) == expected
    assert stream.schema.to_arrow().types[::2] == [pa.list_(pa.string(), 2), pa.fixed_shape_tensor(pa.float32(), [2])]
    assert lists(stream.select("x")) == {"x": expected["x"]}
    assert ingest.Schema.from_yaml(stream.schema.to_yaml()) == stream.schema


def test_ranges_in_a_schema_file(save, tmp_path):
    (tmp_path / "s.yaml").write_text(
        'a: {type: columns, start: "0", stop: 2, dtype: int8}\nx: {type: rest, dtype: int8}'
    )
    assert lists(ingest.stream(save("1,2,3\n"), tmp_path / "s.yaml")) == {"a": [[1, 2]], "x": [[3]]}


def test_ranges_follow_names_across_shards(save):
    schema = {"x": Rest("int8", nullable=True), "Label": "string", "last": Columns(-1, None, "int8")}
    stream = ingest.stream(save("a,label,b,c\n1,x,2,3\n", "c,b,a,label\n6,,4,y\n"), schema)
    assert lists(stream) == {"x": [[1, 2], [4, None]], "Label": ["x", "y"], "last": [[3], [6]]}
    assert stream.schema["x"].names == ("a", "b")


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({"p": "int8", "q": "int8", "r": "string"}, {"p": [1], "q": [2], "r": ["3"]}),
        ({"y": "int8", "x": Rest("int8")}, {"y": [1], "x": [[2, 3]]}),
        ({"x": Rest("int8"), "y": "int8"}, {"x": [[1, 2]], "y": [3]}),
        ({"x": Columns(1, None, "int8"), "y": "int8"}, {"x": [[2, 3]], "y": [1]}),
        ({"column_1": "int8"}, {"column_1": [2]}),
        (pa.schema([("p", "int8"), ("q", "int8"), ("r", "int8")]), {"p": [1], "q": [2], "r": [3]}),
    ],
)
def test_with_no_header_features_take_columns_in_order(save, schema, expected):
    folder = save("1,2,3\n")
    stream = ingest.stream(folder, schema)
    assert lists(stream) == lists(ingest.stream(folder, stream.schema)) == expected


@pytest.mark.parametrize(
    ("defaults", "types", "last"),
    [
        ([[0.0], [""], [7]], ["double", "string", "int64"], [0.0, "", 7]),
        ([np.float32(1), "?", None], ["float", "string", "int64"], [1.0, "?", None]),
        ({"A": -1, 1: "none"}, ["int64", "string", "int64"], [-1, "none", None]),
        ("", ["string"] * 3, ["", "", ""]),
    ],
)
def test_record_defaults(table, defaults, types, last):
    found = table("a,b,c\n1,x,2\n,,\n", record_defaults=defaults)
    assert [str(kind) for kind in found.schema.types] == types
    assert list(found.to_pylist()[1].values()) == last


@pytest.mark.parametrize("defaults", [0, {"a": 0.0}])
def test_a_default_never_covers_a_bad_value(save, defaults):
    stream = ingest.stream(save("a,b\n1,2\nx,3\n,4\n"), format=Csv(record_defaults=defaults), on_error="skip")
    assert lists(stream) == {"a": [1, 0], "b": [2, 4]}
    assert [(each.line, each.feature) for each in stream.stats.skipped] == [(3, "a")]


def test_only_selected_columns_are_parsed(save):
    folder = save(b"a,b,c\n1,\xff,oops\n")
    assert lists(ingest.stream(folder, {"a": "int8"})) == lists(ingest.stream(folder).select("a")) == {"a": [1]}
    assert lists(ingest.stream(folder, {"b": "binary"})) == {"b": [b"\xff"]}


def test_empty_and_absent_text(read):
    schema = {"b": "string", "n": Fixed("string", nullable=True, key="b"), "new": Fixed("int8", default=3)}
    with pytest.warns(ingest.IngestWarning, match="have no 'new'"):
        assert read('a,b\n1,\n2,""\n', schema=schema) == {"b": ["", ""], "n": [None, ""], "new": [3, 3]}


def test_skipping_keeps_columns_in_step(save, block_bytes):
    block_bytes(512)
    text = "".join(f"{n},t{n},{'x' if n % 7 == 3 else n},{n if n % 2 else ''}\n" for n in range(300))
    schema = {"id": "int32", "t": "string", "m": Rest("float32", nullable=True)}
    found = ingest.stream(save(text), schema, on_error="skip").shuffle().to_table().sort_by("id").to_pylist()
    assert found == [{"id": n, "t": f"t{n}", "m": [n, n if n % 2 else None]} for n in range(300) if n % 7 != 3]


@pytest.mark.parametrize(
    ("text", "schema", "options", "message"),
    [
        ("a,b\n1,2\n", {"z": "int8"}, {}, "no such column; there are 'a', 'b'"),
        ("a,b\n1,2\n", {"a": "int8", "z": "string"}, {}, "'z'.*no such column"),
        ("a,b\n1,2\n", {"a": ingest.Ragged("int8")}, {}, "use Columns"),
        ("a,b\n1,2\n", {"x": Columns(5, 9, "int8")}, {}, "none of the 2 columns"),
        ("a,b\n1,2\n", {"x": Rest("int8"), "y": Rest("int8")}, {}, "only one Rest"),
        ("a\n1\n", {"a": "int8", "y": Rest("int8")}, {}, "no column for Rest"),
        ("1,2,3\n", {"a": "int8"}, {}, "no header.*names="),
        ("p,q\nr,s\n", {"x": Rest("string")}, {}, "header="),
        ("1,2,3\n", None, {"names": ["a"]}, "3 columns"),
        ("1,2,3\n", None, {"record_defaults": [0]}, "3 columns"),
        ("a\n1\n", None, {"record_defaults": {"z": 0}}, "no column"),
        ("a,b\n1,2\n3,\n", None, {"record_defaults": [[0], []]}, "line 3.*empty"),
    ],
)
def test_refusals(read, text, schema, options, message):
    with pytest.raises(ingest.SchemaError, match=message):
        read(text, schema=schema, **options)
