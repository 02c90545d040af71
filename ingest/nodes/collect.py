"""Chunks from elements that come one at a time."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from ingest.elements.to_arrow import RowBuilder
from ingest.runtime.run import Run
from ingest.runtime.tasks import TASK_BYTES

_MOST_ROWS = 256


def collected(elements: Iterator[Any], position: int, run: Run) -> Iterator[pa.RecordBatch]:
    """`position` counts the elements before these. Chunks start small, so that a slow source soon gives something."""
    rows, failure = RowBuilder(), None
    while failure is None:
        step = min(filter(None, (run.most_rows, run.batch_size)), default=None)
        step = step or min(1 << position.bit_length(), _MOST_ROWS)
        wanted = step - position % step
        try:
            for element in elements:
                rows.add(element)
                if rows.size == wanted or rows.bytes >= TASK_BYTES:
                    break
        except Exception as error:
            failure = error  # The rows before it are still good.
        if not rows.size:
            break
        position += rows.size
        made, rows = rows.finish(), RowBuilder()
        yield made
    if failure is not None:
        raise failure
