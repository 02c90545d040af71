import runpy
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "make_sample.py"))["main"](folder)
    return folder
