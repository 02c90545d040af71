"""The loader and the row decoder of formats whose blocks are ranges of bytes, such as TFRecord and CSV."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import storage
from ingest.bad_row import BadRow
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import StorageError, printable
from ingest.formats.rows import EncodedRows
from ingest.sources.reader import Reader
from ingest.sources.scan import Scan, groups_of
from ingest.sources.source import Load, Loader, Seeds
from ingest.sources.survey import Survey
from ingest.sources.surveyed import load_ranges, plan_loads
from ingest.sources.unsurveyed import load


@dataclass
class RecordLoader(Loader):
    reader: Reader
    files: Sequence[storage.File]
    survey: Survey | None
    forget_survey: Callable[[storage.File], None]

    def __post_init__(self) -> None:
        self.piece_bytes = self.reader.piece_bytes

    def loads(self, blocks: NDArray[np.int64], merged: int) -> Iterator[Load]:
        assert self.survey is not None
        for ranges in plan_loads(self.reader, self.files, self.survey, blocks, merged):
            task, first = functools.partial(load_ranges, self.reader, ranges), ranges[0]
            size, urls = sum(each.size for each in ranges), [each.file.url for each in ranges]
            yield Load(task, size, urls, not first.file.store.is_local, first.file.url if first.goes_on else None)

    def check(self, summary: storage.File | None) -> None:
        if summary is not None:
            self.forget_survey(summary)
            raise StorageError(
                f"{printable(summary.url)} changed after it was surveyed, though its size and time did not. "
                "Its survey is dropped: read it again"
            )

    def scan(self, engine: Engine) -> Scan:
        reader = self.reader
        sizes = itertools.chain([reader.block_bytes], itertools.repeat(reader.piece_bytes))
        return Scan(engine, reader, groups_of(engine, reader, self.files, sizes), load)

    def close(self) -> None:
        self.reader.end_pass()


@dataclass(frozen=True)
class RecordDecoder:
    decoder: Decoder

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
        return self.decoder.row_bytes(loaded_bytes)

    def __call__(
        self, pieces: Sequence[Any], picks: NDArray[np.int64], seeds: Seeds | None
    ) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        return self.decoder(EncodedRows(self.decoder.format, pieces, picks), seeds)
