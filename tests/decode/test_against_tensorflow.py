"""The tolerances here are the ones that docs/reference/decoding.md states."""

import numpy as np
import PIL.Image
import pytest
from support.decoding import encoded, photo, png, table, tensors
from support.records import blobs, example, floats, ints, write

import ingest
from ingest import Image, Raw, Tensor

pytestmark = pytest.mark.tensorflow

NUMBERS = ["float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "bool"]
MODES = {"L": 1, "RGB": 3, "RGBA": 4}


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def flat(value):
    """The values of a row in order. TensorFlow gives none for an absent list, where ingest gives null."""
    return [] if value is None else [v for each in value for v in flat(each)] if isinstance(value, list) else [value]


def assert_same(tf, column, row, theirs):
    if isinstance(theirs, tf.SparseTensor):
        theirs = tf.RaggedTensor.from_sparse(theirs) if len(theirs.shape) == 2 else theirs.values
    theirs = theirs.to_list() if isinstance(theirs, tf.RaggedTensor) else np.asarray(theirs.numpy(), object).tolist()
    ours = column[row].as_py()
    assert flat(ours) == flat(theirs)
    if hasattr(column.type, "value_field"):
        assert len(ours or ()) == len(theirs)


def test_feature_specs(tf, tmp_path):
    io, rng = tf.io, np.random.default_rng(0)
    records = []
    for n in range(40):
        features = {
            "id": ints(n - 2**40),
            "grid": floats(*rng.normal(size=6)),
            "name": blobs(rng.bytes(n % 5)),
            "names": blobs(b"a\0", b"b"),
            "pair": ints(n, -n),
            "score": floats(rng.normal()),
            "tokens": ints(*rng.integers(-9, 9, 2 * (n % 4)).tolist()),
            "words": blobs(*[b"w"] * (n % 3)),
        }
        records.append(example({k: v for k, v in features.items() if k in ("id", "grid") or rng.random() < 0.7}))
    spec = {
        "id": io.FixedLenFeature([], tf.int64),
        "grid": io.FixedLenFeature(tf.TensorShape([2, 3]), tf.float32),
        "name": io.FixedLenFeature((), tf.string, default_value="none"),
        "names": io.FixedLenFeature([2], tf.string, tf.constant([b"x", b"y"])),
        "pair": io.FixedLenFeature([2], tf.int64, np.array([7, 8])),
        "score": io.FixedLenFeature([], tf.float32, tf.constant(0.1)),
        "words": io.VarLenFeature(tf.string),
    }
    by_twos = io.RaggedFeature(tf.int64, "tokens", [io.RaggedFeature.UniformRowLength(2)])
    path = write(tmp_path / "a", records)
    for more in [
        {"tokens": io.RaggedFeature(tf.int64), "twos": by_twos},
        {"tokens": io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True)},
    ]:
        ours = table(ingest.stream(path, spec | more))
        for row, record in enumerate(records):
            theirs = io.parse_single_example(record, spec | more)
            assert sorted(theirs) == sorted(ours.column_names)
            for name, value in theirs.items():
                assert_same(tf, ours[name], row, value)


def test_sequence_specs(tf, tmp_path):
    io = tf.io
    context = {"id": io.FixedLenFeature([], tf.int64)}
    sequence = {
        "points": io.FixedLenSequenceFeature([2], tf.float32),
        "maybe": io.FixedLenSequenceFeature([], tf.string, allow_missing=True),
        "sparse": io.VarLenFeature(tf.int64),
        "ragged": io.RaggedFeature(tf.int64),
    }
    steps = [ints(1), ints(), ints(2, 3)]
    records = [
        example(
            id=ints(0), lists={"points": [floats(1, 2)] * 3, "maybe": [blobs(b"a")], "sparse": steps, "ragged": steps}
        ),
        example(id=ints(1), lists={"points": []}),
    ]
    ours = table(ingest.stream(write(tmp_path / "a", records), (context, sequence)))
    for row, record in enumerate(records):
        for part in io.parse_single_sequence_example(record, context, sequence):
            for name, value in part.items():
                assert_same(tf, ours[name], row, value)
    with pytest.raises(tf.errors.InvalidArgumentError):
        io.parse_single_sequence_example(example(id=ints(2), lists={}), context, sequence)
    with pytest.raises(ingest.SchemaError, match="'points': the feature list is absent"):
        list(ingest.stream(write(tmp_path / "b", [example(id=ints(2), lists={})]), (context, sequence)))


@pytest.mark.parametrize("value", [None, ints(), ints(1, 2), floats(1)])
def test_the_same_records_are_refused(tf, tmp_path, value):
    spec = {"x": tf.io.FixedLenFeature([], tf.int64, None if value is None else 0)}
    record = example({} if value is None else {"x": value}, id=ints(0))
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.parse_example([record], spec)
    with pytest.raises(ingest.SchemaError):
        list(ingest.stream(write(tmp_path / "a", [record]), spec))


def test_specs_with_no_counterpart_are_refused(tf):
    by_lengths = tf.io.RaggedFeature(tf.int64, "v", [tf.io.RaggedFeature.RowLengths("n")])
    for spec in tf.io.SparseFeature("i", "v", tf.float32, 9), by_lengths, tf.TensorSpec([2]), tf.complex64:
        with pytest.raises(ingest.SchemaError, match="feature 'x'"):
            ingest.Schema({"x": spec})


def random_array(dtype, shape):
    rng = np.random.default_rng(0)
    if dtype == "bool" or "float" in dtype:
        return rng.normal(size=shape) > 0 if dtype == "bool" else rng.normal(size=shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


@pytest.mark.parametrize("dtype", NUMBERS)
@pytest.mark.parametrize("byte_order", ["little", "big"])
def test_raw(tf, read, dtype, byte_order):
    data = random_array(dtype, (4, 6)).tobytes()
    theirs = tf.reshape(tf.io.decode_raw(data, dtype, little_endian=byte_order == "little"), (-1, 3))
    (ours,) = tensors(read([data], Raw(tf.as_dtype(dtype), (-1, 3), byte_order=byte_order)))
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("dtype", [*NUMBERS, "uint32", "uint64", "string"])
@pytest.mark.parametrize("shape", [(), (1,), (5,), (0, 2), (2, 3, 4)])
def test_tensors(tf, read, dtype, shape):
    array = random_array("int16" if dtype == "string" else dtype, shape)
    tensor = tf.strings.as_string(array) + b"\xff\0" if dtype == "string" else tf.constant(array)
    values = [tf.io.serialize_tensor(tensor).numpy(), tf.make_tensor_proto(tensor.numpy()).SerializeToString()]
    if array.size:
        one = tf.reshape(tensor, [-1])[0].numpy()
        values.append(tf.make_tensor_proto(one, tensor.dtype, shape).SerializeToString())
    ours = read(values, Tensor(tensor.dtype, tensor.shape))
    for row, value in enumerate(values):
        assert_same(tf, ours, row, tf.io.parse_tensor(value, tensor.dtype))


def pngs():
    rng = np.random.default_rng(0)
    noise = PIL.Image.fromarray(rng.integers(0, 256, (30, 41, 4), np.uint8))
    yield from (encoded(noise, "PNG", mode) for mode in ("RGB", "RGBA", "L", "LA", "P", "1"))
    yield encoded(noise.convert("RGB"), "PNG", "P")
    yield encoded(noise.convert("RGB").quantize(4), "PNG", bits=2, transparency=1)
    yield encoded(noise, "PNG", "L", transparency=100)
    yield encoded(noise, "PNG", "RGB", transparency=noise.getpixel((0, 0))[:3])
    for depth, colour, row_bytes in (2, 0, 2), (4, 0, 4), (16, 0, 16), (16, 4, 32), (16, 2, 48), (16, 6, 64):
        yield png(8, 5, depth, colour, b"".join(b"\0" + rng.bytes(row_bytes) for _ in range(5)))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("number", range(16))
def test_png_is_exact(tf, read, mode, number):
    data = list(pngs())[number]
    (ours,) = tensors(read([data], Image(mode=mode)))
    difference = np.abs(ours - tf.io.decode_png(data, MODES[mode]).numpy())
    if mode == "RGBA" and number in (5, 10, 11):
        # TensorFlow gives grey of under 8 bits an alpha of 1, 3 or 15, though it is opaque.
        assert (ours[..., 3] == 255).all()
        difference = difference[..., :3]
    is_deep_colour_as_grey = mode == "L" and number >= 14
    assert difference.max() <= int(is_deep_colour_as_grey)


def test_resizing_is_tensorflows_rounded(tf, read):
    values = list(pngs())[:1] + [encoded(photo(height, 333 - height), "PNG") for height in (1, 50, 300)]
    for size in (224, 224), (7, 19):
        for data, ours in zip(values, tensors(read(values, Image(size))), strict=True):
            assert np.abs(ours - tf.image.resize(tf.io.decode_png(data, 3), size).numpy()).max() <= 0.53


JPEGS = [("RGB", {"subsampling": n}) for n in (0, 1, 2)] + [("RGB", {"progressive": True}), ("L", {}), ("CMYK", {})]


@pytest.mark.parametrize(("stored", "options", "mode"), [(*each, "RGB") for each in JPEGS] + [("RGB", {}, "L")])
def test_jpeg_is_within_tolerance(tf, read, stored, options, mode):
    data = encoded(photo(375, 500), "JPEG", stored, quality=90, **options)
    (ours,) = tensors(read([data], Image(mode=mode)))
    accurate = tf.io.decode_jpeg(data, MODES[mode], dct_method="INTEGER_ACCURATE").numpy()
    assert np.abs(ours - accurate).max() <= int(stored == "CMYK")
    usual = tf.io.decode_jpeg(data, MODES[mode])
    assert np.abs(ours - usual.numpy()).mean() <= 1.5
    for size, shrinks in ((224, 224), False), ((100, 100), True), ((32, 32), True):
        (ours,) = tensors(read([data], Image(size, mode)))
        assert np.abs(ours - tf.image.resize(usual, size, antialias=shrinks).numpy()).mean() <= (4 if shrinks else 1.5)


def test_hashed_and_lookup(tf, read, tmp_path):
    rng = np.random.default_rng(0)
    texts = [rng.bytes(size) for size in [*range(300), 1000, 4096, 70_001] for _ in range(3)]
    for buckets in 1, 1_000_003, 2**63 - 1:
        expected = tf.strings.to_hash_bucket_fast(texts, buckets).numpy().tolist()
        assert read(texts, ingest.Hashed(buckets)).to_pylist() == expected

    words = texts[30::7]
    initializer = tf.lookup.KeyValueTensorInitializer(words, tf.range(len(words), dtype=tf.int64))
    expected = tf.lookup.StaticVocabularyTable(initializer, 17).lookup(tf.constant(texts)).numpy().tolist()
    assert read(texts, ingest.Lookup(words, 17)).to_pylist() == expected

    numbers = [0, -1, 2**63 - 1, -(2**63), *rng.integers(-(10**12), 10**12, 50).tolist()]
    path = write(tmp_path / "numbers", [example(x=ints(*numbers))])
    expected = tf.strings.to_hash_bucket_fast(tf.strings.as_string(tf.constant(numbers, tf.int64)), 1000)
    found = table(ingest.stream(path, {"x": ingest.Ragged(ingest.Hashed(1000))}))
    assert found["x"].to_pylist() == [expected.numpy().tolist()]


@pytest.mark.parametrize("resample", ["nearest", "bilinear", "bicubic"])
@pytest.mark.parametrize("antialias", [False, True])
def test_filters(tf, read, resample, antialias):
    picture = np.random.default_rng(0).integers(0, 256, (61, 47, 3), np.uint8)
    for size in (20, 32), (100, 8):
        (found,) = tensors(read([encoded(picture, "PNG")], Image(size, resample=resample, antialias=antialias)))
        expected = tf.image.resize(picture, size, resample, antialias=antialias).numpy().clip(0, 255)
        assert np.abs(found - expected).max() < 1
