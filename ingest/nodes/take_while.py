"""The node of `take_while`."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ingest.errors import UsageError
from ingest.nodes.node import Traits, Wrapper
from ingest.nodes.sequential import elements_of
from ingest.plan.state import Cursor
from ingest.runtime.chunk import Chunk
from ingest.runtime.request import Epoch
from ingest.runtime.run import Run
from ingest.runtime.timing import timed
from ingest.transforms.functions import Function


@dataclass(frozen=True)
class TakenWhile(Wrapper):
    """It has no state, so it resumes as its child does."""

    predicate: Function

    layout_name = "take_while"

    def __post_init__(self) -> None:
        shard = self.child.traits.shard
        if shard is not None and shard.keeps_steps_equal:
            raise UsageError(
                f'take_while would end the ranks at different steps under remainder="{shard.remainder}". Use take(n), '
                'or shard with remainder="keep"'
            )

    @functools.cached_property
    def traits(self) -> Traits:
        return replace(
            self.child.traits, addressable=False, endless=False, sparse=True, uneven=True, on_callers_thread=True
        )

    def describe(self, order_only: bool) -> str:
        return f"{self.child.describe(order_only)}.take_while"

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        chunks = timed(self.child.open(run, epoch, cursor), "assembly", run.recorder)
        return timed(self._while_true(chunks), f"take_while({self.predicate.name})", run.recorder)

    def _while_true(self, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        for chunk in chunks:
            passed, failure, has_ended = 0, None, True
            try:
                for element in elements_of(chunk, self.traits.batched):
                    if not self.predicate.holds(element):
                        break
                    passed += 1
                else:
                    has_ended = False
            except Exception as error:
                failure = error  # The elements before it are still good.
            if passed or not has_ended:
                yield chunk.cut_rows(0, passed) if has_ended else chunk
            if failure is not None:
                raise failure
            if has_ended:
                return
