"""What runs inside an actor, and the messages that it exchanges with the driver."""

import concurrent.futures
import functools
import os
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.abandonment import abandoned_when
from ingest.actors.lending import Elsewhere, with_parts
from ingest.actors.serialization import Pickled, PickledError
from ingest.engine.protocol import Divisible, KeptOnWorker, WholePiecesNeeded
from ingest.storage import take_driver_keys
from ingest.storage.retries import take_retries

MAX_WAITING_TASKS = 16
# Ray keeps a smaller value in the driver, and sends it along with each task that needs it.
_SMALLEST_DIVIDED = 100 << 10

is_worker_process = False


@dataclass(frozen=True, slots=True)
class Input:
    """A placeholder in a task's arguments for a shared value, or for what an earlier task kept."""

    key: int


@dataclass(frozen=True)
class TaskRequest:
    key: int
    call: Pickled
    """The task and its arguments."""
    waits: bool
    new_inputs: list[int]
    """The keys of the inputs that are sent with it. The worker has the others, or they are `elsewhere`."""
    elsewhere: dict[int, Elsewhere]
    """By key, the inputs of which the worker fetches parts."""
    to_drop: list[int]


@dataclass(frozen=True)
class TaskReply:
    outcome: Pickled | PickledError | None
    """None means that the task must be sent again, with whole pieces."""
    keeps_value: bool
    kept_rows: int | None
    """The rows of the kept value, if parts of it are worth fetching."""
    retries: int
    seconds: float


class Worker:
    """Its calls run on several threads, so that one task can compute while others wait for storage."""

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
        # Ray hands calls to its threads in turn, and allocators keep memory for every thread that has worked. So all
        # computing is moved to one thread.
        self._computing, self._waiting = ThreadPoolExecutor(1), ThreadPoolExecutor(MAX_WAITING_TASKS)
        self._fetching = ThreadPoolExecutor(2)

    def drop(self, keys: list[int]) -> None:
        """Free these inputs, and abandon the tasks with these keys."""
        for key in keys:
            self._inputs.pop(key, None)
            self._wanted.discard(key)

    def hold(self, keys: list[int], *values: Pickled) -> None:
        """Keep these inputs until they are dropped."""
        with self._opening:
            for key, pickled in zip(keys, values, strict=True):
                if key not in self._inputs:
                    self._inputs[key] = pickled.load()

    def lend(self, rows: dict[int, NDArray[Any]]) -> Pickled:
        """For an actor on another node: some rows of each of the pieces that have these keys."""
        return Pickled.of({key: self._inputs[key].part(each.astype(np.int64)) for key, each in rows.items()})

    def take_aws_keys(self, keys: dict[str, str]) -> None:
        take_driver_keys(keys)

    def run(self, request: TaskRequest, *new_inputs: Pickled) -> tuple[TaskReply, Pickled | None]:
        self.drop(request.to_drop)
        self._wanted.add(request.key)
        call: Callable[[], Callable[[], Any]] = functools.partial(self._call, request, new_inputs)
        if request.elsewhere:
            # Rows are fetched while the task before this one computes.
            concurrent.futures.wait([fetched := self._fetching.submit(call)])
            call = fetched.result
        return (self._waiting if request.waits else self._computing).submit(self._reply, request, call).result()

    def _call(self, request: TaskRequest, new_inputs: tuple[Pickled, ...]) -> Callable[[], Any]:
        """The task, with its arguments."""
        self.hold(request.new_inputs, *new_inputs)
        task, args, picks_of = request.call.load()
        args = [(request.elsewhere.get(a.key) or self._inputs[a.key]) if isinstance(a, Input) else a for a in args]
        return with_parts(task, args, picks_of) if request.elsewhere else functools.partial(task, *args)

    def _reply(self, request: TaskRequest, call: Callable[[], Callable[[], Any]]) -> tuple[TaskReply, Pickled | None]:
        outcome: Pickled | PickledError | None
        began, kept, rows = time.monotonic(), None, None
        try:
            with abandoned_when(lambda: request.key not in self._wanted):
                value = call()()
            if isinstance(value, KeptOnWorker):
                kept = Pickled.of(value.value)
                if isinstance(value.value, Divisible) and value.value.size >= _SMALLEST_DIVIDED:
                    rows = value.value.rows
                value = value.summary
            outcome = Pickled.of(value)
        except WholePiecesNeeded:
            outcome = None
        except BaseException as error:
            outcome, kept = PickledError.of(error), None
        self._wanted.discard(request.key)
        return TaskReply(outcome, kept is not None, rows, take_retries(), time.monotonic() - began), kept
