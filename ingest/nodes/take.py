"""The node of `take` and `skip`, where a source cannot do them itself."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ingest.errors import StateError
from ingest.nodes.node import Node, NumberedStep, Traits, Wrapper, inner_cursors
from ingest.nodes.selection import describe_span
from ingest.plan.positions import ENDLESS, Wanted, moved, part
from ingest.plan.state import FINISHED, Cursor
from ingest.runtime.chunk import After, Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run


@dataclass(frozen=True)
class Slice(Wrapper):
    """Its cursor is how many of the child's elements have gone by, and the child's cursor."""

    span: range
    counts_rows: bool
    """After a filter it counts the rows that are left. Elsewhere it counts positions, which keeps ranks in step."""

    layout_name = "slice"

    @classmethod
    def of(cls, child: Node, start: int, stop: int) -> Node:
        counts_rows = child.traits.sparse and not child.traits.batched
        return child.sliced(start, stop) or cls(child, range(start, stop), counts_rows)

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self.child.traits
        endless = traits.endless and self.span.stop >= ENDLESS
        return replace(traits, endless=endless, addressable=traits.addressable and not self.counts_rows)

    def describe(self, order_only: bool) -> str:
        return ".".join([self.child.describe(order_only), *describe_span(self.span)])

    def fits(self, cursor: Cursor) -> bool:
        is_pair = isinstance(cursor, list) and len(cursor) == 2 and isinstance(cursor[0], int)
        return cursor is None or (is_pair and self.child.fits(cursor[1]))

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        if FINISHED in cursors and self.span.stop < ENDLESS:
            raise StateError("some ranks had finished their take(n), so it is not known which rows those had received")
        inner = self.child.merged(inner_cursors(cursors, 1))
        return [max((each[0] for each in cursors if isinstance(each, list)), default=0), inner]

    def with_step(self, numbered: NumberedStep) -> Node | None:
        step = numbered.step
        changes_the_count = step.drops_rows and (self.counts_rows or self.traits.batched)
        return None if step.whole_chunks or changes_the_count else self._moved_down(numbered)

    def size(self, run: Run) -> int:
        return self._left_of(self.child.size(run))

    def length(self, run: Run, cursor: Cursor = None) -> int:
        seen, inner = cursor or (0, None)
        whole = self._left_of(seen + self.child.length(run, inner))
        return whole if whole >= ENDLESS else max(whole - max(seen - self.span.start, 0), 0)

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        return self.child.read(run, epoch, moved(wanted, range(len(self.span)), self.span.start))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        seen, inner = cursor or (0, None)
        chunks = self.child.open(run, epoch, inner)
        while max(seen, self.span.start) < self.span.stop and (chunk := next(chunks, None)):
            count = chunk.size if self.counts_rows else chunk.slots
            start, stop = max(self.span.start - seen, 0), min(self.span.stop - seen, count)
            if start < stop:
                chunk = chunk.cut_rows(start, stop) if self.counts_rows else chunk.cut(start, stop)
                yield chunk.with_after(self._after(seen + start, chunk))
            seen += count

    def _after(self, seen: int, chunk: Chunk) -> After:
        after, kept = chunk.after, chunk.kept if self.counts_rows else None
        return lambda slots: [seen + (slots if kept is None else int(kept.searchsorted(slots))), after(slots)]

    def _left_of(self, size: int) -> int:
        if min(size, self.span.stop) >= ENDLESS:
            return ENDLESS
        return len(part(range(size), self.span.start, self.span.stop))
