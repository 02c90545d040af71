"""How a command ends when it cannot finish."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import typer

from ingest.cli import terminal
from ingest.cli.wording import for_the_command_line
from ingest.errors import IngestError, UsageError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130


def reported(command: Callable[..., None]) -> Callable[..., None]:
    """Wrap `command`, so that each failure becomes one message and an exit status."""

    @functools.wraps(command)
    def run(**arguments: Any) -> None:
        try:
            command(**arguments)
            sys.stdout.flush()
        except typer.Exit:
            raise
        except BrokenPipeError:
            discard_output()
        except KeyboardInterrupt:
            discard_output()
            terminal.say("Interrupted.")
            raise typer.Exit(INTERRUPTED) from None
        except Exception as error:
            if os.environ.get("INGEST_TRACEBACK"):
                raise
            try:
                sys.stdout.flush()
            except OSError:
                discard_output()
            terminal.say(f"Error: {explain(error)}")
            raise typer.Exit(exit_status(error)) from None

    return run


def discard_output() -> None:
    """Keep Python from writing what is buffered, and failing again, when it exits."""
    if sys.stdout is sys.__stdout__:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)


def exit_status(error: Exception) -> int:
    return MISUSED if isinstance(error, UsageError) else FAILED


def explain(error: Exception) -> str:
    if isinstance(error, IngestError | OSError):
        return for_the_command_line(error)
    if isinstance(error, MemoryError):
        return "out of memory; try fewer --workers"
    return f"{type(error).__name__}: {error}. This is a bug in ingest; INGEST_TRACEBACK=1 shows where"
