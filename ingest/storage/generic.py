"""Any file system that fsspec has, through what they all provide."""

import contextlib
import glob
import posixpath
import re
from collections.abc import Callable
from datetime import datetime
from typing import Any, TypeVar

import aiohttp
import fsspec
import numpy as np
from fsspec.archive import AbstractArchiveFileSystem
from fsspec.caching import ReadAheadCache
from numpy.typing import NDArray

from ingest.storage import retries
from ingest.storage.backend import FOLDER, Changed, Entry
from ingest.storage.background import concurrently
from ingest.storage.client_failures import attempts_for
from ingest.storage.clients import Clients
from ingest.storage.local import remove_unfinished, unfinished_path
from ingest.storage.options import Options
from ingest.storage.remote import Remote
from ingest.storage.secrets import public_url

T = TypeVar("T")

_FIRST_KEYS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "updated", "created", "CRC")
"""Where the first release looked for a file's version."""
# On Cloud Storage, an edit of an object's metadata changes its ETag, and only new content changes its generation.
_VERSION_KEYS = ("generation", "blob_id", *_FIRST_KEYS, "modify", "modificationTime")
_MAX_OPEN_MEMBERS = 64
LARGEST_WITHOUT_RANGES = 32 << 20
NO_RANGES = "the server sends the whole file for any range; download it first"


def entry_of(info: dict[str, Any]) -> Entry:
    if info["type"] != "file":
        return FOLDER if info["type"] == "directory" else Entry("other")
    if info.get("size") is None:
        raise OSError("the server does not tell the file's size; download it first")
    version, former = _version(info, _VERSION_KEYS), _version(info, _FIRST_KEYS)
    return Entry("file", info["size"], version, None if former == version else former)


def _version(info: dict[str, Any], keys: tuple[str, ...]) -> str:
    version = next((info[key] for key in keys if info.get(key) is not None), "")
    return str(version.timestamp() if isinstance(version, datetime) else version)


def is_same(entry: Entry | None, listed: Entry) -> bool:
    return entry is not None and (entry.kind, entry.size, entry.version) == ("file", listed.size, listed.version)


def _read_range(system: Any, path: str, start: int, end: int) -> bytes:
    if system.async_impl or type(system).cat_file is not fsspec.AbstractFileSystem.cat_file:
        return system.cat_file(path, start=start, end=end)
    # This is what fsspec's own `cat_file` does, except that it would fetch another 5 MiB.
    with system.open(path, "rb") as file:
        if isinstance(getattr(file, "cache", None), ReadAheadCache):
            file.cache.blocksize = 0
        file.seek(start)
        return file.read(end - start)


def _move(system: Any, source: str, target: str) -> None:
    if hasattr(system, "mv_file"):
        system.mv_file(source, target)
    elif glob.has_magic(source) and type(system).mv is fsspec.AbstractFileSystem.mv:
        # That `mv` would take the name for a pattern.
        system.cp_file(source, target)
        system.rm_file(source)
    else:
        system.mv(source, target)


class _Upload:
    def __init__(self, clients: Clients, path: str, file: Any) -> None:
        self._clients, self._path, self._file = clients, path, file

    def write(self, data: memoryview) -> None:
        with self._clients.lock:
            self._file.write(data)

    def finish(self) -> str:
        with self._clients.lock:
            self._file.close()
        return self._path

    def abandon(self) -> None:
        with self._clients.lock:
            self._clients.first.rm_file(self.finish())


class Generic(Remote):
    def __init__(self, url: str, options: Options) -> None:
        self._url = url
        self._clients, self._root = Clients.of(url, options)
        self._is_web = "http" in self._system.protocol
        self._is_archive = isinstance(self._system, AbstractArchiveFileSystem)
        self._members: list[tuple[str, Any]] = []
        first, *self._other_links = (link for link in url.split("::") if not re.fullmatch(r"\w*cached?(://)?", link))
        self._protocol, _, rest = first.partition("://")
        self._host = rest.partition("/")[0]
        has_lost_host = not self._other_links and not self._root.lstrip("/").startswith(self._host)
        self._former_form = self._form = "host, path" if has_lost_host else "path"
        if not self._other_links and not self._is_web:
            self._form = self._form_that_reopens()

    @property
    def _system(self) -> Any:
        return self._clients.first

    def path_of(self, url: str) -> str:
        return self._root

    def url_of(self, path: str, as_first_released: bool = False) -> str:
        url = path if "://" in path else self._joined(path, self._former_form if as_first_released else self._form)
        return "::".join(map(public_url, [url, *self._other_links]))

    def _joined(self, path: str, form: str) -> str:
        path = path.lstrip("/")
        rest = {"path": path, "host, path": f"{self._host}/{path}"}.get(form, f"{self._host}/{path.partition('/')[2]}")
        return f"{self._protocol}://{rest}"

    def _form_that_reopens(self) -> str:
        """Some file systems keep a URL's host in their paths, some drop it, and adlfs keeps a part of it."""
        strip = fsspec.get_filesystem_class(self._protocol)._strip_protocol
        forms = self._former_form, "host, path", "host for the first part"
        fitting = (form for form in forms if strip(self._joined(self._root, form)).strip("/") == self._root.strip("/"))
        return next(fitting, self._former_form)

    def info(self, path: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError):
            info = self._call("info", path)
            return FOLDER if self._is_web and (info.get("url") or path).endswith("/") else entry_of(info)
        return None

    def children(self, folder: str, prefix: str = "", wanted: Callable[[str], Any] = bool) -> dict[str, Entry]:
        try:
            found = self._list(folder, prefix)
        except FileNotFoundError:
            return {}
        infos = {}
        for info in found:
            parent, name = posixpath.split(info["name"].rstrip("/"))
            is_child = parent.strip("/") == folder.strip("/") and not (self._is_web and set(name) & set("?#"))
            if is_child and name.startswith(prefix) and wanted(name):
                infos[name] = info

        def complete(info: dict[str, Any]) -> Entry:
            lacks_size = info["type"] == "link" or (info["type"] == "file" and info.get("size") is None)
            return entry_of(self._call("info", info["name"]) if lacks_size else info)

        return dict(zip(infos, concurrently(complete, list(infos.values())), strict=True))

    def descendants(self, folder: str, wanted: Callable[[str], Any]) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        for name, entry in self.children(folder, "", wanted).items():
            if entry.kind == "folder":
                below = self.descendants(posixpath.join(folder, name), wanted)
                found |= {f"{name}/{path}": each for path, each in below.items()}
            elif entry.kind == "file":
                found[name] = entry
        return found

    def read_into(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8]) -> None:
        def read(system: Any) -> tuple[bytes, dict[str, Any]]:
            if self._is_archive:
                return self._read_member(path, offset, len(out)), system.info(path)
            return _read_range(system, path, offset, offset + len(out)), system.info(path)

        data, info = self._retried(lambda: self._clients.on_any(read))
        if not is_same(entry_of(info), listed) and not self._is_listed_as(path, listed):
            raise Changed
        self._fill(path, listed, offset, out, data)

    def get(self, path: str) -> bytes:
        return self._call("cat_file", path)

    def put(self, path: str, data: bytes) -> None:
        self.make_folder(posixpath.dirname(path))
        self._call("pipe_file", path, data)

    def remove(self, path: str) -> None:
        self._call("rm_file", path)

    def make_folder(self, path: str) -> None:
        if self._is_web or self._is_archive:
            raise OSError("files cannot be written to a web server or into an archive")
        # On an object store, this would create a bucket whose name was mistyped.
        if not self._system.async_impl:
            self._call("makedirs", path, exist_ok=True)

    def remove_folder(self, path: str) -> None:
        if glob.has_magic(path):  # `rm` would take `run[1]` for a pattern, and empty `run1`.
            concurrently(self.remove, [f"{path}/{name}" for name in self.descendants(path, bool)])
        else:
            self._call("rm", path, recursive=True)

    def upload(self, path: str, scratch: str) -> _Upload:
        unfinished = unfinished_path(scratch, path)
        return _Upload(self._clients, unfinished, self._call("open", unfinished, "wb"))

    def publish(self, path: str, handle: str, size: int) -> None:
        attempts = 0

        def move(system: Any) -> None:
            nonlocal attempts
            attempts += 1
            _move(system, handle, path)

        try:
            self._retried(lambda: self._clients.on_first(move))
        except FileNotFoundError:
            # An earlier attempt may have succeeded, and only its answer been lost.
            if attempts == 1 or (found := self.info(path)) is None or found.size != size:
                raise

    def discard(self, path: str, handle: str) -> None:
        self.remove(handle)

    def discard_uploads(self, prefix: str, scratch: str) -> None:
        remove_unfinished(self, scratch, prefix)

    def _list(self, folder: str, prefix: str) -> list[dict[str, Any]]:
        """The entries of a folder. Those that lack the prefix may be left out."""
        return self._call("ls", folder.rstrip("/") + "/" * self._is_web, detail=True)

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        return self._retried(lambda: self._clients.on_first(lambda system: getattr(system, method)(*args, **options)))

    def _retried(self, request: Callable[[], T]) -> T:
        def attempt() -> T:
            try:
                return request()
            except FileNotFoundError as error:
                # Over HTTP, fsspec reports any failure as a missing file.
                cause = error.__cause__
                if isinstance(cause, aiohttp.ClientError | TimeoutError) and getattr(cause, "status", 0) != 404:
                    raise cause from None
                raise

        return retries.retried(attempt, attempts_for)

    def _fill(self, path: str, listed: Entry, offset: int, out: NDArray[np.uint8], data: bytes) -> None:
        """Put the store's answer for a range into `out`, or say why it is not that range."""
        has_ignored_range = len(data) == listed.size > len(out)
        if has_ignored_range:
            if listed.size > LARGEST_WITHOUT_RANGES:
                raise OSError(NO_RANGES)
            data = data[offset : offset + len(out)]
        if len(data) != len(out):
            info = self._call("info", path)
            encoding = info.get("contentEncoding") or (info.get("content_settings") or {}).get("content_encoding")
            if encoding and is_same(entry_of(info), listed):
                raise OSError(
                    f"it is stored with Content-Encoding: {encoding}, and arrives decompressed, so no range of it can "
                    "be read; remove that setting from it, and its compression is found by itself"
                )
            raise Changed
        out[:] = np.frombuffer(data, np.uint8)

    def _is_listed_as(self, path: str, listed: Entry) -> bool:
        # Some file systems describe a file in one way when asked for it, and in another when they list it.
        folder, name = posixpath.split(path)
        return not self._is_web and is_same(self.children(folder, name).get(name), listed)

    def _read_member(self, path: str, offset: int, size: int) -> bytes:
        """A member of an archive seeks by reading from its start, so the members that were read last stay open."""
        behind = [each for each in self._members if each[0] == path and each[1].tell() <= offset]
        if behind:
            self._members.remove(nearest := max(behind, key=lambda each: each[1].tell()))
        member = nearest[1] if behind else self._system.open(path, "rb")
        member.seek(offset)
        data = member.read(size)
        self._members = [*self._members[1 - _MAX_OPEN_MEMBERS :], (path, member)]
        return data
