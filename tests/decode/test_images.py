import io
import pickle
import struct

import numpy as np
import PIL.Image
import PIL.ImageFile
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.decoding import bilinear, encoded, photo, png, table, tensors, write_values
from support.records import blobs, example, flipped, write

import ingest
from ingest import Image, Ragged, Steps

pytestmark = pytest.mark.filterwarnings("error")

PHOTO = photo(37, 50)
JPEG, PNG = encoded(PHOTO, "JPEG", quality=95), encoded(PHOTO, "PNG")


def by_pillow(data, mode="RGB"):
    return np.atleast_3d(PIL.Image.open(io.BytesIO(data)).convert("RGBA").convert(mode)).astype(int)


@pytest.mark.parametrize("mode", ["RGB", "L", "RGBA"])
@pytest.mark.parametrize(
    ("format", "stored", "options"),
    [
        *[("JPEG", mode, {}) for mode in ("RGB", "L", "CMYK")],
        ("JPEG", "RGB", {"progressive": True, "subsampling": 0}),
        ("JPEG", "RGB", {"keep_rgb": True}),
        *[("PNG", mode, {}) for mode in ("RGB", "RGBA", "L", "LA", "P", "1")],
        *[(format, "RGB", {}) for format in ("GIF", "BMP", "WEBP", "TIFF", "PPM")],
    ],
)
def test_each_encoding_in_each_mode(read, format, stored, options, mode):
    data = encoded(photo(37, 50, 4), format, stored, **options)
    (found,) = tensors(read([data], Image(mode=mode)))
    assert found.shape == (37, 50, len(mode))
    # JPEG's own grey is taken before colours are clipped, and libpng rounds grey down.
    tolerance = 3 if format == "JPEG" else int(mode == "L")
    assert np.abs(found - by_pillow(data, mode)).max() <= tolerance


def test_a_palette_with_alpha(read):
    image = PIL.Image.frombytes("P", (2, 1), b"\0\1")
    image.putpalette([1, 2, 3, 4, 5, 6])
    data = encoded(image, "PNG", transparency=b"\x10\x20")
    assert read([data], Image((1, 2), "RGBA")).to_pylist() == [[1, 2, 3, 16, 4, 5, 6, 32]]
    assert read([data], Image((1, 2))).to_pylist() == [[1, 2, 3, 4, 5, 6]]


def test_sixteen_bits_keep_their_high_byte(read):
    grey, colour = png(2, 1, 16, 0, b"\0\x12\xff\xab\x00"), png(1, 1, 16, 2, b"\0\x12\xff\x34\x00\x56\x80")
    assert [each.ravel().tolist() for each in tensors(read([grey, colour], Image()))] == [
        [0x12] * 3 + [0xAB] * 3,
        [0x12, 0x34, 0x56],
    ]


def test_resizing_is_bilinear_to_the_nearest_level(read):
    rng = np.random.default_rng(0)
    for mode, height, width in [("RGB", 7, 9), ("L", 1, 1), ("RGBA", 33, 2), ("L", 20, 41), ("RGB", 1, 30)]:
        sides = [(1, 1), (height, width), (height, 5), *rng.integers(1, 60, (5, 2))]
        pictures = [rng.integers(0, 256, (*each, len(mode)), np.uint8) for each in sides]
        pictures += [np.full((5, 3, len(mode)), level, np.uint8) for level in (0, 255)]
        data = [encoded(each[..., 0] if mode == "L" else each, "PNG") for each in pictures]
        column = read(data, Image((height, width), mode))
        assert column.type == pa.fixed_shape_tensor(pa.uint8(), (height, width, len(mode)))
        for found, picture in zip(tensors(column), pictures, strict=True):
            assert np.abs(found - bilinear(picture, height, width)).max() <= 0.53


@pytest.mark.parametrize("sides", [(63, 200), (64, 64), (65, 97), (129, 131), (257, 300), (601, 515)])
@pytest.mark.parametrize("stored", ["RGB", "CMYK"])
def test_large_jpegs_shrink_while_decoding_and_stay_in_place(read, sides, stored):
    data = encoded(photo(*sides), "JPEG", stored, quality=95)
    (found,) = tensors(read([data], Image((32, 32))))
    assert np.abs(found - bilinear(by_pillow(data), 32, 32)).mean() < 2


def test_tiny_sizes_from_a_jpeg(read):
    data = [encoded(np.full((side, side + 1, 3), 90, np.uint8), "JPEG") for side in (1, 2, 3, 8, 9, 16, 17, 33, 70)]
    assert read(data, Image((1, 1))).to_pylist() == [[90, 90, 90]] * len(data)


def test_own_shapes_survive_batching_pickle_and_parquet(tmp_path, block_bytes):
    block_bytes(500)
    pictures = [None if n == 3 else photo(3 + n, 20 - n, seed=n) for n in range(9)]
    path = write_values(tmp_path, [None if each is None else encoded(each, "PNG") for each in pictures])
    whole = table(ingest.stream(path, {"id": "int64", "x": Image(nullable=True)}).shuffle().batch(4))
    pq.write_table(pickle.loads(pickle.dumps(whole)), tmp_path / "out.parquet")
    back = pq.read_table(tmp_path / "out.parquet")
    assert back["x"].type.extension_name == "arrow.variable_shape_tensor"
    assert sorted(back["id"].to_pylist()) == list(range(9))
    for n, found in zip(back["id"].to_pylist(), tensors(back["x"]), strict=True):
        assert np.array_equal(found, pictures[n])


@pytest.mark.parametrize("size", [None, (37, 50)])
def test_inside_ragged_and_steps(read, tmp_path, size):
    rows = tensors(read([[PNG, PNG], [], None, [PNG]], Ragged(Image(size))))
    assert [row if row is None else len(row) for row in rows] == [2, 0, None, 1]
    assert all(np.array_equal(each, PHOTO) for row in rows for each in row or ())
    assert read([None, []], Ragged(Image(size))).to_pylist() == [None, []]

    lists = {"one": [blobs(PNG), blobs(PNG)], "many": [blobs(), blobs(PNG, PNG)]}
    path = write(tmp_path / "steps", [example(lists=lists)])
    found = table(ingest.stream(path, {"one": Steps(Image(size)), "many": Steps(Ragged(Image(size)))}))
    assert np.array_equal(tensors(found["one"]), [[PHOTO, PHOTO]])
    ((empty, pair),) = tensors(found["many"])
    assert empty == [] and np.array_equal(pair, [PHOTO, PHOTO])


def test_whole_records_as_images(tmp_path):
    found = table(ingest.stream(write(tmp_path / "a", [PNG]), {"image": Image()}, format="records"))
    assert np.array_equal(tensors(found["image"]), [PHOTO])


STRAY = JPEG.replace(b"\xff\xda", b"\1\2\xff\xda", 1)
BROKEN = {
    "cut JPEG": (JPEG[:-200], "cut short"),
    "JPEG cut in its header": (JPEG[:100], "cut short"),
    "cut JPEG with an end marker": (JPEG[:-200] + b"\xff\xd9", "cut short"),
    "cut JPEG with stray bytes": (STRAY[:-200], "cut short"),
    "cut PNG": (PNG[:-200], "cut short"),
    "flipped PNG": (flipped(PNG, len(PNG) - 30), "damaged"),
    "text": (b"cat.jpg", "not a JPEG"),
    "empty": (b"", "it is empty"),
    "absent": (None, "nullable=True"),
    "two": ([PNG, PNG], "Ragged(Image(...))"),
    "floats": (encoded(np.ones((2, 2), np.float32), "TIFF"), "32-bit"),
}


@pytest.mark.parametrize("size", [None, (8, 8)])
@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_image_is_located_and_can_be_skipped(refusal, monkeypatch, case, size):
    monkeypatch.setattr(PIL.ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    bad, words = BROKEN[case]
    assert words in refusal(JPEG, bad, Image(size))


def test_a_broken_item_is_named(refusal):
    assert refusal([PNG], [PNG, PNG[:50]], Ragged(Image())).startswith("item 1: ")


def test_harmless_oddities_are_read(read):
    odd = [STRAY, JPEG + b"trailer", JPEG[:-2] + b"\0" * 40 + JPEG[-2:], JPEG.replace(b"JFIF\0\1", b"JFIF\0\2", 1)]
    clean, *others = read([JPEG, *odd], Image()).to_pylist()
    assert others == [clean] * len(odd)


def test_mangled_images_are_read_or_skipped(tmp_path):
    rng = np.random.default_rng(1)
    files = [encoded(photo(9, 9), format) for format in ("JPEG", "PNG", "GIF", "BMP", "WEBP", "PPM")]
    values = [flipped(data, int(rng.integers(len(data))), int(rng.integers(8))) for data in files for _ in range(100)]
    limits = ingest.Limits(image_pixels=10_000)
    stream = ingest.stream(write_values(tmp_path, values), {"x": Image((4, 4))}, on_error="skip", limits=limits)
    assert 0 < len(table(stream)) == len(values) - len(stream.stats.skipped) < len(values)


def test_the_pixel_limit_is_checked_on_the_header(refusal):
    frame = JPEG.index(b"\xff\xc0") + 5
    for bomb in png(60_000, 60_000), JPEG[:frame] + struct.pack(">HH", 60_000, 60_000) + JPEG[frame + 4 :]:
        assert "60000 x 60000 pixels, past the limit of 200,000,000" in refusal(JPEG, bomb, Image())
    limits = ingest.Limits(image_pixels=37 * 50)
    assert "Limits.image_pixels" in refusal(PNG, encoded(photo(37, 51), "PNG"), Image((4, 4)), limits=limits)


def test_pillows_own_limit_neither_applies_nor_changes(read, monkeypatch):
    monkeypatch.setattr(PIL.Image, "MAX_IMAGE_PIXELS", 10)
    assert np.array_equal(tensors(read([PNG], Image())), [PHOTO])
    assert PIL.Image.MAX_IMAGE_PIXELS == 10


@pytest.mark.parametrize("arguments", [(224,), ((224, 224, 3),), ((0, 5),), ("ab",), (None, "BGR"), ((10**6, 10**6),)])
def test_bad_arguments(arguments):
    with pytest.raises(ingest.SchemaError):
        Image(*arguments)
