"""The file system of this machine."""

import contextlib
import os
import shutil
import stat
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.storage.backend import FOLDER, Backend, Changed, Entry, NotAFolder, Range
from ingest.storage.retries import attempts_for_os_error, retried

_UNFINISHED = ".ingest-tmp"
_MAX_KEPT_BYTES = 200


def unfinished_path(folder: str, path: str) -> str:
    """A hidden name in `folder` that starts like that of `path`, so that a writer can find its own leftovers."""
    return f"{folder}/{_hidden(path)}.{uuid.uuid4().hex}{_UNFINISHED}"


def _hidden(path: str) -> str:
    return "." + os.path.basename(path).encode(errors="replace")[:_MAX_KEPT_BYTES].decode(errors="ignore")


def remove_unfinished(backend: Backend, folder: str, prefix: str) -> None:
    for name in backend.children(folder, _hidden(prefix), lambda name: name.endswith(_UNFINISHED)):
        with contextlib.suppress(FileNotFoundError):
            backend.remove(f"{folder}/{name}")


def _entry(status: os.stat_result) -> Entry:
    if stat.S_ISREG(status.st_mode):
        return Entry("file", status.st_size, str(status.st_mtime))
    return FOLDER if stat.S_ISDIR(status.st_mode) else Entry("other")


def _read_into(path: str, listed: Entry, ranges: Sequence[tuple[int, NDArray[np.uint8]]]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        for offset, out in ranges:
            while (count := os.preadv(descriptor, [out.data], offset)) < len(out):
                if not count:
                    raise Changed
                offset, out = offset + count, out[count:]
        if _entry(os.fstat(descriptor)) != listed:
            raise Changed
    finally:
        os.close(descriptor)


class _Upload:
    def __init__(self, scratch: str, path: str) -> None:
        self._file = open(unfinished_path(scratch, path), "xb")  # noqa: SIM115

    def write(self, data: memoryview) -> None:
        self._file.write(data)

    def finish(self) -> str:
        # Without this, a power cut could leave the final name on a file with no content.
        self._file.flush()
        os.fsync(self._file.fileno())
        self._file.close()
        return self._file.name

    def abandon(self) -> None:
        try:
            self._file.close()
        finally:
            os.remove(self._file.name)


class Local:
    """Links are followed. A broken link or an unreadable folder is an error, so that no data goes missing."""

    def url_of(self, path: str, as_first_released: bool = False) -> str:
        return path

    def info(self, path: str) -> Entry | None:
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return _entry(os.stat(path))
        return None

    def children(self, folder: str, prefix: str = "", wanted: Callable[[str], Any] = bool) -> dict[str, Entry]:
        try:
            names = os.listdir(folder)
        except FileNotFoundError:
            return {}
        except NotADirectoryError as error:
            raise NotAFolder from error
        found = {}
        for name in names:
            if name.startswith(prefix) and wanted(name):
                try:
                    found[name] = _entry(os.stat(path := os.path.join(folder, name)))
                except FileNotFoundError as error:
                    if os.path.islink(path):
                        raise OSError(f"{path} is a link to a file that does not exist") from error
        return found

    def descendants(
        self, folder: str, wanted: Callable[[str], Any], above: frozenset[str] = frozenset()
    ) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        # `above` holds the folders on the way here, so that a link to one of them is not followed for ever.
        if (real := os.path.realpath(folder)) not in above:
            for name, entry in self.children(folder, "", wanted).items():
                if entry.kind == "folder":
                    below = self.descendants(os.path.join(folder, name), wanted, above | {real})
                    found |= {f"{name}/{path}": each for path, each in below.items()}
                elif entry.kind == "file":
                    found[name] = entry
        return found

    def begin_reads(self, path: str, listed: Entry, ranges: Sequence[Range]) -> list[Callable[[], None]]:
        """Threads would cost more than they save, and the file is opened and checked only once."""
        retried(lambda: _read_into(path, listed, ranges), attempts_for_os_error)
        return []

    def get(self, path: str) -> bytes:
        with open(path, "rb") as file:
            return file.read()

    def put(self, path: str, data: bytes) -> None:
        self.make_folder(folder := os.path.dirname(path))
        # An empty file needs no draft, and so a kill cannot leave a draft of `_SUCCESS` behind.
        unfinished = unfinished_path(folder, path) if data else path
        try:
            with open(unfinished, "wb") as file:
                file.write(data)
            os.replace(unfinished, path)
        except OSError:
            with contextlib.suppress(OSError):
                os.remove(unfinished)
            raise

    def remove(self, path: str) -> None:
        os.remove(path)

    def make_folder(self, path: str) -> None:
        os.makedirs(path, exist_ok=True)

    def remove_folder(self, path: str) -> None:
        # A task that was given up for lost may still be writing there.
        shutil.rmtree(path, ignore_errors=True)

    def upload(self, path: str, scratch: str) -> _Upload:
        return _Upload(scratch, path)

    def publish(self, path: str, handle: str, size: int) -> None:
        os.replace(handle, path)

    def discard(self, path: str, handle: str) -> None:
        os.remove(handle)

    def discard_uploads(self, prefix: str, scratch: str) -> None:
        remove_unfinished(self, scratch, prefix)
