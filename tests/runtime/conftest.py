"""Ways to run code that may hang, or whose memory is measured, in a process of its own."""

import subprocess
import sys
import textwrap

import numpy as np
import pytest

import ingest

PRELUDE = """
import os, signal, sys
import ingest

def stream(uri, schema=None):
    return ingest.stream(uri, schema, engine="local", workers=2)
"""
PRINT_PEAK = """
print(next(int(line.split()[1]) >> 10 for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@pytest.fixture
def write(tmp_path):
    """`write(name, column=values, ...)` writes one TFRecord file in the folder in which `run` runs."""

    def write(name, **columns):
        ingest.from_tensor_slices(columns, engine="local").to_tfrecord(tmp_path / name, overwrite=True)
        return tmp_path / name

    return write


@pytest.fixture
def ids(write, tmp_path):
    """`ids(start, stop)` is a stream of a file whose column `id` counts through that range."""

    def ids(start, stop):
        if not (path := tmp_path / f"ids-{start}-{stop}.tfrecord").exists():
            write(path.name, id=np.arange(start, stop))
        return ingest.stream(path, {"id": "int64"}, engine="local", workers=2)

    return ids


@pytest.fixture
def run(tmp_path):
    def run(code):
        arguments = [sys.executable, "-c", PRELUDE + textwrap.dedent(code)]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=200, cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.strip()

    return run


@pytest.fixture
def peak_mib(run):
    return lambda code: int(run(textwrap.dedent(code) + PRINT_PEAK))
