"""Making an image of one value, which may be an encoded image, a serialized tensor, raw bytes or numbers."""

import math
from typing import Any

import numpy as np
import PIL.Image
import pyarrow as pa
from numpy.typing import NDArray

from ingest.decode.columns import column_decoder
from ingest.elements.arrays import is_number
from ingest.inspection.blobs import recognise
from ingest.inspection.values import is_list, shape_text
from ingest.limits import Limits
from ingest.schema.decoded import Image, Tensor
from ingest.schema.dtypes import is_bytes_or_text, is_file_struct
from ingest.schema.features import Feature
from ingest.schema.variable import is_variable_tensor

_CHANNELS = (1, 3, 4)
_DTYPE_OF_WIDTH = {1: "uint8", 2: "<u2", 4: "<f4", 8: "<f8"}


class NoImage(Exception):
    """A value cannot be shown as an image. The message says why."""


def as_image(value: pa.Scalar, shape: tuple[int, ...] | None, dtype: str | None, limits: Limits) -> PIL.Image.Image:
    """`shape` and `dtype` are for values that do not know their own. A list of images gives its first."""
    kind = value.type
    if not value.is_valid:
        raise NoImage("it is absent")
    if isinstance(kind, pa.FixedShapeTensorType):
        return from_numbers(_numbers(value.value.values), shape or tuple(kind.shape))
    if is_variable_tensor(kind):
        return from_numbers(_numbers(value.value["data"].values), shape or tuple(value.value["shape"].as_py()))
    if is_list(kind) and is_number(kind.value_type):
        return from_numbers(_numbers(value.values), shape)
    if is_list(kind) and len(value):
        return as_image(value[0], shape, dtype, limits)
    if is_file_struct(kind):
        return as_image(value["bytes"], shape, dtype, limits)
    if is_bytes_or_text(kind):
        return _from_bytes(value.as_buffer().to_pybytes(), shape, dtype, limits)
    raise NoImage("it is empty" if is_list(kind) else f"it holds one {kind}")


def from_numbers(numbers: NDArray[Any], shape: tuple[int, ...] | None) -> PIL.Image.Image:
    if shape is None or len(shape) < 2:
        raise NoImage(f"its {numbers.size:,} values need a --shape")
    if math.prod(shape) != numbers.size or not numbers.size:
        raise NoImage(f"it has {numbers.size:,} values, but {shape_text(shape)} takes {math.prod(shape):,}")
    pixels = numbers.reshape(shape)
    while pixels.ndim > 3:  # The first frame of a video.
        pixels = pixels[0]
    if pixels.ndim == 3 and pixels.shape[2] not in _CHANNELS:
        pixels = pixels.transpose(1, 2, 0) if pixels.shape[0] in _CHANNELS else pixels[..., 0]
    return PIL.Image.fromarray(_as_bytes(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels))


def _numbers(values: pa.Array) -> NDArray[Any]:
    if not is_number(values.type):
        raise NoImage(f"it holds {values.type} values")
    return values.to_numpy(zero_copy_only=False)


def _as_bytes(pixels: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale to bytes. Values from 0 to 1 or from 0 to 255 run from black to white, and others are stretched."""
    if pixels.dtype == np.uint8:
        return pixels
    with np.errstate(all="ignore"):
        values = np.nan_to_num(pixels.astype(np.float64), posinf=0, neginf=0)
        low, high = values.min(), values.max()
        if low >= 0 and high <= 255:
            low, high = 0, 1 if high <= 1 else 255
        return ((values - low) * (255 / (high - low or 1))).round().astype(np.uint8)


def _from_bytes(data: bytes, shape: tuple[int, ...] | None, dtype: str | None, limits: Limits) -> PIL.Image.Image:
    blob = recognise(data)
    if blob.is_image:
        return _decoded(Image(mode="RGBA" if "A" in blob.detail else "RGB"), data, None, limits)
    if blob.kind == "tensor" and blob.shape is not None and blob.detail != "binary":
        return _decoded(Tensor(blob.detail, blob.shape or (1,)), data, shape, limits)
    if shape is None:
        raise NoImage(f"its {len(data):,} bytes are no encoded image; for raw pixels, pass --shape")
    width, rest = divmod(len(data), math.prod(shape))
    stored = dtype or _DTYPE_OF_WIDTH.get(width)
    if rest or stored is None or np.dtype(stored).itemsize != width:
        hint = f"; try --shape {shape_text(shape)}x3" if len(shape) == 2 and not rest and width % 3 == 0 else ""
        raise NoImage(f"its {len(data):,} bytes are not {shape_text(shape)} {dtype or 'raw'} values{hint}")
    return from_numbers(np.frombuffer(data, stored), shape)


def _decoded(feature: Feature, data: bytes, shape: tuple[int, ...] | None, limits: Limits) -> PIL.Image.Image:
    column, reasons = column_decoder(feature, limits)(pa.array([data], pa.large_binary()), None)
    if reasons:
        raise NoImage(reasons[0])
    return as_image(column[0], shape, None, limits)
