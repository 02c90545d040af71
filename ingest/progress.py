"""Progress of long work on standard error: a bar on a terminal, plain lines elsewhere, nothing for short work."""

import contextlib
import sys
import threading
import time
from datetime import timedelta
from typing import Self, TextIO

from ingest.errors import printable

_BAR_AFTER_SECONDS = 0.5
_BAR_EVERY_SECONDS = 0.1
_LINE_EVERY_SECONDS = 10.0

_terminal = threading.Lock()
"""Only one bar is shown at a time, and it holds this lock."""


def readable_size(size: float) -> str:
    from rich.filesize import decimal

    return decimal(int(size))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


class Progress:
    """Counts bytes toward `total`. Use it in a `with` block.

    It has a thread of its own, so that one long step, such as a large compressed file, is not taken for a hang.
    """

    def __init__(self, title: str, total: int, hint: str = "") -> None:
        """`hint` is shown once, if the work turns out to be long."""
        self._hint = hint
        self._title, self._total, self._completed = printable(title), total, 0
        self._started = time.monotonic()
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._show, name="ingest-progress", daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        if self._thread is not threading.current_thread():
            self._thread.join()

    def advance(self, size: int) -> None:
        self._completed += size

    def _show(self) -> None:
        with contextlib.suppress(OSError, ValueError):  # A closed standard error must not disturb the work.
            if not _is_terminal(sys.stderr):
                while not self._ended.wait(_LINE_EVERY_SECONDS):
                    print(f"{self._title}: {self._status()}", file=sys.stderr, flush=True)
                    if hint := self._due_hint():
                        print(hint, file=sys.stderr, flush=True)
            elif not self._ended.wait(_BAR_AFTER_SECONDS) and _terminal.acquire(blocking=False):
                try:
                    self._show_bar()
                finally:
                    _terminal.release()

    def _status(self) -> str:
        seconds, completed = time.monotonic() - self._started, self._completed
        amount = f"{readable_size(completed)} of {readable_size(self._total)}"
        if not completed:
            return f"{amount} after {timedelta(seconds=round(seconds))}"
        left = timedelta(seconds=round(max(self._total - completed, 0) * seconds / completed))
        return f"{amount}, {readable_size(completed / seconds)}/s, {left} left"

    def _show_bar(self) -> None:
        from rich import progress
        from rich.console import Console

        bar = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=None),
            progress.TextColumn("{task.fields[status]}", markup=False),
            console=Console(stderr=True),
            auto_refresh=False,
            transient=True,
            redirect_stdout=_is_terminal(sys.stdout),
        )
        task = bar.add_task(self._title, total=self._total, completed=self._completed, status=self._status())
        with bar:
            while not self._ended.wait(_BAR_EVERY_SECONDS):
                bar.update(task, completed=self._completed, status=self._status(), refresh=True)
                if hint := self._due_hint():
                    bar.console.out(hint, highlight=False)

    def _due_hint(self) -> str:
        if time.monotonic() - self._started < _LINE_EVERY_SECONDS:
            return ""
        hint, self._hint = self._hint, ""
        return hint


def _is_terminal(file: TextIO | None) -> bool:
    return file is not None and file.isatty()
