"""What a node is told about the pass that it is part of."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from ingest.engine.protocol import EngineFactory
from ingest.errors import UsageError
from ingest.plan.blocks import Blocks
from ingest.plan.shares import Shard
from ingest.runtime.request import Request
from ingest.runtime.runtime import Runtime
from ingest.runtime.tasks import RowsCut
from ingest.runtime.workers import Workers
from ingest.sources.lazy import NEEDS_ALL_COUNTS
from ingest.sources.source import Source
from ingest.stats import Recorder


@dataclass(frozen=True)
class Run:
    """A node passes it on to its children, changing what it knows better."""

    runtime: Runtime
    batch_size: int | None = None
    """What the rows are about to be cut into. Chunks that end where batches do save a copy."""
    rows_cut: RowsCut = field(default_factory=RowsCut)
    shard: Shard | None = None
    most_rows: int | None = None
    """How many samples a generator may run ahead for one chunk, where `prefetch` counts rows."""
    share: float = 1.0
    """The part of the pass's memory budget that the sources below may use."""
    upcoming: Callable[[], Iterable[Request]] | None = None
    """Gives the requests that follow once the node's rows have ended: those of the next pass or epoch."""
    deals_by_pass: bool = False
    """Whether a `shard` below uses up each pass of a `repeat` before it begins the next, as the sources of a mix do."""
    needs_places: bool = False
    """Whether the chunks of `open` must say where their elements come from. See plan/places.py."""
    is_scattered: bool = False
    """Whether only a few rows are wanted, so that loading their blocks is cheaper than loading their windows."""
    is_repeated_for_ever: bool = False
    """Whether an endless `repeat` above opens the node again each time it ends."""
    may_survey: bool = False
    """Whether even a lazy source is surveyed first where its size is needed. Otherwise that is refused."""
    pass_counters: tuple[dict[int, int], ...] = ()
    """Each endless `repeat` that is open below counts its passes in all of these, by its id. See nodes/endless.py."""

    @classmethod
    @contextlib.contextmanager
    def begin(cls, recorder: Recorder, keep: Callable[[Runtime], None] | None = None) -> Iterator["Run"]:
        """For work that ends within the block, such as counting. `keep` takes a runtime that has rows for a pass."""
        runtime, has_ended_well = Runtime(recorder), False
        try:
            yield cls(runtime)
            has_ended_well = True
        finally:
            if has_ended_well and keep is not None and runtime.kept_rows:
                keep(runtime)
            else:
                runtime.close(keeps_workers=has_ended_well)

    @property
    def recorder(self) -> Recorder:
        return self.runtime.recorder

    def for_batches_of(self, size: int | None) -> "Run":
        """The run for a child whose rows are about to be cut anew."""
        return replace(self, batch_size=size, rows_cut=RowsCut())

    def engine_factory(self, workers: Workers) -> EngineFactory:
        return functools.partial(self.runtime.engine, workers)

    def blocks(self, source: Source, workers: Workers) -> Blocks:
        """If the source must be surveyed, each rank begins at its own part of the files."""
        if not self.may_survey and source.awaits_survey():
            raise UsageError(NEEDS_ALL_COUNTS)
        return source.blocks(self.engine_factory(workers), self._begin)

    def survey_for_shuffle(self, source: Source, workers: Workers, buffer: int) -> None:
        """If the source must be surveyed, and is small, that read also loads the first pass.

        The rows stay until the pass ends, beside a window of the next. Up to 4/3 of a buffer, that makes two buffers.
        """
        if source.awaits_survey():
            return
        room = buffer * 4 // 3 - sum(each.size for each in self.runtime.kept_rows.values())
        if (kept := source.survey_and_keep(self.engine_factory(workers), self._begin, room)) is not None:
            self.runtime.kept_rows[source] = kept

    @property
    def _begin(self) -> float | None:
        return None if self.shard is None else self.shard.rank / self.shard.world_size
