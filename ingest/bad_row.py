"""A row that cannot be delivered, from the parser that finds it to the error or the list of skipped records."""

from dataclasses import dataclass, replace

from ingest.errors import DataError, SchemaError
from ingest.stats import Skipped


@dataclass(frozen=True)
class BadRow:
    """A parser says what is wrong with the row, and the decoder then adds where the row is."""

    reason: str
    feature: str | None = None
    error_type: type[DataError] = SchemaError
    skippable: bool = True
    """False where the row contradicts an inferred schema: the schema is then at fault, and skipping would hide that."""
    file: str | None = None
    offset: int | None = None
    line: int | None = None

    def with_lines_before(self, lines: int | None) -> "BadRow":
        """A task that starts in mid-file counts lines from there. None means that the lines before are not known."""
        return replace(self, line=None if lines is None or self.line is None else self.line + lines)

    def as_error(self) -> DataError:
        return self.error_type(self.reason, file=self.file, offset=self.offset, line=self.line, feature=self.feature)

    def as_skipped(self) -> Skipped:
        return Skipped(self.file or "", self.offset or 0, str(self.reason), self.line, self.feature)
