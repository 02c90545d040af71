"""Reading ranges of listed files."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ingest.storage.backend import Entry
from ingest.storage.background import concurrently
from ingest.storage.local import Local
from ingest.storage.store import Store

# One connection to an object store carries less than a core can parse, so a long range is split between several.
_LONGEST_REQUEST = 4 << 20


@dataclass(frozen=True, slots=True)
class File:
    """A file as it was when it was listed."""

    url: str
    """It holds no credentials, so it is safe to show and to store."""
    name: str
    """Its path below the folder of the URI that matched it, or below the last folder before a wildcard."""
    size: int
    version: str
    """Its ETag or time of change."""
    path: str = field(repr=False, compare=False)
    store: Store = field(repr=False, compare=False)


_Range = tuple[File, int, NDArray[np.uint8]]


def read(file: File, offset: int, size: int) -> bytes:
    """Read `size` bytes, or fewer if the file ends first."""
    out = np.empty(max(min(size, file.size - offset), 0), np.uint8)
    read_ranges([(file, offset, out)])
    return out.tobytes()


def read_ranges(ranges: Sequence[_Range]) -> None:
    """Fill each array from its offset in its file. A file that has changed since it was listed is an error."""
    remote: list[_Range] = []
    for file, own in itertools.groupby((each for each in ranges if len(each[2])), operator.itemgetter(0)):
        if isinstance(backend := file.store.backend, Local):
            with file.store.failures_named(file.url):
                backend.read_many(file.path, Entry("file", file.size, file.version), [each[1:] for each in own])
        else:
            for _, offset, out in own:
                step = -(-len(out) // max(round(len(out) / _LONGEST_REQUEST), 1))
                remote += [(file, offset + at, out[at : at + step]) for at in range(0, len(out), step)]
    concurrently(_read, remote)


def _read(wanted: _Range) -> None:
    file, offset, out = wanted
    with file.store.failures_named(file.url):
        file.store.backend.read_into(file.path, Entry("file", file.size, file.version), offset, out)
