"""What is recorded of a job and of its finished parts. docs/internals/formats.md describes the format."""

import base64
import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple, Self

import pyarrow as pa

from ingest import storage
from ingest.conversion.options import OutputOptions
from ingest.errors import UsageError
from ingest.plan.state import digest
from ingest.schema.schema import Schema
from ingest.stats import Skipped

VERSION = 2
BLOCKS_PER_STEP = 256
_ADDED_IN_VERSION_2 = ("options", "transforms", "output_schema", "step_blocks")


class Group(NamedTuple):
    """Input that is read from start to end: whole files, or the records that start in a range of one plain file."""

    first_file: int
    files: int
    start: int = 0
    stop: int | None = None

    @property
    def file_numbers(self) -> range:
        return range(self.first_file, self.first_file + self.files)


class Place(NamedTuple):
    """The place in the input where a step begins or ends."""

    file: int
    block_start: int
    offset: int
    """The offset of the next record, which is at `block_start` or after it."""
    line: int


class Part(NamedTuple):
    """One file of the output."""

    name: str
    """Its path below the destination."""
    rows: int
    size: int


@dataclass(frozen=True)
class Receipt:
    """A finished step of a group."""

    group: int
    step: int
    start: Place
    end: Place
    ends_group: bool
    stored_bytes: int
    """How many stored bytes of the input the step finished, for the progress bar."""
    skipped: tuple[Skipped, ...]
    source_rows: int
    """The good rows that it read. A stream's transforms may have written more or fewer."""
    parts: tuple[Part, ...]

    @property
    def rows(self) -> int:
        return sum(part.rows for part in self.parts)


@dataclass(frozen=True)
class Manifest:
    files: list[list[Any]]
    """The URL, size and version of each source file."""
    format: Any
    schema: str
    """The columns that are read, as the text of a schema file."""
    schema_is_inferred: bool
    arrow_schema: str
    """The same as an Arrow IPC message in base64, since a `pyarrow.Schema` can say more than a schema file."""
    block_bytes: int
    groups: list[Group]
    receipts: list[Receipt] = field(default_factory=list)
    """Those of the last run that finished. Until a run finishes, each of its receipts is a file of its own."""
    options: OutputOptions = field(default_factory=OutputOptions)
    transforms: list[dict[str, Any]] = field(default_factory=list)
    output_schema: str | None = None
    """The columns after the transforms, if there are any, encoded like `arrow_schema`."""
    step_blocks: int = BLOCKS_PER_STEP
    parsed_schema: Schema | None = field(default=None, compare=False)
    """`schema`, where it is at hand and need not be parsed. It is not stored."""
    version: int = 1
    """A job that needs nothing of version 2 is written as version 1, which older releases and other tools can read."""

    @functools.cached_property
    def job(self) -> str:
        """A digest of the job. Receipts carry it, so that those of another job are ignored."""
        added = [asdict(self.options), self.transforms, self.output_schema, self.step_blocks]
        job = [self.files, self.format, self.schema, self.arrow_schema, self.block_bytes, self.groups]
        return digest(job if self.version == 1 else job + added)

    @property
    def finished_groups(self) -> int:
        """How many groups the job had when it was last finished. Later ones come from an append that is under way."""
        return self.receipts[-1].group + 1 if self.receipts else 0

    def absent_from(self, files: Sequence[object]) -> tuple[str, ...]:
        """The URLs of the job's files for which `files`, which has an entry for each of them, has None."""
        return tuple(each[0] for each, file in zip(self.files, files, strict=True) if file is None)

    def part_stem(self, group: int, step: int) -> str:
        return f"part-{group:0{max(len(str(len(self.groups))), 5)}}-{step:05}"

    def with_current_names(self, listed: Sequence[storage.File]) -> Self:
        """The same job, with today's URLs and versions of those files to which the first release gave others."""
        pairs = ((file.as_first_released(), file) for file in listed)
        now = {(old.url, old.size, old.version): [new.url, new.size, new.version] for old, new in pairs if old != new}
        return replace(self, files=[now.get(tuple(each), each) for each in self.files]) if now else self

    def extended(self, files: list[list[Any]], groups: list[Group]) -> Self:
        """The job with more files. `groups` count those from 0."""
        moved = [group._replace(first_file=group.first_file + len(self.files)) for group in groups]
        longer = replace(self, files=self.files + files, groups=self.groups + moved)
        # Version 1 does not store the parts' names, which get another digit at 100,000 groups.
        return longer if longer.part_stem(0, 0) == self.part_stem(0, 0) else replace(longer, version=VERSION)

    @functools.cached_property
    def read_schema(self) -> Schema:
        """The columns that are read."""
        if self.parsed_schema is not None:
            return self.parsed_schema
        schema, arrow = Schema.from_yaml(self.schema), decode_schema(self.arrow_schema)
        return schema if schema.to_arrow().equals(arrow) else Schema(arrow)

    def has_schema(self, schema: Schema) -> bool:
        """Schemas are compared, not their texts, which another release may spell differently."""
        is_same_arrow = decode_schema(self.arrow_schema).equals(schema.to_arrow())
        return is_same_arrow and Schema.from_yaml(self.schema).to_yaml() == schema.to_yaml()

    def encode(self) -> bytes:
        names = "version", "files", "format", "schema", "schema_is_inferred", "arrow_schema", "block_bytes", "groups"
        document = {name: getattr(self, name) for name in names}
        if self.version > 1:
            document |= {name: getattr(self, name) for name in _ADDED_IN_VERSION_2} | {"options": asdict(self.options)}
        document["receipts"] = [self.receipt_document(each) for each in self.receipts]
        return json.dumps(document | {"checksum": digest(document)}).encode() + b"\n"

    @classmethod
    def decode(cls, data: bytes, url: str) -> Self | None:
        """Returns None if the manifest is damaged."""
        try:
            document = json.loads(data)
            if (version := int(document["version"])) == 1 or (version == VERSION and "options" in document):
                if document.pop("checksum") != digest(document):
                    return None
                document["groups"] = [Group(*each) for each in document["groups"]]
                if options := document.get("options"):
                    document["options"] = OutputOptions(**options | {"partition_by": tuple(options["partition_by"])})
                receipts = document.pop("receipts")
                manifest = cls(**document)
                return replace(manifest, receipts=[manifest.read_receipt(each) for each in receipts])
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            return None
        raise UsageError(f"{url} has a manifest of version {version} that this ingest cannot read: upgrade it")

    def receipt_document(self, receipt: Receipt) -> dict[str, Any]:
        totals = {"rows": receipt.rows, "size": sum(part.size for part in receipt.parts)}
        document = vars(receipt) | totals | {"skipped": [asdict(each) for each in receipt.skipped]}
        if self.version == 1:
            del document["parts"], document["source_rows"]
        return document

    def read_receipt(self, document: Any) -> Receipt:
        rows, size = document.pop("rows"), document.pop("size")
        if self.version == 1:
            name = self.part_stem(document["group"], document["step"]) + ".parquet"
            document |= {"source_rows": rows, "parts": [(name, rows, size)] if size else []}
        document["start"], document["end"] = Place(*document["start"]), Place(*document["end"])
        document["skipped"] = tuple(Skipped(**each) for each in document["skipped"])
        document["parts"] = tuple(Part(*each) for each in document["parts"])
        return Receipt(**document)


def encode_schema(schema: pa.Schema) -> str:
    return base64.b64encode(schema.serialize()).decode()


def decode_schema(text: str) -> pa.Schema:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text)))
