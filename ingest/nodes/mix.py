"""The node of `mix`."""

import functools
import math
import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ingest.errors import UsageError
from ingest.nodes.endless import guarded
from ingest.nodes.join import Join
from ingest.nodes.node import EVERY_POSITION, Node, Traits
from ingest.plan.mixing import Mixture
from ingest.plan.positions import Wanted, below, moved
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk, concatenated
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.runtime.tasks import TASK_BYTES


@dataclass(frozen=True)
class Mix(Join):
    weights: tuple[float, ...]
    seed: int

    layout_name = "mix"

    @classmethod
    def of(cls, parts: Sequence[Node], weights: Sequence[float], seed: int) -> "Mix":
        are_numbers = all(isinstance(each, numbers.Real) and 0 <= each < math.inf for each in weights)
        if len(weights) != len(parts) or not are_numbers or not sum(weights):
            raise UsageError("mix needs one weight for each stream: numbers of 0 or more, not all 0")
        if not all(part.traits.addressable for part in parts):
            raise UsageError(
                "mix picks rows by position, so call it before shard, batch, prefetch and sequential steps, and "
                "before a take or skip that follows filter. A generator has no positions: write it to files first"
            )
        return cls(tuple(parts), tuple(map(float, weights)), seed)

    @functools.cached_property
    def traits(self) -> Traits:
        endless = all(part.traits.endless for part, weight in zip(self.parts, self.weights, strict=True) if weight)
        return replace(self._joint_traits, endless=endless, surveyed=True)

    def describe(self, order_only: bool) -> str:
        parts = ", ".join(part.describe(order_only) for part in self.parts)
        return f"mix([{parts}], {list(self.weights)}, seed={self.seed})"

    def size(self, run: Run) -> int:
        return Mixture(self.weights, self.seed).size([part.size(run) for part in self.parts])

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        return guarded(self.traits, run, functools.partial(super().open, epoch=epoch, cursor=cursor))

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        mixture, wanted = Mixture(self.weights, self.seed), moved(wanted, range(self.size(run)), 0)
        for number, part in enumerate(self.parts):
            yield from part.first_requests(run, epoch, mixture.wanted_of(number, wanted))

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        mixture, wanted = Mixture(self.weights, self.seed), moved(wanted, range(self.size(run)), 0)
        # The sources' chunks are cut anew here, so where they end does not matter.
        runs = (replace(run, batch_size=1, share=run.share * weight / sum(self.weights)) for weight in self.weights)
        feeds = [
            _Feed(part.read(own, epoch, mixture.wanted_of(number, wanted)))
            for number, (part, own) in enumerate(zip(self.parts, runs, strict=True))
        ]
        position, usual = 0, self.convenient_rows(run)
        # Where nobody sees the chunks, they start small, so that the first batch comes soon.
        step = min(max(run.batch_size, 2), usual) if run.batch_size else usual
        while len(positions := wanted(position)):
            sources, _ = mixture.draws(
                positions[:step] if run.batch_size else below(positions, (int(positions[0]) // step + 1) * step)
            )
            position = int(positions[len(sources) - 1]) + 1
            batches, filled = [], []
            for source in np.unique(sources).tolist():
                slots = np.flatnonzero(sources == source)
                for chunk in feeds[source].take(len(slots)):
                    batches.append(chunk.rows)
                    filled.append(slots[: chunk.slots] if chunk.kept is None else slots[chunk.kept])
                    slots = slots[chunk.slots :]
            kept = np.concatenate(filled)
            order = np.argsort(kept, kind="stable")
            rows = concatenated([batch for batch in batches if batch.num_rows] or batches[:1]).take(pa.array(order))
            yield Chunk(rows, 0, len(kept), len(sources), None if len(kept) == len(sources) else kept[order])
            if run.batch_size:
                step = min(2 * step, usual, max(TASK_BYTES * len(sources) // max(rows.get_total_buffer_size(), 1), 1))


class _Feed:
    def __init__(self, chunks: Iterator[Chunk]) -> None:
        self._chunks = chunks
        self._chunk: Chunk | None = None
        self._used = 0

    def take(self, slots: int) -> Iterator[Chunk]:
        while slots:
            if self._chunk is None or self._used == self._chunk.slots:
                self._chunk, self._used = next(self._chunks), 0
            start, self._used = self._used, min(self._used + slots, self._chunk.slots)
            slots -= self._used - start
            yield self._chunk.cut(start, self._used)
