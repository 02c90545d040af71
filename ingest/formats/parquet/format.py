"""Parquet as a format."""

from dataclasses import dataclass
from typing import Any

from ingest import storage
from ingest.formats.base import Format, Parser
from ingest.formats.parquet.footer import starts_as_parquet
from ingest.formats.parquet.page_tables import PageTableStore
from ingest.formats.parquet.parser import ParquetParser
from ingest.formats.parquet.thrift import MAGIC
from ingest.schema.schema import Schema

_SUFFIXES = ".parquet", ".parq", ".pq"


@dataclass(frozen=True)
class Parquet(Format):
    store: PageTableStore | None = None

    name = "parquet"

    def framing(self) -> dict[str, Any]:
        return {"framing": "parquet"}

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return ParquetParser(schema, self.store)


def is_named_as_parquet(file: storage.File) -> bool:
    return file.name.lower().endswith(_SUFFIXES)


def is_parquet(file: storage.File) -> bool:
    """It reads only a few bytes, from the start or, in case that is damaged, from the end."""
    return starts_as_parquet(storage.read(file, 0, 64)) or storage.read(file, max(file.size - 4, 0), 4) == MAGIC
