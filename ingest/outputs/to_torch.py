"""PyTorch tensors, and living beside `DataLoader`."""

import contextlib
import itertools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.errors import UsageError
from ingest.nodes.node import Traits
from ingest.outputs.tensors import as_numbers, imported

_ALIGNMENT = 256


class Torch:
    def __init__(self, device: Any, traits: Traits) -> None:
        self._torch = torch = imported("torch", "torch")
        try:
            self._device = torch.device("cpu" if device is None else device)
            if self._device.type != "cuda":
                torch.empty(0, device=self._device)
        except (RuntimeError, TypeError, AssertionError, ImportError) as error:  # Each backend has its own.
            raise UsageError(f"{device!r} is not a PyTorch device here: {str(error).splitlines()[0]:.200}") from None
        self._copies: Any = None
        self.copies_to_device = self._device.type != "cpu"
        if self._device.type == "cuda":
            if not torch.cuda.is_available():
                raise UsageError(f"device={device!r} needs CUDA, which this PyTorch cannot use; leave device out")
            if self._device.index is None:
                self._device = torch.device("cuda", torch.cuda.current_device())
            elif self._device.index >= (count := torch.cuda.device_count()):
                raise UsageError(f"there is no device {device!r}; this process sees {count}, numbered from 0")

    def start(self, names: list[str], arrays: list[Any]) -> Callable[[], list[Any]]:
        # Nearly all batches are plain numbers, and those should cost no Python for each column.
        if self._device.type == "cpu" and set(map(type, arrays)) == {np.ndarray}:
            with contextlib.suppress(TypeError, ValueError):
                return self._start(arrays)
        lists = {number: rows for number, array in enumerate(arrays) if (rows := _as_text(array)) is not None}
        if not lists:
            return self._start(as_numbers(names, arrays))
        others = [number for number in range(len(arrays)) if number not in lists]
        tensors = self._start(as_numbers([names[n] for n in others], [arrays[n] for n in others]))

        def hand_over() -> list[Any]:
            columns = lists | dict(zip(others, tensors(), strict=True))
            return [columns[number] for number in range(len(columns))]

        return hand_over

    def _start(self, arrays: list[NDArray[Any]]) -> Callable[[], list[Any]]:
        if self._device.type == "cuda":
            return self._start_on_cuda(arrays)
        if self._device.type == "mps":  # Apple's GPUs have no float64, which is what the decimals of a CSV become.
            arrays = [array.astype(np.float32) if array.dtype == np.float64 else array for array in arrays]
        tensors = list(map(self._torch.from_numpy, arrays))
        if self.copies_to_device:
            tensors = [tensor.to(self._device) for tensor in tensors]
        return lambda: tensors

    def _start_on_cuda(self, arrays: list[NDArray[Any]]) -> Callable[[], list[Any]]:
        """All columns travel in one buffer, since each copy has a fixed cost that outweighs a small column."""
        torch, cuda, device = self._torch, self._torch.cuda, self._device
        if self._copies is None:
            self._copies = cuda.Stream(device)
        starts = [0, *itertools.accumulate(-(-array.nbytes // _ALIGNMENT) * _ALIGNMENT for array in arrays)]
        spans = [slice(start, start + array.nbytes) for start, array in zip(starts, arrays, strict=False)]
        # Only a copy from pinned memory, on a stream of its own, overlaps with the kernels of the step before.
        # PyTorch's allocator does not reuse a pinned block until the copy from it has ended.
        with cuda.device(device), cuda.stream(self._copies):
            pinned = torch.empty(starts[-1], dtype=torch.uint8, device="cpu", pin_memory=True)
            memory = pinned.numpy()
            for span, array in zip(spans, arrays, strict=True):
                memory[span].view(array.dtype).reshape(array.shape)[...] = array
            copy = pinned.to(device, non_blocking=True)
            copied = self._copies.record_event()
        # Views of one tensor share a count of changes, so autograd would take a write to one column for a write to
        # all. A tensor that is only set to the same memory has a count of its own.
        storage, tensors = copy.untyped_storage(), []
        for span, array in zip(spans, arrays, strict=True):
            tensor = copy.new_empty(0, dtype=getattr(torch, array.dtype.name))
            tensors.append(tensor.set_(storage, span.start // array.itemsize, array.shape))

        def hand_over() -> list[Any]:
            current = cuda.current_stream(device)
            current.wait_event(copied)
            copy.record_stream(current)  # Else the next copy could reuse its memory while kernels still read it.
            return tensors

        return hand_over


def _as_text(column: Any) -> Any:
    """Text or bytes as lists, as PyTorch's own collation leaves them. None for any other column."""
    if not isinstance(column, np.ndarray):
        return column if isinstance(column, str | bytes) else None
    if column.dtype.kind != "O":
        return column.tolist() if column.dtype.kind in "SU" else None
    # A column has one type, so its first value tells. A batch of nothing but nulls may be of text too.
    first = next((value for value in column.flat if value is not None), "")
    if isinstance(first, str | bytes):
        return column.tolist()
    if isinstance(first, np.ndarray) and first.dtype.kind == "O":
        rows = [None if row is None else _as_text(row) for row in column]
        return rows if all(text is not None or row is None for text, row in zip(rows, column, strict=True)) else None
    return None


def register_as_dataset(kind: type) -> None:
    """Have `DataLoader` iterate a `kind`, if the program uses PyTorch."""
    if dataset := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
        dataset.register(kind)


def is_loader_worker() -> bool:
    worker_info = getattr(sys.modules.get("torch.utils.data"), "get_worker_info", None)
    return worker_info is not None and worker_info() is not None
