import gc
import sys

import pytest
from support.ray_cluster import actor_pids, eventually
from support.records import write_numbered


@pytest.fixture(scope="module", autouse=True)
def no_leftover_actors():
    """These tests count actors, and in a parallel run any other test may have come before them and left some."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        from ingest.actors.fleet import release_ownerless

        gc.collect()
        release_ownerless()
        eventually(lambda: not actor_pids())


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """6,000 rows of 1 KB, with ids from 0, in plain and compressed files."""
    folder = tmp_path_factory.mktemp("shards")
    return write_numbered(folder, [2500, 1500, 0, 1, 1199, 800], [None, "gzip", None, "zstd"], padding=1000)
