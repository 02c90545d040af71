"""What happens to a bad record."""

import logging
from dataclasses import dataclass, replace

from ingest import advice
from ingest.arguments import whole_number
from ingest.bad_row import BadRow
from ingest.errors import DataError, UsageError
from ingest.stats import Recorder

_log = logging.getLogger("ingest")

_MOST_LOGGED = 100


@dataclass(frozen=True)
class ErrorPolicy:
    on_error: str = "raise"
    max_errors: int | None = None

    def __post_init__(self) -> None:
        if self.on_error not in ("raise", "skip"):
            raise UsageError(f'on_error must be "raise" or "skip", not {self.on_error!r}')
        if self.max_errors is not None:
            whole_number("max_errors", self.max_errors)
            if not self.skips:
                raise UsageError(
                    advice.argument("max_errors")
                    + " caps the records that are skipped, so it needs "
                    + advice.argument(on_error="skip")
                )

    @property
    def skips(self) -> bool:
        return self.on_error == "skip"

    def judge(self, bad_row: BadRow, recorder: Recorder) -> DataError | None:
        """Record the row as skipped and return None, or return the error to raise for it."""
        if not (self.skips and bad_row.skippable):
            return bad_row.as_error()
        if recorder.has_skipped(record := bad_row.as_skipped()):
            return None
        count = len(recorder.stats.skipped)
        if self.max_errors is not None and count >= self.max_errors:
            reason = bad_row.reason + ". That is more than " + advice.argument(max_errors=self.max_errors)
            reason += " bad records"
            return replace(bad_row, reason=reason).as_error()
        recorder.skipped(record)
        if count < _MOST_LOGGED:
            _log.warning("Skipped %s", bad_row.as_error())
        elif count == _MOST_LOGGED:
            _log.warning("More records are being skipped; they are listed, but no longer logged")
        return None
