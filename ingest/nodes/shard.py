"""The node of `shard`, and the rules that keep ranks in step."""

import copy
import functools
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ingest.arguments import whole_number
from ingest.errors import StateError, UsageError
from ingest.nodes.endless import guarded
from ingest.nodes.fetch import Fetched
from ingest.nodes.mix import Mix
from ingest.nodes.node import EVERY_POSITION, Node, NumberedStep, Traits, Wrapper
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS, Wanted
from ingest.plan.shares import History, Shard, Share
from ingest.plan.state import FINISHED, Cursor
from ingest.runtime.chunk import After, Chunk
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.sources.lazy import NEEDS_ALL_COUNTS


def shard_from(rank: int | None, world_size: int | None, remainder: str, strided: bool) -> Shard:
    if remainder not in ("drop", "keep", "pad"):
        raise UsageError(f'remainder must be "drop", "keep" or "pad", not {remainder!r}')
    if isinstance(rank, int) and isinstance(world_size, int) and rank > world_size >= 0:
        raise UsageError(f"the rank comes before world_size, unlike in tf.data; call shard({world_size}, {rank})")
    if rank is not None or world_size is not None:
        return Shard(*_checked(rank, world_size), remainder, bool(strided))
    ranks = ranks_in_environment()
    return Shard(*ranks or (0, 1), remainder, bool(strided), awaits_group=not ranks, is_from_environment=bool(ranks))


def ranks_in_environment() -> tuple[int, int] | None:
    try:
        rank, world_size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    except KeyError:
        return None
    except ValueError:
        raise UsageError("shard() reads RANK and WORLD_SIZE, which must be numbers; mend them, or pass both") from None
    return _checked(rank, world_size)


def _checked(rank: int | None, world_size: int | None) -> tuple[int, int]:
    world_size = whole_number("world_size", world_size, 1, 2**31)
    return whole_number("rank", rank, 0, world_size - 1), world_size


def check_may_advance_unevenly(traits: Traits, what: str) -> None:
    if traits.shard is not None and traits.shard.keeps_steps_equal and not traits.endless:
        raise UsageError(
            f'{what} would give the ranks different numbers of steps under remainder="{traits.shard.remainder}". Make '
            'the stream endless with repeat() first and count the steps yourself, or shard with remainder="keep"'
        )


@dataclass(frozen=True)
class Sharded(Wrapper):
    """Its cursor is the list of the epoch's stages so far. See plan/shares.py."""

    shard: Shard

    layout_name = "shard"

    @classmethod
    def of(cls, child: Node, shard: Shard) -> "Sharded":
        if child.traits.shard is not None:
            raise UsageError("the stream is already sharded; call shard once, with the whole world size")
        if not all(leaf.traits.addressable for leaf in child.leaves()):
            raise UsageError(
                "a generator cannot be sharded. Give each rank a generator of its own share, or write it "
                "to files first with to_tfrecord"
            )
        if not child.traits.addressable:
            raise UsageError(
                "shard deals out a source's rows, so call it earlier: before batch, prefetch and sequential steps, "
                "and before a take, skip or zip that follows filter"
            )
        if shard.world_size > 1 and not shard.strided and child.awaits_survey():
            raise UsageError(NEEDS_ALL_COUNTS)
        node = cls(child, shard)
        if child.traits.sparse:
            check_may_advance_unevenly(node.traits, "filter")
        return node

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self.child.traits
        uneven = traits.uneven or not self.shard.keeps_steps_equal
        return replace(traits, addressable=False, surveyed=True, shard=self.shard, uneven=uneven)

    def describe(self, order_only: bool) -> str:
        shard = self.shard
        arguments = [] if order_only else [str(shard.rank), str(shard.world_size)]
        arguments += [f"remainder={shard.remainder!r}"] * shard.keeps_remainder + ["strided=True"] * shard.strided
        return f"{self.child.describe(order_only)}.shard({', '.join(arguments)})"

    def fits(self, cursor: Cursor) -> bool:
        stages = [] if cursor is None else cursor
        return isinstance(stages, list) and all(
            "taken" in each
            if isinstance(each, dict)
            else isinstance(each, list) and list(map(type, each)) == [int, int]
            for each in stages
        )

    def merged(self, cursors: Sequence[Cursor]) -> Cursor:
        stages = [_stages(cursor, len(cursors)) for cursor in cursors if cursor != FINISHED]
        earlier = stages[0][0] if stages else []
        if any(other != earlier for other, _ in stages):
            raise StateError("the states are not from one run: their ranks resumed from different states")
        taken = [ENDLESS if cursor == FINISHED else _stages(cursor, len(cursors))[1] for cursor in cursors]
        is_even = FINISHED not in cursors and len(set(taken)) == 1
        return [*earlier, [len(taken), taken[0]] if is_even else {"taken": taken}]

    def fetch(self, run: Run, epoch: Epoch, places: Sequence[Place]) -> Fetched:
        return self.child.fetch_positions(run, epoch, places)

    def has_place(self, place: Place) -> bool:
        return True

    def with_step(self, numbered: NumberedStep) -> Node | None:
        return self._moved_down(numbered)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        earlier, taken = _stages(cursor, self.shard.world_size)
        share = self._share(run, earlier, taken)
        return ENDLESS if share.size >= ENDLESS else max(share.size + share.copies - taken, 0)

    def copies(self, run: Run, cursor: Cursor) -> int:
        """How many slots at the end of this rank's share hold a copy. Shares differ by one row at most."""
        return self._share(run, *_stages(cursor, self.shard.world_size)).copies

    def convenient_rows(self, run: Run) -> int:
        return self.child.convenient_rows(replace(run, shard=self.shard))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        earlier, taken = _stages(cursor, self.shard.world_size)
        if self._can_be_lazy(run):
            if not earlier or (self.shard.strided and not _has_finished_rank(earlier)):
                yield from self._open_lazily(run, epoch, earlier, taken)
                return
            run = replace(run, may_survey=True)  # What those ranks took depends on the size.
        share, chunk = self._share(run, earlier, taken), None
        for node in self.child.walk():
            if isinstance(node, Mix) and self.shard.world_size > 1 and not self.shard.strided:
                node.check_dealt_in_hands(run)
        for chunk in guarded(self.traits, run, lambda run: self.child.read_with_places(run, epoch, share)):
            yield chunk.with_after(self._after(earlier, taken))
            taken += chunk.slots
        if share.copies and taken == share.size:
            last = self._row_to_copy(run, epoch, earlier, share) if chunk is None else chunk
            yield last.cut(last.slots - 1, last.slots).compacted().with_after(self._after(earlier, taken))

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        return self.child.first_requests(run, epoch, self._share(run, (), 0))

    def _can_be_lazy(self, run: Run) -> bool:
        """Whether a lazy survey is under way, and this rank's positions do not depend on how many there are."""
        shard, child = self.shard, self.child
        if shard.world_size == 1 or (shard.strided and child.traits.endless):
            return child.awaits_survey()
        return shard.strided and run.is_repeated_for_ever and shard.remainder != "pad" and child.learns_size()

    def _open_lazily(self, run: Run, epoch: Epoch, earlier: History, taken: int) -> Iterator[Chunk]:
        share = Share(ENDLESS, 1, self.shard, earlier, taken)
        chunks = guarded(self.traits, run, lambda run: self.child.read_with_places(run, epoch, share))
        may_drop = self.shard.world_size > 1 and not self.shard.keeps_remainder and not self.child.traits.endless
        # The last position may lie in a round that is not full. The size shows that, and it is known at the end.
        for chunk, is_last in _with_last_marked(chunks) if may_drop else zip(chunks, itertools.repeat(False)):
            if is_last:
                chunk = chunk.cut(0, max(min(self._share(run, earlier, 0).size - taken, chunk.slots), 0))
            if chunk.slots:
                yield chunk.with_after(self._after(earlier, taken))
            taken += chunk.slots

    def _row_to_copy(self, run: Run, epoch: Epoch, earlier: History, share: Share) -> Chunk:
        """This rank's last row or, where it has none, the only row of rank 0."""
        owner = self if share.size else replace(self, shard=replace(self.shard, rank=0))
        return list(self.child.read_with_places(run, epoch, owner._share(run, earlier, max(share.size - 1, 0))))[-1]

    def _share(self, run: Run, earlier: History, taken: int) -> Share:
        run = replace(run, shard=self.shard)
        return Share(self.child.size(run), self.child.period(run), self.shard, earlier, taken, run.deals_by_pass)

    def _after(self, earlier: History, taken: int) -> After:
        world_size = self.shard.world_size
        return lambda slots: [*copy.deepcopy(earlier), [world_size, taken + slots]]


def _with_last_marked(chunks: Iterator[Chunk]) -> Iterator[tuple[Chunk, bool]]:
    chunk = next(chunks, None)
    while chunk is not None:
        try:
            following = next(chunks, None)
        except Exception:
            # Its last slot may be one to drop, but the others are good, so the error is raised after them.
            if chunk.slots > 1:
                yield chunk.cut(0, chunk.slots - 1), False
            raise
        yield chunk, following is None
        chunk = following


def _has_finished_rank(stages: History) -> bool:
    return any(isinstance(stage, Mapping) and ENDLESS in stage["taken"] for stage in stages)


def _stages(cursor: Cursor, world_size: int) -> tuple[History, int]:
    """The stages that ran on other ranks, and the positions that this one has taken in the present one."""
    earlier = list(cursor or ())
    is_present = earlier and isinstance(earlier[-1], list) and earlier[-1][0] == world_size
    return earlier, earlier.pop()[1] if is_present else 0
