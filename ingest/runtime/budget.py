"""How much a pass may hold ahead of the caller. Its sources divide that among them."""

import math
from dataclasses import dataclass

from ingest.engine.pipeline import most_tasks
from ingest.engine.protocol import Engine

_LEAST_BYTES = 384 << 20
_BYTES_BESIDE_WINDOW = 128 << 20
_BYTES_PER_SLOT = 16 << 20
_MOST_BYTES_FOR_SLOTS = 1 << 30
_LEAST_TASK_BYTES = 256 << 10


@dataclass(frozen=True)
class Budget:
    """Covers decoded rows that wait to be used, and windows that are loaded ahead. The window in use is extra."""

    bytes: int
    tasks: int
    slots: int
    bytes_in_tasks: int
    """Once each slot has a task, and one waits, more are submitted only while the results take less than this."""

    @classmethod
    def of(cls, engine: Engine, shuffle_buffer: int, share: float) -> "Budget":
        """The part of the pass's budget that goes to a source which gives that `share` of the rows."""
        for_slots = min(_BYTES_PER_SLOT * engine.slots, _MOST_BYTES_FOR_SLOTS)
        whole = max(_LEAST_BYTES, shuffle_buffer + _BYTES_BESIDE_WINDOW) + for_slots
        tasks = max(math.ceil(most_tasks(engine) * share), 2)
        return cls(math.ceil(whole * share), tasks, engine.slots, _BYTES_PER_SLOT * engine.slots * engine.most_merged)

    def has_room(self, tasks: int, size: int) -> bool:
        """Whether another task may join that many in flight, whose results take `size` bytes."""
        return tasks < self.tasks and size < self.bytes and (tasks <= self.slots or size < self.bytes_in_tasks)

    @property
    def task_bytes(self) -> int:
        """The largest task or piece that leaves room for a few more. It binds only in a mix of many sources."""
        return max(self.bytes // 6, _LEAST_TASK_BYTES)
