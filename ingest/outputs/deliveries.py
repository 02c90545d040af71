"""The outputs: from a pass's chunks to what the caller gets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ingest.elements.loose import has_loose, settled_batch
from ingest.elements.nesting import Nesting
from ingest.elements.to_numpy import batch_values, is_one_row, row_elements
from ingest.nodes.node import Traits
from ingest.outputs.tensors import Framework, as_numbers
from ingest.runtime.chunk import After, Chunk

Delivery = tuple[Any, int, After, int]
"""What the caller gets, its number of rows, and the function and argument that give the cursor after it."""

Output = Callable[[Iterator[Chunk], Traits], Iterator[Delivery]]


def as_record_batches(chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
    whole, is_loose = None, False
    for chunk in _delivered(chunks, traits):
        if chunk.whole is not whole:
            whole, is_loose = chunk.whole, has_loose(chunk.whole)
        yield settled_batch(chunk.rows) if is_loose else chunk.rows, chunk.size, chunk.after, chunk.slots


def as_numpy(chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
    for chunk, nesting, arrays in _as_arrays(chunks, traits):
        yield nesting.element(arrays), chunk.size, chunk.after, chunk.slots


def as_elements(chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
    if traits.batched:
        yield from as_numpy(chunks, traits)
        return
    for chunk in chunks:
        slots = range(1, chunk.size + 1) if chunk.kept is None else (chunk.kept + 1).tolist()
        for element, through in zip(row_elements(chunk.rows), slots, strict=True):
            yield element, 1, chunk.after, through


@dataclass(frozen=True)
class AsTensors:
    framework: Callable[[Any], Framework]
    device: Any

    def __post_init__(self) -> None:
        self.framework(self.device)  # A missing package or a wrong device is refused now.

    def __call__(self, chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
        framework = self.framework(self.device)
        started = (
            (chunk, nesting, framework.start(nesting.names, list(map(as_numbers, nesting.names, arrays))))
            for chunk, nesting, arrays in _as_arrays(chunks, traits)
        )
        for chunk, nesting, hand_over in _one_ahead(started) if framework.works_ahead else started:
            yield nesting.element(hand_over()), chunk.size, chunk.after, chunk.slots


def _delivered(chunks: Iterator[Chunk], traits: Traits) -> Iterator[Chunk]:
    return chunks if traits.batched or traits.in_lockstep else (chunk for chunk in chunks if chunk.size)


def _as_arrays(chunks: Iterator[Chunk], traits: Traits) -> Iterator[tuple[Chunk, Nesting, list[Any]]]:
    """Converting a column costs far more than slicing an array, so small batches are views of their parent's arrays."""
    whole, nesting, arrays, masks = None, Nesting(), None, list[tuple[int, Any, Any]]()
    for chunk in _delivered(chunks, traits):
        if chunk.whole is not whole:
            whole, nesting = chunk.whole, Nesting.of_columns(chunk.whole.schema)
            is_shared = chunk.size < whole.num_rows and not has_loose(whole) and not is_one_row(whole)
            arrays = batch_values(whole) if is_shared else None
            masks = []
            for number, array in enumerate(arrays or ()):
                if isinstance(array, np.ma.MaskedArray):
                    masks.append((number, array.mask, _masked_before(array.mask)))
                    arrays[number] = array.data  # type: ignore[index]
        if arrays is None:
            yield chunk, nesting, batch_values(chunk.rows)
            continue
        rows = slice(start := chunk.first, stop := chunk.first + chunk.size)
        views = [array[rows] for array in arrays]
        for number, mask, before in masks:
            if before[start] != before[stop]:
                views[number] = np.ma.MaskedArray(views[number], mask[rows])
        yield chunk, nesting, views


def _masked_before(mask: Any) -> Any:
    """For each row, and then for the end, how many rows before it have a masked value."""
    return np.concatenate([[0], np.cumsum(mask.any(axis=tuple(range(1, mask.ndim))))])


def _one_ahead(items: Iterator[Any]) -> Iterator[Any]:
    current = next(items, None)
    while current is not None:
        try:
            following = next(items, None)
        except Exception:
            yield current  # It is still good, so the error waits its turn.
            raise
        yield current
        current = following
