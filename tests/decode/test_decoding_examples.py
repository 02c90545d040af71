import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


def run(name, *arguments):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], text=True).splitlines()


@pytest.mark.frameworks
def test_raw_images(tmp_path, monkeypatch):
    pytest.importorskip("matplotlib")
    monkeypatch.setenv("MPLBACKEND", "Agg")
    lines = run("raw_images.py", tmp_path / "two.png")
    assert lines == [f"label {n} (int32): float32 (128, 128, 3), from 0.0 to 1.0" for n in (0, 1)]
    shown = np.asarray(PIL.Image.open(tmp_path / "two.png").convert("RGB"))
    assert all((np.ptp(half, axis=2) > 50).mean() > 0.3 for half in np.hsplit(shown, 2)), "each half has a picture"


def test_unknown_records():
    lines = run("unknown_records.py")
    assert [line.partition(",")[0].rstrip(")") for line in lines[:3]] == [
        "image/class/label: Fixed('int64'",
        "image/class/text: Fixed('string'",
        "image/encoded: Fixed('binary'",
    ]
    for line, width, colour in zip(lines[3:], (60, 80, 100), [(255, 0, 0), (0, 128, 0), (0, 0, 255)], strict=True):
        start, _, mean = line.partition(", mean colour ")
        assert start == f"image/encoded: uint8 (40, {width}, 3)"
        assert [float(level) for level in mean.strip("[]").split()] == pytest.approx(colour, abs=2)


def test_wide_csv():
    assert run("wide_csv.py") == [
        "{'ids': (64, 2), 'tags': (64, 3), 'values': (64, 795)}",
        "user-0 day-0 red round raw 0.0 0.0 0.5",
        "{'ids': (36, 2), 'tags': (36, 3), 'values': (36, 795)}",
        "user-64 day-1 red round raw 64.0 0.0 64.5",
    ]
