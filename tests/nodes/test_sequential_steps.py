import itertools
import random

import numpy as np
import pytest
from support.elements import counted, elements, typed
from support.records import blobs, example, ints, write

import ingest


def of(*values):
    return ingest.from_generator(lambda: values)


def test_padded_batch_pads_to_the_longest_row_or_to_a_shape(source):
    rows = source().take(4).select("id", "tokens")
    assert elements(rows.padded_batch(3)) == [
        {"id": [0, 1, 2], "tokens": [[0, 0], [1, 0], [1, 2]]},
        {"id": [3], "tokens": [[1, 2, 3]]},
    ]
    fixed = rows.padded_batch(3, {"tokens": [3], "id": []}, {"tokens": -1}, drop_remainder=True)
    assert elements(fixed) == [{"id": [0, 1, 2], "tokens": [[-1, -1, -1], [1, -1, -1], [1, 2, -1]]}]
    assert fixed.schema["tokens"].shape == (3,)
    assert typed(rows.take(1).padded_batch(1).get_single_element()["tokens"]) == ("ndarray", "int64", (1, 0), [[]])
    assert len(rows.shuffle().padded_batch(3)) == 2


def test_padded_batch_pads_every_dimension_and_text():
    rows = of((np.ones((1, 2), np.uint8), ["a"], [[1], [2, 3]]), (np.ones((2, 1), np.uint8), ["b", "c"], [[4], []]))
    images, words, steps = rows.padded_batch(2, padding_values=9).get_single_element()
    assert typed(images) == ("ndarray", "uint8", (2, 2, 2), [[[1, 1], [9, 9]], [[1, 9], [1, 9]]])
    assert words.tolist() == [["a", ""], ["b", "c"]]
    assert steps.tolist() == [[[1, 9], [2, 3]], [[4, 9], [9, 9]]]
    images, words, _ = rows.padded_batch(2, ([None, 3], -1, None), (0, "-", 0)).get_single_element()
    assert (images.shape, words[0, 1]) == ((2, 2, 3), "-")


@pytest.mark.parametrize(("value", "dtype"), [(None, "int64"), (np.float32(-1.5), "float32"), ("-", "object")])
def test_a_batch_of_empty_lists_takes_the_type_of_its_padding(value, dtype):
    for shape, size in (None, 0), ([2], 2):
        padded = of([]).padded_batch(1, shape, value).get_single_element()
        assert (padded.dtype, padded.tolist()) == (dtype, [[value or 0] * size])


def test_an_absent_list_is_padded_as_an_empty_one(tmp_path):
    path = write(tmp_path / "a", [example(n=ints(1), b=blobs(b"a\0")), example()])
    stream = ingest.stream(path, {"n": ingest.Ragged("int32"), "b": ingest.Ragged("binary")})
    assert elements(stream.padded_batch(2)) == [{"n": [[1], [0]], "b": [[b"a\0"], [b""]]}]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"padded_shapes": {"tokens": [2]}}, "'tokens': its rows are as large as .4."),
        ({"padded_shapes": {"tokens": [9, 9]}}, "have 1 dimensions"),
        ({"padded_shapes": {"token": [9]}}, "names 'token'"),
        ({"padding_values": {"tokens": 0.5}}, "0.5 does not fit int64"),
        ({"padding_values": {"tokens": "x"}}, "'x' does not fit int64"),
    ],
)
def test_padding_that_would_change_a_value_is_refused(source, options, message):
    with pytest.raises(ingest.IngestError, match=message):
        list(source().padded_batch(5, **options))


@pytest.mark.parametrize("seed", range(40))
def test_windows_are_those_of_plain_slicing(seed):
    rng = random.Random(seed)
    count, size, shift, stride = rng.randint(0, 40), rng.randint(1, 6), rng.randint(1, 12), rng.randint(1, 3)
    drops, rows = rng.random() < 0.5, list(range(count))
    expected = [rows[start::stride][:size] for start in range(0, count, shift)]
    stream = of(*rows).window(size, shift, stride, drops)
    assert elements(stream) == [window for window in expected if len(window) == size or not drops]


def test_windows_do_not_share_memory_and_can_be_batched():
    windows = counted(5).window(3, 1, drop_remainder=True)
    first, second, _ = windows.numpy()
    first[:] = -1
    assert second.tolist() == [1, 2, 3]
    pairs = windows.map(lambda w: (w[:-1], w[-1])).batch(2)
    assert elements(pairs) == [([[0, 1], [1, 2]], [2, 3]), ([[2, 3]], [4])]
    with pytest.raises(ingest.UsageError, match="in place of batch"):
        counted(5).batch(2).window(2)


def test_group_by_window():
    rows = of(5, 2, 4, 1, 6, 3, 8, 7, 9)
    assert elements(rows.group_by_window(lambda n: n % 2, window_size=3)) == [[2, 4, 6], [5, 1, 3], [8], [7, 9]]
    reduced = rows.group_by_window(
        lambda n: "odd" if n % 2 else "even",
        lambda key, window: window.map(lambda n: (key, n)).batch(2, drop_remainder=True),
        window_size_func=len,
    )
    assert elements(reduced.map(lambda keys, n: n)) == [[5, 1], [2, 4], [6, 8], [7, 9]]
    with pytest.raises(ingest.UsageError, match="must return a batched stream"):
        list(rows.group_by_window(int, lambda key, window: window, 1))


def test_bucket_by_sequence_length():
    rows = of([1], [2] * 4, [3] * 3, [4] * 5, [5] * 2, [6] * 8)
    assert elements(rows.bucket_by_sequence_length(len, [3, 5], [2, 2, 3])) == [
        [[2, 2, 2, 2], [3, 3, 3, 0]],
        [[1, 0], [5, 5]],
        [[4] * 5 + [0] * 3, [6] * 8],
    ]
    to_boundary = rows.bucket_by_sequence_length(
        len, [4, 10], [3, 2, 1], None, -1, pad_to_bucket_boundary=True, drop_remainder=True
    )
    assert [batch.shape for batch in to_boundary.numpy()] == [(2, 9), (3, 3)]
    with pytest.raises(ingest.UsageError, match="length 8"):
        list(rows.bucket_by_sequence_length(len, [8], [2, 2], pad_to_bucket_boundary=True))
    with pytest.raises(ingest.UsageError, match="one entry more"):
        rows.bucket_by_sequence_length(len, [8], [2])


def test_padding_to_the_boundary_leaves_columns_of_one_shape_alone():
    rows = ingest.from_tensor_slices({"tokens": [[1], [1, 2]], "vector": np.ones((2, 3))})
    stream = rows.bucket_by_sequence_length(lambda row: len(row["tokens"]), [9], [2, 2], pad_to_bucket_boundary=True)
    batch = stream.get_single_element()
    assert (batch["tokens"].shape, batch["vector"].shape) == ((2, 8), (2, 3))


def test_scan_starts_each_pass_from_its_initial_state():
    def add(total, n):
        total += n
        return total, total

    sums = counted(600).scan(np.zeros(1, int), add)
    assert elements(sums) == elements(sums) == [[each] for each in itertools.accumulate(range(600))]
    assert elements(counted(5).batch(2).scan(0, lambda n, batch: (n + 1, batch * n))) == [[0, 0], [2, 3], [8]]


def test_take_while_ends_an_endless_stream():
    assert elements(counted(5).repeat().take_while(lambda n: n < 3)) == [0, 1, 2]
    assert counted(9).repeat().batch(2).take_while(lambda batch: batch[0] < 5).to_table().num_rows == 6
    with pytest.raises(ingest.UsageError, match="take_while would end the ranks"):
        counted(9).repeat().shard(0, 2).take_while(bool)


def test_reduce_apply_and_get_single_element():
    assert counted(5).reduce(0, lambda total, n: total + n) == 10
    assert counted(5).batch(2).reduce([], lambda sizes, batch: [*sizes, len(batch)]) == [2, 2, 1]
    assert counted(5).apply(lambda stream: stream.skip(4)).get_single_element() == 4
    for stream, found in (counted(0), "none"), (counted(2), "more"), (counted(1).repeat(), "more"):
        with pytest.raises(ingest.UsageError, match=found):
            stream.get_single_element()
    with pytest.raises(ingest.UsageError, match="endless"):
        counted(1).repeat().reduce(0, max)
