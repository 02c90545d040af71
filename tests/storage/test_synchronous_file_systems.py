"""File systems of fsspec that are not asynchronous, and so may not be shared between threads."""

import os
import threading
import uuid

import fsspec
import pytest
from support.streams import column

import ingest

SCHEMA = {"id": "int64"}


@pytest.fixture
def system():
    """A file system as a user would write it, with a protocol of its own. Its paths are local ones."""

    class File(fsspec.spec.AbstractBufferedFile):
        def _fetch_range(self, start, end):
            assert self.fs.in_use.acquire(blocking=False), "two threads share one connection"
            try:
                self.fs.before_reading()
                System.fetched.append(end - start)
                with open(self.path, "rb") as file:
                    return os.pread(file.fileno(), end - start, start)
            finally:
                self.fs.in_use.release()

    class System(fsspec.AbstractFileSystem):
        protocol, root_marker = f"mine{uuid.uuid4().hex}", "/"
        fetched, instances = [], []

        def __init__(self, **options):
            super().__init__(**options)
            self.in_use = threading.Lock()
            self.instances.append(self)

        def before_reading(self):
            pass

        def ls(self, path, detail=True, **options):
            return fsspec.filesystem("file").ls(path, detail)

        def _open(self, path, mode, block_size, autocommit, cache_options):
            return File(self, path, mode)

    fsspec.register_implementation(System.protocol, System)
    return System


def counted(system, folder):
    stream = ingest.stream(f"{system.protocol}://{folder}/part-000", SCHEMA, workers=1).shuffle(buffer="7KiB")
    stream.count()
    system.fetched.clear()
    return stream


def test_ranges_are_read_at_once_and_no_further_than_asked(system, folder):
    stream, waiting, met = counted(system, folder), set(), threading.Event()

    def wait_for_company(self):
        waiting.add(id(self))
        if len(waiting) >= 3:
            met.set()
        assert met.wait(12)

    system.before_reading = wait_for_company
    assert sorted(column(stream)) == list(range(400))
    assert max(system.fetched) < 7 << 10
    assert len(system.instances) <= 8


def test_a_server_that_takes_only_one_connection(system, folder):
    stream, refused = counted(system, folder), threading.Event()

    def refuse_others(self):
        if self is not system.instances[0]:
            refused.set()
            raise OSError("too many connections")
        assert refused.wait(12)

    system.before_reading = refuse_others
    assert sorted(column(stream.repeat(3))) == sorted(3 * list(range(400)))
    assert len(system.instances) <= 8 and stream.stats.retries == 0


@pytest.fixture
def sftp():
    pytest.importorskip("paramiko")
    from support.sftp import Server

    with Server() as server:
        yield server


@pytest.mark.frameworks
@pytest.mark.parametrize("failure", ["hang_up", "stall"])
def test_sftp_connects_again(sftp, folder, quick_stalls, failure):
    stream = ingest.stream(sftp.url(folder), SCHEMA, storage_options=sftp.options).shuffle(seed=1, buffer="4KiB")
    expected = ingest.stream(folder).shuffle(seed=1, buffer="4KiB")
    assert column(stream) == column(expected)
    getattr(sftp, failure)()
    assert column(stream) == column(expected)
    assert ingest.stream(sftp.url(folder), SCHEMA, storage_options=sftp.options).count() == 630


def test_a_reported_url_keeps_a_host_that_is_named_like_the_first_folder(system, folder):
    system._strip_protocol = classmethod(lambda _, url: fsspec.utils.infer_storage_options(url)["path"])
    url = f"{system.protocol}://{folder.parts[1]}{folder}/part-001"
    with pytest.raises(ingest.StorageError, match=f"^{url}x: no such"):
        ingest.stream(url + "x")


def test_going_on_from_files_that_have_no_version_warns(system, folder, tmp_path):
    listing = system.ls
    system.ls = lambda *args, **_: [{key: each[key] for key in ("name", "size", "type")} for each in listing(*args)]
    ingest.convert(url := f"{system.protocol}://{folder}/part-001", tmp_path / "out")
    with pytest.warns(ingest.IngestWarning, match="part-001 had no ETag or time of change"):
        assert ingest.convert(url, tmp_path / "out").parts_kept == 1
