"""Crops, flips, filters, layouts and types. The tolerances here are the ones that docs/reference/decoding.md states."""

import io
import math
import random
from dataclasses import replace

import numpy as np
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.decoding import coordinates, draws_of, encoded, photo, png, stacked, table, tensors, write_values
from support.records import blobs, example, ints, write
from support.streams import check_resumes_at_every_step

import ingest
from ingest import CenterCrop, Image, Ragged, RandomCrop

pytestmark = pytest.mark.filterwarnings("error")

KINDS = {
    "PNG": ("PNG", "RGB", {}),
    "4:2:0": ("JPEG", "RGB", {}),
    "4:2:2": ("JPEG", "RGB", {"subsampling": 1}),
    "4:4:4": ("JPEG", "RGB", {"subsampling": 0}),
    "grey": ("JPEG", "L", {}),
    "CMYK": ("JPEG", "CMYK", {}),
    "progressive": ("JPEG", "RGB", {"progressive": True}),
}
RECIPE = Image((12, 12), crop=RandomCrop(), flip=True, resample="nearest")


def by_pillow(picture, size, resample):
    """What torchvision calls for a Pillow image."""
    return np.asarray(PIL.Image.fromarray(picture).resize(size[::-1], PIL.Image.Resampling[resample.upper()]))


def by_torch(picture, size, resample):
    """What torchvision calls for a tensor."""
    import torch

    levels = torch.tensor(picture, dtype=torch.float32).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(levels, size, mode=resample, antialias=True)
    return resized[0].permute(1, 2, 0).clamp(0, 255).numpy()


def draws(folder, sides, count, crop, flip=True):
    feature = Image(sides, crop=crop, flip=flip, resample="nearest")
    return draws_of(stacked(ingest.stream(write_values(folder, [coordinates(*sides)] * count), {"x": feature})))


@pytest.mark.parametrize("oracle", [by_pillow, pytest.param(by_torch, marks=pytest.mark.frameworks)])
@pytest.mark.parametrize("kind", KINDS)
def test_crops_agree_with_an_antialiased_resize_of_the_same_box(tmp_path, kind, oracle):
    format, mode, options = KINDS[kind]
    data = encoded(photo(187, 251), format, mode, quality=90, **options)
    whole = np.asarray(PIL.Image.open(io.BytesIO(data)).convert("RGB"))
    boxes = draws(tmp_path, (187, 251), 8, RandomCrop())
    path = write_values(tmp_path, [data] * len(boxes))
    for size, resample in [
        ((112, 97), "bilinear"),
        ((37, 45), "bilinear"),
        ((16, 16), "bilinear"),
        ((99, 99), "bicubic"),
    ]:
        found = stacked(ingest.stream(path, {"x": Image(size, crop=RandomCrop(), flip=True, resample=resample)}))
        for pixels, (top, left, height, width, is_flipped) in zip(found, boxes, strict=True):
            expected = oracle(whole[top : top + height, left : left + width], size, resample)
            errors = np.abs((pixels[:, ::-1] if is_flipped else pixels).astype(float) - expected)
            if format == "JPEG" and height >= 2 * size[0] and width >= 2 * size[1]:
                assert errors.mean() < 3
            else:
                assert errors.max() <= (0.6 if oracle is by_torch else 1 + (resample == "bicubic")) + (kind == "CMYK")


@pytest.mark.parametrize("mode", ["L", "RGB", "RGBA"])
def test_filters_at_any_ratio_of_sizes(read, mode):
    rng = np.random.default_rng(0)
    # The levels are mild, because Pillow clips a cubic's overshoot between its two passes.
    pictures = [
        rng.integers(60, 190, (*sides, 4), np.uint8) for sides in [(1, 1), (2, 300), *rng.integers(1, 90, (8, 2))]
    ]
    files = [encoded(each[..., 0] if mode == "L" else each, "PNG") for each in pictures]
    for size, resample in [((1, 1), "bilinear"), ((7, 34), "bilinear"), ((33, 5), "bicubic")]:
        found = tensors(read(files, Image(size, mode, resample=resample, antialias=True)))
        for pixels, picture in zip(found, pictures, strict=True):
            expected = np.dstack([by_pillow(picture[..., c], size, resample) for c in range(len(mode))])
            assert np.abs(pixels - expected).max() <= 1


def reference_box(height, width, scale, ratio, rng):
    """The distribution that torchvision documents for RandomResizedCrop."""
    for _ in range(10):
        area, shape = height * width * rng.uniform(*scale), math.exp(rng.uniform(*map(math.log, ratio)))
        down, across = round(math.sqrt(area / shape)), round(math.sqrt(area * shape))
        if 0 < down <= height and 0 < across <= width:
            return rng.randint(0, height - down), rng.randint(0, width - across), down, across
    down, across = min(height, round(width / ratio[0])), min(width, round(height * ratio[1]))
    return (height - down) // 2, (width - across) // 2, down, across


@pytest.mark.parametrize(("sides", "crop"), [((30, 40), RandomCrop()), ((12, 60), RandomCrop((0.3, 0.9), (0.5, 2)))])
def test_boxes_follow_torchvisions_distribution(tmp_path, sides, crop):
    found, rng = draws(tmp_path, sides, 1500, crop), random.Random(0)
    expected = np.array([reference_box(*sides, crop.scale, crop.ratio, rng) for _ in range(15_000)])
    for ours, theirs in zip(*([*each.T[:4], each[:, 2] / each[:, 3]] for each in (found, expected)), strict=True):
        # Kolmogorov and Smirnov's distance, against its bound for one chance in a thousand.
        assert max(abs((ours <= level).mean() - (theirs <= level).mean()) for level in np.unique(theirs)) < 0.053
    assert 0.45 < found[:, 4].mean() < 0.55
    assert abs(np.corrcoef(found[:, 4], found[:, 2])[0, 1]) < 0.1


def test_draws_never_change(tmp_path):
    assert draws(tmp_path, (100, 200), 3, RandomCrop()).tolist() == [
        [1, 99, 85, 98, 1],
        [12, 0, 85, 95, 0],
        [15, 28, 78, 86, 1],
    ]


def test_center_crop(tmp_path):
    assert draws(tmp_path, (64, 101), 2, CenterCrop(), False).tolist() == [[4, 22, 56, 56, 0]] * 2
    assert draws(tmp_path, (9, 4), 1, CenterCrop(1), False).tolist() == [[2, 0, 4, 4, 0]]
    assert draws(tmp_path, (5, 5), 1, CenterCrop(0.01), False).tolist() == [[2, 2, 1, 1, 0]]


@pytest.fixture(params=["TFRecord", "Parquet"])
def pairs(request, tmp_path, block_bytes):
    """Call it for a stream of 24 rows that all have the same picture and mask. The mask's classes are its quarters."""
    block_bytes(4000)
    mask = np.array([[0, 1], [2, 3]], np.uint8).repeat(32, 0).repeat(48, 1)
    image, mask = encoded(mask * 80, "JPEG", "RGB", quality=95), encoded(mask, "PNG")
    row = {"image": image, "mask": mask, "x": coordinates(12, 12)}
    if request.param == "Parquet":
        pq.write_table(
            pa.Table.from_pylist([{"id": n, **row} for n in range(24)]), tmp_path / "pairs", row_group_size=5
        )
    else:
        write(tmp_path / "pairs", [example({k: blobs(v) for k, v in row.items()}, id=ints(n)) for n in range(24)])
    return lambda schema, **options: ingest.stream(tmp_path / "pairs", {"id": "int64", **schema}, **options)


def test_an_image_and_its_mask_get_the_same_crop_and_flip(pairs):
    image = Image((24, 24), crop=RandomCrop(), flip=True)
    (batch,) = pairs({"image": image, "mask": replace(image, mode="P")}).shuffle(seed=3).batch(24).numpy()
    assert len({each.tobytes() for each in batch["mask"]}) > 18
    assert (np.rint(batch["image"][..., :1] / 80) == batch["mask"]).mean(axis=(1, 2, 3)).min() > 0.9


@pytest.mark.filterwarnings("ignore:This stream is built anew")
def test_draws_depend_on_seed_epoch_and_position_alone(pairs, engine):
    def build(seed=1, **options):
        return pairs({"x": RECIPE}, **options).shuffle(seed=seed)

    stream = build().batch(24).numpy()
    first, second = (batch["x"] for _ in range(2) for batch in stream)
    assert len({each.tobytes() for each in first}) > 20
    assert (first != second).any(axis=(1, 2, 3)).sum() > 20
    assert (first != stacked(build(seed=2))).any(axis=(1, 2, 3)).sum() > 20
    assert np.array_equal(stacked(build(engine=engine, workers=2).select("x")), first)
    assert np.array_equal([row["x"] for row in build().map(lambda row: row).as_numpy_iterator()], first)
    (whole,) = build().batch(24).numpy()
    shares = [row for rank in range(3) for row in build().shard(rank, 3).as_numpy_iterator()]
    assert {row["id"]: row["x"].tolist() for row in shares} == dict(zip(whole["id"], first.tolist(), strict=True))
    repeated = stacked(pairs({"x": RECIPE}).repeat(2))
    assert (repeated[:24] != repeated[24:]).any(axis=(1, 2, 3)).sum() > 20


def test_draws_survive_a_resume(pairs):
    check_resumes_at_every_step(lambda: pairs({"x": RECIPE}).shuffle(seed=1).batch(7))


def test_a_skipped_row_leaves_the_draws_of_the_others(tmp_path):
    good = coordinates(12, 12)
    whole = stacked(ingest.stream(write_values(tmp_path, [good] * 6), {"x": RECIPE}))
    path = write_values(tmp_path, [good, None, good, b"text", good, good])
    assert np.array_equal(stacked(ingest.stream(path, {"x": RECIPE}, on_error="skip")), whole[[0, 2, 4, 5]])


def test_the_frames_of_a_clip_share_their_rows_draw(read):
    singles = tensors(read([coordinates(12, 12)] * 4, RECIPE))
    clips = tensors(read([[coordinates(12, 12)] * count for count in (2, 0, 3, 1)], Ragged(RECIPE)))
    for clip, single, count in zip(clips, singles, (2, 0, 3, 1), strict=True):
        assert len(clip) == count and all(np.array_equal(frame, single) for frame in clip)


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
@pytest.mark.parametrize("size", [None, (21, 30), (9, 14)])
def test_flip_layout_and_type_only_rearrange_and_scale(read, format, size):
    files, mean, std = [encoded(photo(21, 30), format)] * 8, np.array([0.485, 0.456, 0.406]), [0.229, 0.224, 0.225]
    (plain,) = tensors(read(files[:1], Image(size)))
    flips = [np.array_equal(each, plain[:, ::-1]) for each in tensors(read(files, Image(size, flip=True)))]
    assert 0 < sum(flips) < 8
    for dtype, options, expected in [
        ("uint8", {}, plain),
        ("uint16", {}, plain * 257),
        ("float64", {}, plain / 255),
        ("float32", {"mean": mean, "std": std}, (plain / 255 - mean) / std),
        ("float16", {"mean": 0.5, "std": 0.25}, (plain / 255 - 0.5) / 0.25),
    ]:
        for layout, axes in ("HWC", (0, 1, 2)), ("CHW", (2, 0, 1)):
            found = tensors(read(files, Image(size, flip=True, layout=layout, dtype=dtype, **options)))
            wanted = [(expected[:, ::-1] if each else expected).transpose(axes).astype(dtype) for each in flips]
            assert np.array_equal(found, wanted)


def test_a_resized_mask_holds_only_its_own_classes(read):
    mask = np.array([[0, 10], [20, 0]], np.uint8)
    for feature in Image((4, 4), "L", resample="nearest"), Image((4, 4), "P"), Image((4, 4), "P", antialias=True):
        (found,) = tensors(read([encoded(mask, "PNG")], feature))
        assert np.array_equal(found[..., 0], mask.repeat(2, 0).repeat(2, 1))


@pytest.mark.parametrize("format", ["PNG", "BMP", "TIFF"])
def test_a_palette_gives_its_indices(read, format):
    mask = PIL.Image.frombytes("P", (3, 2), bytes([0, 1, 2, 2, 1, 0]))
    mask.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0])
    for dtype in "uint8", "uint16":
        (found,) = tensors(read([encoded(mask, format)], Image(mode="P", dtype=dtype)))
        assert found.tolist() == [[[0], [1], [2]], [[2], [1], [0]]]


@pytest.mark.parametrize("depth", [1, 2, 4])
def test_a_grey_mask_of_few_bits_gives_its_stored_numbers(read, depth):
    highest = 2**depth - 1
    data = png(3, 1, depth, 0, b"\0" + ((1 << depth | highest) << 16 - 3 * depth).to_bytes(2)[: -(-3 * depth // 8)])
    assert tensors(read([data], Image(mode="P")))[0].ravel().tolist() == [0, 1, highest]


def test_a_pgm_mask_gives_its_stored_numbers(read):
    files = [b"P5 3 1 20\n\0\1\x14", b"P2 3 1 20\n0 1 20\n", b"P5 3 1 999\n\0\0\0\1\0\x14"]
    assert read(files, Image((1, 3), "P")).to_pylist() == [[0, 1, 20]] * 3


def test_what_has_no_indices_is_refused(refusal):
    good, feature = encoded(np.zeros((2, 2), np.uint8), "PNG"), Image(mode="P")
    assert 'resample="nearest"' in refusal(good, encoded(photo(4, 4), "JPEG"), feature).replace("'", '"')
    assert "uint16" in refusal(good, encoded(np.full((2, 2), 300, np.uint16), "PNG"), feature)


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_a_depth_map_keeps_all_its_levels(read, format):
    depth = np.array([[1, 255], [1000, 65535]], np.uint16)
    data = encoded(depth, format)
    assert np.array_equal(tensors(read([data], Image(mode="L", dtype="uint16")))[0][..., 0], depth)
    assert np.array_equal(tensors(read([data], Image(mode="L", dtype="float64")))[0][..., 0], depth / 65535)
    assert read([data], Image((1, 1), "L", dtype="uint16")).to_pylist() == [[round(depth.mean())]]


@pytest.mark.parametrize(("colour", "expected"), [(2, [0, 1, 2, None]), (4, [0, 0, 0, 1]), (6, [0, 1, 2, 3])])
def test_colours_of_16_bits_keep_both_bytes(read, colour, expected):
    levels = [0x1234, 0xFF01, 0x00FE, 0x8000][: max(filter(None, expected)) + 1]
    data = png(1, 1, 16, colour, b"\0" + np.array(levels, ">u2").tobytes())
    (found,) = tensors(read([data], Image(mode="RGBA", dtype="uint16")))
    assert found.ravel().tolist() == [65535 if index is None else levels[index] for index in expected]


def test_absent_images_are_null_under_a_recipe(read):
    feature = Image((4, 4), crop=RandomCrop(), layout="CHW", dtype="float32", nullable=True)
    found = read([None, encoded(np.full((9, 9, 3), 255, np.uint8), "JPEG"), None], feature).to_pylist()
    assert found == [None, [1.0] * 48, None]


def test_a_padded_batch_of_empty_lists_keeps_its_inner_dimensions(tmp_path):
    path = write_values(tmp_path, [[np.ones(4, np.float32).tobytes()] * count for count in (1, 3, 0, 0)])
    batches = ingest.stream(path, {"x": Ragged(ingest.Raw("float32", (4,)))}).padded_batch(2).numpy()
    assert [batch["x"].shape for batch in batches] == [(2, 3, 4), (2, 0, 4)]
    path = write_values(tmp_path, [[], []])
    (batch,) = ingest.stream(path, {"x": Ragged(Image((5, 6)))}).padded_batch(2).numpy()
    assert batch["x"].shape == (2, 0, 5, 6, 3)


def test_conversion_draws_the_same_with_any_workers(tmp_path, block_bytes):
    block_bytes(500)
    path = write_values(tmp_path, [coordinates(12, 12)] * 20)
    for workers in 1, 3:
        ingest.convert(path, tmp_path / f"out-{workers}", {"id": "int64", "x": RECIPE}, engine="local", workers=workers)
    first, second = (table(ingest.stream(tmp_path / f"out-{workers}"))["x"].to_pylist() for workers in (1, 3))
    assert first == second and len(set(map(tuple, first))) > 15


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Image(crop=RandomCrop()), "size="),
        (lambda: Image((8, 8), crop=RandomCrop), "RandomCrop()"),
        (lambda: Image((8, 8), crop="random"), "RandomCrop()"),
        (lambda: Image(flip=0.5), "true or false"),
        (lambda: Image(resample="lanczos"), "bicubic"),
        (lambda: Image(layout="NCHW"), "CHW"),
        (lambda: Image(dtype="int64"), "uint16"),
        (lambda: Image(mean=0.5), "float32"),
        (lambda: Image(dtype="float32", mean=(0.5, 0.5)), "3 channels"),
        (lambda: Image(dtype="float32", mean=(123.7, 116.3, 103.5)), "divide"),
        (lambda: Image(dtype="float32", std=0), "above 0"),
        (lambda: Image(mode="P", dtype="float32"), "whole numbers"),
        (lambda: RandomCrop(224), "scale"),
        (lambda: RandomCrop((224, 224)), "share of the picture's area"),
        (lambda: RandomCrop(ratio=(2, 1)), "ratio"),
        (lambda: CenterCrop(224), "224 / 256"),
    ],
)
def test_likely_mistakes_are_named(make, words):
    with pytest.raises(ingest.SchemaError) as raised:
        make()
    assert words in str(raised.value)
