"""The node of a source, with the shuffle and the transforms that run as part of reading it."""

import functools
import warnings
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from ingest.errors import IngestWarning, SchemaError, UsageError
from ingest.nodes.node import EVERY_POSITION, Node, NumberedStep, Traits
from ingest.nodes.selection import EVERYTHING, Selection, describe_span
from ingest.plan.blocks import Blocks, sums
from ingest.plan.hashing import epoch_key
from ingest.plan.order import OPEN_FILES, Shuffle
from ingest.plan.positions import ENDLESS, Wanted, moved, only, part
from ingest.plan.totals import Sections
from ingest.runtime.chunk import Chunk
from ingest.runtime.counting import count
from ingest.runtime.read import read
from ingest.runtime.request import Epoch, Order, Request
from ingest.runtime.run import Run
from ingest.runtime.tasks import task_rows
from ingest.runtime.workers import Workers
from ingest.schema.schema import Schema, selected, some_names
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.source import Names, Source
from ingest.stats import Recorder
from ingest.transforms.conditions import Condition
from ingest.transforms.measures import TokensAndRows
from ingest.transforms.steps import Select


@dataclass(frozen=True)
class SourceNode(Node):
    selection: Selection
    policy: ErrorPolicy
    names: Names = None
    shuffle: Shuffle | None = None
    span: range = EVERYTHING
    """The positions that `take` and `skip` leave."""
    steps: tuple[NumberedStep, ...] = ()
    first_passes: set[str] = field(default_factory=set, compare=False)
    """Shared by all streams chained from one shuffle, to notice one that is built anew for each epoch."""
    checked_shuffles: set[Shuffle] = field(default_factory=set, compare=False)

    children = ()
    layout_name = "source"

    @classmethod
    def of(cls, source: Source, workers: Workers, policy: ErrorPolicy | None = None) -> "SourceNode":
        return cls(Selection(source, workers), policy or ErrorPolicy())

    @property
    def source(self) -> Source:
        return self.selection.source

    @property
    def workers(self) -> Workers:
        return self.selection.workers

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
        words += self.selection.describe(order_only)
        if self.shuffle is not None:
            seed, size = self.shuffle.seed, self.shuffle.buffer
            buffer = f"{size}B" if size % 2**20 else f"{size >> 20}MiB"
            words.append("shuffle" if order_only else f"shuffle(seed={seed}, buffer='{buffer}')")
        steps = [each.step.described(order_only) for each in self.steps]
        return ".".join(filter(None, [*words, *describe_span(self.span), *steps]))

    def leaves(self) -> Iterator["SourceNode"]:
        yield self

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        if self.shuffle is not None and self.shuffle not in self.checked_shuffles and not self.awaits_survey():
            self.checked_shuffles.add(self.shuffle)
            _warn_of_local_mixing(self._blocks(run), self.shuffle.buffer)
        yield from read(run, request := self._request(run, epoch, wanted))
        if self.span.stop < ENDLESS and self.learns_size() and len(wanted(len(self.span))):
            # Later positions are wanted, as of a `repeat`, so it must be found out whether the files fill the span.
            last = replace(request, wanted=only(np.array([self.span.stop - 1])), steps=())
            deque(read(replace(run, upcoming=None), last), maxlen=0)

    def first_requests(self, run: Run, epoch: Epoch, wanted: Wanted = EVERY_POSITION) -> Iterator[Request]:
        yield self._request(run, epoch, wanted)

    def size(self, run: Run) -> int:
        if self._is_shuffled_lazily() and not self.learns_size():
            return len(self.span)
        self._blocks(run)
        return len(part(range(self.selection.size(run)), self.span.start, self.span.stop))

    def awaits_survey(self) -> bool:
        return self.source.awaits_survey()

    def learns_size(self) -> bool:
        # After `take`, it is enough to have found that many rows.
        return self._is_shuffled_lazily() and self.source.rows_found() < self.span.stop

    def _is_shuffled_lazily(self) -> bool:
        return self.shuffle is not None and not self.selection.steps and self.awaits_survey()

    def period(self, run: Run) -> int:
        return self.size(run)

    def convenient_rows(self, run: Run) -> int:
        blocks = None if self.awaits_survey() else self._blocks(run)
        # The ranks of a lazy source must agree, whether or not they have found its survey.
        if blocks is None or self.source.is_lazy:
            loaded_bytes = self.source.first_row_bytes()
        else:
            loaded_bytes = int(blocks.sizes.sum()) / max(blocks.total_rows, 1)
        decoder = self.source.row_decoder(run.engine_factory(self.workers), self.names)
        row_bytes = decoder.row_bytes(loaded_bytes)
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
        return replace(self._with_span_selected(), shuffle=Shuffle(seed, buffer), first_passes=set())

    def filtered(self, condition: Condition) -> Node | None:
        if not self.is_countable:
            return None
        if (known := self.known_schema) is not None and not self.steps:
            condition.columns(known.to_arrow())  # An expression that does not fit is refused now.
        elif (names := self._selected_names) is not None:
            with Run.begin(Recorder()) as run:
                if (schema := self.source.schema(run.engine_factory(self.workers))) is not None:
                    condition.columns(selected(schema, names).to_arrow())
        node = self._with_span_selected()
        return replace(node, selection=node.selection.then(condition))

    @property
    def is_filtered(self) -> bool:
        return bool(self.selection.conditions)

    @property
    def is_countable(self) -> bool:
        """Whether every epoch has the same rows, as the files hold them."""
        has_functions = not all(isinstance(each.step, Select) for each in self.steps)
        return not has_functions and (self.shuffle is None or self.span == EVERYTHING)

    def token_sections(self, run: Run, epoch: Epoch | None, has_separator: bool) -> Sections:
        """Where the tokens of a countable node are: in an epoch, or with none in file order."""
        selection = self._with_span_selected().selection
        rows, blocks = selection.rows(run), self._blocks(run)
        measure = TokensAndRows(selection.conditions, self._selected_names)
        if (key := (measure, selection.steps)) not in selection.counts:
            order = Order(self.source, self._loaded_names(run), rows, None, (0,), 0)
            selection.counts[key] = count(run, order, measure, self.workers, self.policy.skips)
        tokens, filled_rows = selection.counts[key].T
        counts = [selection.rows_per_block(run), tokens + has_separator * filled_rows]
        rows = part(range(blocks.total_rows), rows.start, rows.stop)
        return Sections.of(blocks, rows, self.shuffle if epoch else None, self._key(epoch or (0,)), counts)

    def sliced(self, start: int, stop: int) -> Node | None:
        if self.traits.sparse or any(each.step.whole_chunks for each in self.steps):
            return None
        return replace(self, span=part(self.span, start, stop))

    def _blocks(self, run: Run) -> Blocks:
        if self.shuffle is not None and not self.is_filtered:
            run.survey_for_shuffle(self.source, self.workers, self.shuffle.buffer)
        return run.blocks(self.source, self.workers)

    def _selected(self, schema: Schema | None) -> Schema | None:
        return schema if schema is None or self.names is None else selected(schema, self.names)

    def _with_span_selected(self) -> "SourceNode":
        return replace(self, selection=self.selection.then(self.span), span=EVERYTHING)

    @property
    def _selected_names(self) -> Names:
        """The columns that the last `select` leaves, in a node with no functions."""
        last = self.steps[-1].step if self.steps else None
        return last.names if isinstance(last, Select) else self.names

    def _loaded_names(self, run: Run) -> Names:
        """A filter's columns are decoded with the others, so that a row which it could not test is reported."""
        if self.names is None or not self.selection.conditions:
            return self.names
        return tuple(dict.fromkeys([*self.names, *(self.selection.tested_names(run) or ())]))

    def _key(self, epoch: Epoch) -> int:
        return epoch_key(self.shuffle.seed if self.shuffle else 0, epoch)

    def _request(self, run: Run, epoch: Epoch, wanted: Wanted) -> Request:
        key, names, selection = self._key(epoch), self._loaded_names(run), self.selection
        row_filter = selection.row_filter(run, must_count=self.shuffle is not None and not self.awaits_survey())
        order = Order(self.source, names, selection.rows(run), self.shuffle, epoch, key, row_filter)
        wanted = moved(wanted, range(len(self.span)), self.span.start)
        steps = tuple(each.keyed(key) for each in self.steps)
        if self.names is not None and names != self.names:
            steps = ((self._own_columns, 0), *steps)
        return Request(order, wanted, self.span, steps, self.workers, self.policy)

    @functools.cached_property
    def _own_columns(self) -> Select:
        return Select(self.names or ())


def _warn_of_local_mixing(blocks: Blocks, buffer: int) -> None:
    if blocks.is_sequential.any():
        sizes = sums(blocks.sizes, blocks.first_of_file)[blocks.is_sequential]
        if (files := np.count_nonzero(sizes)) < OPEN_FILES and sizes.sum() > 4 * buffer:
            warnings.warn(
                f"{files} compressed or transcoded files fill more than four shuffle windows. They can only be read "
                f"from start to end, so their rows mix only locally. Use {OPEN_FILES} or more shards, or plain files.",
                IngestWarning,
                stacklevel=1,
            )
