"""Opening files on a worker."""

import threading
import uuid
from collections import OrderedDict
from dataclasses import dataclass, field, replace

from ingest import storage
from ingest.formats.base import Format
from ingest.formats.content import Content, Plain, Sequential, open_content, sniff
from ingest.formats.rows import Head

_MOST_BLOCKS_PER_PIECE = 64
_COLUMNS_PER_BLOCK = 16
_MOST_PARKED = 128

_parked: OrderedDict[tuple[str, storage.File], Sequential] = OrderedDict()
_parked_lock = threading.Lock()


@dataclass(frozen=True)
class Reader:
    """All that a task must know to frame a data set's files."""

    format: Format
    block_bytes: int
    blocks_per_piece: int = 8
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    """Tells one pass's open inflaters from another's."""

    @property
    def piece_bytes(self) -> int:
        return self.blocks_per_piece * self.block_bytes

    def for_new_pass(self) -> "Reader":
        return Reader(self.format, self.block_bytes, self.blocks_per_piece)

    def for_columns(self, count: int) -> "Reader":
        """Each column costs some Python in each task, so wide rows go in larger pieces."""
        blocks = min(max(count // _COLUMNS_PER_BLOCK, self.blocks_per_piece), _MOST_BLOCKS_PER_PIECE)
        return Reader(self.format, self.block_bytes, blocks)

    def is_sequential(self, head: Head) -> bool:
        return head.compression is not None or self.format.encoding is not None

    def open(self, file: storage.File, stored: bytes = b"") -> tuple[Content, Head]:
        """A file of which nothing is known yet. `stored` is its bytes, where they are at hand."""
        plain, compression = sniff(file, stored)
        content = self._content(plain, compression)
        return content, replace(self.format.read_head(content.peek, file.url), compression=compression)

    def reopen(self, file: storage.File, head: Head, offset: int, stored: bytes = b"") -> Content:
        """A file to read from `offset`. Without a parked inflater, a compressed one inflates from its start."""
        with _parked_lock:
            parked = _parked.pop((self.token, file), None)
        if parked is not None and parked.position <= offset:
            return parked
        return self._content(Plain(file, stored), head.compression)

    def _content(self, stored: Plain, compression: str | None) -> Content:
        return open_content(stored, compression, self.format.encoding, self.format.limits.decompressed_bytes)

    def park(self, file: storage.File, content: Content) -> None:
        """Keep an inflater for the task that reads on. It is only a cache."""
        if isinstance(content, Sequential) and content.position != content.size:
            with _parked_lock:
                _parked[self.token, file] = content
                if len(_parked) > _MOST_PARKED:
                    _parked.popitem(last=False)

    def end_pass(self) -> None:
        """Drop the inflaters that are parked in this process."""
        for key in list(_parked):
            if key[0] == self.token:
                _parked.pop(key, None)


def read_head(reader: Reader, file: storage.File) -> Head:
    return reader.open(file)[1]
