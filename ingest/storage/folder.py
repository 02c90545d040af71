"""Writing into a folder, so that each file appears whole or not at all."""

import contextlib
import os
import posixpath
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

from ingest.errors import NotFoundError
from ingest.storage.backend import Backend, NotAFolder, Upload
from ingest.storage.files import File
from ingest.storage.options import Options
from ingest.storage.retries import cleaning_up
from ingest.storage.store import Store


@dataclass(frozen=True)
class Drafted:
    """A file that is written but not yet visible. Any process may publish it."""

    name: str
    size: int
    handle: Any = field(repr=False)


class Draft:
    """A file that is being written. Leaving its `with` block before `finish` drops it."""

    closed = False

    def __init__(self, folder: "Folder", name: str, upload: Upload) -> None:
        self._store, self._name, self._url = folder.store, name, folder.url_of(name)
        self._upload, self.size = upload, 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self.closed:
            self.closed = True
            with cleaning_up():
                self._upload.abandon()

    def write(self, data: Any) -> int:
        view = memoryview(data)
        with self._store.failures_named(self._url):
            self._upload.write(view)
        self.size += view.nbytes
        return view.nbytes

    def finish(self) -> Drafted:
        with self._store.failures_named(self._url):
            handle = self._upload.finish()
        self.closed = True
        return Drafted(self._name, self.size, handle)


@dataclass(frozen=True)
class Folder:
    """A folder in any store. Its methods take names relative to it, and the empty name is the folder itself."""

    store: Store
    path: str = field(repr=False)

    @classmethod
    def at(cls, uri: str | os.PathLike[str], options: Options | None = None) -> Self:
        return cls(*Store.locate(uri, options))

    @property
    def url(self) -> str:
        return self.url_of("")

    def url_of(self, name: str) -> str:
        return self.store.url_of(self._path_of(name))

    def entries(self, name: str = "", prefix: str = "") -> dict[str, int | None]:
        """The entries that start with `prefix` in the subfolder `name`: a size for each file, and None for others."""
        with self._at(name) as (backend, path):
            children = backend.children(path, prefix)
            # An object store would let us write below an object's name, as happens when a command's destination is
            # left out and the last source is taken for it.
            if not children and not name and _is_file(backend, path):
                raise NotAFolder
        return {child: each.size if each.kind == "file" else None for child, each in children.items()}

    def files(self, wanted: Callable[[str], bool]) -> dict[str, File]:
        """The files at any depth, by their path below the folder. `wanted` must accept every part of that path."""
        with self._at("") as (backend, path):
            found = backend.descendants(path, wanted)
        return {name: File.listed(self.store, self._path_of(name), name, each) for name, each in found.items()}

    def read(self, name: str) -> bytes | None:
        """The file's bytes, or None where there is no such file."""
        with self._at(name) as (backend, path), contextlib.suppress(FileNotFoundError, NotADirectoryError):
            return backend.get(path)
        return None

    def write(self, name: str, data: bytes) -> None:
        with self._at(name) as (backend, path):
            backend.put(path, data)

    def remove(self, name: str) -> None:
        with self._at(name) as (backend, path), contextlib.suppress(FileNotFoundError):
            backend.remove(path)

    def make(self, name: str = "") -> None:
        with self._at(name) as (backend, path):
            backend.make_folder(path)

    def remove_folder(self, name: str) -> None:
        with contextlib.suppress(NotFoundError), self._at(name) as (backend, path):
            backend.remove_folder(path)

    def remove_if_empty(self, name: str) -> None:
        """Remove a subfolder that has nothing in it. In an object store, such a folder does not exist anyway."""
        if self.store.is_local:
            with contextlib.suppress(OSError):
                os.rmdir(self._path_of(name))

    def draft(self, name: str, scratch: str = "") -> Draft:
        """Begin a file. Until it is published, it lies hidden in the subfolder `scratch`, which must exist."""
        with self._at(name) as (backend, path):
            return Draft(self, name, backend.upload(path, self._path_of(scratch)))

    def publish(self, drafted: Drafted) -> None:
        with self._at(drafted.name) as (backend, path):
            backend.publish(path, drafted.handle, drafted.size)

    def discard(self, drafted: Drafted) -> None:
        with cleaning_up(), self._at(drafted.name) as (backend, path):
            backend.discard(path, drafted.handle)

    def discard_drafts(self, prefix: str, scratch: str) -> None:
        """Drop the drafts that any process has left unpublished, for the names that start with `prefix`."""
        with self._at(scratch) as (backend, path):
            backend.discard_uploads(self._path_of(prefix), path)

    def _path_of(self, name: str) -> str:
        return posixpath.join(self.path, name) if name else self.path

    @contextlib.contextmanager
    def _at(self, name: str) -> Iterator[tuple[Backend, str]]:
        with self.store.failures_named(self.url_of(name)):
            yield self.store.backend, self._path_of(name)


def _is_file(backend: Backend, path: str) -> bool:
    """An empty object does not count, since it may only mark a folder.

    Failures are ignored, since the permission to write below `path` need not include the permission to ask about it.
    """
    with contextlib.suppress(Exception):
        return (entry := backend.info(path)) is not None and entry.size > 0
    return False
