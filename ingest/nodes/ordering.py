"""The nodes of `take`, `skip`, `repeat` and `concatenate`."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ingest.errors import SchemaError, UsageError
from ingest.nodes.node import Epoch, Node, Placed, Run, Traits
from ingest.nodes.source import describe_span
from ingest.plan.positions import ENDLESS, Wanted, moved, part
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk
from ingest.schema.schema import some_names


@dataclass(frozen=True)
class Wrapper(Node):
    """A node with one child."""

    child: Node

    @property
    def children(self) -> Sequence[Node]:
        return (self.child,)

    @property
    def traits(self) -> Traits:
        return self.child.traits

    def length(self, run: Run) -> int:
        return self.child.length(run)

    def shuffled(self, seed: int, buffer: int) -> Node:
        for leaf in self.leaves():
            if not leaf.traits.addressable:
                return leaf.shuffled(seed, buffer)  # A generator says why it cannot be.
        return super().shuffled(seed, buffer)

    def _moved_down(self, placed: Placed) -> Node | None:
        child = self.child.with_step(placed)
        return None if child is None else replace(self, child=child)


@dataclass(frozen=True)
class Slice(Wrapper):
    span: range
    counts_rows: bool
    """After a filter it counts the rows that are left. Elsewhere it counts positions, which keeps ranks in step."""

    @classmethod
    def of(cls, child: Node, start: int, stop: int) -> Node:
        counts_rows = child.traits.sparse and not child.traits.batched
        return child.sliced(start, stop) or cls(child, range(start, stop), counts_rows)

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self.child.traits
        endless = traits.endless and self.span.stop >= ENDLESS
        return replace(traits, endless=endless, addressable=traits.addressable and not self.counts_rows)

    def describe(self, order_only: bool) -> str:
        return ".".join([self.child.describe(order_only), *describe_span(self.span)])

    def with_step(self, placed: Placed) -> Node | None:
        step = placed.step
        changes_the_count = step.drops_rows and (self.counts_rows or self.traits.batched)
        return None if step.whole_chunks or changes_the_count else self._moved_down(placed)

    def size(self, run: Run) -> int:
        return self._left_of(self.child.size(run))

    def length(self, run: Run) -> int:
        return self._left_of(self.child.length(run))

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        return self.child.read(run, epoch, moved(wanted, range(len(self.span)), self.span.start))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        seen, inner = cursor or (0, None)
        chunks = self.child.open(run, epoch, inner)
        while max(seen, self.span.start) < self.span.stop and (chunk := next(chunks, None)):
            count = chunk.size if self.counts_rows else chunk.slots
            start, stop = max(self.span.start - seen, 0), min(self.span.stop - seen, count)
            if start < stop:
                chunk = chunk.cut_rows(start, stop) if self.counts_rows else chunk.cut(start, stop)
                yield chunk.with_after(self._after(seen + start, chunk))
            seen += count

    def _after(self, seen: int, chunk: Chunk) -> After:
        after, kept = chunk.after, chunk.kept if self.counts_rows else None
        return lambda slots: [seen + (slots if kept is None else int(kept.searchsorted(slots))), after(slots)]

    def _left_of(self, size: int) -> int:
        return (
            ENDLESS if min(size, self.span.stop) >= ENDLESS else len(part(range(size), self.span.start, self.span.stop))
        )


@dataclass(frozen=True)
class Repeat(Wrapper):
    count: int | None

    @functools.cached_property
    def traits(self) -> Traits:
        traits = self.child.traits
        return replace(traits, endless=self.count is None or (traits.endless and self.count > 0))

    def describe(self, order_only: bool) -> str:
        return f"{self.child.describe(order_only)}.repeat({'' if self.count is None else self.count})"

    def with_step(self, placed: Placed) -> Node | None:
        return self._moved_down(placed)

    def size(self, run: Run) -> int:
        return min(self.child.size(run) * self._passes, ENDLESS)

    def length(self, run: Run) -> int:
        return min(self.child.length(run) * self._passes, ENDLESS)

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        size, position = self.child.size(run), 0
        while size and len(positions := wanted(position)) and (number := int(positions[0]) // size) < self._passes:
            position = (number + 1) * size
            yield from self.child.read(run, (*epoch, number), moved(wanted, range(position - size, position), 0))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        first, inner = cursor or (0, None)
        for number in range(first, self._passes):
            is_empty = inner is None
            for chunk in self.child.open(run, (*epoch, number), inner):
                is_empty = is_empty and not chunk.size
                yield chunk.numbered(number)
            if is_empty and self.count is None:
                return
            inner = None

    @property
    def _passes(self) -> int:
        return ENDLESS if self.count is None else self.count


@dataclass(frozen=True)
class Join(Node):
    """A node whose children have one schema."""

    parts: tuple[Node, ...]

    @property
    def children(self) -> Sequence[Node]:
        return self.parts

    @functools.cached_property
    def _joint_traits(self) -> Traits:
        each = [part.traits for part in self.parts]
        return replace(
            each[0],
            addressable=all(traits.addressable for traits in each),
            windowed=all(traits.windowed for traits in each),
            endless=any(traits.endless for traits in each),
            sparse=any(traits.sparse for traits in each),
            skips=any(traits.skips for traits in each),
            surveyed=all(traits.surveyed for traits in each),
            uneven=any(traits.uneven for traits in each),
        )

    def with_step(self, placed: Placed) -> Node | None:
        parts = [part.with_step(Placed(placed.step, (*placed.place, n))) for n, part in enumerate(self.parts)]
        return None if None in parts else replace(self, parts=tuple(filter(None, parts)))

    def check_schemas(self, run: Run, method: str) -> None:
        schemas = [schema.to_arrow() for part in self.parts if (schema := part.schema(run)) is not None]
        for one, other in itertools.pairwise(schemas):
            if one.names != other.names:
                raise SchemaError(
                    f"{method} needs equal schemas, but one stream has the columns {some_names(one.names)} and "
                    f"another {some_names(other.names)}; give all the same schema, or use select"
                )
            for name, kind, other_kind in zip(one.names, one.types, other.types, strict=True):
                if kind != other_kind:
                    reason = f"{method} needs equal schemas, but it is {kind} in one stream and {other_kind} in another"
                    raise SchemaError(f"{reason}; give all the same schema", feature=name)


@dataclass(frozen=True)
class Concatenation(Join):
    @classmethod
    def of(cls, first: Node, second: Node) -> "Concatenation":
        if (first.traits.batched, first.traits.shard) != (second.traits.batched, second.traits.shard):
            raise UsageError("the streams are not batched and sharded alike; call concatenate before shard and batch")
        return cls((*(first.parts if isinstance(first, cls) else [first]), second))

    @property
    def traits(self) -> Traits:
        return self._joint_traits

    def describe(self, order_only: bool) -> str:
        first, *others = (part.describe(order_only) for part in self.parts)
        return first + "".join(f".concatenate({other})" for other in others)

    def size(self, run: Run) -> int:
        return min(sum(part.size(run) for part in self.parts), ENDLESS)

    def length(self, run: Run) -> int:
        return min(sum(part.length(run) for part in self.parts), ENDLESS)

    def read(self, run: Run, epoch: Epoch, wanted: Wanted) -> Iterator[Chunk]:
        start = 0
        for each in self.parts:
            span = range(start, start := min(start + each.size(run), ENDLESS))
            yield from each.read(run, epoch, moved(wanted, span, 0))

    def open(self, run: Run, epoch: Epoch, cursor: Cursor) -> Iterator[Chunk]:
        first, inner = cursor or (0, None)
        for number in range(first, len(self.parts)):
            for chunk in self.parts[number].open(run, epoch, inner if number == first else None):
                yield chunk.numbered(number)
