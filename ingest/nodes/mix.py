"""The node of a `mix` whose rows have positions, so that it can be sharded and resumed as one source is."""

import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from ingest.errors import IngestWarning
from ingest.nodes.endless import guarded
from ingest.nodes.join import Join
from ingest.nodes.node import EVERY_POSITION, Traits
from ingest.nodes.pull import Puller, interleaved, next_step
from ingest.plan.mixing import Turns
from ingest.plan.positions import Wanted, below, moved
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run

# Weights that follow the sizes of their sources are rounded, and should not cause a warning for that.
_SLACK = 1.02


@dataclass(frozen=True)
class Mix(Join):
    turns: Turns
    warned: set[str] = field(default_factory=set, compare=False)

    layout_name = "mix"

    @functools.cached_property
    def traits(self) -> Traits:
        endless = all(part.traits.endless for part, share in zip(self.parts, self.turns.shares, strict=True) if share)
        return replace(self._joint_traits, endless=endless, surveyed=True)

    def describe(self, order_only: bool) -> str:
        return f"mix([{', '.join(part.describe(order_only) for part in self.parts)}], {self.turns.describe()})"

    def size(self, run: Run) -> int:
        return self.turns.size([part.size(run) for part in self.parts])

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        return guarded(self.traits, run, functools.partial(super().open, epoch=epoch, cursor=cursor))

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        wanted = moved(wanted, range(self.size(run)), 0)
        for number, part in enumerate(self.parts):
            yield from part.first_requests(run, epoch, self.turns.wanted_of(number, wanted))

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        turns, wanted = self.turns, moved(wanted, range(self.size(run)), 0)
        # The sources' chunks are cut anew here, so where they end does not matter.
        runs = (replace(run, batch_size=1, share=run.share * share) for share in turns.shares)
        pullers = [
            Puller(part.read(own, epoch, turns.wanted_of(number, wanted)) if own.share else iter(()))
            for number, (part, own) in enumerate(zip(self.parts, runs, strict=True))
        ]
        position, usual = 0, self.convenient_rows(run)
        # Where the caller sees the chunks, only the data may decide where they end.
        step = min(max(run.batch_size, 2), usual) if run.batch_size else usual
        while len(positions := wanted(position)):
            sources, _ = turns.draws(
                positions[:step] if run.batch_size else below(positions, (int(positions[0]) // step + 1) * step)
            )
            position = int(positions[len(sources) - 1]) + 1
            chunk, trails = interleaved(pullers, sources)
            yield chunk
            step = next_step(step, chunk, trails, usual) if run.batch_size else step

    def check_dealt_in_hands(self, run: Run) -> None:
        """Called by a `shard` that gives each rank long runs of positions. It warns if those reach a later pass."""
        one_round = self.period(run) if self.traits.endless else self.size(run)
        shares = zip(self.parts, self.turns.shares, strict=True)
        if not self.warned and any(p.traits.endless and s * one_round > _SLACK * p.period(run) for p, s in shares):
            self.warned.add("shard")
            warnings.warn(
                "The ranks start far apart in this mix, so some begin in a later pass of a small source, and its rows "
                "repeat before all have been seen. Call shard on each source before mix, not on the mix.",
                IngestWarning,
                stacklevel=1,
            )
