"""The nodes of `pack` where it cannot be counted ahead, and the choice between them and the counted one."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ingest.elements.packs import Packing, Packs
from ingest.elements.tokens import Numbers, Tokens
from ingest.errors import UsageError
from ingest.nodes.counted_pack import CountedPack, in_pieces, is_countable, packed_schema, packs_per_chunk
from ingest.nodes.fetch import not_found, source_still_needed
from ingest.nodes.node import Node, Traits
from ingest.nodes.source import SourceNode
from ingest.nodes.uneven import Input, Uneven, holding
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk, PlaceOf
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.schema.schema import Schema

GROUP_ROWS, GROUP_PACKS, MOST_GROUP_ROWS = 4096, 128, 1 << 18


def packed(child: Node, packing: Packing) -> Node:
    if child.traits.batched:
        raise UsageError("pack joins rows, so call it before batch, or after unbatch")
    if isinstance(child, SourceNode) and not child.steps and (schema := child.known_schema) is not None:
        packing.schema(schema.to_arrow())  # Columns that cannot be packed are refused now.
    if packing.keeps_rows_whole:
        return BestFitPack(child, packing)
    return CountedPack(child, packing) if is_countable(child) else ConcatenatedPack(child, packing)


@dataclass(frozen=True)
class UnevenPack(Uneven):
    packing: Packing

    method = "pack"
    may_give_nothing = True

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
            yield Chunk.of_rows(rows, functools.partial(_from, after, first))


def _from(after: After, first: int, slots: int) -> Cursor:
    return after(first + slots)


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


@dataclass
class _Group:
    tokens: list[Tokens] = field(default_factory=list)
    places: list[tuple[PlaceOf | None, int]] = field(default_factory=list)
    """For each chunk, the places of its rows, and their number."""
    rows: int = 0
    total: int = 0
    """The tokens in the first column."""
    filled: list[Numbers] = field(default_factory=list)
    """For each chunk, the numbers in the group of its rows that are not empty."""


@dataclass(frozen=True)
class BestFitPack(UnevenPack):
    """A bundle is the rows of the group whose packs are being given, and `used` counts those packs.

    After a mix of named sources, its third item is the rows' lengths, column by column. With them the group is packed
    as before even if a source has been removed, so it is still known which of the other rows have been given.
    """

    def made(self, run: Run, epoch: Epoch, inputs: Iterator[Input], notes: Any) -> Iterator[Chunk]:
        group, end = _Group(), None
        for each in inputs:
            if each.partial is not None:
                yield from self._remaining_packs(run, each.chunk, *each.partial)
                continue
            start, slots = 0, each.chunk.slots
            while start < slots:
                stop = slots if each.used is not None else min(start + GROUP_ROWS - group.rows % GROUP_ROWS, slots)
                piece, start = each.chunk.cut(start, stop), stop
                tokens, filled, truncated = self.packing.tokens(piece.rows)
                run.recorder.truncated(truncated)
                group.tokens += [tokens] * bool(len(tokens.sizes))
                group.filled.append(filled + group.rows)
                group.places.append((piece.place, piece.slots))
                group.rows, group.total, end = group.rows + piece.slots, group.total + tokens.total, piece.end()
                if each.used is not None or self._is_full(group):
                    yield from self._packs(run, group, end, each.used or 0)
                    group = _Group()
                elif not len(tokens.sizes):
                    yield Chunk.nothing()
        if end is not None:
            yield from self._packs(run, group, end, 0)

    def _is_full(self, group: _Group) -> bool:
        """Packs that are long for their rows need more rows, or the last of each group would waste much."""
        has_enough = group.total >= GROUP_PACKS * self.packing.longest or group.rows >= MOST_GROUP_ROWS
        return has_enough and not group.rows % GROUP_ROWS

    def _packs(self, run: Run, group: _Group, end: After, used: int) -> Iterator[Chunk]:
        if not group.tokens:
            return iter([Chunk.nothing()])
        packs, places = self.packing.best_fit(tokens := Tokens.joined(group.tokens)), group.places
        count, lengths = len(packs), []
        if not all(node.has_fixed_sources for node in self.child.walk()):
            sizes = np.zeros((group.rows, len(tokens.names)), np.int64)
            sizes[np.concatenate(group.filled)] = tokens.sizes
            lengths = [sizes[:, _by_name(tokens, self.packing)].T]

        def after(given: int) -> Cursor:
            held = (place(row) for place, rows in places if place is not None for row in range(rows))
            return end(0) if given == count else holding(end(0), held, given, *(each.tolist() for each in lengths))

        return self._chunks(run, packs, after, used)

    def _remaining_packs(self, run: Run, chunk: Chunk, bundle: list[Any], present: list[bool]) -> Iterator[Chunk]:
        """The packs that had not been given of a bundle, less the rows of the sources that have been removed."""
        if len(bundle) < 3:
            raise source_still_needed("a group of packs")
        (encoded, used, lengths), tokens, end = bundle, self.packing.tokens(chunk.rows)[0], chunk.end()
        sizes = np.zeros((len(present), len(tokens.names)), np.int64)
        sizes[:, _by_name(tokens, self.packing) if len(lengths) > 1 else slice(None)] = np.transpose(lengths)
        filled = np.flatnonzero(sizes.any(axis=1))
        sizes, is_present = sizes[filled], np.array(present)[filled]
        if not np.array_equal(sizes[is_present], tokens.sizes):
            raise not_found()
        if not len(tokens.sizes):
            return iter([Chunk.nothing()])
        packs, numbers = self.packing.refitted(tokens, sizes, is_present)

        def after(given: int) -> Cursor:
            cursor = end(0)
            rest = [[encoded, int(numbers[given]), lengths]] if given < len(numbers) else []
            return {**cursor, "waiting": rest + cursor["waiting"]}

        return self._chunks(run, packs, after, int(numbers.searchsorted(used)))


def _by_name(tokens: Tokens, packing: Packing) -> list[int]:
    """The columns whose lengths a state keeps, in an order that every source shares. One is enough if they agree."""
    return np.argsort(tokens.names).tolist() if isinstance(packing.length, dict) else [0]
