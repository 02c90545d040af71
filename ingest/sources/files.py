"""What all sources of files have in common, whatever their format."""

import functools
import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import native, storage
from ingest.bad_row import BadRow
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import EngineFactory
from ingest.errors import printable
from ingest.formats.base import Format
from ingest.progress import counted, readable_size
from ingest.schema.schema import Schema, selected
from ingest.sources import unread
from ingest.sources.extents import ExtentReader
from ingest.sources.index import Index
from ingest.sources.path_columns import PathColumns
from ingest.sources.source import Names, Seeds, Source

_COUNTS_VERSION = 1


class FileSource(Source):
    """`open_files` makes one. Streams read it by blocks, and conversion and the commands by extents."""

    reader: ExtentReader
    path_columns: PathColumns
    is_inferred: bool
    """Whether the schema comes from the files, and not from the user."""

    def __init__(self, files: Sequence[storage.File], format: Format, index: Index) -> None:
        self.files, self.format, self.index = files, format, index
        self._decoders: dict[Names, Decoder] = {}

    @functools.cached_property
    def stored_bytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def infers_from_rows(self) -> bool:
        """Whether the schema takes reading rows, so that it may rest on a sample."""
        return False

    def describe(self) -> str:
        stem = os.path.commonprefix([file.url for file in self.files])  # noqa: RUF071
        amount = f"{counted(len(self.files), 'file')}, {readable_size(self.stored_bytes)}"
        return f"{self.format.name}({printable(stem)}{'*' * (len(self.files) != 1)}: {amount})"

    def identity(self) -> tuple[list[str], list[int], dict[str, Any]]:
        return [file.name for file in self.files], [file.size for file in self.files], self.format.framing()

    @abstractmethod
    def schema(self, engine: EngineFactory, read_all: bool = False) -> Schema:
        """With `read_all`, it is never inferred from a sample."""

    @abstractmethod
    def fill_index(self, engine: EngineFactory) -> None:
        """Find all that a shuffled stream needs to start at once, and keep it in the index."""

    def resolved(self, schema: Schema) -> Schema:
        """`schema`, or a selection from it, with the features by which a `Decoder` reads it from these files."""
        return schema

    def decoder(self, engine: EngineFactory, names: Names = None) -> Decoder:
        if names not in self._decoders:
            schema = self.schema(engine) if names is None else selected(self.schema(engine), names)
            format = self.path_columns.around(self.format)
            self._decoders[names] = Decoder(format, self.resolved(schema), self.is_inferred, names is None)
        return self._decoders[names]

    def counts_key(self, engine: EngineFactory, names: Names) -> Any:
        schema = self.schema(engine) if names is None else selected(self.schema(engine), names)
        features = (
            [f"{field.name!r} {field.type}" for field in schema.to_arrow()] if self.is_inferred else schema.to_yaml()
        )
        return [_COUNTS_VERSION, self.format.inference_key(), features]

    def read_counts(self, files: range, key: Any) -> NDArray[np.int64] | None:
        data = self.index.read("count", *self._counts_entry(files, key))
        return None if data is None else np.frombuffer(data, "<i8")

    def write_counts(self, files: range, key: Any, counts: NDArray[np.int64]) -> None:
        self.index.write("count", *self._counts_entry(files, key), counts.astype("<i8").tobytes())

    def _counts_entry(self, numbers: range, key: Any) -> tuple[Sequence[storage.File], Any]:
        files = self.files[numbers.start : numbers.stop]
        return files, [key, [file.name for file in files]]  # Partition columns come from the relative names.

    def row_decoder(self, engine: EngineFactory, names: Names) -> "FileRowDecoder":
        return FileRowDecoder(self.reader, self.decoder(engine, names))


@dataclass(frozen=True)
class FileRowDecoder:
    reader: ExtentReader
    decoder: Decoder
    share: float = 1.0
    """The part of a block's size that the selected columns take, where the others are not even loaded."""

    @property
    def columns(self) -> int:
        return len(self.decoder.schema)

    @property
    def default_bytes(self) -> float:
        return self.decoder.default_bytes

    @property
    def is_size_uncertain(self) -> bool:
        return self.decoder.is_size_uncertain

    @property
    def needs_seeds(self) -> bool:
        return self.decoder.needs_seeds

    def row_bytes(self, loaded_bytes: float) -> float:
        return self.decoder.row_bytes(loaded_bytes * self.share)

    def __call__(
        self, pieces: Sequence[Any], picks: NDArray[np.int64], seeds: Seeds | None
    ) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        try:
            return self.decoder(self.reader.rows(pieces, picks), seeds)
        except native.Unreadable:
            return self.decoder(self.reader.rows(unread.loaded(pieces), picks), seeds)
