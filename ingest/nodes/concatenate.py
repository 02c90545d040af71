"""The node of `concatenate`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest.errors import UsageError
from ingest.nodes.join import Join
from ingest.nodes.node import Node, Traits, fits_numbered
from ingest.plan.positions import ENDLESS, Wanted, moved
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run


@dataclass(frozen=True)
class Concatenation(Join):
    """Its cursor is the number of the part, and that part's cursor."""

    layout_name = "concatenate"

    @classmethod
    def of(cls, first: Node, second: Node) -> "Concatenation":
        if (first.traits.batched, first.traits.shard) != (second.traits.batched, second.traits.shard):
            raise UsageError("the streams are not batched and sharded alike; call concatenate before shard and batch")
        return cls((*(first.parts if isinstance(first, cls) else [first]), second))

    @property
    def traits(self) -> Traits:
        return self._joint_traits

    def describe(self, order_only: bool) -> str:
        first, *others = (part.describe(order_only) for part in self.parts)
        return first + "".join(f".concatenate({other})" for other in others)

    def fits(self, cursor: Cursor) -> bool:
        return cursor is None or any(
            fits_numbered(cursor, part) and cursor[0] == n for n, part in enumerate(self.parts)
        )

    def size(self, run: Run) -> int:
        return min(sum(part.size(run) for part in self.parts), ENDLESS)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        first, inner = cursor or (0, None)
        return min(
            self.parts[first].length(run, inner) + sum(part.length(run) for part in self.parts[first + 1 :]), ENDLESS
        )

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        start = 0
        for number, each in enumerate(self.parts):
            span = range(start, start := min(start + each.size(run), ENDLESS))
            yield from each.read(self._run_of(number, run), epoch, moved(wanted, span, 0))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        first, inner = cursor or (0, None)
        for number in range(first, len(self.parts)):
            for chunk in self.parts[number].open(self._run_of(number, run), epoch, inner if number == first else None):
                yield chunk.numbered(number)

    def _run_of(self, number: int, run: Run) -> Run:
        """Only the last part is followed by the next pass or epoch."""
        return run if number == len(self.parts) - 1 else replace(run, upcoming=None)
