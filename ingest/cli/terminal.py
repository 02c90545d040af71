"""Standard output and standard error."""

import contextlib
import io
import json
import logging
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from rich.console import Console, RenderableType

from ingest.cli.wording import for_the_command_line
from ingest.errors import IngestWarning, printable


def show(report: Callable[[int], Iterable[RenderableType]]) -> None:
    """Print what `report` lays out for the width of standard output. Nothing in it is taken for markup."""
    console = Console(markup=False, emoji=False, highlight=False)
    for each in report(console.width):
        if isinstance(each, str):  # Code and paths must not be wrapped.
            print(each)
            continue
        with console.capture() as captured:
            console.print(each, crop=False)
        print("\n".join(line.rstrip() for line in captured.get().removesuffix("\n").split("\n")))


def print_utf8(text: str) -> None:
    """Print in UTF-8 whatever the locale, for output that is meant to be saved as a file."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    print(text, end="")


def print_json(document: dict[str, Any]) -> None:
    faults = [fault | {"reason": for_the_command_line(fault["reason"])} for fault in document["faults"]]
    print(json.dumps(document | {"faults": faults}, indent=2, allow_nan=False))


def say(message: str) -> None:
    """Write to standard error, after what has been written to standard output."""
    sys.stdout.flush()
    print("\n".join(map(printable, message.split("\n"))), file=sys.stderr, flush=True)


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        worded = (for_the_command_line(a) if isinstance(a, str | Exception) else a for a in record.args or ())
        say(record.msg % tuple(worded) if record.args else for_the_command_line(record.msg))


@contextlib.contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Show the library's log and warnings as plain lines."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log, handler = logging.getLogger("ingest"), _Handler()
    before = log.level, log.propagate
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", IngestWarning)  # `ray submit` turns warnings off.
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {for_the_command_line(message)}")
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(before[0])
        log.propagate = before[1]
