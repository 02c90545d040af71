import os
import signal
import sys
from pathlib import Path

import pytest

import ingest.plan.blocks

pytest.register_assert_rewrite("support")

from support.command import cli  # noqa: E402, F401
from support.machine import machine  # noqa: E402, F401
from support.ray_cluster import embedded_ray, ray_engine  # noqa: E402, F401
from support.records import blobs, example, floats, ints, write  # noqa: E402
from support.s3 import s3, s3_server  # noqa: E402, F401
from support.sample import manual_sample  # noqa: E402, F401

# A shell starts a background job with Ctrl-C ignored, and the tests of Ctrl-C would then wait in vain.
signal.signal(signal.SIGINT, signal.default_int_handler)

SCHEMA = {"id": "int64", "name": "string", "score": "float32", "tokens": ingest.Ragged("int64")}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Ray takes seconds to start, and so does each fleet. `make test` pays that only for the tests of the actors."""
    for item in items:
        if "embedded_ray" in item.fixturenames and item.path.parent.name != "actors":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def private_environment(tmp_path_factory, monkeypatch):
    """No test sees the user's index, cluster or rank, or asks a cloud for credentials."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("RAY_ADDRESS", "RANK", "WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def block_bytes(monkeypatch):
    """Call it to shrink the blocks of streams built afterwards, so that small files have many."""
    return lambda size: monkeypatch.setattr(ingest.plan.blocks, "BLOCK_BYTES", size)


@pytest.fixture(scope="session")
def corpus():
    """Public files that other tools wrote. They lie beside the checkout, where they are present at all."""
    folder = Path(__file__).resolve().parents[2] / "shared" / "corpus"
    if not folder.is_dir():
        pytest.skip("the public corpus is not beside the checkout")
    return folder


@pytest.fixture
def source(tmp_path, block_bytes):
    """Call it for a stream of 41 rows in three files. Row n has n % 5 tokens."""
    block_bytes(256)
    records = [
        example(id=ints(n), name=blobs(b"row %d" % n), score=floats(n / 4), tokens=ints(*range(1, n % 5 + 1)))
        for n in range(41)
    ]
    for number, part in enumerate((records[:17], records[17:18], records[18:])):
        write(tmp_path / "data" / f"part-{number}", part)
    return lambda **options: ingest.stream(tmp_path / "data", SCHEMA, **options)


@pytest.fixture
def loopback_gloo(monkeypatch):
    """Else gloo looks up this machine's name, and listens on that address."""
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")


@pytest.fixture(params=["local", pytest.param("ray", marks=pytest.mark.slow)])
def engine(request):
    """Each engine's name in turn."""
    return request.getfixturevalue("ray_engine") if request.param == "ray" else request.param


@pytest.fixture(autouse=True)
def no_aws_settings(monkeypatch):
    """No test finds the user's credentials, and none can reach anything but loopback for lack of an endpoint."""
    for name in [name for name in os.environ if name.startswith("AWS_") and name != "AWS_EC2_METADATA_DISABLED"]:
        monkeypatch.delenv(name)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, os.devnull)
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
