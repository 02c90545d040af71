"""A file's *content*: its bytes after inflating them and transcoding them to UTF-8."""

import codecs
import functools
import itertools
import weakref
from collections import deque
from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.advice import message_of
from ingest.formats.compression import ANY_HISTORY, SNIFF_BYTES, BrokenStream, compression_of, inflate
from ingest.formats.seek_points import PointFinder, SeekPoint
from ingest.formats.zip_archive import unzip

_FIRST_READ = 256 << 10
_LOCAL_READ = 1 << 20
_REMOTE_READ = 2 << 20
_MAX_READS_AHEAD = 8
_READS_AHEAD_IN_PROCESS = 48

# Bytes that the encoding does not have become invalid UTF-8, so that only their own row is refused.
codecs.register_error("ingest.mark", lambda error: ("\udcff", error.end))


class Plain:
    """Content that can be read at any offset. `start` is its first bytes, if they have been fetched already."""

    fault: str | None = None

    def __init__(self, file: storage.File, start: bytes = b"") -> None:
        self.file, self._start = file, start
        self.size: int | None = file.size

    def peek(self, size: int) -> bytes:
        if len(self._start) < min(size, self.file.size):
            self._start += storage.read(self.file, len(self._start), size - len(self._start))
        return self._start[:size]

    def read_into(self, offset: int, out: NDArray[np.uint8]) -> int:
        """Fill `out`, or as much of it as the content has, and say how much that was."""
        out = out[: max(self.file.size - offset, 0)]
        at_hand = np.frombuffer(self._start, np.uint8)[offset : offset + len(out)]
        out[: len(at_hand)] = at_hand
        storage.read_ranges([(self.file, offset + len(at_hand), out[len(at_hand) :])])
        return len(out)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        """The stored bytes in order, from `start` on.

        Chunks end at multiples of the inflater's input step, so that damage shows at the same place in any store.
        """
        file = self.file
        if len(self._start) == file.size:
            yield from (self._start[at : at + _LOCAL_READ] for at in range(start, file.size, _LOCAL_READ))
            return
        # The first read is small, and nothing is read ahead of it, since a look at the head needs no more.
        yield storage.read(file, start, _FIRST_READ) if start else self.peek(_FIRST_READ)
        start += _FIRST_READ
        if file.store.is_local:
            yield from (storage.read(file, at, _LOCAL_READ) for at in range(start, file.size, _LOCAL_READ))
        else:
            yield from _ReadAhead(file, start)


class _PlainOnDemand(Plain):
    def chunks(self, start: int = 0) -> Iterator[bytes]:
        return (storage.read(self.file, at, _FIRST_READ) for at in range(start, self.file.size, _FIRST_READ))


class _ReadAhead:
    """Fetches the rest of a remote file before it is needed. All open ones share one budget of requests."""

    _open: ClassVar["weakref.WeakSet[_ReadAhead]"] = weakref.WeakSet()

    def __init__(self, file: storage.File, start: int) -> None:
        self._file, self._offsets = file, iter(range(start, file.size, _REMOTE_READ))
        self._open.add(self)

    def __iter__(self) -> Iterator[bytes]:
        ahead: deque[storage.Pending[bytes]] = deque()
        for step in itertools.count(1):
            depth = min(2 * step, _MAX_READS_AHEAD, _READS_AHEAD_IN_PROCESS // len(self._open))
            for offset in itertools.islice(self._offsets, max(max(depth, 1) + 1 - len(ahead), 0)):
                ahead.append(storage.Pending(storage.read, self._file, offset, _REMOTE_READ))
            if not ahead:
                return
            yield ahead.popleft().result()


class Sequential:
    """Content that can only be read forwards.

    If the stream breaks, `fault` says why. One NUL byte is then added, so that there is a bad row to report it with.
    """

    def __init__(self, chunks: Iterator[bytes], position: int = 0, finder: PointFinder | None = None) -> None:
        self._chunks, self._finder = chunks, finder
        self._ahead: deque[memoryview] = deque()
        self.position = position
        self.size: int | None = None
        self.fault: str | None = None

    @property
    def seek_points(self) -> bytes:
        """Those that were noted on the way. A broken stream has none, so that it breaks alike for every reader."""
        return b"" if self._finder is None or self.fault else bytes(self._finder.encoded)

    def peek(self, size: int) -> bytes:
        """The first bytes. Call it only before `read_into`."""
        while sum(map(len, self._ahead)) < size and self._pull():
            pass
        return b"".join(chunk[:size] for chunk in self._ahead)[:size]

    def read_into(self, offset: int, out: NDArray[np.uint8]) -> int:
        stop = offset + len(out)
        while self.position < stop and (self._ahead or self._pull()):
            chunk = self._ahead.popleft()
            if len(chunk) > stop - self.position:
                self._ahead.appendleft(chunk[stop - self.position :])
                chunk = chunk[: stop - self.position]
            start, self.position = self.position, self.position + len(chunk)
            if self.position > offset:
                wanted = chunk[max(offset - start, 0) :]
                out[self.position - offset - len(wanted) : self.position - offset] = np.frombuffer(wanted, np.uint8)
        if not self._ahead:
            self._pull()  # This makes `size` known as soon as the last byte is read.
        return max(self.position - offset, 0)

    def unread(self, data: NDArray[np.uint8]) -> None:
        """Put back the bytes that were read last."""
        if len(data):
            self._ahead.appendleft(memoryview(data.tobytes()))
            self.position -= len(data)

    def _pull(self) -> bool:
        if self.size is not None:
            return False
        try:
            if chunk := next(filter(None, self._chunks), None):
                self._ahead.append(memoryview(chunk))
                return True
        except BrokenStream as broken:
            self.fault = message_of(broken)
            self._ahead.append(memoryview(b"\0"))
        self.size = self.position + sum(map(len, self._ahead))
        return self.fault is not None


Content = Plain | Sequential


def sniff(file: storage.File, start: bytes = b"") -> tuple[Plain, str | None]:
    """The file as it is stored, and its compression."""
    stored = Plain(file, start)
    return stored, compression_of(stored.peek(SNIFF_BYTES))


def open_content(
    stored: Plain, compression: str | None, encoding: str | None, max_history: int = ANY_HISTORY
) -> Content:
    if compression is None and encoding is None:
        return stored
    if compression == "zip":
        chunks = unzip(stored.file, stored.chunks, max_history)
    else:
        chunks = inflate(stored.chunks, compression, max_history) if compression else stored.chunks()
    return Sequential(_transcoded(chunks, encoding) if encoding else chunks)


def open_gzip(stored: Plain, point: SeekPoint | None, finder: PointFinder | None) -> Sequential:
    """Inflates from a seek point, or from the start while `finder` notes them."""
    start, position = (0, 0) if point is None else (point.bit // 8, point.offset)
    chunks = inflate(functools.partial(stored.chunks, start), "gzip", ANY_HISTORY, point, finder)
    return Sequential(chunks, position, finder)


def open_on_demand(
    file: storage.File, encoding: str | None, max_history: int = ANY_HISTORY
) -> tuple[Content, str | None]:
    """A file's content and compression, for a look at its beginning. Nothing is fetched before it is needed."""
    stored, compression = sniff(file)
    stored = _PlainOnDemand(file) if compression or encoding else stored
    return open_content(stored, compression, encoding, max_history), compression


def _transcoded(chunks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    try:
        for text in codecs.iterdecode(chunks, encoding, "ingest.mark"):
            yield text.encode(errors="surrogatepass")
    except UnicodeError as error:
        raise BrokenStream(f"the file is not {encoding} text ({error}); pass the right encoding") from None
