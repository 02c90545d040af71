"""The outputs: from a pass's chunks to what the caller gets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.elements.loose import has_loose, settled_batch
from ingest.elements.nesting import Nesting
from ingest.elements.to_numpy import batch_values, is_one_row, row_elements
from ingest.errors import UsageError
from ingest.nodes.node import Node, Traits
from ingest.outputs.offsets import list_columns, values_and_offsets
from ingest.outputs.tensors import Framework
from ingest.runtime.chunk import After, Chunk

Delivery = tuple[Any, int, int, After, int]
"""What the caller gets, its rows, about how many bytes it takes, and the function and argument that give the cursor
after it. Thousands are made each second, so it is a plain tuple."""


class Output:
    """Record batches, which is what a stream gives unless it is told otherwise."""

    copies_to_device = False
    """If so, a delivery's value is a function, which gives the batch and must be called on the caller's thread."""

    def for_pass(self, chain: Node) -> "Output":
        """Called on the caller's thread, whose settings (such as the current device) other threads do not see."""
        return self

    def deliveries(self, chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
        columns = _Columns()
        for chunk in _delivered(chunks, traits):
            columns.update(chunk.whole)
            rows = settled_batch(chunk.rows) if columns.are_loose else chunk.rows
            yield rows, chunk.size, chunk.size * columns.row_bytes, chunk.after, chunk.slots


@dataclass(frozen=True)
class AsNumpy(Output):
    ragged: str | None = None
    chain: Node | None = None
    """That of the pass, once `for_pass` has been called."""

    def __post_init__(self) -> None:
        if self.ragged not in (None, "offsets"):
            raise UsageError(f'ragged must be None or "offsets", not {self.ragged!r}')

    def for_pass(self, chain: Node) -> Output:
        return replace(self, chain=chain)

    def deliveries(self, chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
        for chunk, columns, arrays in self._arrays(chunks, traits):
            yield columns.element(arrays), chunk.size, chunk.size * columns.row_bytes, chunk.after, chunk.slots

    def _arrays(self, chunks: Iterator[Chunk], traits: Traits) -> Iterator[tuple[Chunk, "_Columns", list[Any]]]:
        """Converting a column costs far more than slicing an array, so batches are views of their chunk's arrays."""
        columns, shared, masks = _Columns(self.chain if self.ragged else None), None, list[tuple[int, Any, Any]]()
        for chunk in _delivered(chunks, traits):
            if columns.update(chunk.whole):
                is_shared = chunk.size < chunk.whole.num_rows and columns.are_sliceable
                shared = batch_values(chunk.whole) if is_shared else None
                masks = _take_masks_off(shared or [])
            if shared is None:
                yield chunk, columns, columns.arrays_of(chunk.rows)
                continue
            rows = slice(start := chunk.first, stop := chunk.first + chunk.size)
            views = [array[rows] for array in shared]
            for number, mask, masked_before in masks:
                if masked_before[start] != masked_before[stop]:
                    views[number] = np.ma.MaskedArray(views[number], mask[rows])
            yield chunk, columns, views


class AsElements(AsNumpy):
    """One element at a time, also where the stream is not batched."""

    def deliveries(self, chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
        if traits.batched:
            yield from super().deliveries(chunks, traits)
            return
        for chunk in chunks:
            row_bytes = _row_bytes(chunk.whole)
            slots = range(1, chunk.size + 1) if chunk.kept is None else (chunk.kept + 1).tolist()
            for element, through in zip(row_elements(chunk.rows), slots, strict=True):
                yield element, 1, row_bytes, chunk.after, through


@dataclass(frozen=True, kw_only=True)
class AsTensors(AsNumpy):
    framework: Callable[[Any, Traits], Framework]
    device: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self.framework(self.device, Traits())  # A missing package or a wrong device is refused now.

    def for_pass(self, chain: Node) -> Output:
        return _TensorsOfPass(self.ragged, chain, framework=self.framework(self.device, chain.traits))


@dataclass(frozen=True, kw_only=True)
class _TensorsOfPass(AsNumpy):
    framework: Framework

    @property
    def copies_to_device(self) -> bool:  # type: ignore[override]
        return self.framework.copies_to_device

    def deliveries(self, chunks: Iterator[Chunk], traits: Traits) -> Iterator[Delivery]:
        for chunk, columns, arrays in self._arrays(chunks, traits):
            hand_over = _composed(columns.element, self.framework.start(columns.array_names, arrays))
            value = hand_over if self.copies_to_device else hand_over()
            yield value, chunk.size, chunk.size * columns.row_bytes, chunk.after, chunk.slots


class _Columns:
    """What an output needs to know of the columns. Finding it out takes Python for each, so it is kept."""

    def __init__(self, ragged_chain: Node | None = None) -> None:
        """With a `ragged_chain`, that chain's list columns are given with offsets."""
        self._ragged_chain = ragged_chain
        self._whole: pa.RecordBatch | None = None
        self._schema: pa.Schema | None = None

    def update(self, whole: pa.RecordBatch) -> bool:
        """Whether the record batch is another than at the last call."""
        if whole is self._whole:
            return False
        self._whole, self.row_bytes = whole, _row_bytes(whole)
        if self._schema is None or not whole.schema.equals(self._schema, check_metadata=True):
            self._schema, self.are_loose = whole.schema, has_loose(whole)
            self._nesting, self._is_one_row = Nesting.of_columns(whole.schema), is_one_row(whole)
            self._set_lists(whole.schema)
            self.are_sliceable = not (self.are_loose or self._is_one_row or self._lists)
        return True

    def arrays_of(self, rows: pa.RecordBatch) -> list[Any]:
        """One array for each column, and after them the offsets of each list column that is given with offsets."""
        if self.are_loose and self._ragged_chain:
            self._set_lists((rows := settled_batch(rows)).schema)
        return values_and_offsets(rows, self._lists) if self._lists else batch_values(rows)

    @property
    def element(self) -> Callable[[list[Any]], Any]:
        """The function that nests what `arrays_of` gave. It stays valid when the columns change."""
        nesting, lists = self._nesting, self._lists

        def with_offsets(arrays: list[Any]) -> Any:
            offsets = dict(zip(lists, arrays[-len(lists) :], strict=True))
            return nesting.element([(each, offsets[n]) if n in offsets else each for n, each in enumerate(arrays)])

        return with_offsets if lists else nesting.element

    def _set_lists(self, schema: pa.Schema) -> None:
        self._lists = list_columns(schema, self._ragged_chain) if self._ragged_chain and not self._is_one_row else []
        self.array_names = [*schema.names, *(schema.names[number] for number in self._lists)]


def _composed(nest: Callable[[list[Any]], Any], tensors: Callable[[], list[Any]]) -> Callable[[], Any]:
    return lambda: nest(tensors())


def _delivered(chunks: Iterator[Chunk], traits: Traits) -> Iterator[Chunk]:
    """Ranks that keep step must all take a step for a chunk, even one whose rows were all skipped."""
    return chunks if traits.batched or traits.in_lockstep else (chunk for chunk in chunks if chunk.size)


def _row_bytes(rows: pa.RecordBatch) -> int:
    return rows.get_total_buffer_size() // max(rows.num_rows, 1)


def _take_masks_off(arrays: list[Any]) -> list[tuple[int, Any, Any]]:
    """A batch is masked only if it has a null itself. For each array that had a mask: its number, the mask, and for
    each row and then for the end, how many rows before it have a masked value."""
    masks = []
    for number, array in enumerate(arrays):
        if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
            mask, arrays[number] = np.ma.getmaskarray(array), array.data
            masks.append((number, mask, np.concatenate([[0], np.cumsum(mask.any(axis=tuple(range(1, mask.ndim))))])))
    return masks
