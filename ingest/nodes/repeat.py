"""The node of `repeat`."""

import contextlib
import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest.errors import IngestWarning
from ingest.nodes.endless import EmptyPassGuard, NothingLeft
from ingest.nodes.node import EVERY_POSITION, Node, NumberedStep, Traits, Wrapper, fits_numbered
from ingest.plan.positions import ENDLESS, Wanted, moved
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run


@dataclass(frozen=True)
class Repeat(Wrapper):
    """Its cursor is the number of the pass, and the child's cursor in that pass."""

    count: int | None
    is_filtered_after: bool = False
    """Whether a filter that was written after `repeat` has moved down into the child."""

    layout_name = "repeat"

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self.child.traits
        return replace(traits, endless=self.count is None or (traits.endless and self.count > 0))

    def describe(self, order_only: bool) -> str:
        return f"{self.child.describe(order_only)}.repeat({'' if self.count is None else self.count})"

    def fits(self, cursor: Cursor) -> bool:
        return fits_numbered(cursor, self.child)

    def with_step(self, numbered: NumberedStep) -> Node | None:
        node = replace(self, is_filtered_after=True) if numbered.step.drops_rows else self
        return node._moved_down(numbered)

    def size(self, run: Run) -> int:
        return min(self.child.size(run) * self._passes, ENDLESS)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        first, inner = cursor or (0, None)
        each = self.child.length(run)
        if each * self._passes >= ENDLESS:
            return ENDLESS
        return each * (self._passes - first - 1) + self.child.length(run, inner)

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        has_rows = cursor is not None
        try:
            for chunk in self._pass_after_pass(run, epoch, cursor):
                has_rows = has_rows or bool(chunk.size)
                yield chunk
        except NothingLeft:
            # Repeating an empty stream gives an empty one, as in tf.data. But one rank must never end alone.
            if has_rows or self.is_filtered_after or self.traits.shard is not None:
                raise
            warnings.warn("The stream before repeat() gave no row at all, so it ends.", IngestWarning, stacklevel=1)

    def _pass_after_pass(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        (first, inner), traits, guard = cursor or (0, None), self.child.traits, EmptyPassGuard(run)
        with self._counting_passes(guard.run) as begun:
            for number in range(first, self._passes):
                begun[id(self)] += 1
                following = functools.partial(self.child.first_requests, run, (*epoch, number + 1))
                in_pass = replace(guard.run, upcoming=following if number + 1 < self._passes else run.upcoming)
                has_chunks = inner is not None
                for chunk in self.child.open(in_pass, (*epoch, number), inner):
                    if chunk.size:
                        guard.kept()
                    elif self.count is None:
                        guard.dropped(chunk.slots)
                    has_chunks = True
                    yield chunk.numbered(number)
                if not has_chunks and self.count is None:
                    if not traits.filters:
                        return  # The source itself is empty, so every rank ends here alike.
                    guard.dropped(0)
                inner = None

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        with self._counting_passes(run) as begun:
            following = self._next_pass(run, wanted, 0)
            while following is not None:
                (number, own), following = following, self._next_pass(run, wanted, following[0] + 1)
                begun[id(self)] += 1
                upcoming = run.upcoming
                if following is not None:
                    upcoming = functools.partial(self.child.first_requests, run, (*epoch, following[0]), following[1])
                yield from self.child.read(replace(run, upcoming=upcoming), (*epoch, number), own)

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        # Finding the pass of any other position takes the child's size, and so perhaps a survey.
        found = (0, wanted) if wanted is EVERY_POSITION else self._next_pass(run, wanted, 0)
        return iter(()) if found is None else self.child.first_requests(run, (*epoch, found[0]), found[1])

    @property
    def _passes(self) -> int:
        return ENDLESS if self.count is None else self.count

    def _next_pass(self, run: Run, wanted: Wanted, least: int) -> tuple[int, Wanted] | None:
        """The first pass from number `least` on that has wanted positions, and those positions within it."""
        size = self.child.size(run)
        if not size or least * size >= ENDLESS or not len(positions := wanted(least * size)):
            return None
        number = int(positions[0]) // size
        return (number, moved(wanted, range(number * size, (number + 1) * size), 0)) if number < self._passes else None

    @contextlib.contextmanager
    def _counting_passes(self, run: Run) -> Iterator[dict[int, int]]:
        begun = run.passes_begun if run.passes_begun is not None and self.count is None else {}
        begun.setdefault(id(self), 0)
        try:
            yield begun
        finally:
            begun.pop(id(self), None)
