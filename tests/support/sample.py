"""The files that the manual's programs and the docstrings' examples read."""

import csv
import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def manual_sample(tmp_path_factory):
    """A folder with `data/`, as examples/make_sample.py writes it, and `table.csv`. Copy it before writing to it."""
    folder = tmp_path_factory.mktemp("sample")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "make_sample.py"))["main"](folder / "data")
    with open(folder / "table.csv", "w", newline="") as file:
        rows = ((n, n % 10, f"n{n}", n / 8) for n in range(100))
        csv.writer(file).writerows([("id", "label", "name", "score"), *rows])
    return folder
