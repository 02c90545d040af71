"""The node of `repeat`."""

import functools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from ingest.errors import DataError, IngestWarning
from ingest.nodes.endless import NOTHING_LEFT, NothingLeft, counting_passes, guarded
from ingest.nodes.fetch import Fetched, fetch_by_head
from ingest.nodes.node import EVERY_POSITION, Node, NumberedStep, Traits, Wrapper
from ingest.nodes.parts import PartCursor, merged_parts
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS, Wanted, moved
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.transforms.conditions import Condition

# Each pass has a fixed cost. So a chunk of a tiny source that would take thousands of passes gets only a few.
_TOO_MANY_PASSES, _FEW_PASSES = 2048, 32

_EMPTY_SHARE = (
    "This rank's share has no rows, so its repeat() ends, though that of other ranks may not. Call repeat before shard."
)


@dataclass(frozen=True)
class Repeat(Wrapper):
    """Its cursor is a `PartCursor`, whose parts are the passes."""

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
        return PartCursor.fits(cursor, lambda _, inner: self.child.fits(inner))

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        return merged_parts(cursors, self.passes, lambda _, each: self.child.merged(each), are_alike=True)

    def filtered(self, condition: Condition) -> Node | None:
        child = self.child.filtered(condition)
        return None if child is None else replace(self, child=child)

    def with_step(self, numbered: NumberedStep) -> Node | None:
        node = replace(self, is_filtered_after=True) if numbered.step.drops_rows else self
        return node._moved_down(numbered)

    def size(self, run: Run) -> int:
        if self.count is None and self.child.learns_size():
            return ENDLESS
        if not (size := self.child.size(run)):
            self._check_is_not_emptied()
        return min(size * self.passes, ENDLESS)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        at, each = PartCursor.of(cursor), self.child.length(run)
        if each * self.passes >= ENDLESS:
            return ENDLESS
        begun = range(at.number, max([at.number + 1, *(number for number, _ in at.later)]))
        return each * (self.passes - begun.stop) + sum(self.child.length(run, at.start_of(n)) for n in begun)

    def convenient_rows(self, run: Run) -> int:
        rows = self.child.convenient_rows(run)
        if self.passes <= _TOO_MANY_PASSES or not self.child.traits.addressable or self.child.learns_size():
            return rows
        size = self.child.size(run)
        return size * _FEW_PASSES if 0 < size * _TOO_MANY_PASSES < rows else rows

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return fetch_by_head(places, lambda n, own: self.child.fetch(run, (*epoch, n), own), self.traits.batched)

    def has_place(self, place: Place) -> bool:
        return self.child.has_place(place[1:])

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        has_rows = cursor is not None
        try:
            for chunk in guarded(self.traits, run, lambda run: self._pass_after_pass(run, epoch, cursor)):
                has_rows = has_rows or bool(chunk.size)
                yield chunk
        except NothingLeft:
            # Repeating an empty stream gives an empty one, as in tf.data. But one rank must never end alone, and a
            # step such as `pack` that makes nothing of its input is a mistake.
            if has_rows or self.is_filtered_after or self.traits.shard is not None or self.traits.is_rearranged:
                raise
            warnings.warn("The stream before repeat() gave no row at all, so it ends.", IngestWarning, stacklevel=1)

    def _pass_after_pass(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        at, traits = PartCursor.of(cursor), self.child.traits
        run = replace(run, is_repeated_for_ever=run.is_repeated_for_ever or self.count is None)
        with counting_passes(self, run, self.count is None) as begin_pass:
            for number in range(at.number, self.passes):
                begin_pass()
                following = functools.partial(self.child.first_requests, run, (*epoch, number + 1))
                in_pass = replace(run, upcoming=following if number + 1 < self.passes else run.upcoming)
                has_chunks = (inner := at.start_of(number)) is not None
                for chunk in at.numbered(number, self.child.open(in_pass, (*epoch, number), inner)):
                    has_chunks = True
                    yield chunk
                if not has_chunks and self.count is None:
                    if not traits.filters:
                        self._check_is_not_emptied()
                        if traits.shard and traits.shard.keeps_remainder and traits.shard.world_size > 1:
                            warnings.warn(_EMPTY_SHARE, IngestWarning, stacklevel=1)
                        return
                    yield Chunk.nothing()

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        with counting_passes(self, run, self.count is None) as begin_pass:
            if begins_lazily := self.passes > 0 and self.child.learns_size():
                begin_pass()
                second = functools.partial(self._requests_of_second_pass, run, epoch, wanted)
                yield from self.child.read(replace(run, upcoming=second), (*epoch, 0), wanted)
                if self.child.learns_size():
                    return  # The wanted positions ended before the pass did.
            following = self._next_pass(run, wanted, int(begins_lazily))
            while following is not None:
                (number, own), following = following, self._next_pass(run, wanted, following[0] + 1)
                begin_pass()
                upcoming = run.upcoming
                if following is not None:
                    upcoming = functools.partial(self.child.first_requests, run, (*epoch, following[0]), following[1])
                yield from self.child.read(replace(run, upcoming=upcoming), (*epoch, number), own)

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        # Finding the pass of any other position takes the child's size, and so perhaps a survey.
        found = (0, wanted) if wanted is EVERY_POSITION else self._next_pass(run, wanted, 0)
        return iter(()) if found is None else self.child.first_requests(run, (*epoch, found[0]), found[1])

    @property
    def passes(self) -> int:
        return ENDLESS if self.count is None else self.count

    def _requests_of_second_pass(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterable[Request]:
        if (found := self._next_pass(run, wanted, 1)) is None:
            return run.upcoming() if run.upcoming else ()
        return self.child.first_requests(run, (*epoch, found[0]), found[1])

    def _next_pass(self, run: Run, wanted: Wanted, least: int) -> tuple[int, Wanted] | None:
        """The first pass from number `least` on that has wanted positions, and those positions within it."""
        size = self.child.size(run)
        if not size or least * size >= ENDLESS or not len(positions := wanted(least * size)):
            return None
        number = int(positions[0]) // size
        return (number, moved(wanted, range(number * size, (number + 1) * size), 0)) if number < self.passes else None

    def _check_is_not_emptied(self) -> None:
        """Called when the child is empty. Repeating an empty source gives nothing, but an emptied one is a mistake."""
        if self.count is None and (self.traits.is_rearranged or any(leaf.is_filtered for leaf in self.leaves())):
            raise DataError(NOTHING_LEFT)
