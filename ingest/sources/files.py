"""A data set: listed files with one format, and what has been learned of them."""

import functools
import os
import random
import warnings
from collections.abc import Callable
from typing import Any

from ingest import storage
from ingest.decode.decoder import Decoder
from ingest.engine.protocol import Engine
from ingest.errors import IngestWarning, UsageError
from ingest.formats.detection import resolve_format
from ingest.formats.proto.format import Messages
from ingest.formats.tfrecord.examples import Examples
from ingest.limits import Limits
from ingest.plan import blocks
from ingest.schema.schema import Schema, as_schema
from ingest.sources import inference, tfds
from ingest.sources.build_survey import survey_files
from ingest.sources.index import Index
from ingest.sources.reader import Reader
from ingest.sources.survey import Survey


class FileSource:
    """Methods take a function that gives an engine, so that none is started where the index has the answer."""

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

    @functools.cached_property
    def stored_bytes(self) -> int:
        return sum(file.size for file in self.files)

    def schema(self, engine: Callable[[], Engine], read_all: bool = False) -> Schema:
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

    def survey(self, engine: Callable[[], Engine], begin: float | None = None) -> Survey:
        """`begin` is where in the files, from 0 to 1, this process starts its share of the work."""
        if self.known_survey is None:
            begin = random.SystemRandom().random() if begin is None else begin
            self.known_survey = survey_files(engine, self.reader, self.files, self.index, begin)
        return self.known_survey

    def forget_survey(self, file: storage.File) -> None:
        self.known_survey = None
        self.index.forget_survey([file])
        self.index.forget_survey(self.files)
