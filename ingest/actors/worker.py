"""The actor, and the messages that it exchanges with the driver."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import ray

from ingest.actors.parcels import Parcel, Raised
from ingest.engine.protocol import KeptOnWorker
from ingest.engine.threads import abandoned_when
from ingest.storage.retries import take_retries

MOST_WAITING_TASKS = 16

is_worker_process = False


@dataclass(frozen=True, slots=True)
class Input:
    """Stands in a task's arguments for a shared value, or for the bulk of an earlier task."""

    key: int


@dataclass(frozen=True)
class Order:
    key: int
    call: Parcel
    """The task and its arguments."""
    waits: bool
    brings: list[int]
    """The keys of the inputs that come with it. The worker has the others already."""
    drops: list[int]


@dataclass(frozen=True)
class Reply:
    outcome: Parcel | Raised
    is_held: bool
    retries: int
    seconds: float


class IngestWorker:
    """Its calls run on several threads: one task computes while others wait for storage, or for their turn."""

    def __init__(self, path: list[str], environment: dict[str, str], folder: str | None) -> None:
        global is_worker_process
        is_worker_process = True
        # Where the nodes share a disk, the modules of the caller's functions are found as the caller finds them.
        sys.path += [each for each in path if each not in sys.path and os.path.exists(each)]
        os.environ.update(environment)
        if folder is not None:
            os.chdir(folder)
        self._inputs: dict[int, Any] = {}
        self._wanted: set[int] = set()
        self._opening = threading.Lock()
        # Ray gives its threads calls in turn, and allocators keep memory for each thread that has done work.
        self._computing, self._waiting = ThreadPoolExecutor(1), ThreadPoolExecutor(MOST_WAITING_TASKS)

    def drop(self, keys: list[int]) -> None:
        """Free these inputs, and abandon the tasks with these keys."""
        for key in keys:
            self._inputs.pop(key, None)
            self._wanted.discard(key)

    @ray.method(num_returns=2)
    def run(self, order: Order, *brought: Parcel) -> tuple[Reply, Parcel | None]:
        self.drop(order.drops)
        self._wanted.add(order.key)
        return (self._waiting if order.waits else self._computing).submit(self._reply, order, brought).result()

    def _reply(self, order: Order, brought: tuple[Parcel, ...]) -> tuple[Reply, Parcel | None]:
        outcome: Parcel | Raised
        began, bulk = time.monotonic(), None
        try:
            value = self._call(order, brought)
            if isinstance(value, KeptOnWorker):
                bulk, value = Parcel.of(value.value), value.summary
            outcome = Parcel.of(value)
        except BaseException as error:
            outcome, bulk = Raised.of(error), None
        self._wanted.discard(order.key)
        return Reply(outcome, bulk is not None, take_retries(), time.monotonic() - began), bulk

    def _call(self, order: Order, brought: tuple[Parcel, ...]) -> Any:
        with self._opening:
            for key, parcel in zip(order.brings, brought, strict=True):
                if key not in self._inputs:
                    self._inputs[key] = parcel.open()
        task, args = order.call.open()
        with abandoned_when(lambda: order.key not in self._wanted):
            return task(*(self._inputs[arg.key] if isinstance(arg, Input) else arg for arg in args))
