"""Serialized tensors: what to ask of the kernel, and what its answers mean."""

import numpy as np

from ingest import advice
from ingest.decode.values import MOST_VALUES, Blobs, Decoded, Shape, shown, too_many_values
from ingest.native import protobuf as native
from ingest.native.protobuf import TensorProblem

_STRING = 7
DTYPE_NUMBERS = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "binary": _STRING,
    "string": _STRING,
    "int64": 9,
    "bool": 10,
    "uint16": 17,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
"""TensorFlow's numbers for the types that can be read."""

_READABLE = {number: name for name, number in reversed(DTYPE_NUMBERS.items())}
_UNREADABLE = {8: "complex64", 14: "bfloat16", 18: "complex128", 21: "variant"}


def decode_tensors(blobs: Blobs, dtype: str, shape: Shape, most_bytes: int) -> Decoded:
    number, sizes = DTYPE_NUMBERS[dtype], [-1 if size is None else size for size in shape]
    most_in_all = MOST_VALUES if None in shape or number == _STRING else 2**62
    try:
        values, offsets, shapes, faults = native.parse_tensors(
            blobs.data, blobs.offsets, number, sizes, most_bytes, most_in_all
        )
    except ValueError:
        raise too_many_values() from None
    reasons = {row: _explain(*fault, dtype, shape, most_bytes) for row, *fault in faults if blobs.present[row]}  # type: ignore[arg-type, call-arg]
    shapes = shapes.reshape(len(blobs), len(shape))
    if number == _STRING:
        return Decoded(np.diff(offsets), shapes, reasons, values)
    return Decoded(values.view(dtype), shapes, reasons)


def _explain(problem: TensorProblem, number: int, sizes: list[int], dtype: str, shape: Shape, most_bytes: int) -> str:
    match problem:
        case TensorProblem.WRONG_DTYPE if number in _READABLE:
            found = _READABLE[number]
            return f"it holds a tensor of {found}, not {dtype}; read it as " + advice.feature(
                "Tensor", found, tuple(sizes)
            )
        case TensorProblem.WRONG_DTYPE:
            found = _UNREADABLE.get(number, f"TensorFlow's type {number}")
            return f'it holds a tensor of {found}, which Arrow has no type for; read its bytes as "binary"'
        case TensorProblem.WRONG_SHAPE:
            return f"it holds a tensor of shape {shown(sizes)}, not {shown(shape)}; None stands for a size that varies"
        case TensorProblem.WRONG_COUNT:
            return f"the tensor is damaged: its values do not match its shape, {shown(sizes)}"
        case TensorProblem.TOO_LARGE:
            return f"a tensor of shape {shown(sizes)} is past the limit of {most_bytes:,} bytes" + advice.see_limit(
                "record_bytes"
            )
    return "it is not the output of tf.io.serialize_tensor; for packed numbers with no header, use Raw"
