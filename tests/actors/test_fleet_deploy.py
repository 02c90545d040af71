"""The real `ray up`, `ray submit`, `ray job submit` and `ray down`, on deploy/cluster.yaml as it is."""

import importlib.util
import shlex
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml
from support.machine import QUIET_RAY, ROOT

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

SSHD = "/usr/sbin/sshd"


@pytest.fixture
def head(machine):
    """The home of the cluster file's user, on a machine that ssh reaches and that has the package already."""
    if not Path(SSHD).exists():
        pytest.skip("it needs sshd")
    user, folder = yaml.safe_load((ROOT / "deploy" / "cluster.yaml").read_text())["auth"]["ssh_user"], machine.folder
    (home := folder / user).mkdir()
    (bin := folder / "bin").mkdir()
    for name, words in {"python": "", "ray": "-m ray.scripts.scripts"}.items():
        (bin / name).write_text(f'#!/bin/sh\nexec {sys.executable} {words} "$@"\n')
        (bin / name).chmod(0o755)
    machine.environment["PATH"] = f"{bin}:{machine.environment['PATH']}"
    settings = QUIET_RAY | {name: machine.environment[name] for name in ("PATH", "PYTHONPATH", "RAY_TMPDIR")}
    (home / ".bashrc").write_text("".join(f"export {name}={shlex.quote(value)}\n" for name, value in settings.items()))
    accounts = [
        f"root:x:0:0::{machine.home}:/bin/bash",
        f"{user}:x:0:0::{home}:/bin/bash",
        "sshd:x:9:9::/run:/bin/false",
    ]
    (folder / "passwd").write_text("\n".join([*accounts, ""]))
    machine.run(
        f"mount --bind {folder}/passwd /etc/passwd && mount -t tmpfs none /run && mkdir /run/sshd .ssh && "
        f"ssh-keygen -qt ed25519 -N '' -f host_key && ssh-keygen -qt ed25519 -N '' -f .ssh/id_ed25519 && "
        f"{SSHD} -f /dev/null -h $PWD/host_key -o ListenAddress=127.0.0.1 -o StrictModes=no -o UsePAM=no "
        f"-o AuthorizedKeysFile=$PWD/.ssh/id_ed25519.pub"
    )
    return home


def ids(folder):
    assert (folder / "_SUCCESS").exists()
    return pq.read_table(folder)["id"].to_pylist()


def test_up_submit_and_down(machine, head, shards):
    def typed(line, **options):
        done = machine.run(line, cwd=ROOT, **options)
        return done.stdout + done.stderr

    typed("ray up -y deploy/cluster.yaml")
    assert "embedded" not in typed("ray submit deploy/cluster.yaml ingest.py")
    assert ids(head / "ingest-data" / "parquet") == list(range(1000))
    assert "IngestWorker" in typed(f"cat {machine.folder}/ray/session_latest/logs/worker-*.out")

    typed(f"""ray submit deploy/cluster.yaml ingest.py -- --source "'{shards}/*'" --destination other --workers 1""")
    assert ids(head / "other") == list(range(6000))
    failure = typed("ray submit deploy/cluster.yaml ingest.py -- --source nowhere", status=1)
    assert f"{head}/nowhere: no such file" in failure

    typed("ray down -y deploy/cluster.yaml")
    assert not {"raylet", "gcs_server"} & set(typed("ps -e -o comm=").split())
    assert "No Ray cluster runs on this machine" in typed(f"python ingest.py convert {shards} {head}/embedded")
    assert ids(head / "embedded") == list(range(6000))


def test_job_submit(machine, shards, tmp_path):
    assert importlib.util.find_spec("opencensus"), "Ray's job server needs ray[default]"
    for name in ("ingest", "configs"):
        shutil.copytree(ROOT / name, tmp_path / "checkout" / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "ingest.py", tmp_path / "checkout")
    ray = f"{sys.executable} -m ray.scripts.scripts"
    machine.run(f"{ray} get-auth-token --generate >/dev/null")
    machine.run(f"{ray} start --head --num-cpus=2 --disable-usage-stats >log 2>&1 || {{ cat log; false; }}")
    job = f"{sys.executable} ingest.py --source {shards} --destination {tmp_path}/out"
    done = machine.run(
        f"{ray} job submit --address http://127.0.0.1:8265 --working-dir . -- {job}", tmp_path / "checkout"
    )
    assert "embedded" not in done.stdout
    assert ids(tmp_path / "out") == list(range(6000))
