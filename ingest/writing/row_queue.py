"""Cutting a run of batches at other places than their ends."""

from collections.abc import Iterable, Iterator

import pyarrow as pa


class RowQueue:
    def __init__(self, batches: Iterable[pa.RecordBatch]) -> None:
        self._batches = iter(batches)
        self._left_over: pa.RecordBatch | None = None

    def take(self, rows: int = 2**62) -> Iterator[pa.RecordBatch]:
        """The next `rows` rows, or as many as there are."""
        while rows > 0:
            batch = next(self._batches, None) if self._left_over is None else self._left_over
            if batch is None:
                return
            self._left_over = batch.slice(rows) if batch.num_rows > rows else None
            batch = batch if self._left_over is None else batch.slice(0, rows)
            rows -= batch.num_rows
            yield batch


def in_slices(batch: pa.RecordBatch, size: int, max_bytes: int) -> Iterator[tuple[pa.RecordBatch, int]]:
    """Slices of about `max_bytes` at most, each with its share of the batch's `size`."""
    rows = batch.num_rows
    step = max(rows * max_bytes // max(size, 1), 1)
    for start in range(0, rows, step):
        yield batch if step >= rows else batch.slice(start, step), size * min(step, rows - start) // rows
