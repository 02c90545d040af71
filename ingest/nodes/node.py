"""A chain is a tree of frozen nodes, with sources for leaves."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from ingest.engine.protocol import Engine
from ingest.errors import UsageError
from ingest.plan.hashing import Purpose, derive
from ingest.plan.positions import Wanted, all_from
from ingest.plan.shares import Shard
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema
from ingest.stats import Recorder
from ingest.transforms.steps import Step

Epoch = tuple[int, ...]
"""The epoch, and then the pass of each `repeat` above a node."""


@dataclass(frozen=True)
class Run:
    """One pass over a chain. Its engines start when they are first needed, and end with it."""

    recorder: Recorder
    _sessions: contextlib.ExitStack
    _engines: dict[tuple[str, int | None], Engine] = field(default_factory=dict)
    batch_size: int | None = None
    """What the rows are about to be cut into. Chunks that end where batches do save a copy."""
    shard: Shard | None = None
    most_rows: int | None = None
    """How many samples a generator may run ahead for one chunk, where `prefetch` counts rows."""
    endings: set[Callable[[], None]] = field(default_factory=set)
    """Called once the engines have ended, which is when a thread that waits for them can be joined."""

    @classmethod
    @contextlib.contextmanager
    def begin(cls, recorder: Recorder) -> Iterator["Run"]:
        run = cls(recorder, contextlib.ExitStack())
        try:
            with run._sessions:
                yield run
        finally:
            for end in list(run.endings):
                end()

    def engine(self, workers: Workers) -> Engine:
        if (key := (workers.engine, workers.count)) not in self._engines:
            self._engines[key] = self._sessions.enter_context(workers.session(self.recorder))
        return self._engines[key]


@dataclass(frozen=True)
class Traits:
    """What decides which steps may follow."""

    addressable: bool = True
    """Whether `size` and `read` work."""
    batched: bool = False
    windowed: bool = False
    """Whether its batches are windows, which may be batched again."""
    endless: bool = False
    sparse: bool = False
    """Whether the number of elements depends on the data, as after a filter."""
    skips: bool = False
    """Whether bad records are left out."""
    surveyed: bool = False
    """Whether a pass learns its size anyway."""
    shard: Shard | None = None
    uneven: bool = False
    """Whether ranks, if there are any, may stand at different positions after the same number of steps."""

    @property
    def in_lockstep(self) -> bool:
        return self.shard is not None and not self.uneven


@dataclass(frozen=True)
class Placed:
    step: Step
    place: tuple[int, ...]
    """Its number among the chain's functions, and which source of each `concatenate` or `mix` it went to."""

    def keyed(self, epoch_key: int) -> tuple[Step, int]:
        return self.step, derive(epoch_key, Purpose.TRANSFORM, *self.place)


class Source(Protocol):
    """What all sources have."""

    @property
    def workers(self) -> Workers: ...

    def identity(self) -> tuple[list[str], list[int], Any]:
        """The names and sizes of its files, and its framing options, for a state's fingerprint."""

    def known_schema(self) -> Schema | None:
        """Its schema, if that is known without reading."""

    def may_be_damaged(self, run: Run) -> bool:
        """Whether its size may count positions that hold no row."""


class Node(ABC):
    """Every node has `open`. Those that can be sharded or mixed also have `size` and `read`."""

    @property
    @abstractmethod
    def traits(self) -> Traits: ...

    @property
    @abstractmethod
    def children(self) -> Sequence["Node"]: ...

    @abstractmethod
    def describe(self, order_only: bool) -> str:
        """The chain in words. With `order_only` it is part of a state's fingerprint, and may never change."""

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        """This rank's chunks from `cursor` on."""
        position = cursor or 0
        if position:
            self.size(run)  # With a survey, the rows before the cursor need not be read.
        for chunk in self.read(run, epoch, all_from(position)):
            yield chunk.with_after(position.__add__)
            position += chunk.slots

    def size(self, run: Run) -> int:
        """The positions in an epoch, or `ENDLESS`."""
        raise NotImplementedError

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        """Chunks whose slots are the wanted positions."""
        raise NotImplementedError

    def period(self, run: Run) -> int:
        """The positions in one pass over the data, even where the node is endless."""
        return sum(child.period(run) for child in self.children)

    def length(self, run: Run) -> int:
        """The slots that `open` gives in an epoch. Not for sparse nodes."""
        return self.size(run)

    def convenient_rows(self, run: Run) -> int:
        return min(child.convenient_rows(run) for child in self.children)

    def schema(self, run: Run) -> Schema | None:
        """None where a user's function decides it."""
        return self.children[0].schema(run)

    def with_step(self, placed: Placed) -> "Node | None":
        """This node with a transform moved down to its sources, if that gives the same rows."""
        return None

    def shuffled(self, seed: int, buffer: int) -> "Node":
        raise UsageError(
            "shuffle permutes the rows of one source, so call it earlier: before shard, batch, repeat, concatenate, "
            "mix and sequential steps, and before a take or skip that follows filter or map_batches"
        )

    def sliced(self, start: int, stop: int) -> "Node | None":
        """This node with `take` or `skip` built in, if it can do so itself."""
        return None

    def leaves(self) -> Iterator[Any]:
        """The nodes that have a `source` and a `shuffle`."""
        for child in self.children:
            yield from child.leaves()
