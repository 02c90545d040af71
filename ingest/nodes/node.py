"""A chain is a tree of frozen nodes, with sources for leaves."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from ingest.errors import UsageError
from ingest.nodes.fetch import Fetched, not_found, picked
from ingest.plan.hashing import Purpose, derive
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS, Wanted, all_from, only
from ingest.plan.shares import Shard
from ingest.plan.state import FINISHED, Cursor
from ingest.runtime.chunk import Chunk, with_places
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.schema.schema import Schema
from ingest.transforms.conditions import Condition
from ingest.transforms.steps import Step

EVERY_POSITION = all_from(0)
ROWS_PER_CHUNK = 256


@dataclass(frozen=True)
class Traits:
    """What is known of a node's elements. It decides which steps may follow."""

    addressable: bool = True
    """Whether any set of positions can be read, with `size` and `read`. `shard` and `mix` need that."""
    batched: bool = False
    windowed: bool = False
    """Whether its batches are windows, which may be batched again."""
    endless: bool = False
    sparse: bool = False
    """Whether the number of elements depends on the data, as after a filter."""
    skips: bool = False
    """Whether bad records are left out."""
    filters: bool = False
    """Whether a step may make nothing of an element, as a filter or `flat_map` may."""
    surveyed: bool = False
    """Whether a pass must count its rows anyway, so that `len` costs nothing more."""
    shard: Shard | None = None
    uneven: bool = False
    """Whether ranks, if there are any, may stand at different positions after the same number of steps."""
    on_callers_thread: bool = False
    """Whether it calls a user's generator or sequential function, with no `prefetch` after that."""
    locatable: bool = True
    """Whether its elements have places, by which `fetch` finds them again."""
    seeds_by_place: bool = False
    """Whether a function after it gets its `rng` from the element's place. If not, the rank and the cursor decide
    it. Changing this for an existing step would change the random numbers that users' programs get."""
    chunk_rows: int | None = None
    """Set where the ends of its chunks depend on timing or on a resume. Without `batch`, the caller then gets the rows
    cut anew into chunks of this size, so that every run gives the same ones."""

    @property
    def is_rearranged(self) -> bool:
        """Whether the elements come through `pack`, `flat_map`, `unbatch`, `zip`, or a mix whose sources keep a
        position each. These are the steps that set `chunk_rows`."""
        return self.chunk_rows is not None

    @property
    def in_lockstep(self) -> bool:
        """Whether there are ranks, and all of them stand at the same place in their shares after each step."""
        return self.shard is not None and not self.uneven


@dataclass(frozen=True)
class NumberedStep:
    """A transform and its place in the chain, which makes its random numbers differ from those of the others."""

    step: Step
    place: tuple[int, ...]
    """Its number among the chain's functions, and which source of each `concatenate` or `mix` it went to."""

    def keyed(self, epoch_key: int) -> tuple[Step, int]:
        return self.step, derive(epoch_key, Purpose.TRANSFORM, *self.place)


class Node(ABC):
    """Every node has `open`. Those that are addressable also have `size` and `read`."""

    layout_name: ClassVar[str] = ""
    """Its name in `layout`, unless it has no bearing on what a cursor means."""

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @property
    @abstractmethod
    def children(self) -> Sequence["Node"]: ...

    # What identifies the chain in a state. Users keep states for years, so these words may never change.

    @abstractmethod
    def describe(self, order_only: bool) -> str:
        """The chain in words. With `order_only`, only the steps and arguments that decide the order."""

    def layout(self) -> str:
        """How the nodes nest, which decides what each number of a cursor counts."""
        inner = ", ".join(child.layout() for child in self.children)
        return f"{self.layout_name}({inner})" if self.layout_name else inner

    def fits(self, cursor: Cursor) -> bool:
        """Whether a cursor has the shape of this node's. States from before `layout` have no other check of that."""
        return isinstance(cursor, int | None)

    @property
    def has_fixed_sources(self) -> bool:
        """Whether a state fits only these sources. If not, the node checks each of them itself, in `fits`."""
        return True

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        """This rank's cursor, from those at which the ranks of an earlier run stood. Only for sharded nodes.

        A rank that had not begun has None, and one that had ended has `FINISHED`.
        """
        return self.children[0].merged(cursors)

    # Reading

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        """This rank's chunks from `cursor` on."""
        position = cursor or 0
        if position and not self.awaits_survey():
            self.size(run)  # With a survey, the rows before the cursor need not be read.
        for chunk in self.read_with_places(run, epoch, all_from(position)):
            yield chunk.with_after(position.__add__)
            position += chunk.slots

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        """Chunks whose slots are the wanted positions."""
        raise NotImplementedError

    def read_with_places(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        """As `read`, but if the run needs places, the chunks have their positions for that."""
        chunks = self.read(replace(run, needs_places=False), epoch, wanted)
        return with_places(chunks, wanted) if run.needs_places else chunks

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        """The elements that `open` gave with these places, on whichever rank. Only for locatable nodes."""
        return self.fetch_positions(run, epoch, places)

    def fetch_positions(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        """`fetch` for the places that `read_with_places` gave."""
        run = replace(run, batch_size=1, is_scattered=True, needs_places=False, upcoming=None)
        positions, numbers = np.unique([position for (position,) in places], return_inverse=True)
        rows = [chunk.compacted().rows for chunk in self.read(run, epoch, only(positions))]
        if sum(map(len, rows)) != len(positions):
            raise not_found()
        return picked(rows, numbers, False)

    def has_place(self, place: Place) -> bool:
        """False for an element of a source that is no longer in its mix."""
        return True

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        """What reading an epoch from its start first asks of the sources, so that this can be loaded ahead."""
        return self.children[0].first_requests(run, epoch, wanted)

    # Counting

    def size(self, run: Run) -> int:
        """The positions in an epoch, or `ENDLESS`."""
        raise NotImplementedError

    def awaits_survey(self) -> bool:
        """Whether a source below is lazy and not surveyed yet, so that asking for a size may be refused."""
        return any(child.awaits_survey() for child in self.children)

    def learns_size(self) -> bool:
        """Whether its size is not known yet, but will be once `read` has come to its end."""
        return False

    def period(self, run: Run) -> int:
        """The positions in one pass over the data, even where the node is endless."""
        return sum(child.period(run) for child in self.children)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        """The slots that `open` gives from `cursor` on, or `ENDLESS`. Not for sparse nodes."""
        size = self.size(run)
        return size if size >= ENDLESS else max(size - (cursor or 0), 0)

    def convenient_rows(self, run: Run) -> int:
        """How many rows make a chunk of the usual size. Only the data decides it, so all ranks agree."""
        return min(child.convenient_rows(run) for child in self.children)

    def schema(self, run: Run) -> Schema | None:
        """None where a user's function decides it."""
        return self.children[0].schema(run)

    # Building further steps into the node

    def with_step(self, numbered: NumberedStep) -> "Node | None":
        """This node with a transform moved down to its sources, if that gives the same rows."""
        return None

    def filtered(self, condition: Condition) -> "Node | None":
        """This node with a counted filter built in, if the rows that pass can be counted ahead."""
        return None

    def shuffled(self, seed: int, buffer: int) -> "Node":
        raise UsageError(
            "shuffle permutes the rows of one source, so call it earlier: before shard, batch, repeat, concatenate, "
            "mix, zip, pack, flat_map and sequential steps, and before a take or skip that follows filter or "
            "map_batches"
        )

    def sliced(self, start: int, stop: int) -> "Node | None":
        """This node with `take` or `skip` built in, if it can do so itself."""
        return None

    def leaves(self) -> Iterator[Any]:
        """The nodes of the sources. Each has a `source`, `workers`, a `shuffle` and `first_passes`."""
        for child in self.children:
            yield from child.leaves()

    def walk(self) -> Iterator["Node"]:
        yield self
        for child in self.children:
            yield from child.walk()


@dataclass(frozen=True)
class Wrapper(Node):
    """A node with one child."""

    child: Node

    @property
    def children(self) -> Sequence[Node]:
        return (self.child,)

    @property
    def traits(self) -> Traits:
        return self.child.traits

    def fits(self, cursor: Cursor) -> bool:
        return self.child.fits(cursor)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        return self.child.length(run, cursor)

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return self.child.fetch(run, epoch, places)

    def has_place(self, place: Place) -> bool:
        return self.child.has_place(place)

    def shuffled(self, seed: int, buffer: int) -> Node:
        for leaf in self.leaves():
            if not leaf.traits.addressable:
                return leaf.shuffled(seed, buffer)  # A generator has a reason of its own to refuse.
        return super().shuffled(seed, buffer)

    def _moved_down(self, numbered: NumberedStep) -> Node | None:
        child = self.child.with_step(numbered)
        return None if child is None else replace(self, child=child)


def inner_cursors(cursors: Sequence[Cursor], key: int | str) -> list[Cursor]:
    """For `Node.merged`: the child's part of each rank's cursor. A rank that had not begun or had ended has none."""
    return [each if each in (None, FINISHED) else each[key] for each in cursors]
