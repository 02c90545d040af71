"""The transforms of a stream that is converted, and how the manifest records them."""

import base64
import functools
import itertools
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa

from ingest.conversion.function_digest import function_digest
from ingest.elements.arrays import Numbers
from ingest.errors import UsageError
from ingest.nodes.expand import FlatMapped
from ingest.nodes.selection import EVERYTHING
from ingest.nodes.source import SourceNode
from ingest.nodes.transform import Transformed
from ingest.plan.hashing import Purpose, derive
from ingest.schema.schema import Schema, selected
from ingest.sources.files import FileSource
from ingest.sources.source import Names
from ingest.streams.stream import Stream
from ingest.transforms.conditions import Condition
from ingest.transforms.expansions import flat_mapped
from ingest.transforms.steps import FilterExpression, Map, Outcome, Select, Step


@dataclass(frozen=True)
class Transforms:
    names: Names = None
    """The columns that a `select` before any function chose, or None for all. The others are not parsed."""
    steps: tuple[Step, ...] = ()
    version: str | None = None
    """The user's `function_version`."""
    description: list[dict[str, Any]] = field(init=False)
    """What the manifest records. It is taken at once, since running a function may change what it refers to."""

    def __post_init__(self) -> None:
        read = [] if self.names is None else [{"kind": "read", "names": list(self.names)}]
        object.__setattr__(self, "description", read + [self._described(step) for step in self.steps])

    @classmethod
    def from_description(cls, description: list[dict[str, Any]]) -> Self:
        """The transforms of a manifest. Functions are code, which a manifest never holds."""
        names, steps = None, list[Step]()
        for each in description:
            if each["kind"] == "read":
                names = tuple(each["names"])
            elif each["kind"] == "select":
                steps.append(Select(tuple(each["names"])))
            elif each["kind"] == "expression":
                steps.append(FilterExpression(Condition.of(_expression(each))))
            else:
                raise UsageError(
                    f"the conversion ran the function {each['name']!r}, which only its own program has. There, call "
                    "ingest.verify(dest, stream) with the same stream"
                )
        return cls(names, tuple(steps))

    @property
    def has_functions(self) -> bool:
        return any(hasattr(step, "function") for step in self.steps)

    @property
    def keyed(self) -> tuple[tuple[Step, int], ...]:
        """Each step with the key of its random numbers."""
        return tuple((step, derive(0, Purpose.TRANSFORM, number)) for number, step in enumerate(self.steps))

    def columns_to_read(self, schema: Schema) -> Schema:
        if self.names is None:
            return schema
        leading = itertools.takewhile(lambda step: isinstance(step, FilterExpression), self.steps)
        tested = [name for step in leading for name in step.condition.columns(schema.to_arrow())]  # type: ignore[attr-defined]
        return selected(schema, dict.fromkeys([*self.names, *tested]))

    def schema(self, read: Schema) -> Schema | None:
        """The columns after the steps, or None where only running them would tell."""
        return functools.reduce(lambda schema, step: step.schema(schema), self.steps, read)  # type: ignore[arg-type,return-value]

    def difference_from(self, earlier: list[dict[str, Any]]) -> str:
        """How an earlier job's transforms differ from these, in words, or "" if they do not."""
        if [each["kind"] for each in earlier] != [each["kind"] for each in self.description]:
            return "it had other transforms"
        for before, now in zip(earlier, self.description, strict=True):
            if before.get("version") != now.get("version"):
                return f"it ran another version of the function {now['name']!r}"
            # Expressions are compared, not their bytes, which another pyarrow may write differently.
            is_other_filter = now["kind"] == "expression" and not _expression(before).equals(_expression(now))
            if is_other_filter or before.get("names") != now.get("names"):
                return "it had another select or filter"
        return ""

    def _described(self, step: Any) -> dict[str, Any]:
        if isinstance(step, Select):
            return {"kind": "select", "names": list(step.names)}
        if isinstance(step, FilterExpression):
            return {"kind": "expression", "serialized": base64.b64encode(step.condition.serialized).decode()}
        version = function_digest(step.function.call) if self.version is None else self.version
        return {"kind": step.name.partition("(")[0], "name": step.function.name, "version": version}


def _expression(description: dict[str, Any]) -> Any:
    import pyarrow.compute as pc

    return pc.Expression._deserialize(pa.py_buffer(base64.b64decode(description["serialized"])))


@dataclass(frozen=True)
class _FlatMap(Map):
    """`flat_map` as a transform. In a stream it is a node, since it moves positions, but a conversion has none."""

    @property
    def name(self) -> str:
        return f"flat_map({self.function.name})"

    def on_rows(self, rows: pa.RecordBatch, key: int, positions: Numbers) -> Outcome:
        made = flat_mapped(self.function, rows, False, key, positions if self.takes_rng else None)
        sources = np.repeat(np.arange(len(made.counts)), made.counts)
        return Outcome(made.batches[0], sources, made.failure)


def split_stream(stream: Stream, version: str | None) -> tuple[SourceNode, FileSource, Transforms]:
    """A stream's source and its transforms. Any step that needs an order or a position is refused."""
    node, steps = stream._node, list[Step]()
    while isinstance(node, Transformed | FlatMapped):
        steps[:0] = [_FlatMap(node.function)] if isinstance(node, FlatMapped) else [each.step for each in node.steps]
        node = node.child
    if (
        not isinstance(node, SourceNode)
        or not isinstance(node.source, FileSource)
        or (node.shuffle, node.span, node.selection.steps) != (None, EVERYTHING, node.selection.conditions)
    ):
        raise UsageError(
            "a conversion takes ingest.stream(...) with select, filter, map, map_batches and flat_map, and no other "
            "steps. Write any other stream with its to_parquet or to_tfrecord"
        )
    filters: list[Step] = [FilterExpression(each) for each in node.selection.conditions]
    if filters and node.names is not None:
        filters.append(Select(node.names))  # The filters' own columns are read too.
    steps[:0] = [*filters, *(each.step for each in node.steps)]
    return node, node.source, Transforms(node.names, tuple(steps), version)
