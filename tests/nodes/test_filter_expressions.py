"""`filter(expression)`, which is counted ahead where it can be, and `filter_batches`."""

import json
import os
import random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet
import pytest
from support.documents import Documents, run_in_stages
from support.records import blobs, example, ints, write, write_numbered
from support.streams import check_resumes_at_every_step, column, rows

import ingest

ID = pc.field("id")
EVERY_THIRD = ID - ID / 3 * 3 == 0


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
@pytest.mark.thorough
def test_random_chains_keep_the_rows_that_a_function_keeps(tmp_path, block_bytes, format):
    block_bytes(256)
    documents, draw = Documents(tmp_path / "data", format=format), random.Random(1)
    for _ in range(25):
        counted = plain = documents()
        if draw.random() < 0.4:
            start = draw.randrange(40)
            counted = plain = plain.skip(start).take(45)
        if draw.random() < 0.7:
            counted = plain = plain.shuffle(seed=draw.randrange(9), buffer=draw.choice(["512B", "1MiB"]))
        for _ in range(draw.randint(1, 2)):
            kept = set(draw.sample(documents.ids, draw.choice([2, 30, 80]))) - set(range(20, draw.choice([20, 70])))
            counted, plain = (
                counted.filter(ID.isin([-1, *kept])),
                plain.filter(lambda row, kept=kept: row["id"] in kept),
            )
        expected = rows(plain.epoch(1))
        assert rows(counted.epoch(1)) == expected
        assert counted.count() == len(expected)
        assert rows(counted.select("tokens").epoch(1)) == [{"tokens": row["tokens"]} for row in expected]
        shares = [counted.shard(rank, 3, remainder="keep", strided=True).epoch(1) for rank in range(3)]
        assert list(map(rows, shares)) == [expected[rank::3] for rank in range(3)]


def test_it_keeps_equal_steps_a_len_and_one_state_for_any_ranks(documents):
    def build(rank, world_size):
        return documents.shuffled().filter(EVERY_THIRD).shard(rank, world_size).batch(2)

    assert [len(build(rank, 4)) for rank in range(4)] == [len(list(build(rank, 4))) for rank in range(4)] == [4] * 4
    assert build(1, 3).state_dict()["rank"] is None
    assert sorted(row["id"] for row in run_in_stages(build, [(3, 1), (2, 1), (5, None)])) == documents.ids[::3]


@pytest.mark.parametrize(
    "chain", ["filter(e)", "shuffle().filter(e).batch(4)", "repeat(2).filter(e).shard(1, 2).batch(4)"]
)
def test_it_resumes_at_every_step(documents, chain):
    check_resumes_at_every_step(lambda: eval(f"documents().{chain}", {"documents": documents, "e": EVERY_THIRD}))


def test_before_shuffle_it_selects_fixed_rows(documents):
    passing = documents.ids[::3]
    for picked, expected in (lambda s: s.take(11), passing[:11]), (lambda s: s.skip(11), passing[11:]):
        stream = picked(documents().filter(EVERY_THIRD)).shuffle(buffer="512B")
        first, second = column(stream), column(stream)
        assert first != second and sorted(first) == sorted(second) == expected
    assert column(documents().filter(EVERY_THIRD).skip(5).take(9).filter(ID > 20)) == passing[7:14]
    assert column(documents().filter(ID < 0).take(3).shuffle()) == []


def test_the_index_keeps_the_counts_of_each_expression(documents):
    def counted(expression):
        stream = documents().filter(expression)
        return stream.count(), stream.stats.bytes > 0

    first, second = (ID.isin([*range(-50, 0), n, *range(-100, -50)]) for n in (5, -500))
    assert str(first) == str(second)
    assert [counted(first), counted(first), counted(second)] == [(1, True), (1, False), (0, True)]
    with pytest.raises(ingest.StateError, match="filter"):
        documents().filter(second).load_state_dict(json.loads(json.dumps(documents().filter(first).state_dict())))


def test_the_counts_depend_on_how_the_column_is_read(tmp_path):
    source = write(tmp_path / "rows", [example(id=ints(1)), example(other=ints(1))])
    counts = [ingest.stream(source, {"id": ingest.Fixed("int64", default=n)}).filter(ID == 1).count() for n in (0, 1)]
    assert counts == [1, 2]


def test_ranks_share_the_counting(tmp_path, block_bytes, monkeypatch):
    block_bytes(256)
    monkeypatch.setattr("ingest.runtime.counting._BYTES_PER_ENTRY", 1000)
    folder = write_numbered(tmp_path / "data", [40] * 6)
    assert ingest.stream(folder).filter(EVERY_THIRD).count() == 80
    write(folder / "part-999", [example(id=ints(300))])
    grown = ingest.stream(folder).filter(EVERY_THIRD)
    assert grown.count() == 81
    assert grown.stats.bytes < 3000, "only the last files are counted again"


def test_null_is_false_in_csv_too(tmp_path):
    (tmp_path / "table.csv").write_text("id,score\n1,0.9\n2,\n3,0.1\n4,0.7\n")
    stream = ingest.stream(tmp_path / "table.csv")
    assert column(stream.filter(pc.field("score") > 0.5)) == [1, 4]
    assert column(stream.filter(~(pc.field("score") > 0.5)).shuffle()) == [3]
    assert column(stream.filter(pc.field("score").is_null()).select("id")) == [2]


def test_rows_that_fail_are_not_decoded(tmp_path):
    source = write(tmp_path / "rows", [example(id=ints(n), blob=blobs(b"ab" if n else b"odd")) for n in range(3)])
    assert column(ingest.stream(source, {"id": "int64", "blob": ingest.Raw("uint8", (2,))}).filter(ID > 0)) == [1, 2]


def test_a_row_that_cannot_be_tested_is_reported(tmp_path):
    source = write(
        tmp_path / "rows", [example(id=ints(1), x=ints(1)), example(x=ints(2)), example(id=ints(0), x=ints(3))]
    )

    def build(**options):
        return ingest.stream(source, {"id": "int64", "x": "int64"}, **options).shuffle().filter(ID > 0).select("x")

    with pytest.raises(ingest.DataError, match="id"):
        list(build())
    assert column(skipping := build(on_error="skip"), "x") == [1]
    assert len(skipping.stats.skipped) == 1


def test_after_a_function_or_shard_it_is_an_uneven_step(documents):
    doubled = documents().map(lambda row: {"id": 2 * row["id"]}).filter(ID < 10)
    assert column(doubled) == [0, 2, 4, 6, 8]
    assert column(documents().shard(1, 2, remainder="keep").filter(ID < 48)) == [45, 46, 47]
    assert [column([each]) for each in documents().batch(4).filter(ID.isin([1, 2, 9]))] == [[1, 2], [9]]
    assert column(ingest.from_tensor_slices({"id": np.arange(9)}).filter(ID > 6).shard(1, 2)) == [8]
    with pytest.raises(ingest.UsageError, match="different numbers of steps"):
        documents().shard(0, 2).filter(ID < 48)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        (pc.field("Id") > 1, "not there; there are 'id', 'tokens'"),
        (ID + 1, "not true or false"),
        (ID == "7", "no kernel"),
    ],
)
def test_an_expression_that_does_not_fit_is_refused_at_once(documents, expression, message):
    with pytest.raises(ingest.SchemaError, match=message):
        documents().filter(expression)


@pytest.mark.parametrize(
    "chain", ["filter(e).repeat()", "repeat().filter(e).shard(0, 2)", "repeat().shard(0, 2).filter(e)"]
)
def test_an_endless_stream_that_keeps_nothing_raises(documents, chain):
    with pytest.raises(ingest.DataError, match="kept none"):
        next(iter(eval(f"documents().{chain}", {"documents": documents, "e": ID < 0})))


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_filters_give_the_same_rows_on_any_workers(tmp_path, block_bytes, format, engine):
    block_bytes(256)
    documents = Documents(tmp_path / "data", format=format)
    stream = (
        documents.shuffled(engine=engine, workers=1).filter(EVERY_THIRD).filter_batches(lambda rows: rows["id"] > 9)
    )
    assert column(stream.batch(4)) == [n for n in column(documents.shuffled()) if n % 3 == 0 and n > 9]


def test_filter_batches_takes_columns_and_returns_a_mask(documents):
    def build():
        stream = documents.shuffled()
        return stream.filter_batches(lambda columns, rng: rng.random(len(columns["id"])) < 0.5).batch(16)

    even = documents().filter_batches(lambda columns: columns["id"] % 2 == 0)
    assert column(even) == documents.ids[::2]
    assert 25 < sum(map(len, check_resumes_at_every_step(build))) < 65
    with pytest.raises(ingest.SchemaError, match="true or false for each"):
        list(documents().filter_batches(lambda columns: columns["id"]))


def test_parquet_is_fetched_only_once_for_a_filter(tmp_path, monkeypatch):
    table = pa.table({"id": np.arange(200_000), "x": np.random.default_rng(0).random(200_000)})
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet", row_group_size=20_000, use_dictionary=False)
    stream = ingest.stream(tmp_path / "rows.parquet").filter(ID >= 1000).shuffle().batch(500)
    stream.to_table()
    read, sizes = os.preadv, []
    monkeypatch.setattr(os, "preadv", lambda *args: sizes.append(read(*args)) or sizes[-1])
    assert stream.to_table().num_rows == 199_000
    assert 0.9 < sum(sizes) / (tmp_path / "rows.parquet").stat().st_size < 1.6, "only the tested column comes twice"


@pytest.mark.parametrize("count", [1, 257, 300])
def test_an_expression_takes_a_functions_lists_even_where_a_task_has_only_one_length(count):
    numbers = ingest.from_tensor_slices({"id": np.arange(2, 2 + count)})
    lists = numbers.map(lambda row: row | {"tokens": np.arange(row["id"] % 4)})
    long = lists.filter(pc.list_value_length(pc.field("tokens")) > 1)
    assert column(long) == [n for n in range(2, 2 + count) if n % 4 > 1]


@pytest.mark.parametrize(
    ("value", "test"),
    [(True, lambda x: x), ("ab", lambda x: x.isin(["ab"])), ([1, 2], lambda x: pc.list_value_length(x) > 1)],
)
def test_null_is_false_even_where_a_function_gave_a_task_nothing_else(value, test):
    numbers = ingest.from_tensor_slices({"id": np.arange(600)})
    sparse = numbers.map(lambda row: row | {"x": value if row["id"] > 597 else None})
    assert column(sparse.filter(test(pc.field("x")))) == [598, 599]
    assert column(sparse.filter(test(pc.field("x")) | (pc.field("id") == 3))) == [3, 598, 599]
