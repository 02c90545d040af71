import itertools
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.elements import counted, elements, plain, typed
from support.streams import check_resumes_at_every_step

import ingest


def test_nested_slices():
    stream = ingest.from_tensor_slices({"a": ([1, 2], [3, 4]), "b": [5, 6]})
    assert list(stream.as_numpy_iterator()) == [{"a": (1, 3), "b": 5}, {"a": (2, 4), "b": 6}]
    assert elements(stream.batch(2)) == [{"a": ([1, 2], [3, 4]), "b": [5, 6]}]
    assert (stream.count(), len(stream.batch(1))) == (2, 2)


@pytest.mark.parametrize(
    "rows",
    [[[1, 2], [3]], ["a", "b\0"], [b"a\0", b""], [1, None], [[1.5], [2.5]], [[[1]], [[2, 3]]], [["a"], ["b"]], []],
    ids=repr,
)
def test_a_list_is_sliced_into_its_items(rows):
    assert elements(ingest.from_tensor_slices(rows)) == rows


def test_arrays_keep_their_types_and_tables_their_columns():
    images = np.arange(24, dtype=np.uint8).reshape(2, 3, 4)[:, ::-1]
    assert typed(ingest.from_tensor_slices(images).batch(2).get_single_element()) == typed(images)
    table = pa.concat_tables([pa.table({"a": [1], "b": ["x"]})] * 2)
    assert ingest.from_tensor_slices(table).to_table() == table


def test_a_list_of_records_is_a_list_of_elements():
    pairs = ingest.from_tensor_slices([(Path("a.png"), 0), (Path("b.png"), 1)])
    assert elements(pairs.batch(2)) == [(["a.png", "b.png"], [0, 1])]
    rows = ingest.from_tensor_slices([{"n": 1, "t": [1]}, {"n": 2.5, "t": [2, 3]}])
    assert elements(rows.padded_batch(2)) == [{"n": [1, 2.5], "t": [[1, 0], [2, 3]]}]
    assert elements(ingest.from_tensor_slices([(1, 2), (3, 4)])) == [[1, 2], [3, 4]]


@pytest.mark.frameworks
def test_pandas_columns_keep_their_types_and_gaps():
    pandas = pytest.importorskip("pandas")
    columns = {"n": [2**60 + 1, None], "word": ["a", None], "kind": [None, "u"], "any": [b"a", np.nan], "x": [0.5, 1]}
    kinds = {"n": "Int64", "word": None, "kind": "category", "any": object, "x": "float32"}
    frame = pandas.DataFrame({name: pandas.Series(values, dtype=kinds[name]) for name, values in columns.items()})
    assert elements(ingest.from_tensor_slices(dict(frame)).batch(2)) == [{**columns, "any": [b"a", None]}]
    assert elements(ingest.from_tensor_slices(frame[["x", "x"]])) == [[0.5, 0.5], [1, 1]]
    with pytest.raises(ingest.SchemaError, match=r"pass dict\(frame\)"):
        ingest.from_tensor_slices(frame)


@pytest.mark.parametrize("kind", [pa.table, pa.record_batch, dict])
@pytest.mark.parametrize(
    "build",
    [
        lambda columns: ingest.from_tensor_slices(columns),
        lambda columns: ingest.from_generator(lambda: [columns], batched=True),
        lambda columns: counted(2).map_batches(lambda _: columns),
        lambda columns: counted(1).batch(1).map(lambda _: columns),
    ],
)
def test_arrow_data_is_taken_as_columns_and_never_written_to(build, kind):
    stream = build(kind({"a": pa.array([1, 2])})).numpy()
    for _ in range(2):
        (batch,) = stream
        assert batch["a"].tolist() == [1, 2]
        batch["a"][:] = 0


def test_writing_to_a_batch_leaves_the_source_alone():
    data = np.arange(6.0).reshape(3, 2)
    stream = ingest.from_tensor_slices(data).batch(3).numpy()
    for batch in stream:
        batch[:] = 0
    assert next(iter(stream)).tolist() == data.tolist() == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize(
    ("nested", "message"),
    [
        ("text", "is one str"),
        ((n for n in range(2)), "is one generator"),
        (([1, 2], [1]), "'0' has 2 and '1' has 1"),
        ({"a": [1], "b": 2}, "'a' has 1 and 'b' is one int"),
        ({}, "empty dict"),
    ],
)
def test_slices_need_one_first_dimension(nested, message):
    with pytest.raises(ingest.SchemaError, match=message):
        ingest.from_tensor_slices(nested)


def order_by_the_docs(seed, epoch, size):
    def mixed(x):
        x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        x = (x ^ x >> 27) * 0x94D049BB133111EB % 2**64
        return x ^ x >> 31

    key, gamma = 0, 0x9E3779B97F4A7C15
    for number in (seed, 1, epoch, 3, 0):
        key = mixed(((key ^ number) + gamma) % 2**64)
    return sorted(range(size), key=lambda row: mixed((key + (row + 1) * gamma) % 2**64) >> (size - 1).bit_length())


def test_the_order_of_shuffled_slices_is_pinned():
    stream = counted(10).shuffle(seed=1, buffer="1B")
    assert elements(stream) == order_by_the_docs(1, 0, 10) == [2, 9, 7, 4, 3, 5, 8, 0, 6, 1]
    assert elements(stream) == order_by_the_docs(1, 1, 10)
    split = counted(2000).skip(100).take(1025).shuffle(seed=7)
    assert elements(split) == [100 + row for row in order_by_the_docs(7, 0, 1025)]


IMAGES, LABELS = np.arange(12, dtype=np.float32).reshape(4, 3), np.arange(4).reshape(4, 1)


@pytest.mark.parametrize("fields", [tuple, list])
def test_the_three_kinds_of_generator_give_the_same_batches(fields):
    def samples():
        return map(fields, zip(IMAGES, LABELS, strict=True))

    batches = [(IMAGES[n : n + 2], LABELS[n : n + 2]) for n in (0, 2)]
    streams = [
        ingest.from_generator(samples).batch(2),
        ingest.from_generator(lambda: [list(samples())[:2], list(samples())[2:]], batched=True),
        ingest.from_generator(lambda: map(fields, batches), batched=True),
    ]
    for stream in streams * 2:
        assert list(map(typed, stream.prefetch(2).numpy())) == list(map(typed, batches))


def test_an_empty_list_of_samples_is_no_batch():
    def build():
        return ingest.from_generator(lambda: [[], [(1, 2)], [], [(3, 4)], []], batched=True).numpy()

    assert check_resumes_at_every_step(build, plain) == [([1], [2]), ([3], [4])]


@pytest.mark.parametrize("batched", [False, True])
def test_a_generator_may_reuse_its_buffer(batched):
    def reusing():
        buffer = np.zeros(1)
        for n in range(9):
            buffer[0] = n
            yield buffer

    assert np.ravel(list(ingest.from_generator(reusing, batched).as_numpy_iterator())).tolist() == list(range(9))


@pytest.mark.parametrize(
    ("chain", "batched", "drawn"), [(lambda s: s, True, 4), (lambda s: s, False, 4), (lambda s: s.batch(5), False, 20)]
)
def test_prefetch_runs_ahead_and_no_further(chain, batched, drawn):
    made, has_ended = [], threading.Event()

    def endless():
        try:
            for n in itertools.count():
                made.append(n)
                yield np.array([n])
        finally:
            has_ended.set()

    with chain(ingest.from_generator(endless, batched)).prefetch(3) as stream:
        batches = iter(stream)
        next(batches)
        while len(made) < drawn:
            time.sleep(0.001)
        time.sleep(0.03)
        assert len(made) == drawn
    assert has_ended.is_set()


@pytest.mark.parametrize("chain", [lambda s: s, lambda s: s.prefetch(4), lambda s: s.map(abs)])
def test_a_generators_exception_comes_after_its_rows(chain):
    def breaking():
        yield from range(5)
        raise OSError("the disk")

    received = []
    with pytest.raises(OSError, match="the disk") as caught:
        received.extend(chain(ingest.from_generator(breaking)).as_numpy_iterator())
    assert received == [0, 1, 2, 3, 4]
    assert traceback.extract_tb(caught.tb)[-1].name == "breaking"


def test_a_generator_that_cannot_start_again_is_refused():
    once = (n for n in range(3))
    with pytest.raises(ingest.UsageError, match="call for each epoch"):
        ingest.from_generator(once)
    stream = ingest.from_generator(lambda: once)
    assert elements(stream) == [0, 1, 2]
    with pytest.raises(ingest.UsageError, match="same iterator"):
        list(stream)


def test_a_generator_that_has_shrunk_cannot_resume():
    saving = ingest.from_generator(lambda: range(9)).batch(5)
    next(iter(saving))
    loading = ingest.from_generator(lambda: range(3)).batch(5)
    loading.load_state_dict(saving.state_dict())
    with pytest.raises(ingest.StateError, match="after 5 elements"):
        list(loading)


@pytest.mark.parametrize("step", [lambda s: s.shuffle(), lambda s: s.map(abs).shuffle(), lambda s: s.shard(0, 2)])
def test_a_generator_has_no_positions(step):
    with pytest.raises(ingest.UsageError, match="write it to files"):
        step(ingest.from_generator(lambda: range(3)))
