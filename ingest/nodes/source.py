"""The node of a source, with the shuffle and the transforms that run as part of reading it."""

import functools
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ingest.errors import IngestWarning, SchemaError, UsageError
from ingest.nodes.node import EVERY_POSITION, Node, NumberedStep, Traits
from ingest.plan.blocks import Blocks, sums
from ingest.plan.hashing import epoch_key
from ingest.plan.order import OPEN_FILES, Shuffle
from ingest.plan.positions import ENDLESS, Wanted, moved, part
from ingest.runtime.chunk import Chunk
from ingest.runtime.read import read
from ingest.runtime.request import Epoch, Order, Request
from ingest.runtime.run import Run
from ingest.runtime.tasks import task_rows
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema, selected, some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.source import Names, Source
from ingest.transforms.steps import Select

EVERYTHING = range(ENDLESS)


@dataclass(frozen=True)
class SourceNode(Node):
    source: Source
    workers: Workers
    policy: ErrorPolicy = field(default_factory=ErrorPolicy)
    names: Names = None
    rows: range = EVERYTHING
    """The rows, in file order, that are shuffled."""
    shuffle: Shuffle | None = None
    span: range = EVERYTHING
    """The positions that `take` and `skip` leave."""
    steps: tuple[NumberedStep, ...] = ()
    first_passes: set[str] = field(default_factory=set, compare=False)
    """Shared by all streams chained from one shuffle, to notice one that is built anew for each epoch."""
    checked_shuffles: set[Shuffle] = field(default_factory=set, compare=False)

    children = ()
    layout_name = "source"

    @functools.cached_property
    def traits(self) -> Traits:
        filters = any(each.step.drops_rows for each in self.steps)
        surveyed = self.shuffle is not None or self.source.is_size_free
        return Traits(sparse=filters, uneven=filters, filters=filters, skips=self.policy.skips, surveyed=surveyed)

    @property
    def known_schema(self) -> Schema | None:
        """The schema of the source's own columns, if that is known without reading."""
        return self._selected(self.source.known_schema)

    def describe(self, order_only: bool) -> str:
        words = ["source"] if order_only else [self.source.describe(), *[Select(self.names).name if self.names else ""]]
        words += describe_span(self.rows)
        if self.shuffle is not None:
            seed, size = self.shuffle.seed, self.shuffle.buffer
            buffer = f"{size}B" if size % 2**20 else f"{size >> 20}MiB"
            words.append("shuffle" if order_only else f"shuffle(seed={seed}, buffer='{buffer}')")
        steps = [each.step.name for each in self.steps if each.step.drops_rows or not order_only]
        return ".".join(filter(None, [*words, *describe_span(self.span), *steps]))

    def leaves(self) -> Iterator["SourceNode"]:
        yield self

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        if self.shuffle is not None and self.shuffle not in self.checked_shuffles:
            self.checked_shuffles.add(self.shuffle)
            _warn_of_local_mixing(self._blocks(run), self.shuffle.buffer)
        yield from read(run, self._request(epoch, wanted))

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        yield self._request(epoch, wanted)

    def size(self, run: Run) -> int:
        shuffled = part(range(self._blocks(run).total_rows), self.rows.start, self.rows.stop)
        return len(part(shuffled, self.span.start, self.span.stop))

    def period(self, run: Run) -> int:
        return self.size(run)

    def convenient_rows(self, run: Run) -> int:
        blocks, decoder = self._blocks(run), self.source.row_decoder(run.engine_factory(self.workers), self.names)
        row_bytes = decoder.row_bytes(int(blocks.sizes.sum()) / max(blocks.total_rows, 1))
        steps = [each.step for each in self.steps]
        return task_rows(steps, row_bytes + decoder.default_bytes)

    def schema(self, run: Run) -> Schema | None:
        schema = self._selected(self.source.schema(run.engine_factory(self.workers)))
        return functools.reduce(lambda schema, each: each.step.schema(schema), self.steps, schema)

    def with_step(self, numbered: NumberedStep) -> Node:
        step = numbered.step
        if not isinstance(step, Select) or self.steps or not self.source.can_select:
            return replace(self, steps=(*self.steps, numbered))
        if self.names is not None and (missing := [name for name in step.names if name not in self.names]):
            raise SchemaError(f"there is no column {missing[0]!r}; there are {some_names(self.names)}")
        node = replace(self, names=step.names)
        node._selected(self.source.known_schema)  # A column that the schema lacks is refused now.
        return node

    def shuffled(self, seed: int, buffer: int) -> Node:
        if self.shuffle is not None:
            raise UsageError("the stream is already shuffled, anew in each epoch; call shuffle once")
        return replace(self, rows=self.span, span=EVERYTHING, shuffle=Shuffle(seed, buffer), first_passes=set())

    def sliced(self, start: int, stop: int) -> Node | None:
        if self.traits.sparse or any(each.step.whole_chunks for each in self.steps):
            return None
        return replace(self, span=part(self.span, start, stop))

    def _blocks(self, run: Run) -> Blocks:
        return run.blocks(self.source, self.workers)

    def _selected(self, schema: Schema | None) -> Schema | None:
        return schema if schema is None or self.names is None else selected(schema, self.names)

    def _request(self, epoch: Epoch, wanted: Wanted) -> Request:
        key = epoch_key(self.shuffle.seed if self.shuffle else 0, epoch)
        order = Order(self.source, self.names, self.rows, self.shuffle, epoch, key)
        wanted = moved(wanted, range(len(self.span)), self.span.start)
        steps = tuple(each.keyed(key) for each in self.steps)
        return Request(order, wanted, self.span, steps, self.workers, self.policy)


def describe_span(span: range) -> list[str]:
    return [f"skip({span.start})"] * bool(span.start) + [f"take({len(span)})"] * (span.stop < ENDLESS)


def _warn_of_local_mixing(blocks: Blocks, buffer: int) -> None:
    if blocks.is_sequential.any():
        sizes = sums(blocks.sizes, blocks.first_of_file)[blocks.is_sequential]
        if (count := np.count_nonzero(sizes)) < OPEN_FILES and sizes.sum() > 4 * buffer:
            warnings.warn(
                f"{count} compressed or transcoded files fill more than four shuffle windows. They can only be read "
                f"from start to end, so their rows mix only locally. Use {OPEN_FILES} or more shards, or plain files.",
                IngestWarning,
                stacklevel=1,
            )
