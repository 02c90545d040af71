"""From a command's sources and settings to a data set and its workers."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

import typer

from ingest.cli.options import Settings, as_arguments
from ingest.engine.protocol import Engine
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.files import FileSource
from ingest.stats import Recorder

Sources = Annotated[list[str], typer.Argument(metavar="SRC", help="Files, folders, globs or name@N; any URL.")]


@dataclass(frozen=True)
class Opened:
    dataset: FileSource
    engine: Callable[[], Engine]
    """Started on the first call."""
    policy: ErrorPolicy


@contextlib.contextmanager
def opened(sources: list[str], settings: Settings) -> Iterator[Opened]:
    """Without an engine among the settings, the workers are threads."""
    arguments = as_arguments(settings)
    workers = Workers(arguments.pop("engine", "local"), arguments.pop("workers", None))
    policy = ErrorPolicy(arguments.pop("on_error", "raise"), arguments.pop("max_errors", None))
    dataset = FileSource(sources, **arguments)
    with contextlib.closing(workers), contextlib.ExitStack() as sessions:
        yield Opened(dataset, functools.cache(lambda: sessions.enter_context(workers.session(Recorder()))), policy)
