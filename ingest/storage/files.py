"""Reading ranges of listed files."""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ingest.storage.backend import Entry
from ingest.storage.background import concurrently
from ingest.storage.store import Store


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was when it was listed."""

    url: str
    """It holds no credentials, so it is safe to show and to store."""
    name: str
    """Its path below the folder of the URI that matched it, or below the last folder before a wildcard."""
    size: int
    version: str
    """What changes when it is replaced, such as its ETag or time of change. It is empty where the store has none."""
    path: str = field(repr=False, compare=False)
    store: Store = field(repr=False, compare=False)
    former_version: str | None = field(default=None, repr=False, compare=False)

    @classmethod
    def listed(cls, store: Store, path: str, name: str, entry: Entry) -> Self:
        return cls(store.url_of(path), name, entry.size, entry.version, path, store, entry.former_version)

    def as_first_released(self) -> Self:
        """With the URL and version that the first release gave it, and which its indexes and manifests hold."""
        url = self.store.url_of(self.path, as_first_released=True)
        version = self.version if self.former_version is None else self.former_version
        return self if (url, version) == (self.url, self.version) else replace(self, url=url, version=version)


_Range = tuple[File, int, NDArray[np.uint8]]


def read(file: File, offset: int, size: int) -> bytes:
    """Read `size` bytes, or fewer if the file ends first."""
    out = np.empty(max(min(size, file.size - offset), 0), np.uint8)
    read_ranges([(file, offset, out)])
    return out.tobytes()


def read_ranges(ranges: Sequence[_Range]) -> None:
    """Fill each array from its offset in its file. A file that has changed since it was listed is an error."""
    requests: list[tuple[File, Callable[[], None]]] = []
    for file, own in itertools.groupby((each for each in ranges if len(each[2])), operator.itemgetter(0)):
        with file.store.failures_named(file.url):
            listed = Entry("file", file.size, file.version)
            begun = file.store.backend.begin_reads(file.path, listed, [each[1:] for each in own])
        requests += [(file, request) for request in begun]
    concurrently(_run, requests)


def _run(of_file: tuple[File, Callable[[], None]]) -> None:
    file, request = of_file
    with file.store.failures_named(file.url):
        request()
