"""The names of value types."""

import contextlib
import functools
import re
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.errors import SchemaError

TEXT_OR_INTEGER = "text or integer"
"""What `Hashed` and `Lookup` ask of a parser: `large_binary` values, in which whole numbers are decimal text."""

_SPELLINGS = {
    TEXT_OR_INTEGER: "large_binary",
    "float": "float32",
    "double": "float64",
    "halffloat": "float16",
    "int": "int64",
    "bytes": "binary",
    "text": "string",
    "date": "date32",
    "date32[day]": "date32",
    "date64[ms]": "date64",
    "timestamp": "timestamp[us]",
}


def dtype_name(dtype: Any) -> str:
    """The one name for a type that is given by name, or as an Arrow, NumPy, PyTorch, TensorFlow or Python type."""
    if isinstance(dtype, str) and dtype == TEXT_OR_INTEGER:
        return dtype
    if isinstance(dtype, type | np.dtype):
        dtype = np.dtype(dtype).name
    elif type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    elif isinstance(dtype, list | tuple):
        raise SchemaError(f'{dtype!r} is not a value type; the type comes before a shape, as in Fixed("int64", (3,))')
    elif not isinstance(dtype, str | pa.DataType) and isinstance(name := getattr(dtype, "name", None), str):
        dtype = "binary" if name == "string" else name  # tf.string holds any bytes.
    with contextlib.suppress(ValueError):
        if isinstance(dtype, str | pa.DataType):
            name = str(arrow_type(str(dtype).strip()))
            return _SPELLINGS.get(name, name)
    raise SchemaError(f'{dtype!r} is not a value type; use one such as "int64", "float32", "string" or "binary"')


@functools.cache
def arrow_type(name: str) -> pa.DataType:
    if zoned := re.fullmatch(r"timestamp\[(\w+), *tz=(.+)]", name):
        return pa.timestamp(zoned[1], zoned[2])
    if decimal := re.fullmatch(r"decimal(32|64|128|256)?\((\d+), *(\d+)\)", name):
        return getattr(pa, f"decimal{decimal[1] or 128}")(int(decimal[2]), int(decimal[3]))
    if sized := re.fullmatch(r"fixed_size_binary\[(\d{1,9})]", name):
        return pa.binary(int(sized[1]))
    return pa.type_for_alias(_SPELLINGS.get(name.lower(), name.lower()))


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def is_bytes_or_text(kind: pa.DataType) -> bool:
    return is_text(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def is_file_struct(kind: pa.DataType) -> bool:
    """Hugging Face stores an image, a sound or any other file as a struct of its `bytes` and its `path`."""
    return pa.types.is_struct(kind) and sorted(field.name for field in kind) == ["bytes", "path"]


def shaped(kind: pa.DataType, shape: tuple[int, ...]) -> pa.DataType:
    """The type of a column with values of `shape` in each row: a tensor of numbers, else nested lists."""
    if shape and (pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)):
        return pa.fixed_shape_tensor(kind, shape)
    for size in reversed(shape):
        kind = pa.list_(kind, size)
    return kind
