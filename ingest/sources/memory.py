"""Arrays in memory as a source of rows."""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.bad_row import BadRow
from ingest.engine.protocol import EngineFactory
from ingest.errors import SchemaError
from ingest.plan.blocks import Blocks
from ingest.schema.schema import Schema
from ingest.schema.views import without_views
from ingest.sources.source import Load, Loader, Names, Seeds, Source


class MemorySource(Source, Loader):
    """All rows are one block, and so one shuffle window. Nothing has to be loaded, so it is its own row decoder."""

    can_select = needs_seeds = is_size_uncertain = False
    is_size_free = True
    columns, default_bytes, piece_bytes = 1, 0, 2**62

    def __init__(self, rows: pa.RecordBatch) -> None:
        # Views are replaced once, since every task would otherwise convert all the rows to pick a few.
        if (kinds := list(map(without_views, rows.schema.types))) != rows.schema.types:
            rows = rows.cast(pa.schema(map(pa.Field.with_type, rows.schema, kinds), rows.schema.metadata))
        self._rows, self._size = rows, rows.nbytes
        self._blocks = Blocks(
            np.array([0, 1]), np.array([len(rows)]), np.array([max(self._size, 1)]), np.array([False])
        )

    @property
    def known_blocks(self) -> Blocks:
        return self._blocks

    @property
    def known_schema(self) -> Schema | None:  # type: ignore[override]
        with contextlib.suppress(SchemaError):
            return Schema(self._rows.schema)
        return None

    def describe(self) -> str:
        return f"from_tensor_slices({len(self._rows):,} rows)"

    def identity(self) -> tuple[list[str], list[int], dict[str, Any]]:
        return [], [], {"rows in memory": len(self._rows)}

    def schema(self, engine: EngineFactory) -> Schema | None:
        return self.known_schema

    def blocks(self, engine: EngineFactory, begin: float | None = None) -> Blocks:
        return self._blocks

    def loader(self, engine: EngineFactory, names: Names, tested: Names = None) -> "MemorySource":
        return self

    def row_decoder(self, engine: EngineFactory, names: Names) -> "MemorySource":
        return self

    def loads(self, blocks: NDArray[np.int64], merged: int, is_shuffled: bool = False) -> Iterable[Load]:
        return ()

    def row_bytes(self, loaded_bytes: float) -> float:
        return self._size / max(len(self._rows), 1)

    def __call__(
        self, pieces: Sequence[Any], picks: NDArray[np.int64], seeds: Seeds | None
    ) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        # Always a copy, so that writing to a batch leaves the caller's arrays, and the next epoch, as they are.
        return self._rows.take(picks), {}
