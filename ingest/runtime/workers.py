"""Choosing the engine that a stream or a job runs on."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ingest import workers as launcher
from ingest.arguments import whole_number
from ingest.engine.protocol import Engine
from ingest.engine.threads import Threads
from ingest.errors import IngestWarning, UsageError
from ingest.runtime.cores import usable_cores
from ingest.stats import Recorder

if TYPE_CHECKING:
    from ingest.actors.fleet import Fleet

_is_fork_of_ray = False


class Workers:
    """A user's `engine=` and `workers=`. Streams that are chained from one source share it, and so its actors."""

    def __init__(self, engine: str = "auto", count: int | None = None) -> None:
        if engine not in ("auto", "local", "ray"):
            raise UsageError(f'engine must be "auto", "local" or "ray", not {engine!r}')
        self.engine, self.count = engine, None if count is None else whole_number("workers", count, 1)
        self._fleet: Fleet | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Workers, (self.engine, self.count)

    def open(self, recorder: Recorder) -> Engine:
        """An engine for one pass or job. The caller must close it."""
        if self._uses_ray():
            return self._open_on_ray(recorder)
        return Threads(self.count or usable_cores(), recorder.retried)

    @contextlib.contextmanager
    def session(self, recorder: Recorder) -> Iterator[Engine]:
        """An engine whose tasks end with the block. Its actors end too, unless the block ends without an error."""
        engine, has_ended_well = self.open(recorder), False
        try:
            yield engine
            has_ended_well = True
        finally:
            engine.close(keeps_workers=has_ended_well)

    def close(self) -> None:
        """Free whatever is kept between passes."""
        if self._fleet is not None:
            self._fleet.release()

    def _uses_ray(self) -> bool:
        if self.engine == "local":
            return False
        # An HTTP address is that of the job server. It is set for `ray job submit`, and says nothing of this program.
        is_named = (address := _named_cluster()) is not None and not address.startswith(("http://", "https://"))
        is_wanted = self.engine == "ray" or is_named
        if "ray" not in sys.modules:
            return is_wanted
        from ingest.actors import connection, worker

        if _is_fork_of_ray or connection.lost_its_threads():
            if self.engine == "ray":
                warnings.warn(
                    "Ray does not work in a process that was forked from one connected to it, so this stream runs on "
                    'threads. Pass engine="local" here, or start the process with "spawn".',
                    IngestWarning,
                    stacklevel=1,
                )
            return False
        if self.engine == "auto" and (worker.is_worker_process or connection.is_embedded()):
            return False
        return is_wanted or connection.is_on_cluster()

    def _open_on_ray(self, recorder: Recorder) -> Engine:
        from ingest.actors import connection
        from ingest.actors.fleet import Fleet

        while (fleet := self._fleet) is None or (session := fleet.open(recorder.retried)) is None:
            looks = launcher.looks_on_this_machine and not os.environ.get("RAY_ADDRESS")
            self._fleet = Fleet.for_owner(self, connection.connect(_named_cluster(), looks), self.count)
        return session


def _named_cluster() -> str | None:
    """To Ray, "local" means a new instance."""
    address = os.environ.get("RAY_ADDRESS", "")
    return None if address in ("", "local") else address


def _after_fork() -> None:
    global _is_fork_of_ray
    # Another thread may have been importing Ray at the moment of the fork.
    if getattr(sys.modules.get("ray"), "is_initialized", bool)():
        from ingest.actors import fleet

        _is_fork_of_ray = True
        fleet.disown_all()


os.register_at_fork(after_in_child=_after_fork)
