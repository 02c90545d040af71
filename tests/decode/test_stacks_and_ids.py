"""`Stack`, `Hashed`, `Lookup` and lists as offsets, on every format."""

import csv
import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.decoding import table
from support.records import blobs, example, floats, ints, write

import ingest
from ingest import Hashed, Lookup, Ragged, Stack, Steps

pytestmark = pytest.mark.filterwarnings("error")

MOST_BUCKETS = 2**63 - 1
TENSORFLOWS_HASHES = {
    0: 1936946117179621456,
    1: 4494688008148699989,
    3: 1486536572171691163,
    4: 198155675784242497,
    7: 2513219638405408418,
    8: 3267946340606884761,
    16: 1080060857502750420,
    17: 4302810082142134045,
    32: 1917831512995979081,
    33: 7527044130840859215,
    64: 8468179876952591436,
    65: 5089956174350597567,
    128: 2037963038260878803,
    129: 5659797075620071487,
    500: 3900476297361221940,
}
"""What `to_hash_bucket_fast` gives for the first so many of the bytes 0, 1, 2, ..., with `MOST_BUCKETS`."""

ROWS = [
    {"a": 1.5, "b": 2, "n": 7, "city": "Oslo", "site": "x"},
    {"a": None, "b": -3, "n": -(2**63), "city": "Łódź", "site": None},
    {"a": 4.0, "b": None, "n": 2**40, "city": "7", "site": "a name of more than sixteen bytes"},
]


def feature_of(value):
    values = value if isinstance(value, list) else [value]
    if all(isinstance(each, str | bytes) for each in values):
        return blobs(*(each.encode() if isinstance(each, str) else each for each in values))
    return floats(*values) if isinstance(values[0], float) else ints(*values)


def write_rows(path, format, rows):
    if format == "TFRecord":
        write(path, [example({k: feature_of(v) for k, v in row.items() if v is not None}) for row in rows])
    elif format == "Parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    else:
        with open(path, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    return path


@pytest.fixture(params=["TFRecord", "CSV", "Parquet"])
def source(request, tmp_path):
    """Call it for a stream of `rows` in each format in turn."""

    def source(schema, rows=ROWS, **options):
        path = write_rows(tmp_path / f"rows.{request.param.lower()}", request.param, rows)
        return ingest.stream(path, schema, **options)

    return source


without_csv = pytest.mark.parametrize("source", ["TFRecord", "Parquet"], indirect=True)


def values(stream):
    return table(stream).to_pydict()


def test_hashes_are_tensorflows(read):
    texts = [(bytes(range(256)) * 2)[:size] for size in TENSORFLOWS_HASHES]
    assert read(texts, Hashed(MOST_BUCKETS)).to_pylist() == list(TENSORFLOWS_HASHES.values())
    assert read([b"Hello", b"TensorFlow", b"2.x"], Hashed(3)).to_pylist() == [0, 2, 2]


@pytest.fixture
def hashes(read):
    return lambda *texts, buckets=1000: read([str(each).encode() for each in texts], Hashed(buckets)).to_pylist()


def test_a_stack_is_its_columns_side_by_side(source, engine):
    schema = {
        "dense": Stack(["b", "a"], "float32", default=[-1, 0.5]),
        "whole": Stack(["n", "b", "n"], "int64", default=0),
        "texts": Stack(["city", "site"], "string", default=""),
        "n": "int64",
    }
    (batch,) = source(schema, engine=engine).batch(3).numpy()
    assert batch["dense"].dtype == np.float32 and batch["dense"].tolist() == [[2, 1.5], [-3, 0.5], [-1, 4]]
    assert batch["whole"].tolist() == [[row["n"], row["b"] or 0, row["n"]] for row in ROWS]
    assert batch["texts"].tolist() == [[row["city"], row["site"] or ""] for row in ROWS]
    assert batch["n"].tolist() == [row["n"] for row in ROWS]


@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "int32", "float16", "float64"])
def test_a_shuffled_stack_of_each_type_equals_its_columns(source, dtype):
    numbers, names = np.random.default_rng(0).integers(0, 2 if dtype == "bool" else 200, (70, 5)), list("vwxyz")
    rows = [{"id": n, **dict(zip(names, each, strict=True))} for n, each in enumerate(numbers.tolist())]
    (batch,) = source({"id": "int64", "all": Stack(names, dtype)}, rows).shuffle().batch(70).numpy()
    assert batch["all"].dtype == dtype and np.array_equal(batch["all"], numbers[batch["id"]])


@pytest.mark.parametrize(
    ("feature", "kept", "name"),
    [
        (Stack(["a", "n"], "float64"), [0, 2], "a"),
        (Stack(["n", "b"], "uint64", default=0), [0, 2], "n"),
        (Stack(["city", "n"], Lookup(["Oslo", "7", 2**40], 0)), [0, 2], "city"),
    ],
    ids=["absent", "out of range", "unknown"],
)
def test_a_bad_value_names_its_column_and_loses_only_its_row(source, feature, kept, name):
    with pytest.raises(ingest.DataError, match=f"'{name}'"):
        values(source({"x": feature}))
    found = values(source({"x": feature, "city": "string"}, on_error="skip"))
    assert found["city"] == [ROWS[n]["city"] for n in kept]
    assert found["x"] == values(source({"x": feature}, [ROWS[n] | {"b": ROWS[n]["b"] or 0} for n in kept]))["x"]


def test_a_misspelt_name_is_an_error(source):
    with pytest.raises(ingest.SchemaError, match="citty"):
        values(source({"x": Stack(["n", "citty"], Hashed(10))}))


def test_text_and_whole_numbers_hash_alike(source, hashes):
    schema = {
        "city": Hashed(1000),
        "number": Hashed(1000, key="n"),
        "site": Hashed(1000, default="none"),
        "b": Hashed(1000, nullable=True),
        "all": Stack(["city", "b", "site"], Hashed(1000), default=["", 0, "none"]),
    }
    found = values(source(schema))
    assert found["city"] == hashes("Oslo", "Łódź", 7)
    assert found["number"] == hashes(7, -(2**63), 2**40)
    assert found["site"] == hashes("x", "none", ROWS[2]["site"])
    assert found["b"] == [*hashes(2, -3), None]
    assert found["all"] == list(map(list, zip(found["city"], hashes(2, -3, 0), found["site"], strict=True)))


def test_unknown_values_follow_the_vocabulary(source, hashes):
    schema = {
        "city": Lookup([7, "Łódź"]),
        "n": Lookup(["7"], oov_buckets=5),
        "site": Lookup(["", b"x"], default=""),
    }
    unknown = [1 + each for each in hashes(-(2**63), 2**40, buckets=5)]
    assert values(source(schema)) == {"city": [2, 1, 0], "n": [0, *unknown], "site": [1, 0, 2]}


def test_a_large_vocabulary(read):
    words = [b"word %d" % n for n in range(20_000)]
    feature = pickle.loads(pickle.dumps(Lookup(np.array(words, object))))
    assert read([*words[::37], b"word"], feature).to_pylist() == [*range(0, 20_000, 37), 20_000]
    assert len(repr(feature)) < 100


@without_csv
def test_floats_are_not_hashed(source):
    with pytest.raises(ingest.SchemaError, match="whole number"):
        values(source({"a": Hashed(10, default=0)}))


def test_parquets_other_kinds_of_text_and_number(tmp_path, hashes):
    columns = {"a": pa.array(["7", "8"]).dictionary_encode(), "b": pa.array([7, 8], pa.uint8()), "c": [b"7", b"8"]}
    pq.write_table(pa.table(columns), tmp_path / "rows.parquet")
    found = values(ingest.stream(tmp_path / "rows.parquet", {"x": Stack(list(columns), Hashed(1000))}))
    assert found["x"] == [[each] * 3 for each in hashes(7, 8)]


def test_a_headerless_click_log(tmp_path, hashes):
    (tmp_path / "day.tsv").write_text("1\t5\t\t68fd1e64\t00123\n0\t\t-1\t\t7\n")
    schema = {
        "label": "int64",
        "dense": Stack(["i1", "i2"], "float32", default=0),
        "ids": Stack(["c1", "c2"], Hashed(1000), default=""),
    }
    format = ingest.Csv(names=["label", "i1", "i2", "c1", "c2"], header=False)
    assert values(ingest.stream(tmp_path / "day.tsv", schema, format=format)) == {
        "label": [1, 0],
        "dense": [[5, 0], [0, -1]],
        "ids": [hashes("68fd1e64", "00123"), hashes("", 7)],
    }


def test_ids_in_feature_lists(tmp_path, hashes):
    path = write(tmp_path / "steps", [example(lists={"one": [blobs(b"a"), ints(7)], "many": [blobs(), ints(1, 2)]})])
    found = values(ingest.stream(path, {"one": Steps(Hashed(1000)), "many": Steps(Ragged(Lookup([2, 1])))}))
    assert found == {"one": [hashes("a", 7)], "many": [[[], [1, 0]]]}


LISTS = [
    {"id": 0, "tags": ["a", "b"], "seen": [5]},
    {"id": 1, "tags": None, "seen": [6, 7, 8]},
    {"id": 2, "tags": ["c"], "seen": None},
    {"id": 3, "tags": ["a"], "seen": [9]},
]
BAGS = {"tags": Ragged(Lookup(["b", "a"]), default=[]), "id": "int64", "seen": Ragged("int32", default=[])}


@without_csv
def test_an_absent_list_is_null_or_its_default(source, hashes):
    assert values(source(BAGS, LISTS))["tags"] == [[1, 0], [], [2], [1]]
    assert values(source({"seen": Ragged(Hashed(1000))}, LISTS))["seen"] == [
        hashes(5),
        hashes(6, 7, 8),
        None,
        hashes(9),
    ]


@without_csv
@pytest.mark.parametrize(
    "output", ["numpy", *(pytest.param(n, marks=pytest.mark.frameworks) for n in ("torch", "jax"))]
)
def test_lists_as_values_and_offsets(source, output):
    first, second = getattr(source(BAGS, LISTS).batch(2), output)(ragged="offsets")
    assert list(first) == list(BAGS) and second["id"].tolist() == [2, 3]
    assert [each.tolist() for each in first["tags"]] == [[1, 0], [0, 2, 2]]
    assert [each.tolist() for each in second["tags"]] == [[2, 1], [0, 1, 2]]
    assert [each.tolist() for each in second["seen"]] == [[9], [0, 0, 1]]
    assert "int32" in str(second["seen"][0].dtype)


@without_csv
def test_offsets_of_empty_and_null_lists(source):
    (batch,) = source(BAGS, LISTS).skip(2).take(1).batch(1).numpy(ragged="offsets")
    assert [(each.tolist(), each.dtype) for each in batch["seen"]] == [([], np.int32), ([0, 0], np.int64)]
    with pytest.raises(ingest.SchemaError, match=r"default=\[\]"):
        list(source({"seen": Ragged("int64")}, LISTS).batch(4).numpy(ragged="offsets"))


@pytest.mark.frameworks
@without_csv
def test_offsets_feed_an_embedding_bag(source):
    import torch

    bag = torch.nn.EmbeddingBag.from_pretrained(torch.eye(3), mode="sum", include_last_offset=True)
    (batch,) = source(BAGS, LISTS).batch(4).torch(ragged="offsets")
    assert bag(*batch["tags"]).tolist() == [[1, 1, 0], [0, 0, 0], [0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Stack("a", "float32"), "list of one or more names"),
        (lambda: Stack({"a", "b"}, "float32"), "list of one or more names"),
        (lambda: Stack(["a"], Hashed), "call it"),
        (lambda: Stack(["a"], Ragged("int64")), "value type"),
        (lambda: Stack(["a"], Hashed(5, nullable=True)), "give a default"),
        (lambda: Stack(["a", "b"], "int64", default=[1, 2, 3]), "one value or 2"),
        (lambda: Hashed(0), "buckets"),
        (lambda: Hashed(5, default=0.5), "whole number"),
        (lambda: Lookup({"a", "b"}), "sorted"),
        (lambda: Lookup("vocabulary.txt"), "pass its lines"),
        (lambda: Lookup(["7", 7]), "more than once"),
        (lambda: Lookup({"a": 1, "b": 0}), "position"),
        (lambda: Lookup([]), "Hashed"),
        (lambda: Ragged("int64", default=[0]), "empty list"),
    ],
)
def test_likely_mistakes_are_named(make, words):
    with pytest.raises(ingest.SchemaError, match=words):
        make()
