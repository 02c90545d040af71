"""Sending tasks to actors, and sending them again when an actor, a node or an object is lost.

All of it runs on the fleet's thread, so it needs no locks.
"""

import functools
import textwrap
import weakref
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

import ray
from ray.exceptions import ActorUnschedulableError, ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError

from ingest.actors.lending import Elsewhere
from ingest.actors.placement import Placement, lenders
from ingest.actors.pool import Actor, ActorPool
from ingest.actors.serialization import Pickled, PickledError, results
from ingest.actors.tasks import FleetFuture, StoredObject, Task, new_key
from ingest.actors.worker import TaskReply, TaskRequest
from ingest.errors import StorageError, WorkerError, printable
from ingest.storage import keys_for_workers

_MAX_DEATHS = 4
_MAX_LOSSES = 8
_MAX_PINNED_BYTES = 1 << 30


class Dispatcher:
    def __init__(self, count: int | None, post: Callable[[Callable[[], None]], None]) -> None:
        """`post(function)` makes the fleet's thread call that function."""
        self._post = post
        self.pool = ActorPool(count, lambda actor, ref: self._when_done(ref, self._started, actor))
        self._placement = Placement()
        self._queue: deque[FleetFuture] = deque()
        self._stored: weakref.WeakKeyDictionary[StoredObject, Any] = weakref.WeakKeyDictionary()
        """Each value in the object store, and its session."""

    def handles(self) -> list[Any]:
        """All the Ray handles of actors and objects that it holds."""
        return [*(actor.handle for actor in self.pool.actors), *(stored.ref for stored in self._stored)]

    def add(self, job: FleetFuture) -> None:
        self._queue.append(job)

    def cancel(self, job: FleetFuture) -> None:
        for actor in self.pool.actors:
            actor.to_drop += [key for key, (each, _) in actor.running.items() if each is job]

    def end(self, session: Any, error: BaseException) -> None:
        """Fail the jobs of a session, or of all if it is None, and free what they stored."""
        running = [job for actor in self.pool.actors for job, _ in actor.running.values()]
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

    def refresh(self) -> None:
        """Notice lost nodes by asking Ray, which does not always tell the calls that wait for their objects."""
        self.pool.refresh()
        self.pool.give_up_on_slow_starts()
        for actor in list(self.pool.actors):
            if actor.node not in self.pool.nodes:
                self._actor_died(actor, "its node was lost")
            elif actor.running:
                _send_aws_keys(actor)
        for stored in list(self._stored):
            if stored.node is not None and stored.node not in self.pool.nodes:
                stored.ref = stored.node = None

    def adjust(self) -> None:
        self.pool.adjust(len(self._queue) + sum(len(actor.running) for actor in self.pool.actors))

    def flush_drops(self) -> None:
        """Tell the actors what to free. That usually travels with the next task, but there may be no next task."""
        for actor in self.pool.actors:
            if actor.to_drop:
                actor.handle.drop.remote(actor.to_drop)
                actor.to_drop = []

    def dispatch(self) -> None:
        """Send every queued task whose inputs are ready and for which an actor has room, oldest first."""
        actors, full, left = self.pool.ready(), set[bool](), []
        while self._queue and actors:
            job = self._queue.popleft()
            if job.is_cancelled:
                job.finish(error=WorkerError("the task was cancelled"))
            if (task := job.task) is None:
                continue
            if task.waits in full or not self._has_inputs(job, task):
                left.append(job)
            elif (actor := self._placement.choose(job, task, actors)) is not None:
                if (elsewhere := self._arrange_loans(job, task, actor, actors)) is None:
                    left.append(job)
                else:
                    self._send(job, task, actor, elsewhere)
            else:
                left.append(job)
                if job.deaths:
                    break  # This task must run alone. If later tasks were sent, no actor would ever fall idle.
                if self._placement.actor_for_affinity(task) is None:
                    full.add(task.waits)
        self._queue.extendleft(reversed(left))

    def _has_inputs(self, job: FleetFuture, task: Task) -> bool:
        """Whether all inputs are in the object store. It starts to put or remake those that are not."""
        for stored in task.inputs:
            if stored.ref is not None:
                continue
            if isinstance(stored.source, Pickled):
                stored.ref = ray.put(stored.source)
                self._keep(stored, job)
            elif stored.source is None:
                job.finish(error=WorkerError("the stream was closed"))
            elif stored.remake is None:
                stored.remake = FleetFuture(stored.source, job.session, self.cancel)
                stored.remake.kept = stored
                self._run_again(stored.remake)
            elif stored.remake.error is not None:
                job.finish(error=stored.remake.error)
        return not job.done() and all(stored.ref is not None for stored in task.inputs)

    def _arrange_loans(
        self, job: FleetFuture, task: Task, actor: Actor, actors: list[Actor]
    ) -> dict[int, Elsewhere] | None:
        """The pieces of which `actor` is to fetch parts, or None while their lenders have yet to open some of them."""
        by_node: defaultdict[str | None, list[StoredObject]] = defaultdict(list)
        for stored in task.inputs if job.takes_parts else ():
            if stored.rows is not None and stored.node != actor.node and stored.key not in actor.inputs:
                by_node[stored.node].append(stored)
        elsewhere, is_ready = dict[int, Elsewhere](), True
        lender_on = lenders(actor, actors) if by_node else {}
        for node, pieces in by_node.items():
            if (lender := lender_on.get(node)) is None:
                continue
            if new := [each for each in pieces if not lender.inputs.get(each.key) and each.key not in lender.opening]:
                keys = [piece.key for piece in new]
                lender.inputs |= dict.fromkeys(keys, False)
                lender.opening.update(keys)
                self._when_done(lender.handle.hold.remote(keys, *(piece.ref for piece in new)), self._held, lender, new)
            is_ready &= all(lender.inputs.get(piece.key) for piece in pieces)
            elsewhere |= {piece.key: Elsewhere(piece.key, piece.rows or 0, lender.name) for piece in pieces}
        return elsewhere if is_ready else None

    def _held(self, future: Future[None], lender: Actor, pieces: list[StoredObject]) -> None:
        for piece in pieces:
            lender.opening.discard(piece.key)
            if piece.key not in lender.inputs:
                lender.to_drop.append(piece.key)  # It was dropped while it was on its way.
            elif future.exception() is None:
                lender.inputs[piece.key] = True
            else:
                piece.rows = None

    def _send(self, job: FleetFuture, task: Task, actor: Actor, elsewhere: dict[int, Elsewhere]) -> None:
        job.borrowed = set(elsewhere)
        whole = [stored for stored in task.inputs if stored.key not in elsewhere]
        new_inputs = [stored for stored in whole if not actor.inputs.setdefault(stored.key, False)]
        new_keys = [stored.key for stored in new_inputs]
        request = TaskRequest(new_key(), task.call, task.waits, new_keys, elsewhere, actor.to_drop)
        actor.running[request.key], actor.last_key, actor.to_drop = (job, task), request.key, []
        self._placement.update_load(actor)
        _send_aws_keys(actor)
        reply, kept = actor.handle.run.remote(request, *(stored.ref for stored in new_inputs))
        self._when_done(reply, self._replied, actor, request.key, kept)

    def _when_done(self, ref: Any, handle: Callable[..., None], *args: Any) -> None:
        ref.future().add_done_callback(lambda future: self._post(functools.partial(handle, future, *args)))

    def _started(self, future: Future[str | None], actor: Actor) -> None:
        if actor.handle is None:
            return
        if isinstance(error := future.exception(), ActorUnschedulableError):
            self.pool.turned_away(actor, _last_line(error))
        elif error is not None:
            self.pool.failed_to_start(actor, f"failed to start one: {_last_line(error)}")
        elif (finding := future.result()) is not None:
            self.pool.refuse(actor, finding)
        else:
            self.pool.started(actor)

    def _replied(self, future: Future[TaskReply], actor: Actor, key: int, kept: Any) -> None:
        if key not in actor.running:
            return
        error = future.exception()
        cause = error.cause if isinstance(error, RayTaskError) else error
        if isinstance(cause, RayActorError | OutOfMemoryError):
            self._actor_died(actor, _last_line(cause), getattr(cause, "preempted", False))
            return
        job, task = actor.running.pop(key)
        if cause is None:
            self._placement.note_duration(task, future.result().seconds)
        self._placement.update_load(actor)
        if job.done():
            # The request may have brought inputs that the actor had already been told to drop.
            actor.to_drop += [stored.key for stored in task.inputs if stored.key not in actor.inputs]
        elif cause is None:
            self._finish(job, task, actor, future.result(), kept)
        elif isinstance(cause, ObjectLostError) and job.losses < _MAX_LOSSES:
            job.losses += 1
            # The other inputs that were stored on the same node are lost too.
            nodes = {each.node for each in task.inputs if each.ref and each.ref.hex() == cause.object_ref_hex}
            for stored in task.inputs:
                if stored.node in nodes:
                    stored.ref = stored.node = None
            self._run_again(job)
        else:
            job.finish(error=WorkerError(f"{printable(task.about)}: Ray could not run the task: {_last_line(cause)}"))

    def _finish(self, job: FleetFuture, task: Task, actor: Actor, reply: TaskReply, kept: Any) -> None:
        job.session.retried(reply.retries)
        job.seconds = reply.seconds
        if reply.outcome is None:
            job.takes_parts = False
            self._queue.appendleft(job)
            return
        if isinstance(reply.outcome, PickledError):
            job.finish(error=self._explained(reply.outcome.error(), actor))
            return
        actor.inputs.update((stored.key, True) for stored in task.inputs if stored.key not in job.borrowed)
        if reply.keeps_value:
            stored = job.kept
            stored.ref, stored.node, stored.source, stored.remake = kept, actor.node, task, None
            stored.rows = reply.kept_rows
            self._keep(stored, job)
        try:
            value, job.is_pinned = results.load(reply.outcome, min(_MAX_PINNED_BYTES, self.pool.store_bytes / 4))
            job.finish(value)
        except Exception as error:
            job.finish(error=error)

    def _explained(self, error: BaseException, actor: Actor) -> BaseException:
        # The message of a storage error starts with the file's URL, so a slash means a local file.
        if isinstance(error, StorageError) and str(error).startswith("/") and actor.node != self.pool.driver_node:
            node = self.pool.nodes.get(actor.node)
            return type(error)(
                f"{error}. That is a local path, and the Ray node {node.name if node else actor.node} does not see "
                'there what this machine does. Use storage that all nodes share, such as S3 or NFS, or engine="local"'
            )
        return error

    def _actor_died(self, actor: Actor, cause: str, was_preempted: bool = False) -> None:
        self.pool.remove(actor)
        # A node that had given notice did not die of its tasks, however often that happens to one of them.
        is_blameless = was_preempted or self.pool.was_drained(actor.node)
        for job, task in reversed(actor.running.values()):
            job.deaths += not is_blameless
            if not job.done() and job.deaths < _MAX_DEATHS:
                self._run_again(job)
            elif not job.done():
                reason = f"{job.deaths} workers in a row died on this data, by a crash or for lack of memory"
                job.finish(error=WorkerError(f"{printable(task.about)}: {reason}. Ray says of the last: {cause}"))
        actor.running.clear()

    def _run_again(self, job: FleetFuture) -> None:
        job.session.retried(1)
        self._queue.appendleft(job)

    def _keep(self, stored: StoredObject, job: FleetFuture) -> None:
        if stored not in self._stored:
            self._stored[stored] = job.session
            weakref.finalize(stored, self._post, functools.partial(self._forget, stored.key)).atexit = False

    def _forget(self, key: int) -> None:
        for actor in self.pool.actors:
            if actor.inputs.pop(key, None) is not None:
                actor.to_drop.append(key)


def _send_aws_keys(actor: Actor) -> None:
    """Tasks hold the keys of the time when their files were listed, and the driver's may have been renewed since."""
    if (keys := keys_for_workers()) and keys != actor.aws_keys:
        actor.aws_keys = keys
        actor.handle.take_aws_keys.remote(keys)


def _last_line(error: BaseException) -> str:
    """Ray describes a failure in many lines, and the last is the most useful."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    return printable(textwrap.shorten(lines[-1], 400)) if lines else type(error).__name__
