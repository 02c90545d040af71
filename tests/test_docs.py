"""The manual's programs run, its links lead somewhere, and its reference has the whole public surface."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import ingest
from ingest.cli.job_file import read_job

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT / "docs" / "reference"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = [page for page in PAGES if page.parent.name == "guides"]
TRAINERS = ROOT / "docs" / "guides" / "trainers.md"
"""Its snippets are whole programs, which tests/integrations runs."""

SURFACE = (ROOT / "tests" / "compatibility" / "public_surface.txt").read_text().splitlines()

FRAMEWORKS = "accelerate|datasets|duckdb|jax|keras|lightning|paddle|pandas|polars|tokenizers|torch|transformers"
MARKERS = {"frameworks": rf"\b({FRAMEWORKS})\b", "slow": r'engine="ray"'}


def name_of(page):
    return str(page.relative_to(ROOT)).removeprefix("docs/")


def program_of(page):
    blocks = re.findall(r"(<!-- not run: .*? -->\s*)?^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return "\n".join(code for excuse, code in blocks if not excuse)


def with_marks(page):
    marks = [getattr(pytest.mark, name) for name, sign in MARKERS.items() if re.search(sign, program_of(page))]
    return pytest.param(page, id=name_of(page), marks=marks)


def prose_of(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links_of(page):
    """The file and the anchor of each link that stays inside the project."""
    links = re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", prose_of(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in links]


def leads_somewhere(target, anchor):
    if not anchor or not target.exists():
        return target.exists()
    headings = re.findall(r"^#+ (.*)", prose_of(target), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]


def words_in_code(page):
    return set(re.findall(r"-*\w[\w-]*", " ".join(re.findall(r"`([^`]+)`", prose_of(page)))))


@pytest.mark.parametrize("page", [with_marks(page) for page in PAGES if program_of(page) and page != TRAINERS])
def test_snippets_run(page, manual_sample, tmp_path):
    shutil.copytree(manual_sample, tmp_path, dirs_exist_ok=True)
    (tmp_path / "page.py").write_text(program_of(page))
    done = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def blocks_of(language):
    blocks = [
        (page, re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)) for page in PAGES
    ]
    return [pytest.param(text, id=f"{name_of(page)}-{n}") for page, texts in blocks for n, text in enumerate(texts)]


@pytest.mark.parametrize("text", [each for each in blocks_of("console") if "://" not in each.values[0]])
def test_commands_print_what_is_shown(text, cli, manual_sample, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(manual_sample, tmp_path / "sample"))
    command, _, shown = text.partition("\n")
    printed = cli(*shlex.split(command)[2:], terminal=True).text
    # How large the sample's JPEGs are depends on the encoder's version.
    printed, shown = (re.sub(r"[\d.]+ [kM]B|─", "", each).split() for each in (printed, shown))
    assert printed == shown or not shown


@pytest.mark.parametrize("text", blocks_of("yaml"))
def test_job_files_and_schema_files_are_valid(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("BUCKET", "bucket")
    Path("shown.yaml").write_text(text)
    Path("schema.yaml").write_text("id: int64")
    assert read_job("shown.yaml", None) if "destination:" in text else ingest.Schema.load("shown.yaml")


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_a_guide_starts_with_a_program_that_is_run(page):
    introduction, _, rest = page.read_text().partition("```")
    assert rest.startswith("python\n")
    assert "not run" not in introduction
    assert introduction.count("\n") <= 10


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    assert [link for link in links_of(page) if not leads_somewhere(*link)] == []


def test_the_readme_leads_to_every_page():
    assert set(PAGES[1:]) - {target for target, _ in links_of(PAGES[0])} == set()


def project_texts():
    """The path and text of each file that people write, without what is built or installed."""
    for folder, folders, names in os.walk(ROOT):
        folders[:] = [name for name in folders if name == ".ci" or not re.match(r"\.|__|build$|stored$", name)]
        for path in (Path(folder, name) for name in names if not name.endswith((".so", ".png"))):
            yield path, path.read_text(errors="replace")


def test_pages_that_the_source_names_exist():
    named = [
        (path, page, anchor)
        for path, text in project_texts()
        for page, anchor in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", text)
    ]
    assert len({path.suffix for path, _, _ in named}) > 3
    assert [(path, page) for path, page, anchor in named if not leads_somewhere(ROOT / page, anchor)] == []


def test_files_that_the_manual_names_exist():
    """A module may be named from the package's folder, as `plan/order.py` is."""
    pattern = r"`((?:tests|benchmarks|examples|deploy|configs|fuzz|\.ci)/[\w./-]*|\w+/[\w/]+\.py)`"
    named = {path for page in PAGES for path in re.findall(pattern, prose_of(page))}
    assert named
    assert sorted(path for path in named if not (ROOT / path).exists() and not (ROOT / "ingest" / path).exists()) == []


def pages_by_name():
    """The page that the table of public names gives for each."""
    rows = re.findall(r"^\| \[.*?\]\(([\w.]+)\S*\) (.*)", (REFERENCE / "api.md").read_text(), re.MULTILINE)
    return {name: REFERENCE / page for page, cells in rows for name in re.findall(r"`(\w+)`", cells)}


def test_the_table_of_names_has_exactly_the_public_ones():
    methods = {name for name in dir(ingest.Stream) if not name.startswith("_")}
    assert pages_by_name().keys() == {*ingest.__all__, *methods}


def test_each_name_and_its_parameters_are_on_its_page():
    pages = pages_by_name() | {"integrations": REFERENCE / "outputs.md"}
    words = {page: words_in_code(page) for page in set(pages.values())}
    missing = []
    for line in (line for line in SURFACE if not line.startswith("ingest ") and "__" not in line):
        # What is left is the name, its attributes and its parameters.
        line = re.sub(r"^class (.*)\(.*|^Stream\.|\[n]|=('.*?'|[\w.]+)|\*refused|\*\*options", r"\1", line)
        names = re.findall(r"[A-Za-z_]\w*", line)
        missing += [f"{name} of {line}" for name in names if name not in words[pages[names[0]]]]
    assert missing == []


def test_each_command_and_flag_is_in_the_reference():
    words = words_in_code(REFERENCE / "command.md")
    listed = {word for line in SURFACE if line.startswith("ingest ") for word in line.split()}
    assert sorted(word for word in listed - words if word.replace("--no-", "--") not in words) == []
