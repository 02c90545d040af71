"""Rewriting records in a canonical form with the protobuf library, so that it alone decides what their bytes mean."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ingest.bad_row import BadRow
from ingest.errors import CorruptRecordError
from ingest.formats.proto.columns import Values
from ingest.formats.rows import EncodedRows


def canonical(message_class: Any, rows: EncodedRows) -> tuple[Values, dict[int, BadRow]]:
    """The records as the library writes them again. One that it refuses becomes an empty message.

    A field that is not repeated then occurs once at most, a oneof has one member, and a map has each key once.
    """
    name = message_class.DESCRIPTOR.full_name
    refused = BadRow(f"the record is not a valid {name}, or nests over 100 deep", error_type=CorruptRecordError)
    payloads, problems = [], {}
    for row, message in enumerate(_messages(message_class, rows)):
        if message is None:
            problems[row] = refused
            payloads.append(b"")
        else:
            message.DiscardUnknownFields()
            payloads.append(message.SerializePartialToString(deterministic=True))
    offsets = np.cumsum([0, *map(len, payloads)])
    return Values(np.frombuffer(b"".join(payloads), np.uint8), offsets, np.arange(len(rows))), problems


def are_foreign(message_class: Any, rows: EncodedRows) -> bool:
    """Whether each record has only fields that the class lacks."""
    from google.protobuf.unknown_fields import UnknownFieldSet

    messages = _messages(message_class, rows)
    return len(rows) > 0 and all(m is not None and not m.ListFields() and len(UnknownFieldSet(m)) for m in messages)


def _messages(message_class: Any, rows: EncodedRows) -> Iterator[Any]:
    from google.protobuf.message import DecodeError

    encoded = rows.native()
    for row in range(len(rows)):
        try:
            yield message_class.FromString(encoded[row])
        except (DecodeError, UnicodeDecodeError):
            yield None
