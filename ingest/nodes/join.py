"""What `concatenate`, `mix` and `zip` share: several children."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ingest.elements.promotion import type_name
from ingest.errors import SchemaError, UsageError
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
            locatable=all(traits.locatable for traits in each),
            seeds_by_place=any(traits.seeds_by_place for traits in each),
            chunk_rows=min(filter(None, (traits.chunk_rows for traits in each)), default=None),
        )

    def with_step(self, numbered: NumberedStep) -> Node | None:
        keyed = zip(self.parts, self.part_keys, strict=True)
        parts = [part.with_step(NumberedStep(numbered.step, (*numbered.place, key))) for part, key in keyed]
        return None if None in parts else replace(self, parts=tuple(filter(None, parts)))

    @property
    def part_keys(self) -> Sequence[int]:
        """What makes a function's `rng` differ between the parts."""
        return range(len(self.parts))

    def check_sharded_alike(self, method: str) -> None:
        shards = [part.traits.shard for part in self.parts]
        if len({shard and (shard.rank, shard.world_size, shard.awaits_group) for shard in shards}) > 1:
            raise UsageError(f"the streams of {method} are not sharded alike; call the same shard on each, or on none")
        if any(shard and shard.remainder == "pad" for shard in shards):
            raise UsageError(f'the copies that remainder="pad" adds cannot go through {method}; use "drop" or "keep"')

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
                    first, second = type_name(kind), type_name(other_kind)
                    first, second = (kind, other_kind) if first == second else (first, second)
                    reason = f"{method} needs equal schemas, but it is {first} in one stream and {second} in another"
                    raise SchemaError(f"{reason}; give all the same schema", feature=name)
