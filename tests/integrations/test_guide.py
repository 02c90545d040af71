"""The programs of docs/guides/trainers.md run. Ray Train's is run by test_ray_train.py, which has a Ray already."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from support.ranks import on_ranks, start_jax

import ingest

pytestmark = pytest.mark.frameworks

ROOT = Path(__file__).parents[2]
GUIDE = (ROOT / "docs" / "guides" / "trainers.md").read_text()
PROGRAMS = dict(re.findall(r"^## ([^\n]*)\n(?:(?!^## ).)*?^```python\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE))
RESUMING = ["Lightning", "Hugging Face's Trainer", "Accelerate"]
OTHERS = ["Keras 3", "Ray Train", "JAX on many hosts", "Evaluating on several processes"]


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    subprocess.run([sys.executable, ROOT / "examples" / "make_sample.py", folder], check=True)
    return folder


def program(title, sample, folder):
    folder.mkdir(exist_ok=True)
    (folder / "data").symlink_to(sample)
    (folder / "program.py").write_text(PROGRAMS[title])
    return folder / "program.py"


def run(path):
    """The rows that the program's training stream gave."""
    os.environ["KERAS_BACKEND"] = "torch"
    os.chdir(path.parent)
    train = runpy.run_path(str(path), run_name="__main__").get("train")
    return train and getattr(train, "stream", train).stats.rows


def run_under_jax(rank, count, folder, path):
    import jax

    start_jax(rank, count, folder)
    jax.distributed.initialize = lambda: None  # Without arguments it would look for a cluster.
    return run(path)


def test_every_program_has_a_test():
    assert sorted(PROGRAMS) == sorted(RESUMING + OTHERS)
    assert len(PROGRAMS) == GUIDE.count("```python")


@pytest.mark.parametrize("title", RESUMING)
def test_a_program_runs_on_two_processes_and_goes_on_from_its_checkpoint(title, sample, tmp_path):
    path, rows = program(title, sample, tmp_path), ingest.stream(sample / "train-*").count()
    first, second = (sum(on_ranks(2, "test_guide.run", path)) for _ in range(2))
    assert 2 * (rows - 102) <= first <= 2 * rows
    assert second < 2 * 10 * 32


def test_the_keras_program_runs(sample, tmp_path):
    rows = ingest.stream(sample / "train-*").count()
    assert on_ranks(1, "test_guide.run", program("Keras 3", sample, tmp_path)) == [2 * rows]


def test_the_jax_program_runs(sample, tmp_path):
    path, rows = program("JAX on many hosts", sample, tmp_path), ingest.stream(sample / "train-*").count()
    assert on_ranks(2, "test_guide.run_under_jax", path, start_group=False) == [rows // 64 * 32] * 2


def test_the_evaluation_program_runs(sample, tmp_path):
    # The program's own assertion is the check.
    assert on_ranks(2, "test_guide.run", program("Evaluating on several processes", sample, tmp_path)) == [None] * 2
