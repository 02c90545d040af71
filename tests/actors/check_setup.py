"""Set up a new node's home as deploy/cluster.yaml does, and run its job there, on threads.

python tests/actors/check_setup.py

It needs a package index, which no test may reach, so it is a script.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq
import yaml

ROOT = Path(__file__).resolve().parents[2]


def check(home):
    cluster = yaml.safe_load((ROOT / "deploy" / "cluster.yaml").read_text())
    for target, source in (cluster["file_mounts"] | {"~/ingest.py": "ingest.py"}).items():
        (copy := home / target.removeprefix("~/")).parent.mkdir(parents=True, exist_ok=True)
        (shutil.copytree if (ROOT / source).is_dir() else shutil.copy)(ROOT / source, copy)
    (home / "ingest-env").mkdir()  # So that it does not settle for a package that is installed here.
    (home / ".bashrc").touch()

    for_pip = {"XDG_CONFIG_HOME": str(Path.home() / ".config"), "PIP_CACHE_DIR": str(Path.home() / ".cache" / "pip")}
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = for_pip | dict(os.environ) | {"HOME": str(home), "PATH": path, "PYTHONPATH": ""}
    for line in [
        *cluster["setup_commands"],
        *cluster["head_setup_commands"],
        'test "$(command -v python) $(command -v ray)" = "$HOME/ingest-env/bin/python $HOME/ingest-env/bin/ray"',
        "python ingest.py --engine local",
    ]:
        subprocess.run(["bash", "-c", f". ~/.bashrc && {line}"], env=environment, cwd=home, check=True)
    assert pq.read_table(home / "ingest-data" / "parquet")["id"].to_pylist() == list(range(1000))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        check(Path(folder))
