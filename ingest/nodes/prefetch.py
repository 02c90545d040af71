"""The node of `prefetch`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.ready import made_ahead
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.timing import timed


@dataclass(frozen=True)
class Prefetched(Wrapper):
    count: int

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(self.child.traits, addressable=False, on_callers_thread=False)

    def describe(self, order_only: bool) -> str:
        return self.child.describe(order_only) + ("" if order_only else f".prefetch({self.count})")

    def with_step(self, numbered: NumberedStep) -> Node | None:
        return self._moved_down(numbered)

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        chunks = timed(self.child.open(self.run_of_child(run), epoch, cursor), "assembly", run.recorder)
        return made_ahead(run.runtime, chunks, lambda chunk: self.elements_in(chunk.size), self.count, self.count - 1)

    def run_of_child(self, run: Run) -> Run:
        """Where `count` means rows, a generator's chunks must be small for it to hold."""
        return run if self.traits.batched else replace(run, most_rows=max(self.count // 4, 1))

    def elements_in(self, rows: int) -> int:
        return 1 if self.traits.batched else max(rows, 1)
