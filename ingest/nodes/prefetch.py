"""The node of `prefetch`."""

import atexit
import functools
import threading
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest.nodes.node import Epoch, Node, Placed, Run, Traits
from ingest.nodes.ordering import Wrapper
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk

_GRACE_SECONDS = 1.0

_running: set["_Queue"] = set()


@dataclass(frozen=True)
class Prefetched(Wrapper):
    count: int

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(self.child.traits, addressable=False)

    def describe(self, order_only: bool) -> str:
        return self.child.describe(order_only) + ("" if order_only else f".prefetch({self.count})")

    def with_step(self, placed: Placed) -> Node | None:
        return self._moved_down(placed)

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        batched = self.traits.batched
        inner = run if batched else replace(run, most_rows=max(self.count // 4, 1))
        queue = _Queue(self.child.open(inner, epoch, cursor), self.count, batched)
        run.endings.add(queue.end)
        try:
            while (chunk := queue.take()) is not None:
                yield chunk
            run.endings.discard(queue.end)
        finally:
            queue.stop()


class _Queue:
    """A thread that draws chunks until `most` elements wait."""

    def __init__(self, chunks: Iterator[Chunk], most: int, batched: bool) -> None:
        self._most, self._batched = most, batched
        self._changed = threading.Condition()
        self._waiting: deque[Chunk | BaseException | None] = deque()
        self._elements, self._is_stopped = 0, False
        self._thread = threading.Thread(target=self._fill, args=([chunks],), name="ingest-prefetch", daemon=True)
        _running.add(self)
        self._thread.start()

    def take(self) -> Chunk | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            if isinstance(item := self._waiting.popleft(), BaseException):
                raise item
            self._elements -= self._weight(item)
            self._changed.notify()
            return item

    def stop(self) -> None:
        with self._changed:
            self._is_stopped = True
            self._waiting.clear()
            self._changed.notify()

    def end(self) -> None:
        self.stop()
        if self._thread is not threading.current_thread():
            self._thread.join(_GRACE_SECONDS)

    def _weight(self, item: Chunk | BaseException | None) -> int:
        return max(item.size, 1) if isinstance(item, Chunk) and not self._batched else 1

    def _fill(self, handed: list[Iterator[Chunk]]) -> None:
        chunks = handed.pop()  # This thread holds the only reference, so the chunks are closed when it ends.
        try:
            while self._put(chunk := next(chunks, None)) and chunk is not None:
                del chunk
        except BaseException as error:
            self._put(error)
        finally:
            del chunks
            _running.discard(self)

    def _put(self, item: Chunk | BaseException | None) -> bool:
        """Whether more is wanted, once there is room for it."""
        with self._changed:
            if not self._is_stopped:
                self._waiting.append(item)
                self._elements += self._weight(item)
                self._changed.notify()
            if isinstance(item, Chunk):
                self._changed.wait_for(lambda: self._is_stopped or self._elements < self._most)
            return not self._is_stopped


@atexit.register
def _end_all() -> None:
    # A thread that is still inside Arrow when the interpreter goes would abort the process.
    for queue in list(_running):
        queue.end()
