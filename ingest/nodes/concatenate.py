"""The node of `concatenate`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ingest.errors import UsageError
from ingest.nodes.fetch import Fetched, fetch_by_head
from ingest.nodes.join import Join
from ingest.nodes.node import Node, Traits
from ingest.nodes.parts import PartCursor, merged_parts
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS, Wanted, moved
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.transforms.conditions import Condition


@dataclass(frozen=True)
class Concatenation(Join):
    """Its cursor is a `PartCursor`."""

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
        return PartCursor.fits(cursor, lambda n, inner: n < len(self.parts) and self.parts[n].fits(inner))

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        return merged_parts(cursors, len(self.parts), lambda n, each: self.parts[n].merged(each), are_alike=False)

    def filtered(self, condition: Condition) -> Node | None:
        parts = [part.filtered(condition) for part in self.parts]
        return None if None in parts else replace(self, parts=tuple(filter(None, parts)))

    def size(self, run: Run) -> int:
        return min(sum(part.size(run) for part in self.parts), ENDLESS)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        at = PartCursor.of(cursor)
        return min(sum(self.parts[n].length(run, at.start_of(n)) for n in range(at.number, len(self.parts))), ENDLESS)

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        start = 0
        for number, each in enumerate(self.parts):
            stop = ENDLESS if each.learns_size() else min(start + each.size(run), ENDLESS)
            yield from each.read(self._run_of(number, run), epoch, moved(wanted, range(start, stop), 0))
            if each.learns_size():
                return  # The wanted positions ended before this part did.
            start = min(start + each.size(run), ENDLESS)

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        at = PartCursor.of(cursor)
        for number in range(at.number, len(self.parts)):
            yield from at.numbered(
                number, self.parts[number].open(self._run_of(number, run), epoch, at.start_of(number))
            )

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return fetch_by_head(places, lambda n, own: self.parts[n].fetch(run, epoch, own), self.traits.batched)

    def has_place(self, place: Place) -> bool:
        return self.parts[place[0]].has_place(place[1:])

    def _run_of(self, number: int, run: Run) -> Run:
        """Only the last part is followed by the next pass or epoch."""
        return run if number == len(self.parts) - 1 else replace(run, upcoming=None)
