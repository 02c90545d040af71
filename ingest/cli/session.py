"""What a command works with: its source, its workers and its error policy."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from ingest.cli import terminal
from ingest.cli.options import Settings, as_arguments
from ingest.engine.protocol import Engine
from ingest.errors import printable
from ingest.inspection.columns import Columns
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.sources.open_files import open_files
from ingest.stats import Recorder


@dataclass(frozen=True)
class Session:
    source: FileSource
    engine: Callable[[], Engine]
    """The first call starts the workers."""
    policy: ErrorPolicy


@contextlib.contextmanager
def open_session(sources: list[str], settings: Settings, reports_damage: bool = False) -> Iterator[Session]:
    """The workers are threads unless the settings name an engine, so the quick commands never start Ray."""
    arguments = as_arguments(settings)
    workers = Workers(arguments.pop("engine", "local"), arguments.pop("workers", None))
    policy = ErrorPolicy(arguments.pop("on_error", "raise"), arguments.pop("max_errors", None))
    source = open_files(sources, **arguments, allows_damage=reports_damage or policy.skips)
    with contextlib.closing(workers), contextlib.ExitStack() as stack:
        yield Session(source, functools.cache(lambda: stack.enter_context(workers.session(Recorder()))), policy)


def note_unparsed(columns: Columns) -> None:
    if columns.unparsed_file is not None:
        terminal.say(
            f"The records of {printable(columns.unparsed_file)} are not Examples, so they are shown unparsed, as "
            "--format records does. To parse them, pass --proto MODULE:CLASS."
        )
