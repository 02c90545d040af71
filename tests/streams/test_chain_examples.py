import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def command(name, *arguments):
    return [sys.executable, EXAMPLES / name, *arguments]


def test_lines_and_slices():
    assert subprocess.check_output(command("lines_and_slices.py"), text=True).splitlines() == [
        "THE COW",
        "JUMPED OVER",
        "THE MOON",
        "{'a': (1, 3), 'b': 5}",
        "{'a': (2, 4), 'b': 6}",
    ]


@pytest.mark.frameworks
def test_paddle_learns_alike_from_each_kind_of_generator():
    pytest.importorskip("paddle")
    output = subprocess.check_output(command("paddle_generators.py"), text=True)
    losses = [float(each) for each in re.findall(r"loss (\S+)", output)]
    assert losses[:3] == losses[3:6] == losses[6:]
    assert losses[2] < losses[0] / 4


@pytest.mark.frameworks
@pytest.mark.timeout(900)
def test_the_ddp_job_killed_and_resumed_ends_with_the_same_weights(tmp_path, loopback_gloo):
    torch = pytest.importorskip("torch")
    unbroken = subprocess.check_output(command("torch_ddp.py", tmp_path / "unbroken"), text=True).splitlines()

    job, last_file = command("torch_ddp.py", tmp_path / "broken"), tmp_path / "broken" / "weights.pt"
    last_file.parent.mkdir()
    os.mkfifo(last_file)  # Writing to it waits, so the job cannot finish however late the signal comes.
    with subprocess.Popen(job, stdout=subprocess.PIPE, text=True, start_new_session=True) as killed:
        try:
            assert any(line.startswith("epoch 1") for line in killed.stdout)
        finally:
            os.killpg(killed.pid, signal.SIGKILL)
    last_file.unlink()
    saved = torch.load(tmp_path / "broken" / "checkpoint.pt")
    assert saved["data"]["epoch"] > 0 < saved["step"] % 64, "the checkpoint is in the middle of a later epoch"

    resumed = subprocess.check_output(job, text=True).splitlines()
    assert resumed == unbroken[saved["step"] // 15 :]
    weights = [torch.load(tmp_path / name / "weights.pt") for name in ("unbroken", "broken")]
    torch.testing.assert_close(*weights, rtol=0, atol=0)
