"""The node of `scan`."""

import copy
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from ingest.elements.time_zones import with_time_zones
from ingest.elements.to_arrow import batch_of_element
from ingest.errors import UsageError
from ingest.nodes.collect import collected
from ingest.nodes.sequential import Replayed, elements_of
from ingest.runtime.chunk import Chunk
from ingest.runtime.run import Run


@dataclass(frozen=True, eq=False)
class Scanned(Replayed):
    initial: Any
    function: Callable[[Any, Any], Any]

    method = "scan"

    def schema(self, run: Run) -> None:
        return None

    def batches(self, run: Run, chunks: Iterator[Chunk]) -> Iterator[pa.RecordBatch]:
        if (first := next(chunks, None)) is None:
            return
        schema, results = first.whole.schema, self._results(itertools.chain([first], chunks))
        del first
        for rows in map(batch_of_element, results) if self.traits.batched else collected(results, 0, run):
            yield with_time_zones(rows, schema)

    def _results(self, chunks: Iterator[Chunk]) -> Iterator[Any]:
        state = copy.deepcopy(self.initial)
        for chunk in chunks:
            for element in elements_of(chunk, self.traits.batched):
                pair = self.function(state, element)
                if not isinstance(pair, tuple | list) or len(pair) != 2:
                    raise UsageError("scan's function must return a pair: the new state, and the element to give")
                state, result = pair
                yield result
