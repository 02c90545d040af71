"""JAX arrays."""

from collections.abc import Callable
from typing import Any

from numpy.typing import NDArray

from ingest.errors import UsageError
from ingest.nodes.node import Traits
from ingest.outputs.tensors import as_numbers, imported, narrowed

_ADVICE = 'JAX would cut it short; run jax.config.update("jax_enable_x64", True), or make it smaller with map'


class Jax:
    def __init__(self, device: Any, traits: Traits) -> None:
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
        self._spans_processes = isinstance(device, self._jax.sharding.Sharding) and not device.is_fully_addressable
        self._shares = traits.shard.world_size if traits.shard else 1
        if self._spans_processes and self._shares > 1 and traits.uneven and not traits.endless:
            raise UsageError(
                "a global array needs a batch of the same size from every process at each step; shard with "
                'remainder="drop" or "pad", or make the stream endless with repeat()'
            )

    def start(self, names: list[str], arrays: list[Any]) -> Callable[[], list[Any]]:
        arrays = as_numbers(names, arrays)
        if self._spans_processes and self._shares == 1:
            # JAX asks the other processes whether they have the same values, and that must keep its place among the
            # program's other calls across processes.
            return lambda: self._placed(names, arrays)
        placed = self._placed(names, arrays)
        return lambda: placed

    def _placed(self, names: list[str], arrays: list[NDArray[Any]]) -> list[Any]:
        with self._jax.enable_x64(self._has_x64), self._jax.default_device(self._default_device):
            arrays = list(map(self._fitted, names, arrays))
            if self._spans_processes and self._shares > 1:
                return list(map(self._global, names, arrays))
            return self._jax.device_put(arrays, self._device)

    def _global(self, name: str, share: NDArray[Any]) -> Any:
        """The array whose rows are those of all ranks' batches. No rows travel between processes."""
        shape = (len(share) * self._shares, *share.shape[1:]) if share.ndim else ()
        try:
            return self._jax.make_array_from_process_local_data(self._device, share, shape)
        except ValueError as error:
            raise UsageError(
                f"{self._shares} ranks' batches of {name!r}, each of shape {share.shape}, do not fit the sharding. It "
                "must divide the first dimension among the ranks, and each batch among a rank's devices; for a short "
                f"last batch, pass drop_remainder=True. JAX says: {error}"
            ) from None

    def _fitted(self, name: str, array: NDArray[Any]) -> NDArray[Any]:
        dtype = self._jax.dtypes.canonicalize_dtype(array.dtype)
        return array if dtype == array.dtype or dtype.kind == "f" else narrowed(name, array, dtype, _ADVICE)
