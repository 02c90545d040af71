"""The thread that submits a pass's loads and decode tasks, whatever the caller is doing."""

import queue
import threading
from collections.abc import Callable


class Scheduler:
    """Other threads only post calls to it, so what those calls change needs no lock."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._is_stopped = False
        self.thread = threading.Thread(target=self._serve, name="ingest-scheduler", daemon=True)

    def post(self, call: Callable[[], None]) -> None:
        if not self._is_stopped:
            self._calls.put(call)

    def stop(self) -> None:
        """The thread ends after the calls that are posted already."""
        self._is_stopped = True
        self._calls.put(None)

    def _serve(self) -> None:
        while (call := self._calls.get()) is not None:
            call()
            del call  # An idle thread must not keep a finished request's memory.
