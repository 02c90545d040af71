import numpy as np
import PIL.Image
import pytest
from support.command import flat_image
from support.records import blobs, example, floats, ints, write

RED, BLUE = (200, 10, 10), (10, 10, 200)
HALVES = np.array([[RED] * 4] * 2 + [[BLUE] * 4] * 2, np.uint8)


@pytest.fixture
def sheet(cli, tmp_path):
    def draw(records, *flags):
        result = cli("show", write(tmp_path / "a", records), "-o", tmp_path / "sheet.png", *flags)
        assert result.text == ""
        return np.asarray(PIL.Image.open(tmp_path / "sheet.png"))

    return draw


def extent(pixels, colour):
    """Left, top, right and bottom of what has that colour."""
    rows, columns = np.nonzero((pixels == colour).all(axis=2))
    return np.array([columns.min(), rows.min(), columns.max(), rows.max()])


def test_images_come_in_order_with_their_labels(sheet):
    def records(label):
        return [example(x=blobs(flat_image(c)), label=ints(label), other=ints(1)) for c in (RED, BLUE, "#00ff00")]

    pixels = sheet(records(1), "-n", 2)
    assert extent(pixels, RED)[2] < extent(pixels, BLUE)[0]
    assert not (pixels == (0, 255, 0)).all(axis=2).any()
    changed_rows = np.nonzero(pixels != sheet(records(7), "-n", 2))[0]
    assert changed_rows.min() > extent(pixels, RED)[3]
    assert np.array_equal(sheet(records(1), "--label", "other"), sheet(records(7), "--label", "other"))


@pytest.mark.parametrize(
    ("features", "flags"),
    [
        ({"x": blobs(HALVES.tobytes())}, ["--shape", "4x4x3"]),
        ({"x": blobs((HALVES / 255).astype("<f4").tobytes())}, ["--shape", "4,4,3"]),
        ({"x": blobs(HALVES.astype("<i4").tobytes())}, ["--shape", "4x4x3", "--dtype", "int32"]),
        ({"x": blobs(HALVES.transpose(2, 0, 1).repeat(2, 2).tobytes())}, ["--shape", "3x4x8"]),
        ({"x": floats(*(HALVES / 255).ravel())}, ["--shape", "(4, 4, 3)"]),
        ({"x": ints(*HALVES.ravel().tolist())}, ["--shape", "4x4x3"]),
        ({"image_raw": blobs(HALVES.tobytes()), "height": ints(4), "width": ints(4)}, []),
        ({"label": ints(1), **{f"p{n}": ints(v) for n, v in enumerate(HALVES.ravel().tolist())}}, ["--shape", "4x4x3"]),
    ],
)
def test_raw_pixels(sheet, features, flags):
    pixels = sheet([example(features)], *flags)
    red, blue = extent(pixels, RED), extent(pixels, BLUE)
    assert (red[0], red[2], red[3] + 1) == (blue[0], blue[2], blue[1])


def test_boxes_lie_where_the_record_says(sheet):
    edges = {"xmin": 0.25, "ymin": 0.5, "xmax": 0.75, "ymax": 0.9}
    box = {f"image/object/bbox/{name}": floats(edge) for name, edge in edges.items()}
    pixels = sheet([example({"image/encoded": blobs(flat_image(RED, (40, 20))), **box})])
    left, top, right, bottom = extent(pixels, RED)
    drawn = (extent(pixels, (0xFF, 0xE1, 0x19)) - [left, top] * 2) / ([right - left, bottom - top] * 2)
    assert drawn == pytest.approx(list(edges.values()), abs=0.01)


def test_a_bad_image_costs_only_its_own_place(cli, tmp_path):
    good = flat_image(RED, (64, 64), "JPEG")
    path = write(tmp_path / "a", [example(x=blobs(good[:-30])), example(), example(x=blobs(good))])
    assert "Wrote 1 image " in cli("show", path, "-o", tmp_path / "sheet.jpg").err
    assert PIL.Image.open(tmp_path / "sheet.jpg").format == "JPEG"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "'x': its 48 bytes are no encoded image; for raw pixels, pass --shape"),
        (["--shape", "4x4"], "try --shape 4x4x3"),
        (["--shape", "big"], "as in 28x28"),
        (["--dtype", "object"], "a type of numbers"),
        (["--image", "y"], "no column 'y'"),
        (["--label", "y"], "no column 'y'"),
        (["-o", "sheet.txt"], "must name a picture"),
    ],
)
def test_what_cannot_be_shown_is_explained(cli, tmp_path, flags, message):
    path = write(tmp_path / "a", [example(x=blobs(HALVES.tobytes()))])
    assert message in cli("show", path, "-o", tmp_path / "sheet.png", *flags).error
    assert not (tmp_path / "sheet.png").exists()
