"""Sending tasks to actors, and sending them again when an actor, a node or an object is lost.

All of it runs on the fleet's thread, so it needs no locks.
"""

import functools
import textwrap
import weakref
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError

from ingest.actors.jobs import FleetJob, Stored, Task, new_key
from ingest.actors.parcels import Parcel, Raised, loans
from ingest.actors.placement import Placement
from ingest.actors.roster import Member, Roster
from ingest.actors.worker import Order, Reply
from ingest.errors import StorageError, WorkerError, printable

_MOST_DEATHS = 4
_MOST_LOSSES = 8
_MOST_BYTES_LENT = 1 << 30


class Dispatcher:
    def __init__(self, count: int | None, post: Callable[[Callable[[], None]], None]) -> None:
        """`post` has a function called on the fleet's thread."""
        self._post = post
        self.roster = Roster(count, lambda member, ref: self._when_done(ref, self._started, member))
        self._placement = Placement()
        self._queue: deque[FleetJob] = deque()
        self._stored: weakref.WeakKeyDictionary[Stored, Any] = weakref.WeakKeyDictionary()
        """Each value in the object store, and its session."""

    def handles(self) -> list[Any]:
        """Its references to actors and objects."""
        return [*(member.actor for member in self.roster.members), *(stored.ref for stored in self._stored)]

    def add(self, job: FleetJob) -> None:
        self._queue.append(job)

    def cancel(self, job: FleetJob) -> None:
        for member in self.roster.members:
            member.drops += [key for key, (each, _) in member.running.items() if each is job]

    def end(self, session: Any, error: BaseException) -> None:
        """Fail the jobs of a session, or of all if it is None, and free what they stored."""
        running = [job for member in self.roster.members for job, _ in member.running.values()]
        for job in (*self._queue, *running):
            if session in (None, job.session) and not job.done():
                job.finish(error=error)
                self.cancel(job)
        self._queue = deque(job for job in self._queue if not job.done())
        for stored, owner in list(self._stored.items()):
            if session in (None, owner):
                stored.ref = stored.source = stored.remake = None
                del self._stored[stored]
                self._forget(stored.key)

    def look(self) -> None:
        """Follow the cluster. A node's death is not always told to the calls that wait for its objects."""
        self.roster.look()
        self.roster.give_up_on_slow_starts()
        for member in list(self.roster.members):
            if member.node not in self.roster.nodes:
                self._lose(member, "its node was lost")
        for stored in list(self._stored):
            if stored.node is not None and stored.node not in self.roster.nodes:
                stored.ref = stored.node = None

    def adjust(self) -> None:
        self.roster.adjust(len(self._queue) + sum(len(member.running) for member in self.roster.members))

    def flush_drops(self) -> None:
        """Drops usually go with the next order, but there may be none."""
        for member in self.roster.members:
            if member.drops:
                member.actor.drop.remote(member.drops)
                member.drops = []

    def dispatch(self) -> None:
        members, full, left = self.roster.ready(), set[bool](), []
        while self._queue and members:
            job = self._queue.popleft()
            if job.is_cancelled:
                job.finish(error=WorkerError("the task was cancelled"))
            if (task := job.task) is None:
                continue
            if task.waits in full or not self._has_inputs(job, task):
                left.append(job)
            elif (member := self._placement.choose(job, task, members)) is not None:
                self._send(job, task, member)
            else:
                left.append(job)
                if job.deaths:
                    break  # It needs an actor to itself, which later tasks would never leave it.
                if self._placement.home_of(task) is None:
                    full.add(task.waits)
        self._queue.extendleft(reversed(left))

    def _has_inputs(self, job: FleetJob, task: Task) -> bool:
        for stored in task.inputs:
            if stored.ref is not None:
                continue
            if isinstance(stored.source, Parcel):
                stored.ref = ray.put(stored.source)
                self._keep(stored, job)
            elif stored.source is None:
                job.finish(error=WorkerError("the stream was closed"))
            elif stored.remake is None:
                stored.remake = FleetJob(stored.source, job.session, self.cancel)
                stored.remake.bulk = stored
                self._run_again(stored.remake)
            elif stored.remake.error is not None:
                job.finish(error=stored.remake.error)
        return not job.done() and all(stored.ref is not None for stored in task.inputs)

    def _send(self, job: FleetJob, task: Task, member: Member) -> None:
        brought = [stored for stored in task.inputs if not member.inputs.setdefault(stored.key, False)]
        order = Order(new_key(), task.call, task.waits, [stored.key for stored in brought], member.drops)
        member.running[order.key], member.last_key, member.drops = (job, task), order.key, []
        self._placement.weigh(member)
        reply, bulk = member.actor.run.remote(order, *(stored.ref for stored in brought))
        self._when_done(reply, self._replied, member, order.key, bulk)

    def _when_done(self, ref: Any, handle: Callable[..., None], *args: Any) -> None:
        ref.future().add_done_callback(lambda future: self._post(functools.partial(handle, future, *args)))

    def _started(self, future: Future[None], member: Member) -> None:
        if member.actor is not None:
            if (error := future.exception()) is None:
                self.roster.started(member)
            else:
                self.roster.failed_to_start(member, _last_words(error))

    def _replied(self, future: Future[Reply], member: Member, key: int, bulk: Any) -> None:
        if key not in member.running:
            return
        error = future.exception()
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, RayActorError | OutOfMemoryError):
            self._lose(member, _last_words(cause))
            return
        job, task = member.running.pop(key)
        if cause is None:
            self._placement.timed(task, future.result().seconds)
        self._placement.weigh(member)
        if job.done():
            # Its inputs may have arrived after they were dropped.
            member.drops += [stored.key for stored in task.inputs if stored.key not in member.inputs]
        elif cause is None:
            self._finish(job, task, member, future.result(), bulk)
        elif isinstance(cause, ObjectLostError) and job.losses < _MOST_LOSSES:
            job.losses += 1
            # Whatever lay on the same node is gone too.
            nodes = {each.node for each in task.inputs if each.ref and each.ref.hex() == cause.object_ref_hex}
            for stored in task.inputs:
                if stored.node in nodes:
                    stored.ref = stored.node = None
            self._run_again(job)
        else:
            job.finish(error=WorkerError(f"{printable(task.about)}: Ray could not run the task: {_last_words(cause)}"))

    def _finish(self, job: FleetJob, task: Task, member: Member, reply: Reply, bulk: Any) -> None:
        job.session.retried(reply.retries)
        job.seconds = reply.seconds
        if isinstance(reply.outcome, Raised):
            job.finish(error=self._explained(reply.outcome.error(), member))
            return
        member.inputs.update((stored.key, True) for stored in task.inputs)
        if reply.is_held:
            stored = job.bulk
            stored.ref, stored.node, stored.source, stored.remake = bulk, member.node, task, None
            self._keep(stored, job)
        try:
            job.finish(loans.open(reply.outcome, min(_MOST_BYTES_LENT, self.roster.store_bytes / 4)))
        except Exception as error:
            job.finish(error=error)

    def _explained(self, error: BaseException, member: Member) -> BaseException:
        # A storage error begins with its URL, and that of a local file is its path.
        if isinstance(error, StorageError) and str(error).startswith("/") and member.node != self.roster.home:
            node = self.roster.nodes.get(member.node)
            return type(error)(
                f"{error}. That is a local path, and the Ray node {node.address if node else member.node} does not see "
                'there what this machine does. Use storage that all nodes share, such as S3 or NFS, or engine="local"'
            )
        return error

    def _lose(self, member: Member, cause: str) -> None:
        self.roster.remove(member)
        for job, task in reversed(member.running.values()):
            job.deaths += 1
            if not job.done() and job.deaths < _MOST_DEATHS:
                self._run_again(job)
            elif not job.done():
                reason = f"{job.deaths} workers in a row died on this data, by a crash or for lack of memory"
                job.finish(error=WorkerError(f"{printable(task.about)}: {reason}. Ray says of the last: {cause}"))
        member.running.clear()

    def _run_again(self, job: FleetJob) -> None:
        job.session.retried(1)
        self._queue.appendleft(job)

    def _keep(self, stored: Stored, job: FleetJob) -> None:
        if stored not in self._stored:
            self._stored[stored] = job.session
            weakref.finalize(stored, self._post, functools.partial(self._forget, stored.key)).atexit = False

    def _forget(self, key: int) -> None:
        for member in self.roster.members:
            if member.inputs.pop(key, None) is not None:
                member.drops.append(key)


def _last_words(error: BaseException) -> str:
    """Ray's account of a failure runs to many lines, of which the last says the most."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return printable(textwrap.shorten(lines[-1], 400)) if lines else type(error).__name__
