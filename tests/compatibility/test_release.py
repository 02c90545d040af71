"""The two promises: the release's programs give the same batches, and its states resume at the same place.

`make build/release` installs the released commit. `chains.py` then runs once on it, and once on the working tree.
"""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import PIL.Image
import pytest
from support.records import blobs, example, flipped, floats, framed, ints, write

ROOT = Path(__file__).parents[2]
RELEASE = (ROOT / "build" / "release").resolve()

pytestmark = pytest.mark.slow


def records(ids, padding=0):
    return [
        example(
            id=ints(n),
            tokens=ints(*range(n % 7)),
            pad=blobs(bytes(padding)),
            **({"score": floats(n / 4)} if n % 5 else {}),
        )
        for n in ids
    ]


def picture(number):
    pixels = np.random.default_rng(number).integers(0, 256, (5, 7, 3), np.uint8)
    image = PIL.Image.fromarray(pixels).resize((33 + 20 * number, 25 + 15 * number))
    image = image.convert({4: "CMYK", 8: "L"}.get(number, "RGB"))
    options = {"subsampling": number // 3 % 3, "progressive": number == 5}
    image.save(encoded := io.BytesIO(), "JPEG" if number % 3 else "PNG", **options)
    return example(id=ints(number), image=blobs(encoded.getvalue()))


def write_data(folder):
    for number in range(3):
        large = records(range(2000 * number, 2000 * number + 2000), 1100)
        write(folder / "large" / str(number), large)
        write(folder / "gzip" / str(number), large, "gzip")
    write(folder / "small", records(range(100)))
    write(folder / "pictures", [picture(number) for number in range(18)])
    (folder / "damaged").write_bytes(flipped(flipped(framed(records(range(200))), 500), 7000))
    lines = (f"{n};{n / 8};note {n} {'x' * 80}\n" for n in range(25_000))
    (folder / "table.csv").write_text("id;value;note\n" + "".join(lines))


def run_chains(package_folder, data, output, *release_results):
    path = os.pathsep.join([str(package_folder), os.environ.get("PYTHONPATH", "")])
    command = [sys.executable, Path(__file__).with_name("chains.py"), data, output, *release_results]
    subprocess.run(command, env={**os.environ, "PYTHONPATH": path}, cwd=data, check=True)
    results = json.loads(output.read_text())
    assert Path(results.pop("package")).parents[1] == package_folder
    return results


def test_the_working_tree_agrees_with_the_release(tmp_path):
    assert RELEASE.is_dir(), "run `make build/release` first"
    write_data(data := tmp_path / "data")
    released = run_chains(RELEASE, data, tmp_path / "released")
    current = run_chains(ROOT, data, tmp_path / "current", tmp_path / "released")
    assert current.keys() == released.keys()
    for chain, expected in released.items():
        assert len(expected["epochs"][1]) >= 3, chain
        for part in "epochs", "resumed", "resumed on other ranks":
            assert current[chain][part] == expected[part], f"{chain}: {part}"
        for state, old in zip(current[chain]["states"], expected["states"], strict=True):
            assert (state["epoch"], state["rank"]) == (old["epoch"], old["rank"]), chain
            assert state["fingerprint"].items() >= old["fingerprint"].items(), chain
