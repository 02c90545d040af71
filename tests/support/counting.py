"""Counting the bytes that are read, from a local disk or through the proxy in front of S3."""

import threading
from pathlib import Path

import pytest

from support.ray_cluster import eventually

needs_io_counts = pytest.mark.skipif(not Path("/proc/self/io").exists(), reason="the kernel does not count bytes read")


def bytes_read(work):
    """By this process, with the loads that `work` leaves running."""

    def so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    before, others = so_far(), set(threading.enumerate())
    work()
    eventually(lambda: not any(each.name == "ingest-worker" for each in set(threading.enumerate()) - others))
    return so_far() - before


def bytes_fetched(s3, work):
    """By any process, in requests for ranges."""
    s3.proxy.reset()
    bytes_read(work)
    return sum(request.bytes_asked for request in s3.proxy.requests if request.is_read)


def files_in(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def size_of(folder):
    return sum(path.stat().st_size for path in files_in(folder))
