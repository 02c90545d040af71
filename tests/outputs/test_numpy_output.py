import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from support.elements import typed
from support.records import blobs, example, floats, ints, write

import ingest


def test_nulls_are_masked_and_never_floats(tmp_path):
    records = [example(n=ints(2**63 - 1), v=floats(1, 2)), example(), example(n=ints(-1), v=floats(3, 4))]
    schema = {"n": ingest.Fixed("int64", nullable=True), "v": ingest.Fixed("float32", 2, nullable=True)}
    stream = ingest.stream(write(tmp_path / "a", records), schema)
    first, second = map(typed, stream.batch(2).numpy())
    assert first["n"] == ("MaskedArray", "int64", (2,), [2**63 - 1, None])
    assert first["v"] == ("MaskedArray", "float32", (2, 2), [[1, 2], [None, None]])
    assert second == {"n": ("ndarray", "int64", (1,), [-1]), "v": ("ndarray", "float32", (1, 2), [[3, 4]])}
    assert list(stream.as_numpy_iterator())[1] == {"n": None, "v": None}
    assert stream.map_batches(dict).to_table() == stream.to_table()


def test_bytes_keep_their_trailing_zeros(tmp_path):
    path = write(tmp_path / "a", [example(one=blobs(b"a\0"), two=blobs(b"a\0", b"b\0"), any=blobs(b"a\0", b"b\0"))])
    schema = {"one": "binary", "two": ingest.Fixed("binary", 2), "any": ingest.Ragged("binary")}
    batch = ingest.stream(path, schema).batch(1).get_single_element()
    assert {each.dtype for each in batch.values()} == {np.dtype(object)}
    assert batch["one"].tolist() == [b"a\0"]
    assert batch["two"][0].tolist() == batch["any"][0].tolist() == [b"a\0", b"b\0"]


def test_feature_lists_are_arrays(tmp_path):
    path = write(tmp_path / "a", [example(lists={"f": [ints(1, 2), ints(3, 4)], "r": [ints(1), ints()]})])
    schema = {"f": ingest.Steps(ingest.Fixed("int64", 2)), "r": ingest.Steps(ingest.Ragged("int64"))}
    stream = ingest.stream(path, schema)
    for row in stream.get_single_element(), stream.map(dict).get_single_element():
        assert typed(row["f"]) == ("ndarray", "int64", (2, 2), [[1, 2], [3, 4]])
        assert [each.tolist() for each in row["r"]] == [[1], []]


COLUMNS = {
    "number": pa.array([1, None, 3, 4, 5, 6, None], pa.int16()),
    "truth": pa.array([True, False, None, True, True, False, False]),
    "text": pa.array(["a", None, "", "b", "c", "d", "e"]),
    "code": pa.array(list("abababa")).dictionary_encode(),
    "day": pa.array([1, 2, None, 4, 5, 6, 7], pa.date32()),
    "time": pa.array([1, 2, 3, 4, 5, 6, 7], pa.timestamp("ms")),
    "list": pa.array([[1], None, [], [2, None], [3], [4], [5]]),
    "pair": pa.array([[1, 2], [3, 4], None, [5, 6], [7, None], [8, 9], [0, 1]], pa.list_(pa.int8(), 2)),
    "struct": pa.array([{"x": n} for n in range(7)]),
    "nothing": pa.nulls(7),
}


@pytest.mark.parametrize("size", [1, 2, 3])
def test_a_view_of_a_larger_batch_is_what_its_rows_alone_would_give(size):
    stream = ingest.from_tensor_slices(pa.table(COLUMNS))
    alone = [stream.skip(start).take(size).batch(size).get_single_element() for start in range(0, 7, size)]
    batches = list(stream.batch(size).numpy())
    assert list(map(typed, batches)) == list(map(typed, alone))
    assert all(array.flags.writeable for batch in batches for array in batch.values())
    assert [each for batch in batches for each in batch["number"].tolist()] == COLUMNS["number"].to_pylist()


def test_small_batches_are_views_that_do_not_overlap(source):
    first, second, *_ = source().select("id").shuffle().batch(4).numpy()
    assert first["id"].base is second["id"].base is not None
    before = second["id"].tolist()
    first["id"][:] = -1
    assert second["id"].tolist() == before


def test_schema_and_the_c_stream_work_after_map_and_keep_the_position(source):
    stream = source().map(lambda row: {"half": row["id"] / 2, "tokens": row["tokens"]}).shuffle().batch(1)
    assert stream.schema.to_arrow() == pa.schema({"half": pa.float64(), "tokens": pa.list_(pa.int64())})
    stream.__arrow_c_stream__()
    assert (stream.current_epoch, stream.stats.rows) == (0, 0)
    assert pa.table(stream) == stream.take(41).to_table()
    assert stream.current_epoch == 1
    assert pa.table(source().filter(lambda row: False)).schema == source().schema.to_arrow()


def test_a_late_change_of_type_is_named_where_one_schema_is_needed():
    stream = ingest.from_generator(lambda: ({"v": n if n < 5000 else 0.5} for n in range(5001)))
    with pytest.raises(pa.ArrowException, match="first rows made it int64, and a later one is double"):
        pa.table(stream)
    assert stream.to_table()["v"][-1].as_py() == 0.5


def test_repr_shows_source_columns_and_chain(source, tmp_path):
    stream = source(engine="ray").shuffle(seed=1).map(len).shard(0, 2).padded_batch(4).prefetch(2).numpy()
    assert repr(stream).splitlines() == [
        f"<ingest.Stream tfrecord({tmp_path}/data/part-*: 3 files, 3.6 kB).shuffle(seed=1, buffer='256MiB')"
        ".map(len).shard(0, 2).padded_batch(4).prefetch(2).numpy()",
        "  source columns: 'id': int64, 'name': string, 'score': float32, 'tokens': Ragged('int64')",
        "  epoch: 0>",
    ]


def test_repr_infers_the_columns_only_of_small_and_sound_data(tmp_path):
    small = write(tmp_path / "small", [example(n=ints(1), b=blobs(b"a"))])
    assert "source columns: 'n': int64\n" in repr(ingest.stream(small).select("n"))
    large = write(tmp_path / "large", [example(b=blobs(bytes(17 << 20)))])
    foreign = write(tmp_path / "foreign", [b"no Example"])
    for path in large, foreign:
        assert "not known yet" in repr(ingest.stream(path, format="tfrecord"))


def test_stats_count_what_was_received_through_any_output(source):
    rows = source()
    stream = rows.filter(lambda row: row["id"] < 10).batch(4).prefetch(2)
    next(iter(stream.numpy()))
    assert stream.stats.rows == rows.stats.rows == 4
    list(stream.as_numpy_iterator())
    assert stream.stats.rows == 14
    assert stream.stats.bytes > 0 < stream.stats.wait_seconds


def test_an_output_stays_in_force():
    rows = ingest.from_tensor_slices({"id": np.arange(9)})
    batches = rows.numpy().map(lambda row: {"id": 2 * row["id"]}).batch(2).take(2).prefetch()
    assert [batch["id"].tolist() for batch in batches] == [[0, 2], [4, 6]]
    with pytest.raises(ingest.UsageError, match="different outputs"):
        rows.concatenate(rows.numpy())


@pytest.mark.frameworks
def test_only_functions_may_not_follow_tensors():
    tensors = ingest.from_tensor_slices({"id": np.arange(9)}).batch(2).torch()
    assert [str(batch["id"]) for batch in tensors.select("id").take(1)] == ["tensor([0, 1])"]
    for chain in (tensors.map, tensors.filter, tensors.take_while, lambda fn: tensors.scan(0, fn)):
        with pytest.raises(ingest.UsageError, match=r"call torch\(\) after them"):
            chain(bool)


def test_a_missing_framework_says_what_to_install(source, monkeypatch):
    monkeypatch.setitem(sys.modules, "paddle", None)
    with pytest.raises(ingest.UsageError, match="pip install paddlepaddle"):
        source().paddle()


def test_ingest_imports_no_ray_and_no_framework(tmp_path):
    program = """
import sys, ingest
stream = ingest.from_tensor_slices([1, 2]).map(abs).batch(1).prefetch(1).numpy()
repr(stream), list(stream), repr(ingest.stream(sys.argv[1], engine="ray").map(abs))
print(*sorted({"ray", "torch", "jax", "paddle", "tensorflow", "duckdb", "polars"} & set(sys.modules)))
"""
    path = write(tmp_path / "a", [example(n=ints(1))])
    assert subprocess.check_output([sys.executable, "-c", program, path], text=True).strip() == ""


def test_the_process_ends_with_an_open_prefetch():
    program = """
import itertools, ingest
batches = iter(ingest.from_generator(itertools.count).map(abs).batch(9).prefetch(10**6))
print(next(batches).num_rows)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True, timeout=60).strip() == "9"


@pytest.mark.parametrize(
    "chain",
    [
        lambda rows: rows.map(lambda row: row | {"vector": np.ones(3)}).batch(2),
        lambda rows: rows.batch(2).map(lambda batch: batch | {"vector": np.ones((2, 3))}),
    ],
)
def test_lists_that_went_through_a_function_have_offsets_even_where_they_are_equally_long(chain):
    rows = ingest.from_tensor_slices(pa.table({"ids": [[1], [2], [3], [4, 5], [], []]}))
    batches = list(chain(rows).numpy(ragged="offsets"))
    assert [[each.tolist() for each in batch["ids"]] for batch in batches] == [
        [[1, 2], [0, 1, 2]],
        [[3, 4, 5], [0, 1, 3]],
        [[], [0, 0, 0]],
    ]
    assert {batch["vector"].shape for batch in batches} == {(2, 3)}
    for padded in rows.padded_batch(2), rows.pack(2).batch(2):
        assert next(iter(padded.numpy(ragged="offsets")))["ids"].ndim == 2
