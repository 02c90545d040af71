"""What runs inside an actor, and the messages that it exchanges with the driver."""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from ingest.abandonment import abandoned_when
from ingest.actors.serialization import Pickled, PickledError
from ingest.engine.protocol import KeptOnWorker
from ingest.storage.retries import take_retries

MAX_WAITING_TASKS = 16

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
    """The keys of the inputs that are sent with it. The worker already has the others."""
    to_drop: list[int]


@dataclass(frozen=True)
class TaskReply:
    outcome: Pickled | PickledError
    keeps_value: bool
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

    def drop(self, keys: list[int]) -> None:
        """Free these inputs, and abandon the tasks with these keys."""
        for key in keys:
            self._inputs.pop(key, None)
            self._wanted.discard(key)

    def run(self, request: TaskRequest, *new_inputs: Pickled) -> tuple[TaskReply, Pickled | None]:
        self.drop(request.to_drop)
        self._wanted.add(request.key)
        return (self._waiting if request.waits else self._computing).submit(self._reply, request, new_inputs).result()

    def _reply(self, request: TaskRequest, new_inputs: tuple[Pickled, ...]) -> tuple[TaskReply, Pickled | None]:
        outcome: Pickled | PickledError
        began, kept = time.monotonic(), None
        try:
            value = self._call(request, new_inputs)
            if isinstance(value, KeptOnWorker):
                kept, value = Pickled.of(value.value), value.summary
            outcome = Pickled.of(value)
        except BaseException as error:
            outcome, kept = PickledError.of(error), None
        self._wanted.discard(request.key)
        return TaskReply(outcome, kept is not None, take_retries(), time.monotonic() - began), kept

    def _call(self, request: TaskRequest, new_inputs: tuple[Pickled, ...]) -> Any:
        with self._opening:
            for key, pickled in zip(request.new_inputs, new_inputs, strict=True):
                if key not in self._inputs:
                    self._inputs[key] = pickled.load()
        task, args = request.call.load()
        with abandoned_when(lambda: request.key not in self._wanted):
            return task(*(self._inputs[arg.key] if isinstance(arg, Input) else arg for arg in args))
