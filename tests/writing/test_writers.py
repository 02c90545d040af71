import datetime
import decimal
import gzip
import os
import random
import struct
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import oracle
from support.records import blobs, checksum, example, floats, ints, write, write_numbered
from support.streams import column, rows

import ingest

INFLATE = {None: bytes, "gzip": gzip.decompress, "zlib": zlib.decompress}
INFLATE["zstd"] = lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read()


def stream_of(batches):
    if isinstance(batches, list):
        return ingest.from_tensor_slices(pa.Table.from_batches(batches))
    return ingest.from_generator(lambda: batches, batched=True)


def write_parquet(batches, uri, **options):
    return stream_of(batches).to_parquet(uri, **options)


def write_tfrecord(batches, uri, **options):
    return stream_of(batches).to_tfrecord(uri, **options)


def payloads(path, compression=None):
    with open(path, "rb") as file:
        data, found = INFLATE[compression](file.read()), []
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        assert (data[8:12], data[12 + size : 16 + size]) == (checksum(data[:8]), checksum(data[12 : 12 + size]))
        found.append(data[12 : 12 + size])
        data = data[16 + size :]
    return found


def numbered(*counts):
    ids = iter(range(sum(counts)))
    return [pa.record_batch({"id": pa.array([next(ids) for _ in range(count)], pa.int64())}) for count in counts]


def random_batch(seed, size):
    """With nulls, empty lists, and values and lengths on both sides of each varint width."""
    rng = random.Random(seed)
    makers = {
        "int": (pa.int64(), lambda: rng.choice([1, -1]) * (2 ** rng.randrange(63) - rng.randrange(2))),
        "float": (pa.float32(), lambda: float(np.float32(rng.gauss()))),
        "bytes": (pa.binary(), lambda: rng.randbytes(rng.choice([0, 1, 120, 127, 128, 200]))),
    }

    def many(make):
        return lambda: [make() for _ in range(rng.choice([0, 1, 2, 3, 40]))]

    columns = {}
    for name, (kind, make) in makers.items():
        lists = [
            (f"{name}s", pa.list_(kind), many(make)),
            (f"{name} steps", pa.list_(pa.list_(kind)), many(many(make))),
        ]
        for key, each_kind, each in [(name, kind, make), *lists]:
            columns[key] = pa.array([None if rng.random() < 0.2 else each() for _ in range(size)], each_kind)
    return pa.record_batch(columns)


def as_lists(row):
    return {key: value if isinstance(value, list) else [value] for key, value in row.items() if value is not None}


def values_of(feature):
    return list(getattr(feature, feature.WhichOneof("kind")).value)


def decoded(message):
    steps = {
        key: [values_of(step) for step in each.feature] for key, each in message.feature_lists.feature_list.items()
    }
    return {key: values_of(feature) for key, feature in message.context.feature.items()} | steps


@pytest.mark.parametrize("seed", range(4))
def test_protobuf_reads_each_value(tmp_path, seed):
    batch = random_batch(seed, [1, 5, 30, 150][seed]).slice(seed)
    (url,) = write_tfrecord([batch], tmp_path / "out.tfrecord")
    found = [
        {key: feature[1] for key, feature in context.items()}
        | {key: [step[1] for step in steps] for key, steps in lists.items()}
        for context, lists in map(oracle.parse, payloads(url))
    ]
    assert found == list(map(as_lists, batch.to_pylist()))


@pytest.mark.tensorflow
@pytest.mark.parametrize("compression", [None, "gzip", "zlib"])
def test_tensorflow_reads_each_value(tmp_path, compression):
    tf = pytest.importorskip("tensorflow")
    batch = random_batch(9, 60)
    urls = write_tfrecord([batch], tmp_path / "steps", shards=3, compression=compression)
    records = tf.data.TFRecordDataset(urls, (compression or "").upper())
    messages = [tf.train.SequenceExample.FromString(each) for each in records.as_numpy_iterator()]
    assert list(map(decoded, messages)) == list(map(as_lists, batch.to_pylist()))
    spec = {"int steps": tf.io.RaggedFeature(tf.int64)}
    parsed = tf.io.parse_sequence_example(next(iter(records.batch(60))), None, spec)[1]
    assert parsed["int steps"].to_list() == [each or [] for each in batch["int steps"].to_pylist()]

    arrays = {"id": np.arange(5) - 2**62, "image": np.arange(60, dtype=np.float32).reshape(5, 3, 4) / 7}
    names = ["", "a", "é", "b" * 200, "c"]
    urls = ingest.from_tensor_slices(arrays | {"name": names}).to_tfrecord(tmp_path / "plain", compression=compression)
    spec = {name: tf.io.FixedLenFeature(each.shape[1:], each.dtype) for name, each in arrays.items()}
    spec["name"] = tf.io.FixedLenFeature((), tf.string)
    parsed = tf.io.parse_example(next(iter(tf.data.TFRecordDataset(urls, (compression or "").upper()).batch(5))), spec)
    assert all(np.array_equal(parsed[name], each) for name, each in arrays.items())
    assert [each.decode() for each in parsed["name"].numpy()] == names


def written(tmp_path, values, **options):
    (url,) = write_tfrecord([pa.record_batch({"x": values})], tmp_path / "x.tfrecord", overwrite=True, **options)
    return payloads(url)


@pytest.mark.parametrize(
    ("values", "feature"),
    [
        (pa.array([True]), ints(1)),
        (pa.array([-3], pa.int8()), ints(-3)),
        (pa.array([2**63 - 1], pa.uint64()), ints(2**63 - 1)),
        (pa.array([0.5, 1.5]).slice(1), floats(1.5)),
        (pa.array([float("inf")]), floats(float("inf"))),
        (pa.array(np.array([0.25], np.float16)), floats(0.25)),
        (pa.array(["é"], pa.large_string()), blobs("é".encode())),
        (pa.array(["a"], pa.string_view()), blobs(b"a")),
        (pa.array([b"a\0"], pa.binary(2)), blobs(b"a\0")),
        (pa.array(["b"]).dictionary_encode(), blobs(b"b")),
        (pa.array([datetime.date(1970, 1, 3)]), ints(2)),
        (pa.array([5], pa.timestamp("us")), ints(5)),
        (pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(8).reshape(2, 2, 2)).slice(1), ints(4, 5, 6, 7)),
        (pa.array([[["a"], ["b"]]], pa.list_(pa.list_(pa.string(), 1), 2)), blobs(b"a", b"b")),
        (pa.array([[7]], pa.large_list(pa.int32())), ints(7)),
        (pa.nulls(1), b""),
    ],
)
def test_other_types(tmp_path, values, feature):
    assert written(tmp_path, values) == [example(x=feature)]


def test_structs_become_keys_with_slashes(tmp_path):
    assert written(tmp_path, pa.array([{"a": 1, "b": {"c": "d"}}, None])) == [
        example({"x/a": ints(1), "x/b/c": blobs(b"d")}),
        example(),
    ]


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (pa.array([0.1]), "0.1; pass round_floats=True"),
        (pa.array([2**63], pa.uint64()), "9223372036854775808"),
        (pa.array([decimal.Decimal("1.5")]), "decimal"),
        (pa.array([[1, None]]), "holds a null"),
        (pa.array([[[[1]]]]), "two deep"),
        (pa.array([[{"a": 1}]]), "struct"),
    ],
)
def test_what_an_example_cannot_hold_is_refused(tmp_path, values, message):
    with pytest.raises(ingest.SchemaError, match=f"'x'.*{message}"):
        written(tmp_path, values)
    assert os.listdir(tmp_path) == []


def test_rounding_when_asked(tmp_path):
    assert written(tmp_path, pa.array([0.1]), round_floats=True) == [example(x=floats(0.1))]
    with pytest.raises(ingest.SchemaError, match="out of range"):
        written(tmp_path, pa.array([1e300]), round_floats=True)


def test_a_stream_comes_back_with_its_schema(tmp_path):
    records = [
        example({"n": ints(1), "never": b"", "v": floats()}, {"s": [ints(1), b"", ints(3)], "t": [blobs(b"a", b"b")]}),
        example({"v": floats(1, 2)}, {"s": []}),
    ]
    source = ingest.stream(write(tmp_path / "in", records))
    source.to_tfrecord(tmp_path / "out")
    assert ingest.stream(tmp_path / "out").schema == source.schema
    assert rows(ingest.stream(tmp_path / "out")) == rows(source)
    (url,) = ingest.stream(tmp_path / "in", format="records").to_tfrecord(tmp_path / "raw", format="records")
    assert payloads(url) == records


@pytest.mark.parametrize(
    ("name", "options", "compression", "expected"),
    [
        ("out", {}, None, ["out/part-00000.tfrecord"]),
        ("out", {"compression": "ZLIB"}, "zlib", ["out/part-00000.tfrecord.zlib"]),
        (
            "out",
            {"shards": 2, "compression": "zstd"},
            "zstd",
            [f"out/part-0000{n}-of-00002.tfrecord.zst" for n in "01"],
        ),
        ("new/t.tfrecords.gz", {}, "gzip", ["new/t.tfrecords.gz"]),
        ("t.gz", {}, "gzip", ["t.gz"]),
        ("t.tfrecord.zstd", {"shards": 1}, "zstd", ["t-00000-of-00001.tfrecord.zstd"]),
        ("t.tfrecord-00001-of-00008", {"compression": "none"}, None, ["t.tfrecord-00001-of-00008"]),
        ("t.tfrecord", {"shards": 2}, None, [f"t-0000{n}-of-00002.tfrecord" for n in "01"]),
        ("t@3", {"compression": "gzip"}, "gzip", [f"t-0000{n}-of-00003" for n in "012"]),
    ],
)
def test_names_and_compression(tmp_path, name, options, compression, expected):
    urls = write_tfrecord(numbered(3, 0, 4), tmp_path / name, **options)
    assert urls == [str(tmp_path / each) for each in expected]
    assert [each for url in urls for each in payloads(url, compression)] == [example(id=ints(n)) for n in range(7)]


@pytest.mark.parametrize(("counts", "expected"), [((5, 1, 5), [3, 3, 3, 2]), ((2,), [1, 1, 0, 0]), ((0,), [0] * 4)])
def test_shards_are_even_and_keep_the_order(tmp_path, counts, expected):
    tables = [pq.read_table(url) for url in write_parquet(numbered(*counts), tmp_path / "out", shards=4)]
    assert [table.num_rows for table in tables] == expected
    assert column(tables) == list(range(sum(counts)))


def test_a_folder_is_cut_by_size(tmp_path, monkeypatch):
    monkeypatch.setattr("ingest.writing.shards.FILE_BYTES", 800)
    monkeypatch.setattr("ingest.writing.shards._CHUNK_BYTES", 80)
    urls = write_parquet(numbered(250, 1, 49), tmp_path / "out")
    assert len(urls) == 3
    assert column(map(pq.read_table, urls)) == list(range(300))


def test_no_rows_still_give_the_schema(tmp_path):
    nothing = [pa.RecordBatch.from_pylist([], schema := pa.schema({"a": pa.string()}))]
    write_parquet(nothing, tmp_path / "out")
    assert pq.read_table(tmp_path / "out").schema == schema
    assert payloads(*write_tfrecord(nothing, tmp_path / "t.tfrecord.gz"), "gzip") == []


@pytest.mark.parametrize("writer", [write_parquet, write_tfrecord])
def test_whole_or_not_at_all_and_never_over_something_unasked(tmp_path, s3, writer, monkeypatch):
    monkeypatch.setattr("ingest.writing.shards.FILE_BYTES", 80)
    monkeypatch.setattr("ingest.writing.shards._CHUNK_BYTES", 80)
    monkeypatch.setattr("ingest.elements.uniform._SAMPLE_ROWS", 10)  # So that files are begun before the failure.

    def failing():
        yield from numbered(10, 10, 10)
        raise ZeroDivisionError

    for uri, names in [
        (tmp_path / "out", lambda: sorted(os.listdir(tmp_path / "out"))),
        (s3.url("out"), lambda: s3.names("out")),
    ]:
        options = {"storage_options": s3.options}
        with pytest.raises(ZeroDivisionError):
            writer(failing(), uri, **options)
        assert names() == [] == s3.unfinished_uploads()
        assert len(writer(numbered(9), uri, shards=3, **options)) == 3
        before = names()
        with pytest.raises(ingest.UsageError, match="overwrite=True"):
            writer(numbered(1), uri, **options)
        with pytest.raises(ZeroDivisionError):
            writer(failing(), uri, overwrite=True, **options)
        assert names() == before
        (url,) = writer(numbered(1), uri, overwrite=True, **options)
        assert names() == ["_SUCCESS", os.path.basename(url)]


def test_overwriting_spares_other_files_and_may_replace_the_source(tmp_path):
    ingest.stream(write_numbered(tmp_path / "in", [9])).to_tfrecord(tmp_path / "out", shards=2)
    (tmp_path / "out/README.md").write_text("mine")
    ingest.stream(tmp_path / "out").skip(2).to_tfrecord(tmp_path / "out", shards=2, overwrite=True)
    assert column(ingest.stream(tmp_path / "out")) == list(range(2, 9))
    assert (tmp_path / "out/README.md").read_text() == "mine"


def test_one_file_is_written_whatever_lies_beside_it(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "gone")
    assert column(map(pq.read_table, write_parquet(numbered(3), tmp_path / "t.parquet"))) == [0, 1, 2]


def test_mistakes(tmp_path):
    with pytest.raises(ingest.SchemaError, match=r"'id'.*made it int64, and a later one is double"):
        write_parquet(iter([*numbered(5000), pa.record_batch({"id": [0.5]})]), tmp_path / "out")
    for name, options in [
        ("t", {"compression": "xz"}),
        ("t", {"shards": 0}),
        ("t@2", {"shards": 3}),
        ("t.tfrecord.gz", {"compression": "zlib"}),
    ]:
        with pytest.raises(ingest.UsageError):
            write_tfrecord(numbered(1), tmp_path / name, **options)
