"""Every error that ingest raises on purpose."""

import functools
from typing import Any

from ingest.advice import Message, message_of


class IngestError(Exception):
    """The base class of all errors that ingest raises on purpose."""


class UsageError(IngestError, ValueError):
    """An argument, or a chain of steps, cannot work. The message says what to do instead."""


class UsageTypeError(UsageError, TypeError):
    """Where Python itself would raise a `TypeError`. From `len()`, that lets `list()` and tqdm carry on."""


class StorageError(IngestError, OSError):
    """A file cannot be listed, read or written, or has changed while it was read. `on_error` never skips this."""


class NotFoundError(StorageError, FileNotFoundError):
    """A URI that matches no file."""


class StateError(IngestError, ValueError):
    """A saved state is damaged, is from a newer version of ingest, or belongs to another stream."""


class WorkerError(IngestError):
    """The workers cannot start, or keep dying on one task."""


class DataError(IngestError):
    """Something is wrong in the data. The arguments are also attributes, and are None where they are not known.

    Args:
        reason: What is wrong, without the place.
        file: The path or URL of the file.
        offset: Where the record starts, in uncompressed bytes or, in Parquet, in rows.
        line: The line, in a CSV or text file.
        feature: The feature or column at fault.
    """

    def __init__(
        self,
        reason: str,
        *,
        file: str | None = None,
        offset: int | None = None,
        line: int | None = None,
        feature: str | None = None,
    ) -> None:
        self.reason, self.file, self.offset, self.line, self.feature = str(reason), file, offset, line, feature
        place = [] if file is None else [printable(file)]
        if line is not None:
            place.append(f"line {line}")
        elif offset is not None:
            place.append(f"offset {offset}")
        if feature is not None:
            place.append(f"{'feature' if line is None else 'column'} {feature!r}")
        super().__init__(f"{', '.join(place)}: " + reason if place else reason)

    def __reduce__(self) -> tuple[Any, ...]:
        place: dict[str, Any] = {"file": self.file, "offset": self.offset, "line": self.line, "feature": self.feature}
        return functools.partial(type(self), **place), (reason_of(self),), self.__dict__


class CorruptRecordError(DataError):
    """A record is damaged or cut short."""


class SchemaError(DataError):
    """A record does not fit the schema, or the schema itself is not valid."""


class IngestWarning(UserWarning):
    """The class of ingest's warnings, which tell of something that works, but probably not as it was meant."""


def reason_of(error: DataError) -> str:
    """`error.reason`, with its advice kept."""
    if not isinstance(message := message_of(error), Message):
        return error.reason
    starts_with_place = message != error.reason
    return Message(*message.parts[1:]) if starts_with_place else message


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and does not obey them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
