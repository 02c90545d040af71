"""Which files a URI means. The same cases run on disk, on S3, in memory, in a zip file and over HTTP."""

import contextlib
import errno
import functools
import http.server
import os
import threading
import uuid
import zipfile
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.local import LocalFileSystem
from support.records import framed, numbered, write, write_numbered
from support.streams import column

import ingest

DATA = [
    "B.tfrecord",
    "a b+c.tfrecord",
    "a.tfrecord",
    "a/deep/x.tfrecord",
    "a/y.rec",
    "a1.tfrecord",
    "a[1].tfrecord",
    "run[2]/z.tfrecord",
    "set-00000-of-00002.rec",
    "set-00001-of-00002.rec",
    "é.tfrecord",
]
SIDECARS = ["_SUCCESS", ".a.tfrecord.crc", "_stats.pb", "dataset_info.json", "README.md", "_temporary/0/x.tfrecord"]


@pytest.fixture
def tree(tmp_path):
    for number, name in enumerate(DATA):
        write(tmp_path / "tree" / name, numbered([number]))
    for name in SIDECARS:
        write(tmp_path / "tree" / name, numbered([-1]))
    write(tmp_path / "tree2" / "x.tfrecord", numbered([-2]))
    return tmp_path / "tree"


class Quiet(http.server.SimpleHTTPRequestHandler):
    """It knows nothing of ranges, as `python -m http.server`."""

    def send_head(self):
        self.server.seen.append(f"{self.requestline} {self.headers}")
        if status := self.server.statuses.pop() if self.server.statuses else None:
            return self.send_error(status)
        return super().send_head()

    def handle(self):
        with contextlib.suppress(ConnectionError):  # A client hangs up on a large file that it did not ask for.
            super().handle()

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    monkeypatch.setattr("ingest.storage.retries.FIRST_PAUSE_SECONDS", 0.001)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Quiet, directory=tmp_path)) as server:
        server.socket.listen(128)
        server.url, server.statuses, server.seen = f"http://127.0.0.1:{server.server_port}", [], []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def zipped(folder):
    with zipfile.ZipFile(folder.with_suffix(".zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in folder.rglob("*"):
            archive.write(path, path.relative_to(folder.parent))
    return folder.with_suffix(".zip")


@pytest.fixture(params=["disk", "s3", "memory", "zip"])
def names_of(request, tree):
    """Gives the function from paths in the tree to the files that were read."""
    form, options = f"{tree}/{{}}", None
    if request.param == "s3":
        s3 = request.getfixturevalue("s3")
        s3.upload(tree.parent / "tree2", "tree2")
        form, options = s3.upload(tree, "tree") + "/{}", s3.options
    elif request.param == "memory":
        form = f"memory://{uuid.uuid4().hex}/{{}}"
        for name in DATA + SIDECARS:
            fsspec.filesystem("memory").pipe_file(form.format(name), (tree / name).read_bytes())
    elif request.param == "zip":
        form = f"zip://tree/{{}}::{zipped(tree)}"

    def names_of(*paths):
        stream = ingest.stream([form.format(path) for path in paths], {"id": "int64"}, storage_options=options)
        return [DATA[number] if number >= 0 else "a sidecar" for number in column(stream)]

    return names_of


def test_folders_globs_lists_and_shard_sets(names_of):
    top = [name for name in DATA if "/" not in name and name.endswith(".tfrecord")]
    expected = {
        "": DATA,
        "*": DATA,
        "**": DATA,
        "a": DATA[3:5],
        "a/": DATA[3:5],
        "*.tfrecord": top,
        "**/*.rec": [name for name in DATA if name.endswith(".rec")],
        "**/x.tfrecord": ["a/deep/x.tfrecord"],
        "*/*/x.*": ["a/deep/x.tfrecord"],
        "a?.tfrecord": ["a1.tfrecord"],
        "a[0-9].tfrecord": ["a1.tfrecord"],
        "a[1].tfrecord": ["a[1].tfrecord"],
        "run[2]/*.tfrecord": ["run[2]/z.tfrecord"],
        "set@2.rec": DATA[8:10],
        "_stats.pb": ["a sidecar"],
        "*.pb": ["a sidecar"],
    }
    assert {path: names_of(path) for path in expected} == expected
    assert names_of("é.tfrecord", "a", "B.tfrecord") == ["é.tfrecord", *DATA[3:5], "B.tfrecord"]
    for path, message in [
        ("missing", "missing.*no such file"),
        ("missing/*", "no data files match"),
        ("*.csv", "no data files match"),
        ("set@3.rec", r"set-00000-of-00003\.rec.*missing"),
    ]:
        with pytest.raises(FileNotFoundError, match=message) as caught:
            names_of("a", path)
        assert isinstance(caught.value, ingest.StorageError)


def test_a_csv_with_brackets_in_its_name(tmp_path):
    (tmp_path / "a[1].csv").write_text("id\n1\n")
    (tmp_path / "a1.csv").write_text("id\n2\n")
    assert column(ingest.stream(tmp_path / "a[1].csv")) == [1]


def test_ways_to_write_a_local_path(tmp_path, monkeypatch):
    write(tmp_path / "x::y/one", numbered([7]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for uri in ["x::y", "./x::y/", "~/x::y/one", f"file://{tmp_path}/x::y", Path("x::y"), ("x::y/o*",)]:
        assert column(ingest.stream(uri, storage_options={"anon": True})) == [7]
    assert column(ingest.stream(write(tmp_path / "a b/é", numbered([8])).as_uri())) == [8]
    for uri in ["", [], [3], None, tmp_path.glob("*")]:
        with pytest.raises(ingest.UsageError):
            ingest.stream(uri)


def test_links_are_followed_and_a_broken_one_is_an_error(tmp_path):
    real, links = write_numbered(tmp_path / "real", [1, 1]), tmp_path / "links"
    links.mkdir()
    (links / "a").symlink_to(real / "part-001")
    (links / "b").symlink_to(real)
    (links / "loop").symlink_to(links)
    os.mkfifo(links / "pipe")
    assert column(ingest.stream(links)) == [1, 0, 1]
    assert column(ingest.stream(links / "[ab]")) == [1, 0, 1]
    with pytest.raises(ingest.UsageError, match="not a regular file"):
        ingest.stream(links / "pipe")
    (links / "c").symlink_to(tmp_path / "gone")
    with pytest.raises(ingest.StorageError, match=r"links/c is a link"):
        ingest.stream(links)


def test_a_folder_with_only_sidecars(tmp_path):
    (tmp_path / "_SUCCESS").touch()
    for uri in (tmp_path, tmp_path / "*"):
        with pytest.raises(ingest.StorageError, match="no data files match"):
            ingest.stream(uri)


def test_the_order_does_not_depend_on_the_store(tmp_path, s3, web, block_bytes):
    block_bytes(512)
    folder = write_numbered(tmp_path / "rows", [150, 40, 90], [None, "gzip", None])
    archive = zipped(folder)
    s3.put("rows.zip", archive.read_bytes())
    expected = column(ingest.stream(folder).shuffle(seed=3, buffer="2KiB"))
    assert sorted(expected) == list(range(280))
    for uri in [
        s3.upload(folder, "rows"),
        Path(s3.url("rows")),
        f"{web.url}/rows/",
        f"{web.url}/rows/part-*",
        f"zip://rows::{archive}",
        f"zip://rows/part-*::{s3.url('rows.zip')}",
        f"simplecache::{s3.url('rows')}",
    ]:
        assert column(ingest.stream(uri, storage_options=s3.options).shuffle(seed=3, buffer="2KiB")) == expected, uri
    assert not any(s3.options["secret"] in each or s3.options["key"] in each for each in web.seen)


def test_a_state_from_disk_fits_the_same_files_on_the_web(tree, web):
    state = ingest.stream(tree).shuffle().state_dict()
    (stream := ingest.stream(f"{web.url}/tree/").shuffle()).load_state_dict(state)
    assert column(stream) == column(ingest.stream(tree).shuffle())


def test_a_large_file_needs_a_server_with_ranges(tmp_path, web):
    write(tmp_path / "large", numbered(range(33), padding=1 << 20))
    with pytest.raises(ingest.StorageError, match="/large: the server sends the whole file"):
        ingest.stream(f"{web.url}/large")


def test_a_file_system_whose_listings_tell_more_than_it_does_of_one_file(tmp_path, monkeypatch):
    root, memory = f"memory://{uuid.uuid4().hex}", fsspec.filesystem("memory")
    memory.pipe_file(f"{root}/one", framed(numbered([1])))
    info = type(memory).info
    monkeypatch.setattr(type(memory), "info", lambda *args: info(*args) | {"created": None})
    stream = ingest.stream(root)
    assert column(stream) == [1]
    memory.pipe_file(f"{root}/one", framed(numbered([2])))
    with pytest.raises(ingest.StorageError, match="changed after it was listed"):
        list(stream)


def test_an_archive_that_was_replaced_is_read_anew(tmp_path):
    for rows in (3, 5):
        archive = zipped(write_numbered(tmp_path / "rows", [rows]))
        assert ingest.stream(f"zip://rows::{archive}").count() == rows


def test_web_failures_are_retried_or_named_and_signatures_stay_secret(tmp_path, web):
    (tmp_path / "one").write_bytes(framed(numbered(range(5))))
    url = web.url.replace("//", "//user:hunter2@") + "/one?X-Amz-Signature=hunter2/a&file=1"
    web.statuses = [503, None, 500, 502]
    assert column(stream := ingest.stream(url)) == list(range(5))
    ingest.convert(url, tmp_path / "dest")
    assert "hunter2" not in repr(stream) + (tmp_path / "dest/_ingest_manifest.json").read_text()
    assert ingest.convert(url.replace("hunter2/a", "other"), tmp_path / "dest").parts_kept == 1
    with pytest.raises(ingest.UsageError, match="another conversion"):
        ingest.convert(url.replace("file=1", "file=2"), tmp_path / "dest")
    for status, cause in [(403, "403"), (500, "500.*tried 10 times"), (404, "no such file")]:
        web.statuses = [status] * 100
        with pytest.raises(ingest.StorageError, match=f"/one.*{cause}") as caught:
            ingest.stream(url)
        assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize("name", ["run", "run[1]"])
def test_a_conversion_within_memory(name):
    root, memory = f"memory://{uuid.uuid4().hex}/{name}", fsspec.filesystem("memory")
    memory.pipe_file(f"{root}/in/one", framed(numbered(range(9))))
    for kept in (0, 1):
        summary = ingest.convert(f"{root}/in", f"{root}/out", index=f"{root}/index")
        assert (summary.rows_written, summary.parts_kept, summary.dest) == (9, kept, f"{root}/out")
    assert [os.path.basename(each) for each in memory.find(f"{root}/out")][::2] == ["_SUCCESS", *summary.parts]


@pytest.mark.parametrize("scheme", ["", "mounted://"])
def test_io_errors_of_a_mount_or_a_users_file_system_are_retried(tmp_path, monkeypatch, scheme):
    class Mounted(LocalFileSystem):
        protocol = "mounted"

        @classmethod
        def _strip_protocol(cls, path):
            return path.removeprefix("mounted://")

    owner, name = (Mounted, "cat_file") if scheme else (os, "preadv")
    read, failures = getattr(owner, name), []

    def failing(*args, **options):
        if failures:
            raise failures.pop()
        return read(*args, **options)

    fsspec.register_implementation("mounted", Mounted, clobber=True)
    monkeypatch.setattr(owner, name, failing)
    monkeypatch.setattr("ingest.storage.retries.FIRST_PAUSE_SECONDS", 0.001)
    source = f"{scheme}{write_numbered(tmp_path / 'rows', [5])}"
    stream = ingest.stream(source, {"id": "int64"}, on_error="skip")
    failures += [OSError(errno.EIO, "Input/output error")] * 2
    assert (column(stream), stream.stats.retries) == (list(range(5)), 2)
    assert ingest.convert(source, f"{scheme}{tmp_path}/dest").rows_written == 5
    failures += [OSError(errno.EIO, "Input/output error")] * 99
    with pytest.raises(ingest.StorageError, match="part-000: Input/output error; tried 4 times"):
        list(stream)


def test_an_unknown_protocol():
    with pytest.raises(ingest.StorageError, match=r"nosuch://x.*not known"):
        ingest.stream("nosuch://x")
