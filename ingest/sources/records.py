"""Files whose blocks are ranges of bytes, such as TFRecord and CSV, as a source of rows."""

import contextlib
import functools
import itertools
import random
import warnings
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest import advice, storage
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine, EngineFactory
from ingest.errors import IngestWarning, SchemaError
from ingest.formats.base import FramedFormat
from ingest.formats.csv.format import CsvFormat
from ingest.formats.proto.format import Messages
from ingest.formats.rows import EncodedRows
from ingest.formats.seek_points import SeekPoint, last_point_before
from ingest.plan.blocks import Blocks
from ingest.schema.schema import Schema
from ingest.sources import inference
from ingest.sources.absent_names import has_optional, keys_of, warn_if_misspelt
from ingest.sources.build_survey import Surveyor, write_surveys
from ingest.sources.files import FileSource
from ingest.sources.guesses import Guesses
from ingest.sources.index import Entry, Index
from ingest.sources.kept import KeptRows
from ingest.sources.lazy import LazyLoader, check_can_be_lazy
from ingest.sources.path_columns import PathColumns
from ingest.sources.reader import MOST_PARKED, Reader
from ingest.sources.scan import Scan, groups_of
from ingest.sources.source import Load, Loader, Names
from ingest.sources.survey import Survey
from ingest.sources.surveyed import Range, changed_after_survey, load_ranges, plan_loads
from ingest.sources.unread import frame_or_load, may_stay_unread, starts_with_unread_row


class RecordSource(FileSource):
    """It finds its schema and its blocks by reading the files, when they are first needed."""

    format: FramedFormat
    reader: Reader

    def __init__(
        self,
        files: Sequence[storage.File],
        format: FramedFormat,
        index: Index,
        given: Schema | None,
        partitions: bool,
        origin: bool,
    ) -> None:
        super().__init__(files, format, index)
        self.reader = Reader(format, index.block_bytes)
        self.known_survey: Survey | None = None
        self._guesses: Guesses | None = None
        self._is_filling_index = False
        self._inferred: inference.Inferred | None = None
        if isinstance(format, Messages):
            format.check_rows(self._first_rows())
        self.path_columns = PathColumns.of(files, partitions, origin, self._first_names)
        if given is not None:
            first_rows = functools.cache(self._first_rows)
            self.known_schema = self.path_columns.adapted(given, lambda own: format.adapt(own, first_rows))
            # A schema that the format cannot read is refused now.
            Decoder(self.path_columns.around(format), self.known_schema, False)
            if has_optional(own := self.path_columns.removed_from(self.known_schema)):
                absent, seen = format.absent_names(list(keys_of(own)), first_rows)
                # A table's first row names all of its columns, but another file's header may name more.
                is_certain = isinstance(format, CsvFormat) and (
                    len(files) == 1 or format.first_file.layout.names is None
                )
                warn_if_misspelt(own, absent, seen, is_certain)
        else:
            known = format.known_schema()
            self.known_schema = None if known is None else self.path_columns.added_to(known)
            for doubt in format.doubts_without_schema():
                warnings.warn(doubt, IngestWarning, stacklevel=1)
        self.is_inferred = self.known_schema is None

    @property
    def infers_from_rows(self) -> bool:
        return self.is_inferred

    @property
    def known_blocks(self) -> Blocks | None:
        return None if self.known_survey is None else self.known_survey.blocks

    def schema(self, engine: EngineFactory, read_all: bool = False) -> Schema:
        if self.known_schema is None:
            if self._survey_would_infer():
                self.survey(engine)
            read_all = read_all or self.stored_bytes <= inference.READ_ALL_UP_TO
            if (inferred := self._inferred or self._indexed_schema(read_all)) is None:
                infer = inference.infer_from_all if read_all else inference.infer_from_sample
                inferred = infer(engine(), self.reader, self.files)
                self.index.write_schema(self.files, self._schema_key(read_all), inferred)
            self.known_schema = self.completed(inferred)
        return self.known_schema

    def completed(self, inferred: inference.Inferred) -> Schema:
        """The source's schema, from what was inferred of the files' own columns."""
        schema = inferred.with_warnings()
        for name in sorted(schema.keys() & self.path_columns.features.keys()):
            reason = "some of the files have this column, and their paths give it too; pass a "
            raise SchemaError(reason + advice.argument("schema") + ", and the paths' values are read", feature=name)
        return self.path_columns.added_to(schema)

    def survey(self, engine: EngineFactory, begin: float | None = None) -> Survey:
        """`begin` is where in the files, from 0 to 1, this process starts its share of the work."""
        self.survey_and_keep(engine, begin, 0)
        assert self.known_survey is not None
        return self.known_survey

    def survey_and_keep(self, engine: EngineFactory, begin: float | None, most_bytes: int) -> KeptRows | None:
        if self._has_survey():
            return None
        evidence = inference.Evidence(self.format) if self._survey_would_infer() else None
        most_kept = most_bytes if self._lists_each_file_once else 0
        # The survey leaves large rows in the page cache. Taking them from there costs less than new memory for them.
        if most_kept and evidence is None and starts_with_unread_row(self.reader, self.files[0]):
            most_kept = 0
        surveyor = Surveyor(self.reader, self.files, self.index, evidence, most_kept, self._is_filling_index)
        if begin is None:
            begin = 0 if self.stored_bytes <= most_kept else random.SystemRandom().random()
        self.known_survey = surveyor.run(engine, begin)
        self.is_first_look = self.is_inferred
        if evidence is not None and (inferred := evidence.inferred()) is not None:
            self._inferred = inferred
            self.index.write_schema(self.files, self._schema_key(True), inferred)
        return KeptRows.of(surveyor.kept, self.files, self.known_survey.blocks) if surveyor.kept else None

    def make_lazy(self) -> None:
        if not self._has_survey():
            check_can_be_lazy(self.format, self.files)
        self.is_lazy = True

    def awaits_survey(self) -> bool:
        if not self.is_lazy or self.known_survey is not None or not self.stored_bytes:
            return False
        # Another process may finish the survey at any time. Where inference must read everything, it comes for free.
        return not (self._survey_entry.read() and self._has_survey()) and not self._survey_would_infer()

    def lazy_loader(self) -> LazyLoader:
        guesses = self._guesses = self._guesses or Guesses(self.files, self.index)
        return LazyLoader(self.reader, guesses, functools.partial(self._finish_lazy_survey, guesses))

    def rows_found(self) -> int:
        return 0 if self._guesses is None else int(self._guesses.rows.sum())

    def first_row_bytes(self) -> float:
        return self._first_row_bytes

    def blocks(self, engine: EngineFactory, begin: float | None = None) -> Blocks:
        return self.survey(engine, begin).blocks

    def is_damaged(self, engine: EngineFactory) -> bool:
        return self.survey(engine).is_damaged

    def fill_index(self, engine: EngineFactory) -> None:
        self._is_filling_index = True
        self.survey(engine, 0.0)
        # The survey serves streams with any schema, even where none can be inferred.
        with contextlib.suppress(SchemaError):
            if not self.index.failure:
                self.schema(engine)

    def loader(self, engine: EngineFactory, names: Names, tested: Names = None) -> "RecordLoader":
        reader = self.reader.for_columns(len(names or self.schema(engine)))
        return RecordLoader(reader, self.files, self.known_survey, self.index, self.forget_survey)

    def forget_survey(self, file: storage.File) -> None:
        self.known_survey = None
        self.index.seek_points(file).remove()
        self.index.forget_survey([file])
        self.index.forget_survey(self.files)

    def _finish_lazy_survey(self, guesses: Guesses) -> None:
        if self._guesses is guesses:
            self.known_survey, self._guesses = guesses.survey_of(range(len(self.files))), None
            write_surveys(self.index, self.files, guesses.survey_of)
            guesses.forget_saved()

    @functools.cached_property
    def _survey_entry(self) -> Entry:
        return self.index.entry("survey", self.files)

    @functools.cached_property
    def _first_row_bytes(self) -> float:
        return self._first_rows().mean_bytes

    def _has_survey(self) -> bool:
        self.known_survey = self.known_survey or self.index.read_survey(self.files)
        return self.known_survey is not None

    def _survey_would_infer(self) -> bool:
        """Whether both the survey and the schema still need all of the files, so that one read can serve them."""
        if self.known_schema is not None or self.stored_bytes > inference.READ_ALL_UP_TO:
            return False
        self._inferred = self._inferred or self._indexed_schema(True)
        return self._inferred is None and self._lists_each_file_once and not self._has_survey()

    @functools.cached_property
    def _lists_each_file_once(self) -> bool:
        return len({file.url for file in self.files}) == len(self.files)

    def _schema_key(self, read_all: bool) -> list[Any]:
        return [self.format.inference_key(), read_all]

    def _indexed_schema(self, read_all: bool) -> inference.Inferred | None:
        found = self.index.read_schema(self.files, self._schema_key(read_all))
        return None if found is None or len(found.schema) > self.format.limits.features else found

    def _first_rows(self) -> EncodedRows:
        return inference.first_rows(self.reader, self.files)

    def _first_names(self) -> Collection[str]:
        """The columns that the first rows have."""
        with contextlib.suppress(SchemaError):
            return self.format.known_schema() or inference.infer_from(self.format, [self._first_rows()]).schema
        return ()


@dataclass
class RecordLoader(Loader):
    reader: Reader
    files: Sequence[storage.File]
    survey: Survey | None
    index: Index
    forget_survey: Callable[[storage.File], None]

    def __post_init__(self) -> None:
        self.piece_bytes = self.reader.piece_bytes
        self._latest_loads: dict[storage.File, tuple[int, SeekPoint | None]] = {}

    def loads(self, blocks: NDArray[np.int64], merged: int, is_shuffled: bool = False) -> Iterator[Load]:
        assert self.survey is not None
        for ranges in plan_loads(self.reader, self.files, self.survey, blocks, merged):
            ranges = list(map(self._with_seek_point, ranges)) if ranges[0].goes_on else ranges
            stays_unread = not self.survey.is_damaged and may_stay_unread(self.reader, ranges)
            task = functools.partial(frame_or_load if stays_unread else load_ranges, self.reader, ranges)
            first, size, urls = ranges[0], sum(each.size for each in ranges), [each.file.url for each in ranges]
            yield Load(task, size, urls, not first.file.store.is_local, first.file.url if first.goes_on else None)

    def check(self, summary: Any) -> None:
        if isinstance(summary, storage.File):
            self.forget_survey(summary)
            raise changed_after_survey(summary)

    def scan(self, engine: Engine) -> Scan:
        reader = self.reader
        sizes = itertools.chain([reader.block_bytes], itertools.repeat(reader.piece_bytes))
        return Scan(engine, reader, groups_of(engine, reader, self.files, sizes), Reader.load)

    def close(self) -> None:
        self.reader.end_pass()

    def _with_seek_point(self, wanted: Range) -> Range:
        """A load that goes on where the one before it ended expects that one's inflater. In case that has been lost, it
        gets the same point, which saves looking in the index for each load."""
        file = wanted.file
        stop, point = self._latest_loads.pop(file, (wanted.head.start, None))
        if stop != wanted.start and self.reader.may_have_seek_points(file, wanted.head.compression):
            point = last_point_before(self.index.seek_points(file).read() or b"", wanted.start)
        self._latest_loads[file] = wanted.stop, point
        if len(self._latest_loads) > MOST_PARKED:
            del self._latest_loads[next(iter(self._latest_loads))]
        return wanted._replace(point=point)
