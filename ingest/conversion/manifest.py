"""What is recorded of a job and of its finished parts. docs/conversion.md describes the format."""

import base64
import json
from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ingest.errors import UsageError
from ingest.plan.state import digest
from ingest.schema.schema import Schema
from ingest.stats import Skipped

VERSION = 1


class Group(NamedTuple):
    """Input that is read from start to end: whole files, or the records that start in a range of one plain file."""

    first_file: int
    files: int
    start: int = 0
    stop: int | None = None


class Place(NamedTuple):
    """The place in the input where a step begins or ends."""

    file: int
    block_start: int
    offset: int
    """The offset of the next record, which is at `block_start` or after it."""
    line: int


@dataclass(frozen=True)
class Receipt:
    """A finished step of a group. A step that gave no rows has no Parquet file."""

    group: int
    step: int
    start: Place
    end: Place
    ends_group: bool
    rows: int
    size: int
    stored_bytes: int
    """How many stored bytes of the input the step finished, for the progress bar."""
    skipped: tuple[Skipped, ...]

    @classmethod
    def from_document(cls, document: Any) -> Self:
        places: dict[str, Any] = {"start": Place(*document["start"]), "end": Place(*document["end"])}
        return cls(**document | places | {"skipped": tuple(Skipped(**each) for each in document["skipped"])})


@dataclass(frozen=True)
class Manifest:
    files: list[list[Any]]
    """The URL, size and version of each source file."""
    format: Any
    schema: str
    """The text of a schema file."""
    schema_is_inferred: bool
    arrow_schema: str
    """An Arrow IPC message in base64, since a `pyarrow.Schema` can say more than a schema file."""
    block_bytes: int
    groups: list[Group]
    receipts: list[Receipt] = field(default_factory=list)
    """Empty until the job is finished. Before that, each receipt is a file of its own."""

    @property
    def job(self) -> str:
        """A digest of the job. Receipts carry it, so that those of another job are ignored."""
        return digest([self.files, self.format, self.schema, self.arrow_schema, self.block_bytes, self.groups])

    def part_name(self, group: int, step: int) -> str:
        return f"part-{group:0{max(len(str(len(self.groups))), 5)}}-{step:05}.parquet"

    def has_schema(self, schema: Schema) -> bool:
        """Schemas are compared, not their texts, which another release may spell differently."""
        arrow = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(self.arrow_schema)))
        return arrow.equals(schema.to_arrow()) and Schema.from_yaml(self.schema).to_yaml() == schema.to_yaml()

    def encode(self) -> bytes:
        document = {"version": VERSION, **vars(self), "receipts": [asdict(each) for each in self.receipts]}
        return json.dumps(document | {"checksum": digest(document)}).encode() + b"\n"

    @classmethod
    def decode(cls, data: bytes, url: str) -> Self | None:
        """Returns None if the manifest is damaged."""
        try:
            document = json.loads(data)
            if (version := int(document["version"])) == VERSION:
                if document.pop("checksum") != digest(document):
                    return None
                del document["version"]
                document["groups"] = [Group(*each) for each in document["groups"]]
                document["receipts"] = [Receipt.from_document(each) for each in document["receipts"]]
                return cls(**document)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        raise UsageError(f"{url} has manifest version {version}, and this ingest reads {VERSION}: upgrade it")
