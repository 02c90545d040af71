"""The launcher, and the files that deploy it."""

import importlib.metadata
import shutil
import sys

import pyarrow.parquet as pq
import pytest
import yaml
from support.machine import ROOT, plain_environment, run

pytestmark = pytest.mark.thorough


@pytest.fixture
def launch(tmp_path):
    """It runs a copy that is alone in its folder, as `ray submit` leaves it."""
    (home := tmp_path / "home").mkdir()
    shutil.copy(ROOT / "ingest.py", home)
    environment = plain_environment() | {"HOME": str(home), "RAY_ADDRESS": "local"}
    if any(importlib.metadata.distributions(name="ingest")):
        del environment["PYTHONPATH"]
    return lambda *words, **options: run([sys.executable, "ingest.py", *words], environment, home, **options)


@pytest.mark.slow
def test_a_lone_copy_converts_on_ray(launch, shards, tmp_path):
    done = launch("convert", shards, tmp_path / "out", "--engine", "ray")
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == list(range(6000))
    assert "Traceback" not in done.stderr


def test_flags_alone_override_the_mounted_job(launch, shards, tmp_path):
    assert "there is no job file at" in launch(status=1).stderr
    shutil.copytree(ROOT / "configs", tmp_path / "home" / "ingest-configs")
    launch("--source", shards, "--engine", "local")
    assert pq.read_table(tmp_path / "home" / "ingest-data" / "parquet").num_rows == 6000


def test_the_releases_launcher_still_runs(launch, shards, tmp_path):
    """Users have copied it, so what it imports from the package must stay."""
    shutil.copy(ROOT / "tests" / "compatibility" / "stored" / "launcher-1.txt", tmp_path / "home" / "ingest.py")
    launch("convert", shards, tmp_path / "out", "--engine", "local")
    assert pq.read_table(tmp_path / "out").num_rows == 6000


def test_it_says_when_the_package_is_missing(tmp_path):
    shutil.copy(ROOT / "ingest.py", tmp_path)
    done = run([sys.executable, "-S", "-E", "ingest.py"], cwd=tmp_path, status=1)
    assert done.stderr.startswith("Error: the ingest package is not installed")


@pytest.mark.parametrize("name", ["cluster.yaml", "aws.yaml"])
def test_cluster_files_pass_rays_validation(name, monkeypatch):
    pytest.importorskip("boto3" if name == "aws.yaml" else "jsonschema")
    from ray.autoscaler._private.util import prepare_config, validate_config

    monkeypatch.chdir(ROOT)
    config = prepare_config(yaml.safe_load((ROOT / "deploy" / name).read_text()))
    validate_config(config)
    assert [path for path in config["file_mounts"].values() if not (ROOT / path).exists()] == []
    assert config["file_mounts"]["~/ingest-configs"] == "configs"
    # Where a list is left out, Ray fills in commands that install it from a URL.
    assert not any("pip install" in line for line in config["head_setup_commands"] + config["worker_setup_commands"])
