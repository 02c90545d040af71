"""What `concatenate` and `mix` share: several children, with one schema."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ingest.errors import SchemaError
from ingest.nodes.node import Node, NumberedStep, Traits
from ingest.runtime.run import Run
from ingest.schema.schema import some_names


@dataclass(frozen=True)
class Join(Node):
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
            filters=any(traits.filters for traits in each),
            on_callers_thread=any(traits.on_callers_thread for traits in each),
            surveyed=all(traits.surveyed for traits in each),
            uneven=any(traits.uneven for traits in each),
        )

    def with_step(self, numbered: NumberedStep) -> Node | None:
        parts = [part.with_step(NumberedStep(numbered.step, (*numbered.place, n))) for n, part in enumerate(self.parts)]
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
