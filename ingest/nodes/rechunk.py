"""Cutting chunks anew, to one size. `batch` does that, and so does any caller that sees where chunks end."""

import itertools
from collections.abc import Iterator

from ingest.nodes.node import Node
from ingest.nodes.pull import Pulled, Trail
from ingest.plan.state import Cursor
from ingest.runtime.chunk import MOST_BATCHES_SHARING_MEMORY, Chunk, concatenated
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run

_SMALLEST_COPY = 256 << 10


def open_in_fixed_chunks(node: Node, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
    """`node.open`, with chunks that are the same after a resume and, for ranks that keep step, equal in number."""
    traits = node.traits
    if traits.batched or not (traits.in_lockstep or traits.chunk_rows):
        yield from node.open(run, epoch, cursor)
        return
    yield from open_in_chunks_of(traits.chunk_rows or node.convenient_rows(run), node, run, epoch, cursor)


def open_in_chunks_of(size: int, node: Node, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
    """Unbatched rows, cut as `batch` would cut them."""
    chunks = node.open(run.for_batches_of(size), epoch, cursor)
    for parts in parts_of_batches(chunks, size, node.traits.in_lockstep, False):
        yield parts[0] if len(parts) == 1 else _joined_rows(parts)


def parts_of_batches(
    chunks: Iterator[Chunk], size: int, by_position: bool, drop_remainder: bool, compacts: bool = False
) -> Iterator[list[Chunk]]:
    """The parts of each batch. It has `size` rows or, `by_position`, `size` slots of which some may be empty."""
    parts: list[Chunk] = []
    missing = size
    for whole in chunks:
        for chunk in _compacted(whole, size, missing, by_position) if compacts else [whole]:
            start, count = 0, chunk.slots if by_position else chunk.size
            cut = chunk.cut if by_position or chunk.kept is None else chunk.cut_rows
            while start < count:
                stop = min(start + missing, count)
                parts.append(cut(start, stop))
                missing -= stop - start
                start = stop
                if not missing:
                    yield parts
                    parts, missing = [], size
    if parts and not drop_remainder:
        yield parts


def _compacted(chunk: Chunk, size: int, missing: int, by_position: bool) -> Iterator[Chunk]:
    """Copies a chunk of many batches into small pieces, since a caller who keeps one batch keeps its whole chunk.

    Each piece ends where a batch does. The batch that is being gathered still lacks `missing` rows.
    """
    rows, total_bytes = chunk.whole.num_rows, chunk.whole.get_total_buffer_size()
    if chunk.is_pinned or rows <= MOST_BATCHES_SHARING_MEMORY * size or total_bytes <= 2 * _SMALLEST_COPY:
        yield chunk
        return
    step = max(_SMALLEST_COPY * rows // (total_bytes * size), 1) * size
    count, cut = (chunk.slots, chunk.cut) if by_position else (chunk.size, chunk.cut_rows)
    for start, stop in itertools.pairwise([0, *range(step - size + missing, count, step), count]):
        yield cut(start, stop).compacted()


def joined_batch(parts: list[Chunk]) -> Chunk:
    last = parts[-1]
    if len(parts) == 1:
        return Chunk(last.whole, last.first, last.size, 1, None, last.end())
    return Chunk.of_element(concatenated([part.rows for part in parts if part.size] or [last.rows]), last.end())


def _joined_rows(parts: list[Chunk]) -> Chunk:
    """One chunk of unbatched rows, which still has a cursor for each."""
    rows, start = joined_batch(parts).whole, parts[0].after
    pulled = Pulled(parts, trail := Trail(lambda: start(0), parts))
    return Chunk(rows, 0, rows.num_rows, trail.slots, pulled.kept, trail.after, parts[0].place and trail.place)
