"""The nodes of `flat_map` and `unbatch`, which make any number of elements out of each."""

import functools
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ingest.engine.pipeline import Submitted, in_order
from ingest.nodes.fetch import Fetched, not_found, picked
from ingest.nodes.node import ROWS_PER_CHUNK, Traits
from ingest.nodes.seeds import function_key, seeds_of
from ingest.nodes.uneven import Input, Uneven, holding
from ingest.plan.hashing import Purpose, derive
from ingest.plan.places import Place
from ingest.plan.state import Cursor
from ingest.runtime.budget import Budget
from ingest.runtime.chunk import After, Chunk, PlaceOf, counted_from
from ingest.runtime.estimate import SizeEstimate
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.tasks import TASK_BYTES, TRIAL_ROWS
from ingest.runtime.timing import waiting
from ingest.schema.schema import Schema
from ingest.transforms.expansions import Expansion, flat_mapped, rows_of_batch, split_rows
from ingest.transforms.functions import Function
from ingest.transforms.steps import Map


@dataclass(frozen=True)
class _Origin:
    """What is kept of an input while its elements are made. It outlives them, so it does not hold the rows."""

    after: After
    place: PlaceOf | None
    used: int

    @classmethod
    def of(cls, each: Input) -> "_Origin":
        return cls(each.chunk.after, each.chunk.place, each.used or 0)


@dataclass(frozen=True)
class Expanded(Uneven):
    """A bundle is one element of the child, and `used` counts the elements that were given of it."""

    @abstractmethod
    def expansions(self, run: Run, epoch: Epoch, inputs: Iterator[Input]) -> Iterator[tuple[_Origin, Expansion]]: ...

    @functools.cached_property
    def traits(self) -> Traits:
        traits = replace(super().traits, filters=True, locatable=not self.replays, seeds_by_place=True)
        return replace(traits, chunk_rows=ROWS_PER_CHUNK)

    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        for origin, made in self.expansions(run, epoch, inputs):
            ends = np.cumsum(made.counts)
            after, place = _after(origin, ends), _place(origin, ends)
            if not len(ends) or origin.used >= ends[-1]:
                yield Chunk.nothing()
            elif self.traits.batched:
                for number in range(origin.used, len(made.batches)):
                    own_place = place and counted_from(number, place)
                    yield Chunk.of_element(made.batches[number], counted_from(number, after), own_place)
            else:
                yield Chunk.of_rows(made.batches[0], after, place).cut(origin.used, int(ends[-1]))
            if made.failure is not None:
                raise made.failure.error

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        parents = list(dict.fromkeys(place[:-1] for place in places))
        fetched, batches, counts = self.child.fetch(run, epoch, parents), [], []
        if self.child.traits.batched:
            chunks = [Chunk.of_element(rows, place=parents[n:].__getitem__) for n, rows in enumerate(fetched)]
        else:
            chunks = [Chunk.of_rows(fetched[0], place=parents.__getitem__)]
        for _, made in self.expansions(run, epoch, map(Input, chunks)):
            if made.failure is not None:
                raise made.failure.error
            batches += made.batches
            counts += made.counts.tolist()
        spans = dict(zip(parents, map(range, (ends := np.cumsum(counts)) - counts, ends), strict=True))
        if any(place[-1] >= len(spans[place[:-1]]) for place in places):
            raise not_found()
        return picked(batches, (spans[place[:-1]][place[-1]] for place in places), self.traits.batched)

    def has_place(self, place: Place) -> bool:
        return self.child.has_place(place[:-1])


def _after(origin: _Origin, ends: Any) -> After:
    def after(given: int) -> Cursor:
        parent = int(ends.searchsorted(given))
        if given == ends[parent]:
            return origin.after(parent + 1)
        assert origin.place is not None
        return holding(
            origin.after(parent + 1), [origin.place(parent)], given - (int(ends[parent - 1]) if parent else 0)
        )

    return after


def _place(origin: _Origin, ends: Any) -> PlaceOf | None:
    def place(number: int) -> Place:
        parent = int(ends.searchsorted(number, "right"))
        assert origin.place is not None
        return *origin.place(parent), number - (int(ends[parent - 1]) if parent else 0)

    return None if origin.place is None else place


@dataclass(frozen=True)
class FlatMapped(Expanded):
    function: Function
    number: int
    """Its number among the chain's functions."""

    method = "flat_map"

    @functools.cached_property
    def traits(self) -> Traits:
        # What it makes of a batch is a batch too, but may be stacked by another `batch`.
        return replace(super().traits, windowed=self.child.traits.batched)

    @property
    def stage(self) -> str:
        return "assembly"

    def schema(self, run: Run) -> None:
        return None

    def expansions(self, run: Run, epoch: Epoch, inputs: Iterator[Input]) -> Iterator[tuple[_Origin, Expansion]]:
        engine, batched = run.runtime.engine(next(self.leaves()).workers), self.traits.batched
        rank = self.traits.shard.rank if self.traits.shard and self.replays else 0
        key = derive(function_key(self, epoch, rank), Purpose.TRANSFORM, self.number)
        function, sizes, about = engine.share(self.function), SizeEstimate(True), self.describe(order_only=False)

        def submitting() -> Iterator[Submitted[_Origin]]:
            for each in inputs:
                start, slots = 0, each.chunk.slots
                while start < slots:
                    # One row may become a great many, so tasks stay tiny until the first results show how many.
                    rows = TRIAL_ROWS if sizes.is_unknown else max(int(TASK_BYTES / sizes.row_bytes(1)), 1)
                    piece = each.chunk.cut(start, start := min(start + min(rows, Map.task_rows), slots))
                    seeds = seeds_of(piece, batched, not self.replays) if self.function.takes_rng else None
                    job = engine.submit(flat_mapped, function, piece.rows, batched, key, seeds, about=about)
                    yield Submitted(job, sizes.task_bytes(piece.slots, 1), _Origin.of(Input(piece, each.used)))

        for task in in_order(engine, submitting(), Budget.of(engine, 0, run.share).bytes):
            with waiting():
                made: Expansion = task.job.result()
            for rows in made.batches[:1]:
                sizes.note(rows, len(made.counts))
            run.recorder.spent(f"flat_map({self.function.name})", made.seconds)
            yield task.note, made


@dataclass(frozen=True)
class Unbatched(Expanded):
    method = "unbatch"

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(super().traits, batched=False, windowed=False)

    @property
    def stage(self) -> str:
        return "assembly"

    def schema(self, run: Run) -> Schema | None:
        return self.child.schema(run) if self.child.traits.batched else None

    def expansions(self, run: Run, epoch: Epoch, inputs: Iterator[Input]) -> Iterator[tuple[_Origin, Expansion]]:
        split = rows_of_batch if self.child.traits.batched else split_rows
        return ((_Origin.of(each), split(each.chunk.rows)) for each in inputs)
