import random
import threading
import time
import types

import pytest
from support import clouds
from support.records import write_numbered

from ingest.storage import retries


@pytest.fixture
def folder(tmp_path, block_bytes):
    """630 numbered rows in four files, of which every second is compressed."""
    block_bytes(1024)
    return write_numbered(tmp_path / "rows", [400, 30, 0, 200], [None, "gzip"])


@pytest.fixture
def url(folder, s3):
    return s3.upload(folder, "rows")


@pytest.fixture
def clock(monkeypatch):
    """Pauses between tries take no time, and are as short as they can be. `now` is the most that one thread paused."""
    own, clock = threading.local(), types.SimpleNamespace(now=0.0, monotonic=time.monotonic)

    def sleep(seconds):
        own.now = getattr(own, "now", 0) + seconds
        clock.now = max(clock.now, own.now)

    clock.sleep = sleep
    monkeypatch.setattr(retries, "time", clock)
    monkeypatch.setattr(random.SystemRandom, "uniform", lambda self, least, most: least)
    return clock


@pytest.fixture
def quick_stalls(monkeypatch):
    """For clients that are made from now on, a stall lasts a fortieth of its time."""
    assert retries.STALL_SECONDS < 30
    monkeypatch.setattr(retries, "STALL_SECONDS", retries.STALL_SECONDS / 40)


@pytest.fixture
def web():
    with clouds.Web() as server:
        yield server


@pytest.fixture
def gs(monkeypatch):
    with clouds.Gcs() as server:
        # Even with no credentials, gcsfs would ask a metadata service what kind of machine it runs on.
        monkeypatch.setenv("GCSFS_NO_TELEMETRY", "1")
        monkeypatch.setenv("NO_GCE_CHECK", "true")
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", server.endpoint)
        pytest.importorskip("gcsfs")
        yield server


@pytest.fixture
def hf(monkeypatch):
    constants = pytest.importorskip("huggingface_hub.constants")
    # With telemetry, the client would fetch a list from the real Hub.
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    with clouds.Hub() as server:
        yield server


@pytest.fixture
def abfs():
    pytest.importorskip("adlfs")
    with clouds.Azure() as server:
        yield server
