"""Whoever wrote a file, and however it is cut, its rows are those that pyarrow reads."""

import datetime
import decimal
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.parquet_files import data_pages, write_lists_across_pages, write_table

import ingest


def same(got, expected):
    """Dictionaries are compared by their values."""
    got.validate(full=True)
    return got.schema.equals(expected.schema) and (got.equals(expected) or got.to_pylist() == expected.to_pylist())


def check_against_pyarrow(path, buffer=None):
    expected = pq.read_table(path, coerce_int96_timestamp_unit="us")
    assert same(ingest.stream(path).to_table(), expected)
    assert ingest.stream(path).count() == len(expected)
    buffer = buffer or max(expected.nbytes // 4, 1)
    shuffled = ingest.stream(path, origin=True).shuffle(seed=3, buffer=f"{buffer}B").to_table()
    order = shuffled["origin_offset"].to_pylist()
    assert sorted(order) == list(range(len(expected)))
    one_by_one = [expected.slice(row, 1) for row in order] if "view" in str(expected.schema) else None
    reordered = pa.concat_tables(one_by_one) if one_by_one else expected.take(pa.array(order, pa.int64()))
    assert same(shuffled.select(expected.column_names), reordered)
    return order


@pytest.mark.slow
def test_the_public_corpus(corpus, block_bytes):
    paths = sorted((corpus / "parquet").iterdir())
    assert len(paths) >= 14
    for path in paths:
        block_bytes(max(path.stat().st_size // 100, 8))
        check_against_pyarrow(path)


VALUES = {
    pa.bool_(): lambda rng: rng.random() < 0.5,
    pa.int8(): lambda rng: rng.randint(-128, 127),
    pa.uint32(): lambda rng: rng.getrandbits(32),
    pa.int64(): lambda rng: rng.randint(-5, 5) ** rng.randrange(20),
    pa.float16(): lambda rng: np.float16(rng.random()),
    pa.float32(): lambda rng: rng.random(),
    pa.float64(): lambda rng: rng.randrange(9) / 8,
    pa.string(): lambda rng: "é" * rng.randrange(4) + str(rng.randrange(50)),
    pa.large_binary(): lambda rng: rng.randbytes(rng.randrange(9)),
    pa.binary(3): lambda rng: rng.randbytes(3),
    pa.decimal128(9, 2): lambda rng: decimal.Decimal(rng.randrange(10**9)) / 100,
    pa.decimal256(50, 0): lambda rng: decimal.Decimal(rng.randrange(10**20)),
    pa.date32(): lambda rng: rng.randrange(30_000),
    pa.time64("us"): lambda rng: rng.randrange(86_400 * 10**6),
    pa.timestamp("ms", "Europe/Oslo"): lambda rng: rng.randrange(10**12),
    pa.duration("s"): lambda rng: rng.randrange(10**6),
    pa.dictionary(pa.int32(), pa.string()): lambda rng: rng.choice(["red", "green", "blue"]) * 30,
    pa.null(): lambda rng: None,
}


def random_column(rng, depth):
    """A type, and a function that makes its values."""
    nulls, shape = rng.choice([0, 0, 0.2, 0.9]), rng.choice("vvlLfsm") if depth else "v"
    if shape == "v":
        kind, value = rng.choice(list(VALUES.items()))
    elif shape == "s":
        fields = {f"f{n}": random_column(rng, depth - 1) for n in range(rng.randint(1, 3))}
        kind = pa.struct({name: kind for name, (kind, _) in fields.items()})
        value = lambda rng: {name: make(rng) for name, (_, make) in fields.items()}  # noqa: E731
    else:
        item, make = random_column(rng, depth - 1)
        kind = {"l": pa.list_(item), "L": pa.large_list(item), "f": pa.list_(item, 2), "m": pa.map_("string", item)}[
            shape
        ]

        def value(rng):
            items = [make(rng) for _ in range(2 if shape == "f" else rng.randrange(4))]
            return [(f"k{n}", each) for n, each in enumerate(items)] if shape == "m" else items

    return kind, lambda rng: None if rng.random() < nulls else value(rng)


@pytest.mark.parametrize("seed", range(24))
def test_any_nesting_nulls_encoding_codec_and_sizes(seed, tmp_path, block_bytes):
    rng = random.Random(seed)
    count, columns = rng.choice([5, 40, 300]), [random_column(rng, 3) for _ in range(rng.randint(1, 7))]
    table = pa.table(
        {f"c{n}": pa.array([make(rng) for _ in range(count)], kind) for n, (kind, make) in enumerate(columns)}
    )
    options = {
        "compression": rng.choice(["none", "snappy", "gzip", "brotli", "zstd", "lz4"]),
        "data_page_version": rng.choice(["1.0", "2.0"]),
        "data_page_size": rng.choice([1, 100, 10_000]),
        "write_batch_size": rng.choice([3, 16, 1024]),
        "row_group_size": rng.choice([70, 1000]),
        "dictionary_pagesize_limit": rng.choice([20, 10_000]),
        "write_page_index": rng.random() < 0.4,
        "write_page_checksum": rng.random() < 0.5,
        "store_schema": rng.random() < 0.8,
        "use_dictionary": rng.random() < 0.6,
    }
    if not options["use_dictionary"]:
        choices = {
            pa.int64(): ["DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"],
            pa.float32(): ["BYTE_STREAM_SPLIT"],
            pa.string(): ["DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"],
            pa.bool_(): ["RLE"],
        }
        options["column_encoding"] = {f.name: rng.choice(choices[f.type]) for f in table.schema if f.type in choices}
    block_bytes(table.nbytes // rng.choice([10, 60]) + 1)
    path = write_table(tmp_path / "rows", table, **options)
    expected = pq.read_table(path)
    check_against_pyarrow(path)

    # The schema, saved as a file, reads the same values.
    ingest.stream(path).schema.save(tmp_path / "schema.yaml")
    if "fixed_size_list<element: fixed_size_list" not in str(pq.read_schema(path)):
        assert ingest.stream(path, tmp_path / "schema.yaml").to_table().to_pylist() == expected.to_pylist()


@pytest.mark.parametrize("page_values", [1, 5, 23])
def test_lists_that_span_version_1_pages(page_values, tmp_path, block_bytes):
    rng = random.Random(page_values)
    lists = [[rng.randrange(1, 99) for _ in range(rng.choice([0, 1, 3, 30]))] for _ in range(70)]
    path = write_lists_across_pages(tmp_path / "rows", lists, page_values)
    assert pq.read_table(path)["tokens"].to_pylist() == lists
    for size in (8, 64):
        block_bytes(size)
        assert check_against_pyarrow(path, buffer=size * 40) != list(range(70))


def test_a_chunk_that_turns_from_dictionary_to_plain(tmp_path, block_bytes):
    block_bytes(500)
    table = {"text": [f"word {n * n % 701}" for n in range(1000)]}
    path = write_table(tmp_path / "rows", table, dictionary_pagesize_limit=900, write_batch_size=50, data_page_size=99)
    assert {"PLAIN", "RLE_DICTIONARY"} <= set(pq.read_metadata(path).row_group(0).column(0).encodings)
    assert len(data_pages(path.read_bytes(), 0)) > 10
    check_against_pyarrow(path)


def test_extension_types_and_views(tmp_path, block_bytes):
    block_bytes(200)
    table = {
        "tensor": pa.FixedShapeTensorArray.from_numpy_ndarray(np.arange(300).reshape(50, 2, 3)),
        "uuid": pa.array([bytes([n]) * 16 for n in range(50)], pa.uuid()),
        "json": pa.array([f"[{n}]" for n in range(50)], pa.json_()),
        "view": pa.array([str(n) * n for n in range(50)], pa.string_view()),
    }
    check_against_pyarrow(write_table(tmp_path / "rows", table, max_rows_per_page=7))


def test_int96_times_do_not_wrap_round(tmp_path):
    times = [datetime.datetime(1000, 1, 2, 3, 4, 5, 6), datetime.datetime(9999, 12, 31)]
    path = write_table(tmp_path / "rows", {"at": times}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert ingest.stream(path).to_table()["at"].to_pylist() == times


@pytest.mark.frameworks
@pytest.mark.parametrize("writer", ["polars", "duckdb", "datasets"])
def test_files_of_other_writers(writer, tmp_path, block_bytes, monkeypatch):
    block_bytes(16 << 10)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    module, path, rows = pytest.importorskip(writer), tmp_path / "rows.parquet", range(6000)
    table = pa.table(
        {
            "id": list(rows),
            "score": [None if n % 7 == 0 else n / 4 for n in rows],
            "kind": [f"kind {n % 5}" for n in rows],
            "tokens": [list(range(n % 9)) for n in rows],
            "boxes": [[{"x": n, "name": str(k)} for k in range(n % 3)] for n in rows],
        }
    )
    if writer == "polars":
        module.from_arrow(table).write_parquet(path, data_page_size=4096, row_group_size=2500)
    elif writer == "duckdb":
        module.from_arrow(table).write_parquet(str(path), row_group_size=4096)
    else:
        module.Dataset(table).to_parquet(path)
    assert check_against_pyarrow(path) != list(rows)
