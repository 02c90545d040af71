"""The node of a `mix` whose sources keep a position each, because they are named, sharded or uneven."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.errors import DataError, StateError, UsageError
from ingest.nodes.fetch import Fetched, fetch_by_head
from ingest.nodes.fingerprint import fingerprint_of
from ingest.nodes.join import Join
from ingest.nodes.node import EVERY_POSITION, ROWS_PER_CHUNK, Node, NumberedStep, Traits
from ingest.nodes.pull import Puller, Trail, interleaved, next_step
from ingest.plan.mixing import Turns
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS, Wanted
from ingest.plan.state import FINISHED, Cursor, digest
from ingest.runtime.chunk import After, Chunk, PlaceOf
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run


@dataclass(frozen=True)
class Interleaved(Join):
    """Each step takes the next row of the source whose turn it is. All ranks follow the same turns.

    Its cursor is `{"step": steps taken, "sources": {name: [digest, cursor]}}`. The digest stands for the source's
    fingerprint, so each source is checked by itself, and the others may come and go.
    """

    turns: Turns
    names: tuple[str, ...] | None

    layout_name = "interleave"

    def __post_init__(self) -> None:
        if any(part.traits.batched for part in self.parts):
            raise UsageError("mix draws rows, so call it before batch")
        self.check_sharded_alike("mix")

    @functools.cached_property
    def traits(self) -> Traits:
        endless = all(part.traits.endless for part, share in zip(self.parts, self.turns.shares, strict=True) if share)
        traits = replace(self._joint_traits, addressable=False, endless=endless, seeds_by_place=True)
        return replace(traits, chunk_rows=traits.chunk_rows or ROWS_PER_CHUNK)

    @property
    def has_fixed_sources(self) -> bool:
        return self.names is None

    def describe(self, order_only: bool) -> str:
        parts = [part.describe(order_only) for part in self.parts]
        if self.names is None:
            return f"mix([{', '.join(parts)}]{'' if order_only else ', ' + self.turns.describe()})"
        named = ", ".join(f"{name!r}: {part}" for name, part in zip(self.names, parts, strict=True))
        return "mix({...})" if order_only else f"mix({{{named}}}, {self.turns.describe()})"

    def layout(self) -> str:
        return super().layout() if self.names is None else self.layout_name

    def fits(self, cursor: Cursor) -> bool:
        if not isinstance(cursor, dict) or "sources" not in cursor:
            return cursor is None
        saved = cursor["sources"]
        if not saved.keys() & set(self._names):
            raise StateError(f"the state is from another mix, of {sorted(saved)}; this one has {list(self._names)}")
        for name, part, own in zip(self._names, self.parts, self._digests, strict=True):
            if name in saved and (saved[name][0] != own or not part.fits(saved[name][1])):
                raise StateError(
                    f"the mix's source {name!r} is not the one that the state was saved with: its files, seed, buffer "
                    "or steps differ. To start it afresh, give it another name"
                )
        return True

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        begun = [cursor for cursor in cursors if isinstance(cursor, dict)]
        first = begun[0]["sources"] if begun else {}
        # A source that is not in the mix at present cannot be merged, so it is kept only if all ranks agree on it.
        sources = {name: each for name, each in first.items() if all(c["sources"].get(name) == each for c in begun)}
        for name, part, own in zip(self._names, self.parts, self._digests, strict=True):
            each = [cursor if cursor == FINISHED else _start_of(cursor, name) for cursor in cursors]
            if FINISHED in each and part.traits.endless:
                raise StateError("a rank has finished the epoch of this mix, so its place in each source is not known")
            sources[name] = [own, part.merged(each) if any(each) else None]
        return {"step": max((cursor["step"] for cursor in begun), default=0), "sources": sources}

    def with_step(self, numbered: NumberedStep) -> Node | None:
        # A filter after the mix must not move into the sources, where the weights would make up for it.
        return None if numbered.step.drops_rows else super().with_step(numbered)

    @functools.cached_property
    def part_keys(self) -> Sequence[int]:
        """Numbers for the sources that stay the same when others come and go."""
        return [int(digest(name)[:12], 16) for name in self._names]

    def length(self, run: Run, cursor: Cursor = None) -> int:
        step, run = cursor["step"] if cursor else 0, replace(run, deals_by_pass=True)
        left = [part.length(run, _start_of(cursor, name)) for part, name in zip(self.parts, self._names, strict=True)]
        end = self.turns.size([min(a + b, ENDLESS) for a, b in zip(self.turns.drawn_before(step), left, strict=True)])
        return ENDLESS if end >= ENDLESS else end - step

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        for part, share in zip(self.parts, self.turns.shares, strict=True):
            if share:
                yield from part.first_requests(replace(run, deals_by_pass=True), epoch)

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        step, saved = (cursor["step"], cursor["sources"]) if cursor else (0, {})
        pullers = []
        for part, name, share in zip(self.parts, self._names, self.turns.shares, strict=True):
            own = replace(run.for_batches_of(ROWS_PER_CHUNK), share=run.share * share, deals_by_pass=True)
            chunks = part.open(own, epoch, _start_of(cursor, name)) if share else iter(())
            pullers.append(Puller(chunks, _start_of(cursor, name), self.traits.in_lockstep))
        size = min(max(run.batch_size or 0, 2), ROWS_PER_CHUNK)
        while True:
            sources, _ = self.turns.draws(range(step, step + size))
            chunk, trails = interleaved(pullers, sources)
            if chunk.slots:
                place = self._place(sources, trails) if run.needs_places else None
                yield replace(chunk, after=self._after(step, saved, sources, trails), place=place)
            if chunk.slots < len(sources):
                if self.parts[ended := sources[chunk.slots]].traits.endless:
                    raise DataError(
                        f"the mix's source {self._names[ended]!r} repeats, but gives no row: it is empty, a filter "
                        "keeps nothing, or it has fewer rows than there are ranks and needs repeat() before shard()"
                    )
                return
            step, size = step + chunk.slots, next_step(size, chunk, trails)

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return fetch_by_head(places, lambda key, own: self._part_of[key].fetch(run, epoch, own), False)

    def has_place(self, place: Place) -> bool:
        return place[0] in self._part_of and self._part_of[place[0]].has_place(place[1:])

    @property
    def _names(self) -> tuple[str, ...]:
        return self.names or tuple(map(str, range(len(self.parts))))

    @functools.cached_property
    def _part_of(self) -> dict[int, Node]:
        return dict(zip(self.part_keys, self.parts, strict=True))

    @functools.cached_property
    def _digests(self) -> list[str]:
        return [digest(fingerprint_of(part))[:8] for part in self.parts]

    def _after(self, step: int, saved: dict[str, Any], sources: NDArray[np.int64], trails: list[Trail]) -> After:
        def after(slots: int) -> Cursor:
            counts = np.bincount(sources[:slots], minlength=len(trails)).tolist()
            own = zip(self._names, self._digests, trails, counts, strict=True)
            return {"step": step + slots, "sources": saved | {name: [key, t.after(n)] for name, key, t, n in own}}

        return after

    def _place(self, sources: NDArray[np.int64], trails: list[Trail]) -> PlaceOf:
        within = np.empty_like(sources)
        within[np.argsort(sources, kind="stable")] = np.concatenate(list(map(np.arange, np.bincount(sources))))
        return lambda slot: (self.part_keys[sources[slot]], *trails[sources[slot]].place(int(within[slot])))


def _start_of(cursor: Cursor, name: str) -> Cursor:
    return cursor["sources"][name][1] if cursor and name in cursor["sources"] else None
