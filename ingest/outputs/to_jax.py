"""JAX arrays."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ingest.errors import UsageError
from ingest.outputs.tensors import as_numbers, imported, narrowed

_ADVICE = 'JAX would cut it short; run jax.config.update("jax_enable_x64", True), or make it smaller with map'


class Jax:
    def __init__(self, device: Any) -> None:
        self._jax = imported("jax", "jax")
        self._device, self.copies_to_device = device, device is not None
        # A `with` block sets these for the caller's thread only, and batches are made on another.
        self._has_x64, self._default_device = self._jax.config.jax_enable_x64, self._jax.config.jax_default_device
        if isinstance(device, str):
            platform, _, number = device.partition(":")
            try:
                self._device = self._jax.local_devices(backend=platform)[int(number or 0)]
            except (RuntimeError, ValueError, IndexError) as error:
                raise UsageError(f"{device!r} is not a JAX device here: {error}") from None
        elif not isinstance(device, (self._jax.Device, self._jax.sharding.Sharding, type(None))):
            raise UsageError(f'{device!r} is not a JAX device; pass a device, a name such as "gpu:0", or a sharding')

    def start(self, names: list[str], arrays: list[Any]) -> Callable[[], list[Any]]:
        arrays = as_numbers(names, arrays)
        with self._jax.enable_x64(self._has_x64), self._jax.default_device(self._default_device):
            placed = self._jax.device_put(list(map(self._fitted, names, arrays)), self._device)
        return lambda: placed

    def _fitted(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        dtype = self._jax.dtypes.canonicalize_dtype(array.dtype)
        return array if dtype == array.dtype or dtype.kind == "f" else narrowed(name, array, dtype, _ADVICE)
