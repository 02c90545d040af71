"""The one JSON object that `convert`, `run` and `verify --against` print with `--json`.

docs/reference/conversion.md lists its keys.
"""

import contextlib
import functools
import json
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import typer

from ingest.cli.failures import FAILED, discard_output, exit_status, explain
from ingest.cli.wording import for_the_command_line
from ingest.conversion.summary import ConversionSummary, DryRun
from ingest.conversion.verification import Verdict
from ingest.errors import DataError, reason_of

VERSION = 1


def with_result(command: Callable[..., dict[str, Any] | None]) -> Callable[..., None]:
    """Print what `command` returns if `--json` was given, with any warnings. A failure is printed as an object too."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        # Without --against, `verify` prints a report of its own.
        as_json, seen, show = arguments["as_json"] and arguments.get("against", True), [], warnings.showwarning

        def remember(message: Any, *rest: Any, **options: Any) -> None:
            seen.append(for_the_command_line(message))
            show(message, *rest, **options)

        warnings.showwarning = remember
        try:
            result = command(**arguments) or {}
        except Exception as error:
            if as_json:
                print_failure(type(error).__name__, explain(error), exit_status(error), error, seen)
            raise
        finally:
            warnings.showwarning = show
        if as_json:
            with contextlib.suppress(BrokenPipeError):
                _print(result, seen)
        if not result.get("ok", True):
            try:
                sys.stdout.flush()
            except BrokenPipeError:
                discard_output()
            raise typer.Exit(FAILED)

    return run


def print_failure(kind: str, message: str, status: int, error: Exception, seen: Sequence[str] = ()) -> None:
    failure = {"type": kind, "message": message, "exit_status": status}
    _print({"ok": False, "error": failure | (_place(error) if isinstance(error, DataError) else {})}, seen)


def _print(result: dict[str, Any], seen: Sequence[str]) -> None:
    print(json.dumps({"version": VERSION, "ok": True} | result | {"warnings": seen}, allow_nan=False))


def summary_document(summary: ConversionSummary | DryRun) -> dict[str, Any]:
    if isinstance(summary, DryRun):
        return {"dry_run": True, **vars(summary), "schema": {each.name: str(each.type) for each in summary.schema}}
    totals = {name: value for name, value in vars(summary).items() if name != "skipped"}
    return {"dry_run": False, **totals, "rows_skipped": summary.rows_skipped}


def verdict_document(verdict: Verdict, max_faults: int | None) -> dict[str, Any]:
    faults = [_place(each) | {"reason": for_the_command_line(reason_of(each))} for each in verdict.faults[:max_faults]]
    return {**vars(verdict), "ok": verdict.ok, "fault_count": len(verdict.faults), "faults": faults}


def _place(error: DataError) -> dict[str, Any]:
    return {key: getattr(error, key) for key in ("file", "offset", "line", "feature")}
