"""Every Python snippet in the manual runs, and every link in it leads somewhere."""

import csv
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TRAINERS = ROOT / "docs" / "guides" / "trainers.md"
"""Its snippets are whole programs, which tests/integrations runs."""

FRAMEWORKS = "accelerate|datasets|duckdb|jax|keras|lightning|paddle|pandas|polars|tokenizers|torch|transformers"
MARKERS = {"frameworks": rf"\b({FRAMEWORKS})\b", "slow": r'engine="ray"'}


def program_of(page):
    blocks = re.findall(r"(<!-- not run: .*? -->\s*)?^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return "\n".join(code for excuse, code in blocks if not excuse)


def with_marks(page):
    marks = [getattr(pytest.mark, name) for name, sign in MARKERS.items() if re.search(sign, program_of(page))]
    return pytest.param(page, id=page.name, marks=marks)


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    subprocess.run([sys.executable, ROOT / "examples" / "make_sample.py", folder / "data"], check=True)
    with open(folder / "table.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            [("id", "label", "name", "score"), *((n, n % 10, f"n{n}", n / 8) for n in range(100))]
        )
    return folder


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if program_of(page) and page != TRAINERS])
def test_snippets_run(page, sample, tmp_path):
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    (tmp_path / "page.py").write_text(program_of(page))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
