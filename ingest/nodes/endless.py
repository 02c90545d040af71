"""Noticing an endless stream that will never give another row, which would otherwise hang its caller."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from ingest.errors import DataError
from ingest.nodes.node import Traits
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


class EmptyPassGuard:
    """Raises once a whole pass of each `repeat` below, and a fair number of rows, have all been left out."""

    def __init__(self, run: Run) -> None:
        self._passes: dict[int, int] = {}
        self.run = replace(run, pass_counters=(*run.pass_counters, self._passes))
        """What to open the child with."""
        self.kept()

    def watching(self, chunks: Iterator[Chunk], is_endless: bool = True) -> Iterator[Chunk]:
        """Passes on the chunks that have slots. One with none only says that some input gave nothing."""
        for chunk in chunks:
            if chunk.size:
                self.kept()
            elif is_endless:
                self.dropped(chunk.slots)
            if chunk.slots:
                yield chunk

    def kept(self) -> None:
        self._chunks = self._rows = 0
        self._passes_before = dict(self._passes)

    def dropped(self, rows: int, is_batch: bool = False) -> None:
        """One verdict on a whole batch says little, however many passes of a tiny source the batch holds."""
        self._chunks, self._rows = self._chunks + 1, self._rows + rows
        begun = [count - self._passes_before.get(repeat, 0) for repeat, count in list(self._passes.items())]
        whole_passes = min(begun, default=0) - 1
        tries = self._chunks if is_batch else max(self._chunks, whole_passes)
        if whole_passes > 0 and (tries >= _LEAST_TRIES or self._rows >= _LEAST_ROWS):
            raise NothingLeft(NOTHING_LEFT)


def guarded(traits: Traits, run: Run, open_chunks: Callable[[Run], Iterator[Chunk]]) -> Iterator[Chunk]:
    """The chunks that `open_chunks` gives, under an `EmptyPassGuard` if a node with these traits needs one."""
    if not traits.endless or not (traits.filters or traits.skips):
        yield from open_chunks(run)
        return
    guard = EmptyPassGuard(run)
    yield from guard.watching(open_chunks(guard.run))
