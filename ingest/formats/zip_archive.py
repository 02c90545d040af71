"""A zip archive that holds one data file, which is read as a compressed file is."""

import io
import posixpath
import struct
import zipfile
from collections.abc import Callable, Iterator

from isal import isal_zlib

from ingest import storage
from ingest.errors import DataError, IngestError, printable
from ingest.formats import signatures
from ingest.formats.compression import BrokenStream, inflate
from ingest.formats.sidecar_names import Named, kind_of

_METHODS = {0: None, 8: "deflate", 12: "bzip2", 93: "zstd", 95: "xz"}
_OTHER_METHODS = {9: "Deflate64", 14: "LZMA", 98: "PPMd"}
_IS_ENCRYPTED = 1
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_TAIL_BYTES = 66 << 10
_SMALL_BYTES = 64 << 10
_NAMES_SHOWN = 8


def unzip(file: storage.File, stored: Callable[[], Iterator[bytes]], max_history: int) -> Iterator[bytes]:
    """The content of the archive's data file. Each call of `stored` gives the archive's bytes from the start."""
    member = data_member(file)
    # The sizes in a member's own header may be missing, so only the lengths of its name and extras are taken from it.
    header = storage.read(file, member.header_offset, _LOCAL_HEADER.size).ljust(_LOCAL_HEADER.size)
    magic, *lengths = _LOCAL_HEADER.unpack(header)
    if magic != b"PK\x03\x04":
        raise BrokenStream("the zip archive is damaged: its file is not where its directory says")
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)

    def packed() -> Iterator[bytes]:
        offset, stop = 0, start + member.compress_size
        for chunk in stored():
            yield chunk[max(start - offset, 0) : stop - offset]
            if (offset := offset + len(chunk)) >= stop:
                return

    method, size, checksum = _METHODS[member.compress_type], 0, 0
    for chunk in inflate(packed, method, max_history) if method else packed():
        size, checksum = size + len(chunk), isal_zlib.crc32(chunk, checksum)
        yield chunk
    if (size, checksum) != (member.file_size, member.CRC):
        raise BrokenStream("the zip archive is damaged: its file fails its checksum")


def data_member(file: storage.File) -> zipfile.ZipInfo:
    """The archive's one data file. What a listing of a folder would pass over is passed over here too."""
    members = [each for each in _directory(file) if not _is_clutter(each.filename)]
    if reason := signatures.known_archive({each.filename for each in members}):
        raise DataError(reason, file=file.url)
    members = [each for each in members if all(map(storage.is_data, _parts(each.filename)))] or members
    members = _without_sidecars(members)
    if not members:
        raise DataError("this zip archive holds no file", file=file.url)
    if len(members) > 1:
        names = sorted(each.filename for each in members)
        shown = ", ".join(map(printable, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)
        largest = max(members, key=lambda each: each.file_size)
        example = printable(f"zip://{largest.filename}::{file.url}")
        reason = f'this zip archive holds {len(names):,} files ({shown}); unpack it, or name one, as in "{example}"'
        raise DataError(reason, file=file.url)
    (member,) = members
    if member.flag_bits & _IS_ENCRYPTED:
        raise DataError("this zip archive has a password; unpack it first", file=file.url)
    if member.compress_type not in _METHODS:
        method = _OTHER_METHODS.get(member.compress_type, f"method {member.compress_type}")
        raise DataError(f"this zip archive is packed with {method}; unpack it first", file=file.url)
    return member


def _without_sidecars(members: list[zipfile.ZipInfo]) -> list[zipfile.ZipInfo]:
    """Documents go, and so does metadata that is small and has another ending than the data."""
    members = [each for each in members if kind_of(each.filename) is not Named.DOCUMENT] or members
    if len(data := [each for each in members if kind_of(each.filename) is not Named.METADATA]) != 1:
        return members
    ending, size = posixpath.splitext(data[0].filename)[1], data[0].file_size
    others = (each for each in members if each is not data[0])
    return (
        members
        if any(each.filename.endswith(ending) or each.file_size > max(size, _SMALL_BYTES) for each in others)
        else data
    )


def _parts(path: str) -> list[str]:
    return [part for part in path.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def _is_clutter(path: str) -> bool:
    """Folders, and what macOS adds to an archive."""
    is_from_macos = any(part in ("__MACOSX", ".DS_Store") or part.startswith("._") for part in _parts(path))
    return is_from_macos or path.endswith(("/", "\\"))


def _directory(file: storage.File) -> list[zipfile.ZipInfo]:
    seekable = _Seekable(file)
    try:
        with zipfile.ZipFile(seekable) as archive:
            members = archive.infolist()
        if all(0 <= each.header_offset < file.size for each in members):
            return members
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error):
        # zipfile reports a failure of storage as a bad archive, which could then be skipped.
        if seekable.failure:
            raise seekable.failure from None
    raise BrokenStream("the zip archive has no whole directory at its end: it was cut short, or is damaged")


class _Seekable(io.RawIOBase):
    """A listed file as zipfile needs it. Its end is fetched once, since zipfile reads it in many small parts."""

    def __init__(self, file: storage.File) -> None:
        self._file, self._position = file, 0
        self._tail_start = max(file.size - _TAIL_BYTES, 0)
        self._tail = storage.read(file, self._tail_start, _TAIL_BYTES)
        self.failure: IngestError | None = None

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self._position, self._file.size)[whence]
        if position < 0:
            raise OSError("a seek before the start of the file")
        self._position = position
        return position

    def read(self, size: int | None = -1) -> bytes:
        size = self._file.size if size is None or size < 0 else size
        if self._position >= self._tail_start:
            data = self._tail[self._position - self._tail_start :][:size]
        else:
            try:
                data = storage.read(self._file, self._position, size)
            except IngestError as error:
                self.failure = error
                raise
        self._position += len(data)
        return data
