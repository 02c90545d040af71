"""Steps that take in any number of elements for each that they give, such as `flat_map`, `pack` and bucketing.

At any moment such a step may hold elements that its child has given, but that it has not passed on in full. Its
cursor names them by their places, so it holds no data, and any rank can take them over:

    {"count": elements given, "child": the child's cursor, "waiting": [bundle, ...]}

A *bundle* is `[places, used]`: some elements, and how much of what they make has been given. Each step says what its
`used` counts, and may add an item. To resume, the bundles are fetched and handed to the step before the child's next
elements.

Where the child has no places, the cursor is only the count, and the step resumes by making that many elements again.
"""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ingest.errors import StateError
from ingest.nodes.batch import Batched
from ingest.nodes.endless import guarded
from ingest.nodes.node import Node, Traits, Wrapper, inner_cursors
from ingest.nodes.shard import check_may_advance_unevenly
from ingest.plan import places
from ingest.plan.places import Place
from ingest.plan.state import Cursor, replay_refused
from ingest.runtime.chunk import After, Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.timing import timed


@dataclass(frozen=True)
class Input:
    """Some of the child's elements."""

    chunk: Chunk
    """It has no empty slots. Its `after` gives the step's cursor, still without the count and the waiting elements."""
    used: int | None = None
    """If the chunk is a bundle from a state, how much of it had been given."""
    partial: tuple[list[Any], list[bool]] | None = None
    """If some of that bundle's rows have left a mix with their source: the bundle, and which of its rows are here."""


def holding(cursor: Cursor, held: Iterable[Place], used: int = 0, *more: Any) -> Cursor:
    """`cursor`, which came from an `Input`, with one more bundle in front."""
    encoded = places.encode(held)
    return {**cursor, "waiting": [[encoded, used, *more], *cursor["waiting"]]} if encoded else cursor


@dataclass(frozen=True)
class Uneven(Wrapper):
    method = ""
    """The name of the `Stream` method that makes it."""
    always_replays = False

    def __post_init__(self) -> None:
        check_may_advance_unevenly(self.child.traits, self.method)

    @abstractmethod
    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        """The step's chunks. Each cursor is an input's, to which `holding` adds the elements that still wait.

        A step may also put "notes" into a cursor, and gets them back here after a resume. A step that sets the trait
        `filters` gives `Chunk.nothing()` for an input that made no element.
        """

    @property
    def arguments(self) -> str:
        """The step's arguments in words, as far as they decide what its cursor means."""
        return ""

    @property
    def replays(self) -> bool:
        return self.always_replays or not self.child.traits.locatable

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(self.child.traits, addressable=False, sparse=True, uneven=True, locatable=False)

    def describe(self, order_only: bool) -> str:
        # Elsewhere the batch size may change between saving and loading, but not under a count of batches.
        sizes = "".join(f".batch({size})" for size in _batch_sizes(self.child)) if order_only and self.replays else ""
        return f"{self.child.describe(order_only)}{sizes}.{self.method}({self.arguments})"

    def layout(self) -> str:
        return f"{self.method}({self.child.layout()})"

    def fits(self, cursor: Cursor) -> bool:
        if isinstance(cursor, dict):
            return not self.replays and "waiting" in cursor and self.child.fits(cursor["child"])
        return isinstance(cursor, int | None)

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        """The bundles of all ranks are dealt out in turn."""
        shard, begun = self.traits.shard, [cursor for cursor in cursors if isinstance(cursor, dict)]
        if self.replays or any(isinstance(cursor, int) for cursor in cursors):
            raise StateError(replay_refused(self.method))
        assert shard is not None
        child = self.child.merged(inner_cursors(cursors, "child"))
        waiting = [bundle for cursor in begun for bundle in cursor["waiting"]][shard.rank :: shard.world_size]
        furthest = max(begun, key=lambda cursor: cursor["count"], default={"count": 0})
        return {**furthest, "child": child, "waiting": waiting}

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        saved = cursor if isinstance(cursor, dict) else {"count": 0, "child": None, "waiting": []}
        count, replayed = saved["count"], cursor if isinstance(cursor, int) else 0
        run = replace(run, needs_places=not self.replays)
        chunks = guarded(self.traits, run, lambda run: self._made_from(run, epoch, saved))
        for chunk in timed(chunks, self.stage, run.recorder):
            if count + chunk.slots > replayed:
                chunk = chunk.with_after(count.__add__ if self.replays else _counted(chunk.after, count))
                yield chunk.cut(max(replayed - count, 0), chunk.slots)
            count += chunk.slots

    @property
    def stage(self) -> str:
        """Its name in `stats.stages`."""
        return self.method

    def _made_from(self, run: Run, epoch: Epoch, saved: Cursor) -> Iterator[Chunk]:
        inputs = self._inputs(run.for_batches_of(None), epoch, saved["child"], saved["waiting"])
        return self.made(run, epoch, timed(inputs, "assembly", run.recorder), saved.get("notes"))

    def _inputs(self, run: Run, epoch: Epoch, start: Cursor, waiting: list[Any]) -> Iterator[Input]:
        batched = self.child.traits.batched
        # A source that has left a mix takes its waiting rows with it.
        saved = [places.decode(bundle[0]) for bundle in waiting]
        present = [list(map(self.child.has_place, each)) for each in saved]
        bundles = list(map(list, map(itertools.compress, saved, present)))
        if everything := [place for own in bundles for place in own]:
            fetched, first = self.child.fetch(run, epoch, everything), 0
            for number, (own, bundle) in enumerate(zip(bundles, waiting, strict=True)):
                if own:
                    after = _after_bundle({"child": start, "waiting": waiting[number + 1 :]}, own)
                    rows = fetched[first] if batched else fetched[0][first : first + len(own)]
                    chunk = (Chunk.of_element if batched else Chunk.of_rows)(rows, after, own.__getitem__)
                    yield Input(chunk, bundle[1], None if all(present[number]) else (bundle, present[number]))
                    first += len(own)
            del fetched, rows
        for chunk in self.child.open(run, epoch, start):
            chunk = chunk.without_gaps()
            if chunk.slots:
                yield Input(chunk.with_after(_after_child(chunk.after)))


def _counted(after: After, count: int) -> After:
    return lambda slots: {"count": count + slots, **after(slots)}


def _after_child(after: After) -> After:
    return lambda slots: {"child": after(slots), "waiting": []}


def _after_bundle(cursor: Cursor, own: list[Place]) -> After:
    return lambda slots: holding(cursor, own[slots:])


def _batch_sizes(node: Node) -> list[int]:
    if isinstance(node, Batched):
        return [node.batch_size]
    return [size for child in node.children if child.traits.batched for size in _batch_sizes(child)]
