import pytest
from support.machine import machine  # noqa: F401
from support.ray_cluster import embedded_ray, engine, ray_engine  # noqa: F401
from support.records import write_numbered


@pytest.fixture(scope="session")
def shards(tmp_path_factory):
    """6,000 rows of 1 KB, with ids from 0, in plain and compressed files."""
    folder = tmp_path_factory.mktemp("shards")
    return write_numbered(folder, [2500, 1500, 0, 1, 1199, 800], [None, "gzip", None, "zstd"], padding=1000)
