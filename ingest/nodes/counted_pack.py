"""The node of `pack(method="concatenate")` on columns that come from the files.

The index has the tokens of each block, so the number of packs is known, and so is the window in which any pack begins.
A pack therefore has a position like a row's, and everything that works by position works on packs.

A *section* (see plan/totals.py) is a run of rows whose number of tokens is known: a block, or a shuffled window.
"""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa

from ingest.elements.packs import Packing, Packs
from ingest.elements.tokens import Tokens
from ingest.errors import DataError, StorageError
from ingest.nodes.concatenate import Concatenation
from ingest.nodes.endless import NOTHING_LEFT
from ingest.nodes.node import EVERY_POSITION, ROWS_PER_CHUNK, Node, Traits
from ingest.nodes.repeat import Repeat
from ingest.nodes.source import SourceNode
from ingest.plan.positions import ENDLESS, Positions, Wanted, listed, moved
from ingest.plan.totals import Joined, Repeated, Totals
from ingest.runtime.chunk import MOST_BATCHES_SHARING_MEMORY, Chunk
from ingest.runtime.filtered import COUNTS_DIFFER
from ingest.runtime.request import Epoch, Request
from ingest.runtime.run import Run
from ingest.runtime.timing import timed
from ingest.schema.schema import Schema

_TOKENS_PER_CHUNK = 1 << 18
_LEAST_TOKENS_PER_PIECE = 1 << 15
_TOKENS_PER_ANSWER = 1 << 22


def is_countable(node: Node) -> bool:
    """Whether its rows come straight from files, so that the index can hold their tokens."""
    if isinstance(node, SourceNode):
        return node.is_countable
    return isinstance(node, Repeat | Concatenation) and all(map(is_countable, node.children))


def packs_per_chunk(packing: Packing) -> int:
    return max(_TOKENS_PER_CHUNK // packing.longest, 1)


def in_pieces(packs: Packs, first: int, length: int, run: Run) -> Iterator[tuple[int, pa.RecordBatch]]:
    """The packs from number `first` on, a few batches at a time, each piece with the number of its first pack."""
    size = run.batch_size or 1
    step = max(MOST_BATCHES_SHARING_MEMORY, _LEAST_TOKENS_PER_PIECE // (length * size)) * size
    while first < len(packs):
        # Where a piece ends with a batch, no batch has to be joined from two of them.
        piece = range(first, first := min(first + step - run.rows_cut.count % size, len(packs)))
        run.rows_cut.count += len(piece)
        yield piece.start, packs.made(piece)


def packed_schema(child: Node, packing: Packing, run: Run) -> Schema | None:
    return None if (schema := child.schema(run)) is None else Schema(packing.schema(schema.to_arrow()))


@dataclass(frozen=True)
class CountedPack(Node):
    child: Node
    packing: Packing

    layout_name = "counted_pack"

    @property
    def children(self) -> Sequence[Node]:
        return (self.child,)

    @functools.cached_property
    def traits(self) -> Traits:
        # A skipped record has no tokens, so it leaves no gap among the packs.
        traits = replace(self.child.traits, surveyed=True, skips=False, seeds_by_place=True)
        return replace(traits, chunk_rows=packs_per_chunk(self.packing))

    def describe(self, order_only: bool) -> str:
        return f"{self.child.describe(order_only)}.pack({self.packing.describe()})"

    def schema(self, run: Run) -> Schema | None:
        return packed_schema(self.child, self.packing, run)

    def size(self, run: Run) -> int:
        if not (tokens := self._totals(self.child, run, None).whole.units.stop) and self.traits.endless:
            raise DataError(NOTHING_LEFT)
        return self._packs_of(tokens)

    def period(self, run: Run) -> int:
        return self._packs_of(sum(self._totals(leaf, run, None).whole.units.stop for leaf in self.leaves()))

    def convenient_rows(self, run: Run) -> int:
        return packs_per_chunk(self.packing)

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        totals, wanted = self._totals(self.child, run, epoch), moved(wanted, range(self.size(run)), 0)
        return self.child.first_requests(run, epoch, self._rows_for(totals, wanted))

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        totals, wanted = self._totals(self.child, run, epoch), moved(wanted, range(self.size(run)), 0)
        rows_wanted = self._rows_for(totals, wanted)
        chunks = self.child.read(replace(run.for_batches_of(ROWS_PER_CHUNK), is_scattered=False), epoch, rows_wanted)
        packs = self._packs(run, timed(chunks, "assembly", run.recorder), totals, wanted, rows_wanted)
        return timed(packs, "packing", run.recorder)

    def _packs(
        self, run: Run, chunks: Iterator[Chunk], totals: Totals, wanted: Wanted, rows_wanted: Wanted
    ) -> Iterator[Chunk]:
        """Goes through whole sections, and passes over the tokens of the packs that are not wanted."""
        length, all_tokens = self.packing.longest, totals.whole.units.stop
        row, token, pack, held = 0, 0, 0, list[Tokens]()
        for chunk in chunks:
            first_row = int(rows_wanted(row)[0])
            if first_row == (section := totals.at_row(first_row)).rows.start:
                if first_row == row and token != section.units.start:
                    break  # The section before it did not have the tokens that the index says.
                token = section.units.start
            row = first_row + chunk.slots
            if not len(packs := wanted(pack)):
                continue  # Rows after the last token are still read, so that a bad one among them is reported.
            tokens, start = self.packing.tokens(chunk.rows)[0], int(packs[0]) * length
            before, token = token, token + tokens.total
            if token > max(start, before):
                held.append(tokens.cut(start - before, tokens.total) if start > before else tokens)
            complete = self._packs_of(token) if token == all_tokens else token // length
            if len(positions := listed(wanted, range(pack, complete))):
                tokens, pack = Tokens.joined(held), int(positions[-1]) + 1
                made = self.packing.concatenated(tokens.cut(0, min(pack * length - start, tokens.total)))
                for first, rows in in_pieces(made, 0, length, run):
                    if len(own := positions[slice(*positions.searchsorted(positions[0] + [first, first + len(rows)]))]):
                        yield Chunk.of_rows(rows if len(own) == len(rows) else rows.take(own - positions[0] - first))
                following = int(packs[0]) * length - start if len(packs := wanted(pack)) else tokens.total
                held = [tokens.cut(following, tokens.total)] if following < tokens.total else []
        if len(wanted(pack)):
            raise StorageError(f"{self.child.describe(order_only=False)}: {COUNTS_DIFFER}")

    def _rows_for(self, totals: Totals, wanted: Wanted) -> Wanted:
        """The rows of the sections that hold a token of a wanted pack."""
        length, whole = self.packing.longest, totals.whole

        def rows_from(start: int) -> Positions:
            if start >= whole.rows.stop:
                return range(0)
            token = totals.at_row(start).units.start
            packs = wanted(min(token, whole.units.stop - 1) // length if whole.units else 0)
            if not len(packs):
                return range(0)
            first = max(int(packs[0]) * length, token)
            is_unbroken = isinstance(packs, range) and packs.step == 1
            stop = min(int(packs[-1 if is_unbroken else 0] + 1) * length, first + _TOKENS_PER_ANSWER)
            # A section with no tokens goes with the pack that follows it, and those at the end with the last pack.
            first_row = start if first == token else max(start, totals.at_unit(first).rows.start)
            return range(first_row, whole.rows.stop if stop >= whole.units.stop else totals.at_unit(stop - 1).rows.stop)

        return rows_from

    def _packs_of(self, tokens: int) -> int:
        if tokens >= ENDLESS:
            return ENDLESS
        return tokens // self.packing.longest if self.packing.drop_remainder else -(-tokens // self.packing.longest)

    def _totals(self, node: Node, run: Run, epoch: Epoch | None) -> Totals:
        """With no epoch the sections are in file order, which is enough to find the whole."""
        if isinstance(node, SourceNode):
            self.schema(run)
            return node.token_sections(run, epoch, self.packing.has_separator)
        if isinstance(node, Repeat):
            return Repeated(lambda number: self._totals(node.child, run, epoch and (*epoch, number)), node.passes)
        return Joined([self._totals(part, run, epoch) for part in node.children])
