"""What all frameworks share."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ingest.errors import SchemaError, UsageError


class Framework(Protocol):
    """One pass's way of making tensors. It is created on the caller's thread."""

    @property
    def copies_to_device(self) -> bool:
        """If so, only one batch is made ahead, since a device's memory is scarce."""

    def start(self, names: list[str], arrays: list[Any]) -> Callable[[], list[Any]]:
        """Begin to convert a batch, on any thread. The result is called when the batch is handed to the caller."""


def imported(module: str, package: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module:
            raise
        raise UsageError(f"{module}() needs the package {package}; run `pip install {package}`") from None


def as_numbers(names: list[str], values: list[Any]) -> list[NDArray[Any]]:
    """`values`, if tensors can hold them."""
    return [
        value if type(value) is np.ndarray and value.dtype.kind in "biuf" else _as_number(name, value)
        for name, value in zip(names, values, strict=True)
    ]


def _as_number(name: str, value: Any) -> NDArray[Any]:
    if isinstance(value, np.number | np.bool_):
        return np.asarray(value)
    raise SchemaError(_why_no_tensor(value), feature=name)


def _why_no_tensor(value: Any) -> str:
    values = np.ravel(value) if isinstance(value, np.ndarray) else [value]
    present = [each for each in values if each is not None]
    if isinstance(value, np.ma.MaskedArray) or (len(values) and not present):
        return "it has nulls, which a tensor cannot hold; give it default= in the schema, or fill them with map"
    if not present:
        return "its rows are empty lists, which have no type; use padded_batch"
    first = present[0]
    if isinstance(first, np.ndarray) and first.dtype.kind in "biuf":
        advice = 'use padded_batch or ragged="offsets"' if first.ndim == 1 else "use padded_batch"
        if first.ndim == 3:
            advice = f"give Image a size=, or {advice}"
        elif first.size and len(present) == len(values) and all(np.shape(each) == first.shape for each in present):
            advice = f'if they never do, give it Fixed("{first.dtype}", {first.shape}) in the schema; else {advice}'
        return f"its rows may differ in shape, which a tensor's cannot; {advice}, or numpy()"
    first = first.flat[0] if isinstance(first, np.ndarray) and first.size else first
    return (
        f"it holds {type(first).__name__} values, which a tensor cannot; leave it out with select, turn it into "
        "numbers with map, or use numpy()"
    )


def narrowed(name: str, array: NDArray[Any], dtype: Any, advice: str) -> NDArray[Any]:
    """Whole numbers as another type, which must hold them."""
    bounds = np.iinfo(dtype)
    if array.size and not bounds.min <= int(array.min()) <= int(array.max()) <= bounds.max:
        value = array.max() if int(array.max()) > bounds.max else array.min()
        raise SchemaError(f"the value {value} does not fit {np.dtype(dtype)}; {advice}", feature=name)
    return array.astype(dtype)
