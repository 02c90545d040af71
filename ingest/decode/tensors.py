"""Decodes the output of `tf.io.serialize_tensor`. The kernel parses it, and this words the faults."""

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.decode.tensor_columns import tensor_column
from ingest.decode.values import MAX_VALUES, Blobs, Decoded, Reasons, shown, too_many_values
from ingest.limits import Limits
from ingest.native import protobuf as kernel
from ingest.native.protobuf import TensorProblem
from ingest.schema.decoded import DTYPE_NUMBERS, Shape, Tensor

_STRING = DTYPE_NUMBERS["binary"]
_READABLE = {number: name for name, number in reversed(DTYPE_NUMBERS.items())}
_UNREADABLE = {8: "complex64", 14: "bfloat16", 18: "complex128", 21: "variant"}


def decode_tensor_column(column: pa.Array, feature: Tensor, limits: Limits) -> tuple[pa.Array, Reasons]:
    blobs = Blobs.of(column)
    return tensor_column(_parse(blobs, *feature.element, limits.record_bytes), *feature.element, blobs.present)


def _parse(blobs: Blobs, dtype: str, shape: Shape, max_bytes: int) -> Decoded:
    number, sizes = DTYPE_NUMBERS[dtype], [-1 if size is None else size for size in shape]
    max_in_all = MAX_VALUES if None in shape or number == _STRING else 2**62
    try:
        values, offsets, shapes, faults = kernel.parse_tensors(
            blobs.data, blobs.offsets, number, sizes, max_bytes, max_in_all
        )
    except ValueError:
        raise too_many_values() from None
    reasons = {row: _explain(*fault, dtype, shape, max_bytes) for row, *fault in faults if blobs.present[row]}  # type: ignore[arg-type, call-arg]
    shapes = shapes.reshape(len(blobs), len(shape))
    if number == _STRING:
        return Decoded(np.diff(offsets), shapes, reasons, values)
    return Decoded(values.view(dtype), shapes, reasons)


def _explain(problem: TensorProblem, number: int, sizes: list[int], dtype: str, shape: Shape, max_bytes: int) -> str:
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
            return f"a tensor of shape {shown(sizes)} is past the limit of {max_bytes:,} bytes" + advice.see_limit(
                "record_bytes"
            )
    return "it is not the output of tf.io.serialize_tensor; for packed numbers with no header, use Raw"
