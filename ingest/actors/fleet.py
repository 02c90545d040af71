"""A fleet of Ray actors, and the sessions through which passes use it."""

import atexit
import contextlib
import functools
import os
import queue
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Hashable
from typing import Any

from ingest.actors import connection
from ingest.actors.dispatcher import Dispatcher
from ingest.actors.pool import actor_settings, ranks_on_cluster
from ingest.actors.serialization import Pickled, results
from ingest.actors.tasks import FleetFuture, StoredObject, Task
from ingest.actors.worker import Input
from ingest.engine.future import check_same_process, closed_error
from ingest.errors import UsageError, WorkerError

IDLE_SECONDS = 15.0
_TICK_SECONDS = 0.25
_REFRESH_SECONDS = 1.0
_GRACE_SECONDS = 5.0

_fleets: set["Fleet"] = set()
_ownerless: deque["Fleet"] = deque()
"""Fleets whose streams have been collected, and whose actors may still be waiting for a next pass."""


class Session:
    """The `Engine` that one pass uses. Closing it fails that pass's tasks and frees its objects."""

    most_merged = 4

    def __init__(self, fleet: "Fleet", retried: Callable[[int], None]) -> None:
        self._fleet, self.retried = fleet, retried
        self.is_closed = self.is_paused = False

    @property
    def slots(self) -> int:
        return self._fleet.dispatcher.pool.slots

    def share(self, value: Any) -> StoredObject:
        return StoredObject(source=_pickled(value))

    def submit(
        self,
        task: Callable[..., Any],
        *args: Any,
        about: str,
        affinity: Hashable = None,
        waits: bool = False,
        picks_of: Callable[..., Any] | None = None,
    ) -> FleetFuture:
        check_same_process(self._fleet.pid)
        if self.is_closed:
            raise closed_error()
        given = [arg.kept if isinstance(arg, FleetFuture) else arg for arg in args]
        inputs = list(dict.fromkeys(arg for arg in given if isinstance(arg, StoredObject)))
        call = _pickled((task, [Input(arg.key) if isinstance(arg, StoredObject) else arg for arg in given], picks_of))
        name = getattr(task, "__qualname__", "")
        job = FleetFuture(Task(name, call, inputs, about, affinity, waits), self, self._fleet.cancel)
        job.takes_parts = picks_of is not None
        self._fleet.add(job)
        if self.is_closed:  # Another thread closed the session just now, and may have missed this job.
            self.close(keeps_workers=True)
        return job

    def pause(self) -> None:
        self._fleet.pause(self)

    def resume(self) -> bool:
        return self._fleet.resume(self)

    def close(self, keeps_workers: bool = False) -> None:
        self._fleet.close(self, keeps_workers)


def _pickled(value: Any) -> Pickled:
    try:
        return Pickled.of(value)
    except Exception as error:
        raise UsageError(
            f"a function, or something that it refers to, cannot be sent to Ray workers: {error}. Create such things "
            'inside the function, or use engine="local"'
        ) from error


class Fleet:
    """Actors, and a thread that keeps them busy whatever the consumer does.

    Only that thread changes the fleet; other threads post functions for it to call. So neither Ctrl-C nor a finalizer
    can leave the fleet half changed. Once it has ended, it is not used again.
    """

    def __init__(self, link: object, count: int | None) -> None:
        self._connection, self.pid = link, os.getpid()
        self._settings = _settings_of_fleet(count)
        self._posted: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.dispatcher = Dispatcher(count, self._posted.put)
        self._new: deque[FleetFuture] = deque()
        self._sessions: set[Session] = set()
        self._opening = threading.Lock()
        self._idle_until = time.monotonic() + IDLE_SECONDS
        self._ended: BaseException | None = None
        self._owner: weakref.ref[object] | None = None
        self._thread = threading.Thread(target=self._serve, name="ingest-fleet", daemon=True)
        _fleets.add(self)
        self._thread.start()

    @classmethod
    def for_owner(cls, owner: object, link: object, count: int | None) -> "Fleet":
        """Actors take a second to start, so it takes over those that an earlier owner left, if they would be alike."""
        found = None
        with contextlib.suppress(IndexError):
            found = _ownerless.pop()
        if found is not None and (found._ended is not None or found._settings != _settings_of_fleet(count)):
            _ownerless.append(found)
            found = None
        release_ownerless()
        fleet = found or cls(link, count)
        fleet._owner = weakref.ref(owner, lambda _: _ownerless.append(fleet))
        return fleet

    def open(self, retried: Callable[[int], None]) -> Session | None:
        """A new session, or None if the fleet has ended."""
        if self.pid != os.getpid() or connection.current() is not self._connection:
            return None
        with self._opening:
            if self._ended is not None:
                return None
            self._sessions.add(session := Session(self, retried))
        self._posted.put(lambda: None)
        return session

    def pause(self, session: Session) -> None:
        """A paused session keeps its objects, but does not keep the fleet from ending when it is idle."""
        self._idle_until = time.monotonic() + IDLE_SECONDS
        session.is_paused = True

    def resume(self, session: Session) -> bool:
        with self._opening:
            session.is_paused = self._ended is not None or connection.current() is not self._connection
            return not session.is_paused

    def close(self, session: Session, keeps_workers: bool) -> None:
        def close() -> None:
            self.dispatcher.end(session, closed_error())
            self._sessions.discard(session)
            self._idle_until = time.monotonic() + IDLE_SECONDS

        session.is_closed = True
        self._posted.put(close)
        if not keeps_workers:
            self.release()

    def release(self) -> None:
        """End the fleet now, unless a pass is under way."""
        answered = threading.Event()

        def release() -> None:
            self._idle_until = 0
            if not self._end_if_idle():
                answered.set()

        self._posted.put(release)
        if self.pid == os.getpid() and threading.current_thread() is not self._thread:
            deadline = time.monotonic() + _GRACE_SECONDS
            while self._thread.is_alive() and not answered.is_set() and time.monotonic() < deadline:
                self._thread.join(0.005)

    def add(self, job: FleetFuture) -> None:
        self._new.append(job)
        self._posted.put(self._admit)
        # The fleet's thread sets `_ended` before it takes its last jobs, so either it or this line fails the job.
        if self._ended is not None:
            job.finish(error=self._ended)

    def cancel(self, job: FleetFuture) -> None:
        self._posted.put(functools.partial(self.dispatcher.cancel, job))

    def _admit(self) -> None:
        while self._new:
            self.dispatcher.add(self._new.popleft())

    def _serve(self) -> None:
        next_tick = next_refresh = 0.0
        try:
            while self._ended is None:
                posted = self._take(max(next_tick - time.monotonic(), 0))
                with connection.kept_open(self._connection) as is_connected:
                    if not is_connected:
                        raise WorkerError("Ray was shut down while the stream was in use")
                    while posted:
                        posted.pop()()
                    if self._end_if_idle():
                        break
                    if (now := time.monotonic()) >= next_tick:
                        next_tick = now + _TICK_SECONDS
                        if now >= next_refresh:
                            next_refresh = now + _REFRESH_SECONDS
                            self.dispatcher.refresh()
                        self.dispatcher.adjust()
                        self.dispatcher.flush_drops()
                    self.dispatcher.dispatch()
        except BaseException as error:
            with self._opening:
                self._ended = error if isinstance(error, WorkerError) else WorkerError(f"Ray failed: {error}")
                self._ended.__cause__ = None if self._ended is error else error
        finally:
            self._clear()

    def _take(self, seconds: float) -> list[Callable[[], None]]:
        """Wait up to `seconds` for posted functions, and return all of them, the newest first."""
        posted = []
        with contextlib.suppress(queue.Empty):
            posted.append(self._posted.get(timeout=seconds))
            while True:
                posted.append(self._posted.get_nowait())
        return posted[::-1]

    def _end_if_idle(self) -> bool:
        with self._opening:
            if all(session.is_paused for session in self._sessions) and time.monotonic() >= self._idle_until:
                self._ended = self._ended or closed_error()
            return self._ended is not None

    def _clear(self) -> None:
        assert self._ended is not None
        self._admit()
        self._take(0)
        self.dispatcher.end(None, self._ended)
        pool = self.dispatcher.pool
        with connection.kept_open(self._connection) as is_connected:
            while is_connected and pool.actors:
                pool.remove(pool.actors[-1])
        pool.actors.clear()
        _fleets.discard(self)


def _settings_of_fleet(count: int | None) -> object:
    return count, ranks_on_cluster(), actor_settings()


def release_ownerless() -> None:
    with contextlib.suppress(IndexError):
        while True:
            _ownerless.pop().release()


def disown_all() -> None:
    connection.disown(list(_fleets), [fleet.dispatcher.handles() for fleet in _fleets], results.pinned())
    _fleets.clear()
    _ownerless.clear()


@atexit.register
def _end_all() -> None:
    # Exit handlers run in reverse order, so this one runs before Ray shuts down.
    for fleet in list(_fleets):
        for session in list(fleet._sessions):
            fleet.close(session, keeps_workers=True)
        fleet.release()
