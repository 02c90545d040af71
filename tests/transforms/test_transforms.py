import collections
import datetime
import decimal
import functools
import random
import threading
import time
import traceback

import numpy as np
import pyarrow as pa
import pytest
from support.elements import counted, elements, plain, typed
from support.records import blobs, example, flipped, ints, numbered, write, write_numbered
from support.streams import column

import ingest

ID = {"id": "int64"}
Pair = collections.namedtuple("Pair", "x y")

pytestmark = pytest.mark.filterwarnings("ignore::ingest.IngestWarning")


def generated(n):
    return ingest.from_generator(lambda: range(n))


def test_a_function_sees_numpy_values(source):
    row = next(source().skip(3).as_numpy_iterator())
    seen = []
    list(source().skip(3).take(1).filter(lambda each: seen.append(each) or True))
    assert typed(seen[0]) == typed(row)
    assert typed(row) == {
        "id": ("int64", "int64", (), 3),
        "name": "row 3",
        "score": ("float32", "float32", (), 0.75),
        "tokens": ("ndarray", "int64", (3,), [1, 2, 3]),
    }


def test_nesting_survives_maps_batches_and_select(source):
    nested = source().take(2).map(lambda row: {"a": (row["id"], {"b": row["name"], 7: Pair(1, 2.5)}), "c": ()})
    assert elements(nested.map(lambda each: each))[1] == {"a": (1, {"b": "row 1", 7: (1, 2.5)}), "c": ()}
    batch = nested.select("a").batch(2).get_single_element()
    assert plain(batch) == {"a": ([0, 1], {"b": ["row 0", "row 1"], 7: ([1, 1], [2.5, 2.5])})}
    assert batch["a"][1][7].y.dtype == np.float64
    assert nested.to_table().column_names == ["a.0", "a.1.b", "a.1.7.x", "a.1.7.y"]


@pytest.mark.parametrize(
    "function", [lambda x, y: x + y, lambda pair: pair[0] + pair[1], lambda *both: sum(both), lambda x, y, rng: x + y]
)
def test_a_tuple_is_unpacked_if_the_function_takes_it_so(function):
    assert elements(ingest.from_tensor_slices(([1, 2], [10, 20])).map(function)) == [11, 22]


def test_a_list_is_an_array_unless_it_is_plainly_fields():
    assert elements(counted(1).map(lambda n: [n, n])) == [[0, 0]]
    assert elements(counted(1).map(lambda n: [np.ones(2), n])) == [([1, 1], 0)]
    assert elements(counted(1).map(lambda n: ["a", n])) == [("a", 0)]


VALUES = [
    True,
    2**63 + 1,
    -(2**63),
    np.float16(1.5),
    np.uint8(3),
    "é",
    b"a\0",
    [],
    [1, None],
    ["a", "bc"],
    [b"a\0", b"b\0"],
    [[1], [2, 3]],
    [[1.5, 2], [3, 4]],
    [np.ones((1, 2), np.uint8), np.ones((2, 1), np.uint8)],
    [{"x": 1}, {"x": 2}],
    np.zeros((0, 4)),
    np.arange(6).reshape(2, 3).T,
    np.array([True, False]),
    np.array([["a"], ["b"]]),
    np.array([1, 2], ">i4"),
    np.array(7),
    np.ma.masked_array([1, 2], [False, True]),
    np.datetime64("2020-02-29"),
    datetime.datetime(2020, 2, 29, 12),
    decimal.Decimal("1.25"),
    bytearray(b"ab"),
]


@pytest.mark.parametrize("value", VALUES, ids=repr)
def test_a_value_comes_back_as_it_was(value):
    stream = counted(3).map(lambda n: {"v": None if n == 1 else value}).map(lambda row: row)
    assert elements(stream) == [{"v": plain(value)}, {"v": None}, {"v": plain(value)}]
    whole = counted(2).map(lambda n: {"v": value}).batch(2).map(lambda batch: batch)
    assert elements(whole) == [{"v": [plain(value)] * 2}]


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda n: None, "lack a return"),
        (lambda n: {"v": object()}, "'v': .*object cannot be a value"),
        (lambda n: {"v": "\udce9"}, "'v': .*not valid Unicode"),
        (lambda n: {"v": 2**64}, "does not fit 64 bits"),
        (lambda n: {"v": np.ones(2, complex)}, "no type for complex128"),
        (lambda n: {"v": "a" if n else 1}, "'v': it is int64 in some rows and string in others"),
        (lambda n: {"v": 2**63 if n else -1}, "does not hold"),
        (lambda n: {"v": n} if n else {"w": n}, "same dicts and tuples"),
        (lambda n: {"v": (n, n) if n else n}, "same dicts and tuples"),
        (lambda n: {"a.b": n, "a": {"b": n}}, "one column name"),
    ],
)
def test_what_cannot_be_a_batch_is_named(function, message):
    with pytest.raises(ingest.SchemaError, match=message):
        list(counted(2).map(function).batch(2))


def irregular(n):
    rng = random.Random(int(n) // 3)
    return {
        "number": rng.choice([int(n), n / 2, np.float32(n), np.int8(n), None, bool(n % 2)]),
        "list": rng.choice([[], [1, 2], [0.5, 1], [1, 2, 3], None]),
        "image": rng.choice([np.full((1, 2), n, np.uint8), np.full((2, 2), n, np.uint8), None]),
        "text": rng.choice(["a", b"b", None]),
        "words": rng.choice([["a"], ["a", "b"], []]),
    }


@pytest.mark.parametrize("size", [1, 2, 3, 7])
def test_a_batchs_types_depend_only_on_its_own_rows(size):
    alone = [
        typed(counted(60).skip(start).take(size).map(irregular).batch(size).get_single_element())
        for start in range(0, 60, size)
    ]
    for stream in counted(60), generated(60), counted(31).concatenate(counted(60).skip(31)):
        assert list(map(typed, stream.map(irregular).batch(size).numpy())) == alone
    in_generator = ingest.from_generator(lambda: map(irregular, np.arange(60)))
    assert list(map(typed, in_generator.prefetch(20).batch(size).numpy())) == alone


def test_a_table_has_one_type_for_all_rows():
    table = counted(60).map(irregular).batch(2).to_table()
    assert table.equals(counted(60).map(irregular).to_table())
    assert table["number"].type == pa.float64()
    assert table["list"].to_pylist() == [irregular(n)["list"] for n in range(60)]
    assert table["number"].to_pylist() == [irregular(n)["number"] for n in range(60)]


def test_a_function_may_reuse_its_buffer():
    buffer = np.zeros(2)

    def fill(n):
        buffer[:] = n
        return buffer

    assert elements(counted(3, workers=1).map(fill)) == [[0, 0], [1, 1], [2, 2]]
    assert elements(counted(3, workers=1).batch(1).map(fill)) == [[0, 0], [1, 1], [2, 2]]


def test_after_batch_an_element_is_a_batch_and_may_become_anything():
    batches = counted(5).batch(2)
    assert elements(batches.map(lambda x: x.sum())) == [1, 5, 4]
    assert elements(batches.map(lambda x: {"x": x, "n": len(x)}).map(lambda b: b))[2] == {"x": [4], "n": 1}
    assert elements(batches.map(lambda x: x.repeat(2)).filter(lambda x: x[0] != 2)) == [[0, 0, 1, 1], [4, 4]]
    with pytest.raises(ingest.SchemaError, match="one truth value"):
        list(batches.filter(lambda x: x > 0))


def test_filter_fills_batches_and_take_counts_what_is_left(source):
    odd = source().filter(lambda row: row["id"] % 2)
    assert [column([batch]) for batch in odd.take(7).batch(3)] == [[1, 3, 5], [7, 9, 11], [13]]
    assert column(odd.skip(2).take(6).filter(lambda row: row["id"] % 3)) == [5, 7, 11, 13]
    assert odd.count() == 20
    assert list(source().filter(lambda row: False).map(lambda row: 1 / 0).batch(2)) == []
    with pytest.warns(ingest.IngestWarning, match="no row at all"):
        assert list(counted(3).filter(lambda row: False).repeat()) == []


def test_shuffle_after_a_transform_gives_the_same_order(source):
    doubled = source().map(lambda row: {"id": 2 * row["id"]}).shuffle(seed=4)
    assert column(doubled) == [2 * each for each in column(source().shuffle(seed=4))]


def test_select_parses_only_its_columns(tmp_path):
    path = write(tmp_path / "a", [example(id=ints(n), bad=blobs(b"x"), more=ints(1)) for n in range(3)])
    stream = ingest.stream(path, {"bad": "int64", "more": "int64", "id": "int64"})
    chosen = stream.shuffle().repeat(2).shard(0, 1).batch(6).select("id", "more")
    assert list(chosen.schema) == next(iter(chosen)).schema.names == ["id", "more"]
    assert sorted(column(ingest.stream(path).select("id"))) == [0, 1, 2]
    for refused in (lambda: stream.select("absent"), lambda: list(stream.select("id").map(dict).select("more"))):
        with pytest.raises(ingest.SchemaError, match="there is no column"):
            refused()


def jitter(n, rng):
    return n, rng.integers(2**62)


@pytest.mark.parametrize(
    "chain",
    [
        lambda s: s.shuffle(seed=2).map(jitter),
        lambda s: s.shuffle(seed=2).filter(lambda n: n % 3).take(500).filter(lambda n: True).map(jitter),
        lambda s: s.take(300).repeat(2).map(jitter),
        lambda s: s.take(300).concatenate(s.take(300)).map(jitter),
        lambda s: s.scan(0, lambda state, n: (state, n)).map(jitter),
        lambda s: s.map_batches(lambda n, rng: (n, rng.integers(2**62, size=len(n)))),
        lambda s: s.repeat().take(700).map_batches(lambda n, rng: (n, rng.integers(2**62, size=len(n)))),
    ],
)
def test_rng_is_new_for_each_row_and_epoch_and_the_same_on_any_workers(chain):
    def draws(workers, size, epoch):
        return column(chain(counted(600, workers=workers)).batch(size).epoch(epoch), "1")

    first = draws(1, 7, 0)
    assert first == draws(3, 450, 0)
    assert len({*first, *draws(1, 7, 1)}) == 2 * len(first)


def test_rng_differs_by_seed_place_and_rank_and_is_pinned():
    def draw(_, rng):
        return rng.integers(2**62)

    one = counted(1)
    streams = [one.map(draw), one.map(abs).map(draw), one.shuffle(seed=1).map(draw)]
    streams += [counted(2).shard(rank, 2).batch(1).map(draw) for rank in (0, 1)]
    assert len({int(each.get_single_element()) for each in streams}) == 5
    assert elements(counted(2).map(lambda _, rng: rng.bit_generator.seed_seq.entropy % 10**6)) == [887778, 284613]
    assert one.map(functools.partial(lambda _, rng: rng, rng=5)).get_single_element() == 5


def test_a_row_gets_the_same_rng_on_any_rank():
    whole = counted(40).shuffle().map(jitter)
    shares = [each for rank in range(4) for each in elements(counted(40).shuffle().shard(rank, 4).map(jitter))]
    assert shares == elements(whole)


def test_map_batches_sees_the_same_chunks_on_any_rank(source):
    centred = source().shuffle(buffer="600B").map_batches(lambda b: {"id": b["id"], "mean": b["id"] - b["id"].mean()})
    shares = [elements(centred.shard(rank, 3, remainder="keep", strided=True)) for rank in range(3)]
    whole = elements(centred)
    assert shares == [whole[rank::3] for rank in range(3)]
    with pytest.raises(ingest.SchemaError, match="made 1 rows of 5"):
        list(counted(5).map_batches(lambda x: x[:1]))


def fails_at_300(n):
    if n == 300:
        raise KeyError("no such thing")
    return n + 1


@pytest.mark.parametrize("method", ["map", "filter", "take_while"])
@pytest.mark.parametrize("start", [counted, generated])
def test_an_exception_comes_after_the_rows_before_it_with_its_traceback(start, method):
    calls, received = [], []
    stream = getattr(start(600), method)(lambda n: calls.append(n) or fails_at_300(n))
    with pytest.raises(KeyError, match="no such thing") as caught:
        received.extend(stream.batch(7).as_numpy_iterator())
    assert len(received) == 300 // 7
    assert calls.count(300) == 1
    assert traceback.extract_tb(caught.tb)[-1].name == "fails_at_300"


def test_an_exception_is_never_skipped_even_if_it_is_ingests_own(tmp_path):
    def function(row):
        raise ingest.CorruptRecordError("mine")

    stream = ingest.stream(write_numbered(tmp_path, [5]), ID, on_error="skip")
    for chain in stream.map(function), stream.map_batches(function).shard(1, 2), stream.batch(2).map(function):
        with pytest.raises(ingest.CorruptRecordError, match="mine"):
            list(chain)
    assert stream.stats.skipped == []


def test_skipped_records_do_not_reach_a_function_or_shift_its_rng(tmp_path):
    def draws(path):
        stream = ingest.stream(path, ID, on_error="skip")
        return dict(elements(stream.map(lambda row, rng: (row["id"], rng.random())))), stream.stats

    good = write(tmp_path / "good", numbered(range(10)))
    (tmp_path / "bad").write_bytes(flipped(good.read_bytes(), 3 * good.stat().st_size // 10 + 14))
    (whole, _), (rest, stats) = draws(good), draws(tmp_path / "bad")
    assert rest == {key: value for key, value in whole.items() if key != 3}
    assert (stats.rows, len(stats.skipped)) == (9, 1)


@pytest.mark.parametrize("chain", [lambda s: s, lambda s: s.prefetch(2)])
def test_leaving_the_loop_stops_a_slow_function(chain):
    calls = []

    def slow(n):
        calls.append(n)
        time.sleep(0.02 * (n >= 256))
        return n

    before = set(threading.enumerate())
    for _ in chain(counted(5000, workers=2).map(slow).batch(256)):
        break
    assert set(threading.enumerate()) <= before
    assert len(calls) < 512


@pytest.mark.parametrize(
    "step",
    [
        lambda s: s.filter(bool),
        lambda s: s.batch(2).filter(any),
        lambda s: s.window(2),
        lambda s: s.scan(0, lambda state, n: (state, n)),
        lambda s: s.group_by_window(int, window_size=1),
        lambda s: s.bucket_by_sequence_length(int, [3], [1, 1]),
    ],
)
def test_steps_that_would_put_ranks_out_of_step_are_refused(step):
    with pytest.raises(ingest.UsageError, match='remainder="keep"'):
        step(counted(9).shard(0, 2))
    assert list(step(counted(9).shard(0, 2, remainder="keep")))
    assert step(counted(9).repeat().shard(0, 2)).take(20).count() == 20


def test_a_batch_whose_lists_happen_to_be_equally_long_goes_through_a_function(source):
    batches = source().filter(lambda row: row["id"] % 5 == 2).select("tokens").batch(2).map(dict)
    assert next(iter(batches))["tokens"].to_pylist() == [[1, 2], [1, 2]]
