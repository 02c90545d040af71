"""Each method that tf.data also has gives its elements. docs/guides/from-tf-data.md lists the differences."""

import random
import subprocess
import sys

import numpy as np
import pytest
from support.elements import plain

import ingest

pytestmark = pytest.mark.tensorflow

NESTED = {"a": (np.arange(23), np.arange(46, dtype=np.float32).reshape(23, 2)), "b": [b"%d" % n for n in range(23)]}


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def seen(element):
    if isinstance(element, dict):
        return {key: seen(each) for key, each in element.items()}
    if isinstance(element, tuple):
        return tuple(map(seen, element))
    return plain(element), np.shape(element), None if isinstance(element, bytes) else element.dtype


def check_same(ours, theirs):
    assert list(map(seen, ours.as_numpy_iterator())) == list(map(seen, theirs.as_numpy_iterator()))


SAME_CODE = {
    "from_tensor_slices": lambda d: d,
    "batch": lambda d: d.batch(5),
    "batch, dropping": lambda d: d.batch(5, drop_remainder=True),
    "take and skip": lambda d: d.skip(3).take(9).batch(2).skip(1).take(99),
    "take all": lambda d: d.take(-1),
    "take none": lambda d: d.take(0),
    "repeat": lambda d: d.repeat(2).batch(10).repeat(2),
    "repeat for ever": lambda d: d.repeat().take(50),
    "repeat never": lambda d: d.repeat(0),
    "concatenate": lambda d: d.take(4).concatenate(d).batch(6),
    "map": lambda d: d.map(lambda e: (e["a"][0] * 2, {"x": e["a"][1] + 1})).map(lambda n, more: more["x"]).batch(4),
    "map after batch": lambda d: d.batch(4).map(lambda e: {"first": e["a"][0][0], "all": e["a"][1]}),
    "filter": lambda d: d.filter(lambda e: e["a"][0] % 3 > 0).take(11).batch(4),
    "filter after batch": lambda d: d.batch(4).filter(lambda e: e["a"][0][0] != 8),
    "prefetch": lambda d: d.prefetch(2).batch(3).prefetch(-1),
    "unbatch": lambda d: d.batch(5).unbatch().batch(3),
    "unbatch rows": lambda d: d.map(lambda e: (e["a"][1], {"twice": e["a"][1] * 2})).unbatch(),
    "unbatch what a map made": lambda d: d.batch(5).map(lambda e: e["a"][1][::2]).unbatch(),
    "scan": lambda d: d.scan(np.int64(0), lambda total, e: (total + e["a"][0], (total, e["b"]))),
    "take_while": lambda d: d.take_while(lambda e: e["a"][0] < 7).batch(2),
    "apply": lambda d: d.apply(lambda inner: inner.batch(9)),
    "group_by_window": lambda d: d.group_by_window(lambda e: 2 - e["a"][0] % 3, lambda key, w: w.batch(2), 5),
    "window_size_func": lambda d: d.group_by_window(
        key_func=lambda e: e["a"][0] % 4, reduce_func=lambda key, w: w.batch(9), window_size_func=lambda key: key + 1
    ),
}


@pytest.mark.parametrize("name", SAME_CODE)
def test_the_same_code_gives_the_same_elements(tf, name):
    chain = SAME_CODE[name]
    check_same(chain(ingest.from_tensor_slices(NESTED)), chain(tf.data.Dataset.from_tensor_slices(NESTED)))


def test_reduce_get_single_element_and_count(tf):
    ours, theirs = ingest.from_tensor_slices(NESTED), tf.data.Dataset.from_tensor_slices(NESTED)
    total = theirs.reduce(np.int64(0), lambda state, e: 3 * state + e["a"][0])
    assert ours.reduce(np.int64(0), lambda state, e: 3 * state + e["a"][0]) == total.numpy()
    single = tf.nest.map_structure(lambda each: each.numpy(), theirs.batch(99).get_single_element())
    assert seen(ours.batch(99).get_single_element()) == seen(single)
    assert ours.batch(4).count() == len(ours.batch(4)) == theirs.batch(4).cardinality()


@pytest.mark.parametrize("rank", range(3))
def test_a_strided_shard_that_keeps_its_remainder_is_theirs(tf, rank):
    ours = ingest.from_tensor_slices(NESTED).shard(rank, 3, strided=True, remainder="keep")
    check_same(ours, tf.data.Dataset.from_tensor_slices(NESTED).shard(3, rank))


@pytest.mark.parametrize("seed", range(12))
def test_window(tf, seed):
    rng = random.Random(seed)
    arguments = rng.randint(1, 6), rng.choice([None, 1, 2, 9]), rng.randint(1, 3), rng.random() < 0.5
    theirs = tf.data.Dataset.range(23).window(*arguments).flat_map(lambda window: window.batch(99))
    check_same(ingest.from_tensor_slices(np.arange(23)).window(*arguments), theirs)


def sequences():
    rng = np.random.default_rng(0)
    for n in rng.integers(12, size=60):
        words = np.array([b"w%d" % each for each in range(n % 3 + 1)], object)
        yield {"n": n, "ids": np.arange(n), "frames": np.ones((n, 2), np.float32), "words": words, "fixed": np.ones(3)}


PADDING = {"n": np.int64(0), "ids": np.int64(-1), "frames": np.float32(0.5), "words": b"-", "fixed": np.float64(0)}
SHAPES = {"n": [], "ids": [12], "frames": [None, 3], "words": [None], "fixed": [3]}


PADDED = {
    "from_generator": lambda d, length: d,
    "padded_batch": lambda d, length: d.padded_batch(7),
    "with settings": lambda d, length: d.padded_batch(7, SHAPES, PADDING, drop_remainder=True),
    "buckets": lambda d, length: d.bucket_by_sequence_length(length, [3, 8], [5, 4, 3]),
    "with settings, in buckets": lambda d, length: d.bucket_by_sequence_length(
        length, [3, 8], [5, 4, 3], SHAPES, PADDING, drop_remainder=True
    ),
    "to the boundary": lambda d, length: d.bucket_by_sequence_length(
        length, [5, 9, 12], [5, 4, 3, 1], pad_to_bucket_boundary=True
    ),
}


@pytest.mark.parametrize("name", PADDED)
def test_padding(tf, name):
    signature = {
        "n": tf.TensorSpec([], tf.int64),
        "ids": tf.TensorSpec([None], tf.int64),
        "frames": tf.TensorSpec([None, 2], tf.float32),
        "words": tf.TensorSpec([None], tf.string),
        "fixed": tf.TensorSpec([3], tf.float64),
    }
    theirs = PADDED[name](
        tf.data.Dataset.from_generator(sequences, output_signature=signature), lambda e: tf.cast(e["n"], tf.int32)
    )
    check_same(PADDED[name](ingest.from_generator(sequences), lambda e: e["n"]), theirs)


def test_the_counterparts_that_the_docs_give(tf):
    ours, theirs = ingest.from_tensor_slices(NESTED), tf.data.Dataset.from_tensor_slices(NESTED)
    check_same(ours.scan(0, lambda n, element: (n + 1, (n, element))), theirs.enumerate())
    check_same(ingest.from_tensor_slices(ours.to_table()), theirs.cache())
    check_same(ingest.from_tensor_slices(range(5)), tf.data.Dataset.range(5))
    check_same(ingest.from_generator(lambda: [NESTED["a"]]), tf.data.Dataset.from_tensors(NESTED["a"]))
    zipped = ingest.from_generator(
        lambda: zip(ours.as_numpy_iterator(), ours.skip(2).as_numpy_iterator(), strict=False)
    )
    check_same(zipped, tf.data.Dataset.zip(theirs, theirs.skip(2)))


def test_text_lines(tf, tmp_path):
    (path := tmp_path / "a.txt").write_bytes("one\r\n\ntwo é\nlast".encode())
    ours = ingest.stream(path, format="text").map(lambda row: row["line"].encode())
    check_same(ours, tf.data.TextLineDataset(str(path)))


@pytest.mark.parametrize("imports", ["ingest, tensorflow as tf", "tensorflow as tf, ingest"])
def test_ingest_works_before_and_after_tensorflow(tf, tmp_path, imports):
    program = f"""
import {imports}
(path,) = ingest.from_tensor_slices({{"n": [7]}}).to_tfrecord({str(tmp_path / "a.tfrecord")!r})
(record,) = tf.data.TFRecordDataset(path).as_numpy_iterator()
print(*tf.train.Example.FromString(record).features.feature["n"].int64_list.value)
print(ingest.stream(path).map(lambda row: tf.constant(row["n"]) + 1).get_single_element())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["7", "8"]


def test_flat_map(tf):
    def slices(make):
        return lambda e: make({"n": e["a"][1], "twice": e["a"][1] * 2}).take(e["a"][0] % 3)

    ours, theirs = ingest.from_tensor_slices, tf.data.Dataset.from_tensor_slices
    check_same(ours(NESTED).flat_map(slices(ours)).batch(4), theirs(NESTED).flat_map(slices(theirs)).batch(4))


@pytest.mark.parametrize(
    "parts",
    [
        lambda d: (d, d.skip(5).map(lambda e: e["a"]), d.repeat()),
        lambda d: (d.filter(lambda e: e["a"][0] % 3 > 0), d),
        lambda d: (d.batch(4), d.batch(6)),
    ],
)
def test_zip(tf, parts):
    first, *others = parts(ingest.from_tensor_slices(NESTED))
    check_same(first.zip(*others), tf.data.Dataset.zip(parts(tf.data.Dataset.from_tensor_slices(NESTED))))


@pytest.mark.parametrize("pattern", [[0, 1, 2], [0, 0, 1], [2, 1, 1, 1, 0]])
def test_a_mix_in_a_pattern(tf, pattern):
    def parts(d):
        return [d, d.filter(lambda e: e["a"][0] % 2 > 0), d.skip(9).repeat()]

    choices = tf.data.Dataset.from_tensor_slices(np.array(pattern)).repeat()
    theirs = tf.data.Dataset.choose_from_datasets(parts(tf.data.Dataset.from_tensor_slices(NESTED)), choices)
    check_same(ingest.mix(parts(ingest.from_tensor_slices(NESTED)), pattern=pattern), theirs)
