"""Any file system that fsspec has, other than the local one and S3."""

import contextlib
import posixpath
import re
import threading
from collections.abc import Callable
from datetime import datetime
from typing import Any

import aiohttp
import fsspec
import numpy as np
from fsspec.archive import AbstractArchiveFileSystem
from numpy.typing import NDArray

from ingest.storage import retries
from ingest.storage.backend import FOLDER, Changed, Entry
from ingest.storage.background import concurrently
from ingest.storage.local import remove_unfinished, unfinished_path
from ingest.storage.options import Options
from ingest.storage.secrets import public_url

_VERSION_KEYS = ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "last_modified", "updated", "created", "CRC")
_MAX_OPEN_MEMBERS = 64
_LARGEST_WITHOUT_RANGES = 32 << 20


def _entry(info: dict[str, Any]) -> Entry:
    if info["type"] != "file":
        return FOLDER if info["type"] == "directory" else Entry("other")
    if info.get("size") is None:
        raise OSError("the server does not tell the file's size; download it first")
    version = next((info[key] for key in _VERSION_KEYS if info.get(key) is not None), "")
    return Entry("file", info["size"], str(version.timestamp() if isinstance(version, datetime) else version))


def _attempts(error: Exception) -> int:
    if isinstance(error, aiohttp.ClientResponseError):
        return retries.attempts_for_status(error.status)
    if isinstance(error, aiohttp.ClientConnectorError):
        return retries.FEW_ATTEMPTS
    is_broken = isinstance(error, aiohttp.ClientConnectionError | aiohttp.ClientPayloadError)
    return retries.ATTEMPTS if is_broken else retries.attempts_for_os_error(error)


class _Upload:
    def __init__(self, system: Any, scratch: str, path: str) -> None:
        self._system, self._path = system, unfinished_path(scratch, path)
        self._file = system.open(self._path, "wb")

    def write(self, data: memoryview) -> None:
        self._file.write(data)

    def finish(self) -> str:
        self._file.close()
        return self._path

    def abandon(self) -> None:
        self._system.rm_file(self.finish())


class Generic:
    def __init__(self, url: str, options: Options) -> None:
        self._url, fresh = url, {"use_listings_cache": False, "skip_instance_cache": "::" in url}
        self._system, self.root = fsspec.url_to_fs(url, **fresh | dict(options))
        self._is_web = "http" in self._system.protocol
        self._is_archive = isinstance(self._system, AbstractArchiveFileSystem)
        # Only the asynchronous file systems promise that threads may share them.
        self._lock = contextlib.nullcontext() if self._system.async_impl else threading.RLock()
        self._members: list[tuple[str, Any]] = []

    def url_of(self, path: str) -> str:
        first, *others = (link for link in self._url.split("::") if not re.fullmatch(r"\w*cached?(://)?", link))
        protocol, _, rest = first.partition("://")
        if "://" not in path:
            # Some file systems keep the host in their paths, and some do not.
            host = rest.partition("/")[0]
            has_lost_host = not others and not self.root.lstrip("/").startswith(host)
            path = f"{protocol}://{host + '/' if has_lost_host else ''}{path.lstrip('/')}"
        return "::".join(map(public_url, [path, *others]))

    def info(self, path: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError):
            info = self._call("info", path)
            return FOLDER if self._is_web and (info.get("url") or path).endswith("/") else _entry(info)
        return None

    def children(self, folder: str, prefix: str = "", wanted: Callable[[str], Any] = bool) -> dict[str, Entry]:
        try:
            found = self._call("ls", folder.rstrip("/") + "/" * self._is_web, detail=True)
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
            return _entry(self._call("info", info["name"]) if lacks_size else info)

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
        if self._is_archive:
            data = self._read_member(path, offset, len(out))
        else:
            data = self._call("cat_file", path, start=offset, end=offset + len(out))
        has_ignored_range = len(data) == listed.size > len(out)
        if has_ignored_range:
            if listed.size > _LARGEST_WITHOUT_RANGES:
                raise OSError("the server sends the whole file for any range; download it first")
            data = data[offset : offset + len(out)]
        if len(data) != len(out) or not self._is_unchanged(path, listed):
            raise Changed
        out[:] = np.frombuffer(data, np.uint8)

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
        self._call("rm", path, recursive=True)

    def upload(self, path: str, scratch: str) -> _Upload:
        return _Upload(self._system, scratch, path)

    def publish(self, path: str, handle: str, size: int) -> None:
        self._call("mv", handle, path)

    def discard(self, path: str, handle: str) -> None:
        self.remove(handle)

    def discard_uploads(self, prefix: str, scratch: str) -> None:
        remove_unfinished(self, scratch, prefix)

    def _call(self, method: str, *args: Any, **options: Any) -> Any:
        def request() -> Any:
            try:
                with self._lock:
                    return getattr(self._system, method)(*args, **options)
            except FileNotFoundError as error:
                # Over HTTP, fsspec reports any failure as a missing file.
                if isinstance(cause := error.__cause__, aiohttp.ClientError) and getattr(cause, "status", 0) != 404:
                    raise cause from None
                raise

        return retries.retried(request, _attempts)

    def _is_unchanged(self, path: str, listed: Entry) -> bool:
        # Some file systems describe a file in one way when asked for it, and in another when they list it.
        folder, name = posixpath.split(path)
        return self.info(path) == listed or (not self._is_web and self.children(folder, name).get(name) == listed)

    def _read_member(self, path: str, offset: int, size: int) -> bytes:
        """A member of an archive seeks by reading from its start, so the members that were read last stay open."""
        with self._lock:
            behind = [each for each in self._members if each[0] == path and each[1].tell() <= offset]
            if behind:
                self._members.remove(nearest := max(behind, key=lambda each: each[1].tell()))
            member = nearest[1] if behind else self._system.open(path, "rb")
            member.seek(offset)
            data = member.read(size)
            self._members = [*self._members[1 - _MAX_OPEN_MEMBERS :], (path, member)]
        return data
