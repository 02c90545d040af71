"""Paddle tensors."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.errors import UsageError
from ingest.nodes.node import Traits
from ingest.outputs.tensors import as_numbers, imported, narrowed

# Paddle would take uint16 for bfloat16, and has no arithmetic on the wider two.
_SIGNED: dict[Any, Any] = {np.dtype(np.uint16): np.int32, np.dtype(np.uint32): np.int64, np.dtype(np.uint64): np.int64}


class Paddle:
    def __init__(self, device: Any, traits: Traits) -> None:
        self._paddle = imported("paddle", "paddlepaddle")
        self._device, self.copies_to_device = device, device is not None
        try:
            self._device = self._paddle.to_tensor(0, place=device).place  # The default is that of the caller's thread.
        except (ValueError, RuntimeError) as error:
            raise UsageError(f"{device!r} is not a Paddle device here: {error}") from None
        except AttributeError:  # Paddle fails in wording its own refusal of a bare "gpu" or "xpu".
            raise UsageError(f"{device!r} is not a Paddle device here: this Paddle was built without it") from None

    def start(self, names: list[str], arrays: list[Any]) -> Callable[[], list[Any]]:
        arrays = as_numbers(names, arrays)
        tensors = [self._paddle.to_tensor(array, place=self._device) for array in map(_signed, names, arrays)]
        return lambda: tensors


def _signed(name: str, array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype not in _SIGNED:
        return array
    return narrowed(name, array, _SIGNED[array.dtype], "Paddle has no uint64, so make it smaller with map")
