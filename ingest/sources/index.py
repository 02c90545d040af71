"""The index: a folder that caches what was learned by reading files, such as surveys. Many processes may share it."""

import contextlib
import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import platformdirs

from ingest import advice, storage
from ingest.errors import IngestError, IngestWarning, StorageError
from ingest.formats import seek_points
from ingest.formats.base import Format
from ingest.plan.state import digest
from ingest.schema.schema import Schema
from ingest.sources import survey
from ingest.sources.inference import Inferred
from ingest.sources.survey import Survey, sealed, unsealed

# A schema's doubts are comments above it, twice over: as the text that every release reads, and with their advice.
_DOUBT, _DOUBT_WITH_ADVICE = "# ", "#: "


@dataclass(frozen=True)
class Entry:
    """One entry, for a caller that comes back to it. With many files, working out its name takes a while."""

    index: "Index"
    name: str | None

    def read(self) -> bytes | None:
        """None if it is missing or damaged."""
        try:
            return unsealed(self.index._read(self.name))
        except ValueError:
            return None

    def write(self, data: bytes) -> None:
        self.index._write(self.name, sealed(data))

    def remove(self) -> None:
        with contextlib.suppress(StorageError):
            if self.name is not None:
                self.index._folder.remove(self.name)


class Index:
    """An entry's name is a hash of all that it depends on, so a stale one is never found."""

    def __init__(
        self, uri: str | os.PathLike[str] | None, options: storage.Options | None, format: Format, block_bytes: int
    ) -> None:
        self.is_default, self.block_bytes = uri is None, block_bytes
        self._folder = (
            storage.Folder.at(uri, options) if uri else storage.Folder.at(platformdirs.user_cache_dir("ingest"))
        )
        # Limits decide what counts as damage.
        limits = format.limits.record_bytes, format.limits.decompressed_bytes
        self._framing = [survey.VERSION, block_bytes, format.framing(), *limits]
        self.is_writable = True
        """False for a dry run, which leaves no trace."""
        self.failure: StorageError | None = None
        """Why it cannot be written, once that is known."""

    @property
    def url(self) -> str:
        return self._folder.url

    @property
    def is_local(self) -> bool:
        return self._folder.store.is_local

    def entry(self, kind: str, files: Sequence[storage.File], key: object = None) -> Entry:
        """`key` is JSON data. It should hold the version of the entry's format."""
        return Entry(self, self._name(kind, files, key))

    def read(self, kind: str, files: Sequence[storage.File], key: object = None) -> bytes | None:
        """What was written of these files under that kind and key, or None if it is missing or damaged."""
        return self.entry(kind, files, key).read()

    def write(self, kind: str, files: Sequence[storage.File], key: object, data: bytes) -> None:
        self.entry(kind, files, key).write(data)

    def read_survey(self, files: Sequence[storage.File]) -> Survey | None:
        return Survey.decode(self._read_of_any_release("survey", files), len(files))

    def write_survey(self, files: Sequence[storage.File], found: Survey) -> None:
        self._write(self._name("survey", files), found.encode())

    def forget_survey(self, files: Sequence[storage.File]) -> None:
        for each in files, [file.as_first_released() for file in files]:
            self.entry("survey", each).remove()

    def seek_points(self, file: storage.File) -> Entry:
        return self.entry("seek", [file], seek_points.VERSION)

    def read_schema(self, files: Sequence[storage.File], key: Any) -> Inferred | None:
        try:
            text = unsealed(self._read_of_any_release("schema", files, key)).decode()
            doubts: list[str] = [advice.from_json(each) for each in _comments(text, _DOUBT_WITH_ADVICE)]
            doubts = doubts or [str(json.loads(each)) for each in _comments(text, _DOUBT)]
            return Inferred(Schema.from_yaml(text), doubts)
        except (ValueError, TypeError, IngestError):
            return None

    def write_schema(self, files: Sequence[storage.File], key: Any, inferred: Inferred) -> None:
        comments = "".join(
            f"{_DOUBT}{json.dumps(doubt)}\n{_DOUBT_WITH_ADVICE}{advice.to_json(doubt)}\n" for doubt in inferred.doubts
        )
        self._write(self._name("schema", files, key), sealed((comments + inferred.schema.to_yaml()).encode()))

    def _name(self, kind: str, files: Sequence[storage.File], key: Any = None) -> str | None:
        # With no ETag or time, nothing would tell that a file of the same size had been replaced.
        if not all(file.version for file in files):
            return None
        name = digest([self._framing, key, [[file.url, file.size, file.version] for file in files]])
        # The underscore keeps an index that lies among the data from being read as data.
        return f"_{kind}s/{name}"

    def _read(self, name: str | None) -> bytes | None:
        try:
            return None if name is None else self._folder.read(name)
        except StorageError:
            if self.is_local:
                return None
            raise  # A wrong bucket or key would otherwise cost every rank a survey of its own.

    def _read_of_any_release(self, kind: str, files: Sequence[storage.File], key: Any = None) -> bytes | None:
        """The first release gave the files of some stores other URLs or versions, and so their entries other names."""
        data = self._read(self._name(kind, files, key))
        if data is None and (former := [file.as_first_released() for file in files]) != list(files):
            return self._read(self._name(kind, former, key))
        return data

    def _write(self, name: str | None, data: bytes) -> None:
        try:
            if name is not None and self.is_writable and not self.failure:
                self._folder.write(name, data)
        except StorageError as error:
            if not self.failure:
                self.failure = error
                message = "The index cannot be written, so each run will do this work again; pass "
                warnings.warn(message + advice.argument("index") + f" ({error})", IngestWarning, stacklevel=1)


def _comments(text: str, prefix: str) -> list[str]:
    return [line.removeprefix(prefix) for line in text.split("\n") if line.startswith(prefix)]
