"""Noticing an endless stream that will never give another row, which would otherwise hang its caller."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import replace

from ingest.errors import DataError
from ingest.nodes.node import Node, Traits
from ingest.runtime.chunk import Chunk
from ingest.runtime.run import Run

# A small source may have a few empty passes by chance, as on a rank whose share has no match this time.
_LEAST_TRIES, _LEAST_ROWS = 256, 1 << 20

NOTHING_LEFT = (
    "a whole pass over the data gave no row, because a filter kept none, or all were empty or skipped. The stream is "
    "endless, so it would look for one for ever. If the data has fewer rows than there are ranks, call repeat() and "
    "then shard() straight after the source or its shuffle"
)


class NothingLeft(DataError):
    pass


def guarded(traits: Traits, run: Run, open_chunks: Callable[[Run], Iterator[Chunk]]) -> Iterator[Chunk]:
    """The chunks that `open_chunks` gives for a node with these traits, unless they stay empty for ever.

    It raises once a whole pass of each endless `repeat` below, and a fair number of rows, have all been left out. A
    node whose input made no slot at all says so with `Chunk.nothing()`, which is counted here and not passed on.
    """
    if not traits.endless or not (traits.filters or traits.skips):
        yield from (chunk for chunk in open_chunks(run) if chunk.slots)
        return
    passes: dict[int, int] = {}
    passes_at_last_row, empty_chunks, empty_slots = dict(passes), 0, 0
    for chunk in open_chunks(replace(run, pass_counters=(*run.pass_counters, passes))):
        if chunk.size:
            passes_at_last_row, empty_chunks, empty_slots = dict(passes), 0, 0
        else:
            empty_chunks, empty_slots = empty_chunks + 1, empty_slots + chunk.slots
            begun = [count - passes_at_last_row.get(repeat, 0) for repeat, count in list(passes.items())]
            whole_passes = min(begun, default=0) - 1
            # Dropping a batch is a single try, however many passes of a tiny source the batch holds.
            tries = empty_chunks if traits.batched else max(empty_chunks, whole_passes)
            if whole_passes > 0 and (tries >= _LEAST_TRIES or empty_slots >= _LEAST_ROWS):
                raise NothingLeft(NOTHING_LEFT)
        if chunk.slots:
            yield chunk


@contextlib.contextmanager
def counting_passes(repeat: Node, run: Run, is_endless: bool) -> Iterator[Callable[[], None]]:
    """Gives the function that a `repeat` calls as each pass begins, so that the guards above it can count them."""
    counters = run.pass_counters if is_endless else ()

    def add(passes: int) -> None:
        for counter in counters:
            counter[id(repeat)] = counter.get(id(repeat), 0) + passes

    add(0)
    try:
        yield functools.partial(add, 1)
    finally:
        for counter in counters:
            counter.pop(id(repeat), None)
