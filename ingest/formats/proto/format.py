"""`ingest.Proto`, and the format that it resolves to."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ingest import storage
from ingest.errors import SchemaError, UsageError
from ingest.formats.base import Format, FormatOptions, Parser
from ingest.formats.proto.canonical import are_foreign, canonical
from ingest.formats.proto.columns import Values
from ingest.formats.proto.descriptors import MessageType, Path, held_types, is_recursive, is_repeated, struct_of
from ingest.formats.proto.parser import MessageParser
from ingest.formats.rows import EncodedRows
from ingest.formats.tfrecord.framing import TFRecord
from ingest.limits import Limits
from ingest.schema.arrow import feature_of
from ingest.schema.schema import Schema


class Proto(FormatOptions):
    """The `format=` of TFRecord files that hold other protobuf messages than Examples. Each field becomes a column.

    Messages become structs, repeated fields become lists, and maps stay maps. A field that has presence, such as a
    message or an `optional` one, is null where it is unset.

    Args:
        message_class: The generated class of the messages, such as `event_pb2.Event`. Workers need not import it.
    """

    def __init__(self, message_class: type) -> None:
        descriptor: Any = getattr(message_class, "DESCRIPTOR", None)
        if not isinstance(message_class, type) or not hasattr(descriptor, "fields"):
            raise UsageError(
                f"Proto takes a protobuf message class, such as event_pb2.Event, not {message_class!r:.80}"
            )
        self._message = MessageType.of(descriptor)

    def __repr__(self) -> str:
        return f"Proto({self._message.name})"

    def resolve(self, files: Sequence[storage.File], limits: Limits) -> Format:
        return Messages(limits, self._message)


@dataclass(frozen=True)
class Messages(TFRecord):
    message: MessageType

    name = "proto"

    def inference_key(self) -> Any:
        return [self.message.name, hashlib.sha256(b"".join(self.message.files)).hexdigest(), self.limits.nesting]

    def known_schema(self) -> Schema | None:
        return None if any(map(is_recursive, held_types(self._root))) else self.conclude(None)

    def observe(self, rows: EncodedRows) -> set[Path]:
        """The paths at which there are messages."""
        seen: set[Path] = set()
        waiting: list[tuple[Path, Any, Values]] = [((), self._root, canonical(self.message.message_class(), rows)[0])]
        while waiting and len(seen) <= self.limits.features:
            path, message, values = waiting.pop()
            fields = [field for field in message.fields if field.message_type is not None]
            for field, (inner, _) in zip(fields, values.split(fields), strict=True):
                if len(inner.rows) and len(path) + 1 < self.limits.nesting:
                    seen.add((*path, field.number))
                    waiting.append(((*path, field.number), field.message_type, inner))
        return seen

    def merge(self, earlier: set[Path], later: set[Path]) -> set[Path]:
        if len(earlier) <= self.limits.features:
            earlier |= later
        return earlier

    def conclude(self, evidence: set[Path] | None) -> Schema:
        columns = zip(self._root.fields, struct_of(self._root, evidence or set(), self.limits), strict=True)
        return Schema(
            {
                field.name: feature_of(pa.field("", column.type, not is_repeated(field) and field.has_presence))
                for field, column in columns
            }
        )

    def check_rows(self, rows: EncodedRows) -> None:
        """Refuse another type's records, which would otherwise read as rows in which nothing is set."""
        if are_foreign(self.message.message_class(), rows):
            reason = f"the first records have none of the fields of {self.message.name}; pass their own message class"
            raise SchemaError(reason, file=rows.url(0))

    def left_out(self, schema: Schema, rows: EncodedRows) -> set[str]:
        return set(self.conclude(None)) - {feature.key or name for name, feature in schema.items()}

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return MessageParser(self.message, schema, self.limits.nesting)

    @property
    def _root(self) -> Any:
        return self.message.message_class().DESCRIPTOR
