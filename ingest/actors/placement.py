"""Choosing the actor for a task."""

from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable

from ingest.actors.pool import Actor
from ingest.actors.tasks import FleetFuture, Task
from ingest.actors.worker import MAX_WAITING_TASKS

_QUICK_SECONDS = 0.5
_MIN_WAITING_TASKS = 4
_MAX_AFFINITIES = 4096
_FULL = 1 << 30


class Placement:
    def __init__(self) -> None:
        self._by_affinity: OrderedDict[Hashable, Actor] = OrderedDict()
        self._quick: set[str] = set()

    def note_duration(self, task: Task, seconds: float) -> None:
        (self._quick.add if seconds < _QUICK_SECONDS else self._quick.discard)(task.name)

    def update_load(self, actor: Actor) -> None:
        """Call it whenever an actor's tasks have changed."""
        computing = [task for _, task in actor.running.values() if not task.waits]
        # Queueing a second task on an actor hides the round trip to the driver. Behind a slow task, though, it would
        # wait while other actors are idle.
        is_slow = any(task.name not in self._quick for task in computing)
        actor.loads = _FULL if is_slow else len(computing), len(actor.running) - len(computing)
        # A task that may have killed a worker runs alone, so that the next death is blamed on the right one.
        if any(job.deaths for job, _ in actor.running.values()):
            actor.loads = _FULL, _FULL

    def actor_for_affinity(self, task: Task) -> Actor | None:
        actor = self._by_affinity.get(task.affinity)
        return actor if actor is not None and actor.handle is not None and not actor.is_retiring else None

    def choose(self, job: FleetFuture, task: Task, actors: list[Actor]) -> Actor | None:
        """The least busy actor that may take the task, or None if the task must wait."""
        waits, preferred = task.waits, None if job.deaths else self.actor_for_affinity(task)
        limit = max(MAX_WAITING_TASKS // len(actors), _MIN_WAITING_TASKS) if waits else 2
        if job.deaths:
            free = [actor for actor in actors if not actor.running]
        else:
            free = [actor for actor in (actors if preferred is None else [preferred]) if actor.loads[waits] < limit]
        if not free:
            return None
        if task.affinity is None:
            inputs = Counter(each.node for each in task.inputs if each.node is not None)
            if len(inputs) == 1:
                # In file order a task reads one piece. A short wait on its node costs less than moving it.
                free = [actor for actor in free if actor.node in inputs] or free
            return min(free, key=lambda actor: (actor.loads[waits], -inputs[actor.node], actor.last_key))
        if preferred is None:
            preferred = self._by_affinity[task.affinity] = min(
                free, key=lambda actor: (actor.affinities, actor.loads[waits])
            )
            preferred.affinities += 1
        self._by_affinity.move_to_end(task.affinity)
        if len(self._by_affinity) > _MAX_AFFINITIES:
            self._by_affinity.popitem(last=False)
        return preferred


def lenders(borrower: Actor, actors: list[Actor]) -> dict[str | None, Actor]:
    """The actor of each node that `borrower` asks for rows. It stays the same, so that few connections are opened."""
    by_node: defaultdict[str, list[Actor]] = defaultdict(list)
    for actor in actors:
        by_node[actor.node].append(actor)
    return {node: there[hash(borrower.name) % len(there)] for node, there in by_node.items()}
