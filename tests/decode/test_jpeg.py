"""The kernel's JPEG decoder gives exactly what libjpeg-turbo gives, and leaves to it whatever is irregular."""

import io

import numpy as np
import PIL.Image
import PIL.ImageFile
import pytest
import simplejpeg
from support.decoding import encoded, photo, table, tensors, write_values
from support.records import flipped

import ingest
from ingest import Image, RandomCrop

SPACES = {"RGB": "RGB", "L": "GRAY", "RGBA": "RGBA"}


def assorted(count, longest, **more):
    """The same pictures for the same `count` and `longest`: smooth and noisy, in all the ways that encoders differ."""
    rng, files = np.random.default_rng(count), []
    for n in range(count):
        sides = rng.integers(1, longest if n % 4 else 10, 2)
        picture = photo(*sides, seed=n) if n % 2 else rng.integers(0, 256, (*sides, 3), np.uint8)
        options = {
            "quality": int(rng.choice([3, 50, 90, 100])),
            "subsampling": n % 3,
            "optimize": bool(rng.integers(2)),
            "restart_marker_blocks": int(rng.choice([0, 0, 1, 5])),
        }
        files.append(encoded(picture, "JPEG", "RGB" if n % 7 else "L", **options | more))
    return files


@pytest.fixture(autouse=True)
def room_for_noise(monkeypatch):
    """Pillow's guess at the size of an optimised file is too small for noise."""
    monkeypatch.setattr(PIL.ImageFile, "MAXBLOCK", 1 << 20)


@pytest.fixture
def kernel_only(monkeypatch):
    """Call it so that a file which the kernel declines fails the test."""
    return lambda: monkeypatch.setattr(simplejpeg, "decode_jpeg", None)


@pytest.mark.parametrize("mode", SPACES)
def test_whole_pictures_equal_libjpeg_turbos(read, kernel_only, mode):
    files = assorted(84, 70)
    expected = [simplejpeg.decode_jpeg(each, SPACES[mode]) for each in files]
    kernel_only()
    for found, wanted in zip(tensors(read(files, Image(mode=mode))), expected, strict=True):
        assert np.array_equal(found, wanted)


@pytest.mark.parametrize(
    "feature",
    [
        Image((8, 8)),
        Image((8, 8), "L", crop=RandomCrop()),
        Image((9, 11), crop=RandomCrop(), flip=True),
        Image((40, 40), "RGBA", crop=RandomCrop((0.001, 0.3)), resample="nearest"),
    ],
    ids=repr,
)
def test_parts_at_each_scale_equal_libjpeg_turbos(read, kernel_only, feature):
    # A progressive file has the same coefficients as a sequential one, and libjpeg-turbo decodes it.
    expected = read(assorted(63, 200, progressive=True), feature)
    kernel_only()
    assert read(assorted(63, 200), feature) == expected


def test_extended_frames_and_metadata_are_regular(read, kernel_only):
    plain = encoded(photo(20, 30), "JPEG")
    described = encoded(photo(20, 30), "JPEG", comment=plain, exif=plain, icc_profile=bytes(100_000))
    files = [plain.replace(b"\xff\xc0", b"\xff\xc1", 1), described]
    kernel_only()
    assert read([*files, plain + plain], Image()).to_pylist() == read([plain], Image()).to_pylist() * 3


def without_huffman_tables(data):
    """As the frames of a Motion JPEG video are."""
    return data[: data.index(b"\xff\xc4")] + data[data.index(b"\xff\xda") :]


def test_rarer_kinds_are_read_too(read):
    picture = photo(33, 47)
    files = [
        *(simplejpeg.encode_jpeg(picture, colorsubsampling=each) for each in ("440", "411")),
        encoded(picture, "JPEG", qtables=[[300] * 64]),
        encoded(picture, "JPEG", keep_rgb=True),
        without_huffman_tables(encoded(picture, "JPEG")),
        encoded(picture, "JPEG").replace(b"\xff\xd9", b"\xff\xff\xd9"),
    ]
    for found, data in zip(tensors(read(files, Image())), files, strict=True):
        assert np.array_equal(found, PIL.Image.open(io.BytesIO(data)))


def test_a_header_that_libjpeg_turbo_warns_of_is_decoded_at_full_scale(read):
    data = encoded(photo(64, 64), "JPEG", icc_profile=b"profile")
    odd = [data.replace(b"JFIF\0\1", b"JFIF\0\2"), data.replace(b"PROFILE\0\1\1", b"PROFILE\0\1\2")]
    shrunk, full, *others = read([data, encoded(simplejpeg.decode_jpeg(data), "PNG"), *odd], Image((8, 8))).to_pylist()
    assert others == [full, full] and shrunk != full


def test_a_damaged_scan_gets_libjpeg_turbos_verdict(tmp_path):
    rng, files = np.random.default_rng(0), []
    for restarts in 0, 2:
        data = encoded(photo(40, 40), "JPEG", quality=95, restart_marker_blocks=restarts)
        places = rng.integers(data.index(b"\xff\xda") + 14, len(data), 150).tolist()
        files += [flipped(data, place, place % 8) for place in places]
    stream = ingest.stream(write_values(tmp_path, files), {"id": "int64", "x": Image()}, on_error="skip")
    rows = table(stream)
    found = dict(zip(rows["id"].to_pylist(), tensors(rows["x"]), strict=True))
    assert 50 < len(found) < len(files) - 5
    for number, data in enumerate(files):
        try:
            assert np.array_equal(found.get(number), simplejpeg.decode_jpeg(data))
        except ValueError as error:
            assert number not in found or "extraneous bytes" in str(error)


def test_a_cut_file_is_refused_wherever_the_crop_lies(tmp_path):
    data = encoded(photo(200, 200), "JPEG")
    path = write_values(tmp_path, [data[:-50]] * 20)
    stream = ingest.stream(path, {"x": Image((8, 8), crop=RandomCrop((0.01, 0.02)))}, on_error="skip")
    assert len(table(stream)) == 0
    assert [each.reason for each in stream.stats.skipped] == ["the JPEG image is cut short"] * 20
