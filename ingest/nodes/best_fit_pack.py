"""The node of `pack(method="best_fit")`."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ingest.elements.arrays import Numbers
from ingest.elements.packs import Packing
from ingest.elements.tokens import Tokens
from ingest.nodes.fetch import not_found, source_still_needed
from ingest.nodes.uneven import Input, holding
from ingest.nodes.uneven_pack import UnevenPack
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk, PlaceOf
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run

# Rows are fitted together in groups. A group is a multiple of `GROUP_ROWS` rows, with tokens for `GROUP_PACKS` packs.
GROUP_ROWS, GROUP_PACKS, MOST_GROUP_ROWS = 4096, 128, 1 << 18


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
                if len(tokens.sizes):
                    group.tokens.append(tokens)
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
        """The last pack of a group is partly empty, so a group of short rows grows until it fills many packs."""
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
