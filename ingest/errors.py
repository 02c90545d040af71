"""Every error that ingest raises on purpose."""

import functools
from typing import Any

from ingest.advice import Message, message_of


class IngestError(Exception):
    """The base of all of ingest's errors."""


class UsageError(IngestError, ValueError):
    """An argument, option or chain that cannot work. The message gives the way out."""


class UsageTypeError(UsageError, TypeError):
    """Where Python itself would raise a `TypeError`. From `len()`, that lets `list()` and tqdm carry on."""


class StorageError(IngestError, OSError):
    """A file that cannot be listed, read or written, or that changed while it was read. Never skipped."""


class NotFoundError(StorageError, FileNotFoundError):
    """A URI that matches no file."""


class StateError(IngestError, ValueError):
    """A saved state that is damaged, too new, or from another stream."""


class WorkerError(IngestError):
    """Workers that cannot start, or that keep dying on one task."""


class DataError(IngestError):
    """Something wrong in the data. `file`, `offset`, `line` and `feature` say where, as far as it is known.

    The offset counts uncompressed bytes.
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
    """A record that is damaged or cut short."""


class SchemaError(DataError):
    """A record that does not fit the schema, or a schema that is not valid."""


class IngestWarning(UserWarning):
    """Something that works, but probably not as meant."""


def reason_of(error: DataError) -> str:
    """`error.reason`, with its advice kept."""
    if not isinstance(message := message_of(error), Message):
        return error.reason
    starts_with_place = message != error.reason
    return Message(*message.parts[1:]) if starts_with_place else message


def printable(text: str) -> str:
    """`text` with control characters spelled out, so that a terminal shows them and does not obey them."""
    return text if text.isprintable() else "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
