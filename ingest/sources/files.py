"""Files of one format as a source of rows, and what has been learned of them so far."""

import functools
import os
import random
import warnings
from typing import Any

from ingest import storage
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import EngineFactory
from ingest.errors import IngestWarning, UsageError, printable
from ingest.formats.detection import resolve_format
from ingest.formats.proto.format import Messages
from ingest.formats.tfrecord.examples import Examples
from ingest.limits import Limits
from ingest.plan import blocks
from ingest.plan.blocks import Blocks
from ingest.progress import counted, readable_size
from ingest.schema.schema import Schema, as_schema, selected
from ingest.sources import inference, tfds
from ingest.sources.build_survey import survey_files
from ingest.sources.index import Index
from ingest.sources.reader import Reader
from ingest.sources.records import RecordDecoder, RecordLoader
from ingest.sources.source import Names, Source
from ingest.sources.survey import Survey


class FileSource(Source):
    def __init__(
        self,
        uri: storage.Uri,
        schema: Any = None,
        *,
        format: Any = None,
        storage_options: storage.Options | None = None,
        index: str | os.PathLike[str] | None = None,
        split: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        if not isinstance(limits, Limits | None):
            raise UsageError(f"limits must be an ingest.Limits, not {type(limits).__name__}")
        given = None if schema is None else as_schema(schema, storage_options)
        self.files, described = tfds.list_split(uri, split, storage_options)
        self.format = resolve_format(format, self.files, limits or Limits())
        self.reader = Reader(self.format, blocks.BLOCK_BYTES)
        self.index = Index(index, storage_options, self.reader)
        self.known_survey: Survey | None = None
        self.known_schema = self.format.known_schema()
        if given is None and isinstance(self.format, Examples):
            given = tfds.default_schema(described)
        if isinstance(self.format, Messages):
            self.format.check_rows(inference.first_rows(self.reader, self.files))
        if given is not None:
            self.known_schema = self.format.adapt(given, lambda: inference.first_rows(self.reader, self.files))
            Decoder(self.format, self.known_schema, False)  # A schema that the format cannot read is refused now.
        elif doubt := self.format.doubt_without_schema():
            warnings.warn(doubt, IngestWarning, stacklevel=1)
        self.is_inferred = self.known_schema is None
        self._decoders: dict[Names, Decoder] = {}

    @functools.cached_property
    def stored_bytes(self) -> int:
        return sum(file.size for file in self.files)

    @property
    def known_blocks(self) -> Blocks | None:
        return None if self.known_survey is None else self.known_survey.blocks

    def describe(self) -> str:
        stem = os.path.commonprefix([file.url for file in self.files])  # noqa: RUF071
        amount = f"{counted(len(self.files), 'file')}, {readable_size(self.stored_bytes)}"
        return f"{self.format.name}({printable(stem)}{'*' * (len(self.files) != 1)}: {amount})"

    def identity(self) -> tuple[list[str], list[int], dict[str, Any]]:
        return [file.name for file in self.files], [file.size for file in self.files], self.format.framing()

    def schema(self, engine: EngineFactory, read_all: bool = False) -> Schema:
        if self.known_schema is None:
            read_all = read_all or self.stored_bytes <= inference.READ_ALL_UP_TO
            key = [self.format.inference_key(), read_all]
            inferred = self.index.read_schema(self.files, key)
            if inferred is None or len(inferred.schema) > self.format.limits.features:
                infer = inference.infer_from_all if read_all else inference.infer_from_sample
                inferred = infer(engine(), self.reader, self.files)
                self.index.write_schema(self.files, key, inferred)
            self.known_schema = inferred.with_warnings()
        return self.known_schema

    def survey(self, engine: EngineFactory, begin: float | None = None) -> Survey:
        """`begin` is where in the files, from 0 to 1, this process starts its share of the work."""
        if self.known_survey is None:
            begin = random.SystemRandom().random() if begin is None else begin
            self.known_survey = survey_files(engine, self.reader, self.files, self.index, begin)
        return self.known_survey

    def blocks(self, engine: EngineFactory, begin: float | None = None) -> Blocks:
        return self.survey(engine, begin).blocks

    def is_damaged(self, engine: EngineFactory) -> bool:
        return self.survey(engine).is_damaged

    def decoder(self, engine: EngineFactory, names: Names = None) -> Decoder:
        if names not in self._decoders:
            schema = self.schema(engine) if names is None else selected(self.schema(engine), names)
            self._decoders[names] = Decoder(self.format, schema, self.is_inferred, names is None)
        return self._decoders[names]

    def row_decoder(self, engine: EngineFactory, names: Names) -> RecordDecoder:
        return RecordDecoder(self.decoder(engine, names))

    def loader(self, engine: EngineFactory, names: Names) -> RecordLoader:
        reader = self.reader.for_columns(len(names or self.schema(engine)))
        return RecordLoader(reader, self.files, self.known_survey, self.forget_survey)

    def forget_survey(self, file: storage.File) -> None:
        self.known_survey = None
        self.index.forget_survey([file])
        self.index.forget_survey(self.files)
