"""Starting and retiring actors, spread over the cluster's nodes."""

import functools
import heapq
import logging
import os
import sys
import time
import uuid
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from ingest.actors import connection, ray_internals
from ingest.actors.admission import LENDING, IngestWorker, installed_build
from ingest.actors.tasks import FleetFuture, Task
from ingest.actors.worker import MAX_WAITING_TASKS
from ingest.errors import WorkerError, printable

_log = logging.getLogger("ingest")

_FIRST_ACTORS = 16
_MAX_ACTORS_PER_CPU = 4
_MAX_FAILED_STARTS = 3
_START_SECONDS = 120.0
_STRAGGLER_SECONDS = 3.0
_SECONDS_TURNED_AWAY = 5.0

_RemoteWorker: Any = ray.remote(concurrency_groups={LENDING: 1})(IngestWorker)  # type: ignore[call-overload]
# The files may be replaced while this process runs, so they are read once, before any actor starts.
_own_build = functools.cache(installed_build)


@dataclass(frozen=True)
class Node:
    name: str
    """How messages name it."""
    cpus: int


@dataclass(eq=False)
class Actor:
    """The driver's record of one actor."""

    handle: Any
    node: str
    name: str = ""
    """By it, other actors find this one."""
    created_at: float = field(default_factory=time.monotonic)
    is_ready: bool = False
    is_retiring: bool = False
    running: dict[int, tuple[FleetFuture, Task]] = field(default_factory=dict)
    """Its tasks, by the key of their request."""
    loads: tuple[int, int] = (0, 0)
    """How many of its tasks compute, and how many wait for storage."""
    affinities: int = 0
    """How many affinity keys have been assigned to it."""
    last_key: int = -1
    """The key of its latest request. Among equally busy actors, the one that has waited longest is chosen."""
    inputs: dict[int, bool] = field(default_factory=dict)
    """The keys of the objects that were sent to it, and whether each is known to have arrived."""
    opening: set[int] = field(default_factory=set)
    """The keys of the pieces that it has been asked to hold for lending, and has not yet confirmed."""
    to_drop: list[int] = field(default_factory=list)
    """The keys of objects that it is to free and of tasks that it is to abandon, not yet sent."""
    aws_keys: dict[str, str] = field(default_factory=dict, repr=False)
    """Those of the driver's environment that it was last sent."""


def spread(count: int, cpus: dict[str, int]) -> Counter[str]:
    """How many of `count` actors each node gets: one each, earlier nodes first, and then in proportion to CPUs."""
    places: Counter[str] = Counter()
    heap = [(0.0, rank, node) for rank, node in enumerate(cpus)]
    for _ in range(count if heap else 0):
        _, rank, node = heap[0]
        places[node] += 1
        heapq.heapreplace(heap, (places[node] / cpus[node], rank, node))
    return places


def _name_of(node: dict[str, Any]) -> str:
    """Several nodes can share an address, and `ray list nodes` shows their ids."""
    return f"{node['NodeManagerAddress']} ({node['NodeManagerHostname']}, id {node['NodeID'][:8]})"


def actor_settings() -> tuple[list[str], dict[str, str], str | None]:
    """The module path, the variables and the working folder that a new actor gets."""
    path = [os.path.abspath(each) for each in sys.path]
    if not connection.is_embedded():
        return path, {}, None
    # Actors on an embedded Ray replace threads, so they see what threads would.
    return path, {name: text for name, text in os.environ.items() if not name.startswith("RAY_")}, os.getcwd()


def ranks_on_cluster() -> int:
    """Each rank of a training job has a fleet of its own, so each gets only its share of the CPUs."""
    text = os.environ.get("LOCAL_WORLD_SIZE" if connection.is_embedded() else "WORLD_SIZE", "")
    return max(int(text), 1) if text.isdecimal() else 1


class ActorPool:
    """The actors reserve no CPU, so they can run beside a trainer that has reserved all of them.

    Ray's scheduler would then pile them on one node, so the pool chooses each actor's node itself.
    """

    def __init__(self, count: int | None, on_start: Callable[[Actor, Any], None]) -> None:
        self.actors: list[Actor] = []
        self.nodes: dict[str, Node] = {}
        self.driver_node = ray.get_runtime_context().get_node_id()
        self.slots, self.store_bytes = 1, 0.0
        self._count, self._on_start = count, on_start
        self._ranks = ranks_on_cluster()
        self._usable: dict[str, int] = {}
        self._demand = _FIRST_ACTORS
        self._failed_starts: Counter[str] = Counter()
        self._last_failures: dict[str, float] = {}
        self._cause = ""
        self._turned_away: dict[str, float] = {}
        """When Ray last refused to place an actor on each node."""
        self._drained: set[str] = set()
        self._has_warned_of_no_cpus = False
        self._first_ready: float | None = None
        self._has_waited_for_all = False
        self.refresh()
        if count is not None and count > self.slots:
            cpus = sum(self._usable.values())
            _log.warning("%d workers do not fit on the cluster's %d CPUs; using %d", count, cpus, self.slots)

    def refresh(self) -> None:
        """Learn which nodes there are now."""
        alive = {each["NodeID"]: each for each in ray.nodes() if each["Alive"]}
        # Each driver begins at its own node, so that the fleets of many ranks do not pile up on the same ones.
        order = sorted(alive, key=lambda node: (node < self.driver_node, node))
        self.nodes = {node: Node(_name_of(alive[node]), int(alive[node]["Resources"].get("CPU", 0))) for node in order}
        if self.driver_node in alive:
            self.store_bytes = alive[self.driver_node]["Resources"].get("object_store_memory", 0.0)
        self._drained |= ray_internals.draining_nodes()
        self._choose_nodes()

    def was_drained(self, node: str) -> bool:
        """Whether Ray was told to empty the node, as it is before a preemption. That is never taken back."""
        return node in self._drained

    def _is_leaving(self, node: str) -> bool:
        return self.was_drained(node) or node not in self.nodes

    def _choose_nodes(self) -> None:
        good = [n for n in self.nodes if self._failed_starts[n] < _MAX_FAILED_STARTS and not self._is_leaving(n)]
        # Operators give a head node no CPUs to keep work off it, so it is used only if there is no other node.
        self._usable = {node: self.nodes[node].cpus for node in good if self.nodes[node].cpus} or dict.fromkeys(good, 1)
        cpus = max(sum(self._usable.values()), 1)
        self.slots = min(self._count or max(cpus // self._ranks, 1), _MAX_ACTORS_PER_CPU * cpus)

    def adjust(self, tasks: int) -> None:
        """Start and retire actors, so that there are enough for that many tasks at once, spread over the nodes."""
        if not self._usable and not self.actors:
            cause = self._cause or "Every node is being drained"
            raise WorkerError(f"no Ray node can start a worker. {cause}")
        for actor in self.actors:
            actor.is_retiring = False
        if not self._usable:
            return  # The actors of draining nodes work for as long as they last.
        self._demand = max(self._demand, tasks)
        places = spread(min(self.slots, self._demand), self._usable)
        surplus, staying = list[Actor](), list[Actor]()
        for actor in self.actors:
            places[actor.node] -= 1
            (surplus if places[actor.node] < 0 else staying).append(actor)
        for node in places.elements():
            if time.monotonic() >= self._turned_away.get(node, -_SECONDS_TURNED_AWAY) + _SECONDS_TURNED_AWAY:
                self._start(node)
        is_settled = not +places and all(actor.is_ready for actor in staying)
        has_successor = any(actor.is_ready for actor in staying)
        for actor in surplus:
            # A draining node has little time, so its actors do not wait until all of their successors have started.
            if is_settled or (self._is_leaving(actor.node) and (has_successor or not actor.is_ready)):
                actor.is_retiring = True
                if not actor.running:
                    self.remove(actor)

    def _start(self, node: str) -> None:
        name = f"ingest-{uuid.uuid4().hex}"
        handle = _RemoteWorker.options(
            name=name,
            num_cpus=0,
            max_concurrency=MAX_WAITING_TASKS + 4,
            scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False),
            enable_task_events=False,
        ).remote()
        self.actors.append(actor := Actor(handle, node, name))
        self._on_start(actor, handle.start.remote(_own_build().digest, *actor_settings()))
        if not self.nodes[node].cpus and not self._has_warned_of_no_cpus:
            self._has_warned_of_no_cpus = True
            _log.warning(
                "The Ray cluster has no usable node with CPUs, so a worker runs on %s, which has none. "
                "It will move to the first node with CPUs that joins",
                self.nodes[node].name,
            )

    def started(self, actor: Actor) -> None:
        actor.is_ready = True
        self._first_ready = self._first_ready or time.monotonic()
        del self._failed_starts[actor.node]

    def refuse(self, actor: Actor, finding: str) -> None:
        """Leave out the node of an actor that has found another version of ingest there, or none."""
        cause = f"{printable(finding)}, and this process has {_own_build()}. Install the same on every node"
        self.failed_to_start(actor, cause, is_final=True)

    def turned_away(self, actor: Actor, cause: str) -> None:
        """Ray would not place the actor. That is how a draining node answers, so it is no reason for a warning."""
        self._turned_away[actor.node] = time.monotonic()
        self.failed_to_start(actor, f"takes no new actors: {cause}", is_quiet=True)

    def failed_to_start(self, actor: Actor, cause: str, is_final: bool = False, is_quiet: bool = False) -> None:
        """`cause` goes on from the node's name. A node gets a few more tries, unless the failure `is_final`."""
        self.remove(actor)
        self.refresh()
        if self._is_leaving(actor.node):
            return
        if is_final:
            self._failed_starts[actor.node] = _MAX_FAILED_STARTS
        # One accident may kill all actors that were started together, so their failures count once.
        elif actor.created_at > self._last_failures.get(actor.node, 0):
            self._failed_starts[actor.node] += 1
            self._last_failures[actor.node] = time.monotonic()
        self._cause = f"The Ray node {self.nodes[actor.node].name} {cause}"
        was_usable = actor.node in self._usable
        self._choose_nodes()
        if was_usable and self._usable and actor.node not in self._usable and not is_quiet:
            _log.warning("A Ray node cannot start workers, and is left out. %s", self._cause)

    def give_up_on_slow_starts(self) -> None:
        for actor in list(self.actors):
            if not actor.is_ready and time.monotonic() - actor.created_at > _START_SECONDS:
                cause = f"started none in {_START_SECONDS:.0f} seconds; it may be out of memory or processes"
                self.failed_to_start(actor, cause, is_final=True)

    def ready(self) -> list[Actor]:
        """The actors that take tasks.

        The first to start wait a little for the others, because a task with an affinity never moves to another actor.
        """
        if not self._has_waited_for_all and self._first_ready is not None:
            is_late = time.monotonic() - self._first_ready > _STRAGGLER_SECONDS
            self._has_waited_for_all = is_late or all(actor.is_ready for actor in self.actors)
        return [actor for actor in self.actors if self._has_waited_for_all and actor.is_ready and not actor.is_retiring]

    def remove(self, actor: Actor) -> None:
        self.actors.remove(actor)
        handle, actor.handle = actor.handle, None
        ray.kill(handle)
