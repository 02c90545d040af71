"""The nodes of `pack` where it cannot be counted ahead: what both methods share, and `"concatenate"`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from ingest.elements.arrays import Numbers
from ingest.elements.packs import Packing, Packs
from ingest.elements.tokens import Tokens
from ingest.nodes.counted_pack import in_pieces, packed_schema, packs_per_chunk
from ingest.nodes.node import Traits
from ingest.nodes.uneven import Input, Uneven, holding
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk, counted_from
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema


@dataclass(frozen=True)
class UnevenPack(Uneven):
    packing: Packing

    method = "pack"

    @property
    def arguments(self) -> str:
        return self.packing.describe()

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(super().traits, filters=True, chunk_rows=packs_per_chunk(self.packing))

    @property
    def stage(self) -> str:
        return "packing"

    def schema(self, run: Run) -> Schema | None:
        return packed_schema(self.child, self.packing, run)

    def _chunks(self, run: Run, packs: Packs, after: After, given: int = 0) -> Iterator[Chunk]:
        for first, rows in in_pieces(packs, given, self.packing.longest, run):
            yield Chunk.of_rows(rows, counted_from(first, after))


@dataclass(frozen=True)
class ConcatenatedPack(UnevenPack):
    """A bundle is the row in which the last pack ended, and `used` counts the tokens that were given of it."""

    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        length, held, count = self.packing.longest, list[Tokens](), 0
        for each in inputs:
            tokens, filled, _ = self.packing.tokens(each.chunk.rows)
            used, total, end = each.used or 0, tokens.total, each.chunk.end()
            if used >= total:
                yield Chunk.nothing()
                continue
            after = _after_tokens(each.chunk, filled, tokens.sizes[:, 0].cumsum(), used - count, length)
            held.append(tokens.cut(used, total) if used else tokens)
            count += total - used
            if whole := count // length * length:
                tokens = Tokens.joined(held)
                held, count = [tokens.cut(whole, count)] * (whole < count), count - whole
                yield from self._chunks(run, self.packing.concatenated(tokens.cut(0, whole)), after)
        if held and not self.packing.drop_remainder:
            yield from self._chunks(run, self.packing.concatenated(Tokens.joined(held)), end)


def _after_tokens(chunk: Chunk, filled: Numbers, ends: Numbers, first: int, length: int) -> After:
    """`filled` are the chunk's rows that have tokens, and `ends` where those end. The first pack begins at `first`."""
    after, place = chunk.after, chunk.place

    def after_packs(packs: int) -> Cursor:
        given = first + packs * length
        row = int(ends.searchsorted(given))
        cursor = after(int(filled[row]) + 1)
        if given == ends[row]:
            return cursor
        assert place is not None
        return holding(cursor, [place(int(filled[row]))], given - (int(ends[row - 1]) if row else 0))

    return after_packs
