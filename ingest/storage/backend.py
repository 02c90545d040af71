"""What each kind of store provides."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray


class Entry(NamedTuple):
    kind: str
    """It is "file", "folder" or "other"."""
    size: int = 0
    version: str = ""
    """What changes when it is replaced, such as its ETag or time of change, if the store has such a thing."""
    former_version: str | None = None
    """What the first release took for its version, where that was something else."""


FOLDER = Entry("folder")

Range = tuple[int, NDArray[np.uint8]]
"""An offset in a file, and the array to fill from there."""


class Changed(Exception):
    """The file is no longer the one that was listed."""


class NotAFolder(Exception):
    def __str__(self) -> str:
        return "there is a file where a folder is needed"


class Upload(Protocol):
    """A file that is being written, and that readers cannot see."""

    def write(self, data: memoryview) -> None: ...

    def finish(self) -> Any:
        """Return a handle, with which any process can publish or discard the file."""

    def abandon(self) -> None: ...


class Backend(Protocol):
    """Paths are as fsspec gives them. A missing path raises `FileNotFoundError`, but listings come back empty."""

    def url_of(self, path: str, as_first_released: bool = False) -> str: ...

    def info(self, path: str) -> Entry | None: ...

    def children(self, folder: str, prefix: str = "", wanted: Callable[[str], Any] = bool) -> dict[str, Entry]:
        """The folder's entries by name, for the names that start with `prefix` and that `wanted` accepts."""

    def descendants(self, folder: str, wanted: Callable[[str], Any]) -> dict[str, Entry]:
        """The files at any depth, by relative path. `wanted` must accept every part of the path."""

    def begin_reads(self, path: str, listed: Entry, ranges: Sequence[Range]) -> list[Callable[[], None]]:
        """Fill the arrays now, or give the requests that will, which are then run side by side.

        Either raises `Changed` if the file is no longer as it was `listed`.
        """

    def get(self, path: str) -> bytes: ...

    def put(self, path: str, data: bytes) -> None: ...

    def remove(self, path: str) -> None: ...

    def make_folder(self, path: str) -> None: ...

    def remove_folder(self, path: str) -> None: ...

    def upload(self, path: str, scratch: str) -> Upload:
        """`scratch` is a folder for the unfinished file, where the store needs one."""

    def publish(self, path: str, handle: Any, size: int) -> None: ...

    def discard(self, path: str, handle: Any) -> None: ...

    def discard_uploads(self, prefix: str, scratch: str) -> None:
        """Drop the unpublished uploads whose paths start with `prefix`."""
