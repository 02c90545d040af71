"""The node of `shard`, and the rules that keep ranks in step."""

import functools
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest.arguments import whole_number
from ingest.errors import UsageError
from ingest.nodes.endless import guarded
from ingest.nodes.node import EVERY_POSITION, Node, NumberedStep, Traits, Wrapper
from ingest.plan.positions import ENDLESS, Wanted
from ingest.plan.shares import History, Shard, Share
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run


def shard_from(rank: int | None, world_size: int | None, remainder: str, strided: bool) -> Shard:
    if remainder not in ("drop", "keep", "pad"):
        raise UsageError(f'remainder must be "drop", "keep" or "pad", not {remainder!r}')
    if rank is not None or world_size is not None:
        return Shard(*_checked(rank, world_size), remainder, bool(strided))
    ranks = ranks_in_environment()
    return Shard(*ranks or (0, 1), remainder, bool(strided), "environment" if ranks else "group")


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
    """Its cursor has a `[world size, positions that each rank took]` for each stage of the epoch so far."""

    shard: Shard

    layout_name = "shard"

    @classmethod
    def of(cls, child: Node, shard: Shard) -> "Sharded":
        if child.traits.shard is not None:
            raise UsageError("the stream is already sharded; call shard once, with the whole world size")
        if not all(leaf.traits.addressable for leaf in child.leaves()):
            raise UsageError(
                "a generator has no positions to deal out. Give each rank a generator of its own share, or write it "
                "to files first with to_tfrecord"
            )
        if not child.traits.addressable:
            raise UsageError(
                "shard deals out a source's rows, so call it earlier: before batch, prefetch and sequential steps, "
                "and before a take or skip that follows filter"
            )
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
            isinstance(n, list) and list(map(type, n)) == [int, int] for n in stages
        )

    def with_step(self, numbered: NumberedStep) -> Node | None:
        return self._moved_down(numbered)

    def length(self, run: Run, cursor: Cursor = None) -> int:
        earlier, taken = self._stages(cursor)
        share = self._share(run, earlier, taken)
        return ENDLESS if share.size >= ENDLESS else max(share.size + share.copies - taken, 0)

    def copies(self, run: Run, cursor: Cursor) -> int:
        """How many slots at the end of this rank's share hold a copy. Shares differ by one row at most."""
        return self._share(run, *self._stages(cursor)).copies

    def convenient_rows(self, run: Run) -> int:
        return self.child.convenient_rows(replace(run, shard=self.shard))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        earlier, taken = self._stages(cursor)
        share, chunk = self._share(run, earlier, taken), None
        for chunk in guarded(self.traits, run, lambda run: self.child.read(run, epoch, share)):
            yield chunk.with_after(self._after(earlier, taken))
            taken += chunk.slots
        if share.copies and taken == share.size:
            last = self._row_to_copy(run, epoch, earlier, share) if chunk is None else chunk
            yield last.cut(last.slots - 1, last.slots).compacted().with_after(self._after(earlier, taken))

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        return self.child.first_requests(run, epoch, self._share(run, (), 0))

    def _stages(self, cursor: Cursor) -> tuple[History, int]:
        """The stages that ran on other numbers of ranks, and the positions taken in the present one."""
        earlier = list(cursor or ())
        return earlier, earlier.pop()[1] if earlier and earlier[-1][0] == self.shard.world_size else 0

    def _row_to_copy(self, run: Run, epoch: Epoch, earlier: History, share: Share) -> Chunk:
        """This rank's last row or, where it has none, the only row of rank 0."""
        owner = self if share.size else replace(self, shard=replace(self.shard, rank=0))
        return list(self.child.read(run, epoch, owner._share(run, earlier, max(share.size - 1, 0))))[-1]

    def _share(self, run: Run, earlier: History, taken: int) -> Share:
        run = replace(run, shard=self.shard)
        return Share(self.child.size(run), self.child.period(run), self.shard, earlier, taken)

    def _after(self, earlier: History, taken: int) -> After:
        world_size = self.shard.world_size
        return lambda slots: [*map(list, earlier), [world_size, taken + slots]]
