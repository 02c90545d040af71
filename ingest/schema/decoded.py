"""Features that are stored as one bytes value, and decoded on the workers."""

import contextlib
import functools
import math
from abc import abstractmethod
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.arguments import whole_number
from ingest.decode.raw import decode_raw, inflate
from ingest.decode.tensors import DTYPE_NUMBERS, decode_tensors
from ingest.decode.values import Blobs, Decoded, Shape
from ingest.errors import SchemaError
from ingest.limits import Limits
from ingest.schema.dtypes import arrow_type, dtype_name, is_bytes_or_text
from ingest.schema.features import Feature, Fixed, as_flag, as_shape
from ingest.schema.tensor_columns import tensor_column, tensor_type

_MODES = {"RGB": 3, "L": 1, "RGBA": 4}


class _Encoded(Feature):
    nullable: bool

    @property
    @abstractmethod
    def _element(self) -> tuple[str, Shape]:
        """The dtype and shape of a decoded value."""

    @abstractmethod
    def _decode(self, blobs: Blobs, limits: Limits) -> Decoded: ...

    @functools.cached_property
    def arrow_type(self) -> pa.DataType:
        return tensor_type(*self._element)

    def stored(self) -> Feature:
        return Fixed("large_binary", nullable=self.nullable, key=self.key)

    def decode(self, column: pa.Array, limits: Limits) -> tuple[pa.Array, dict[int, str]]:
        blobs = Blobs.of(column)
        return tensor_column(self._decode(blobs, limits), *self._element, blobs.present)

    def decoded_bytes(self, record_bytes: float) -> float:
        dtype, shape = self._element
        if is_bytes_or_text(kind := arrow_type(dtype)) or None in shape:
            return record_bytes
        return math.prod(shape) * -(-kind.bit_width // 8)  # type: ignore[arg-type]

    def _settle(self, **values: Any) -> None:
        super()._settle(nullable=as_flag("nullable", self.nullable), **values)


@dataclass(frozen=True, repr=False)
class Raw(_Encoded):
    """Numbers packed into bytes, as `tf.io.decode_raw` and `tf.reshape` read them.

    One size in `shape` may be None or -1, for as many as there are. `byte_order` is "little" or "big", and
    `compression` is None or "zlib". Where the feature is absent, a row is null if `nullable`, else it is an error.
    """

    dtype: Any
    shape: Shape
    _: KW_ONLY
    byte_order: str = "little"
    compression: str | None = None
    nullable: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        dtype, shape = dtype_name(self.dtype), _as_open_shape(self.shape)
        if dtype not in DTYPE_NUMBERS or is_bytes_or_text(arrow_type(dtype)):
            raise SchemaError(f"Raw reads integers, floats and bools, not {dtype}")
        if shape.count(None) > 1 or (None in shape and 0 in shape):
            raise SchemaError(f"the bytes do not tell the unknown sizes of {shape}; leave only one open")
        is_big = isinstance(self.dtype, np.dtype) and self.dtype.byteorder == ">"
        byte_order = "big" if is_big else _one_of("byte_order", self.byte_order, ["little", "big"])
        compression = None if self.compression is None else _one_of("compression", self.compression, ["zlib"])
        self._settle(dtype=dtype, shape=shape, byte_order=byte_order, compression=compression)

    @property
    def _element(self) -> tuple[str, Shape]:
        return self.dtype, self.shape

    def decoded_bytes(self, record_bytes: float) -> float:
        return super().decoded_bytes(record_bytes if self.compression is None else _expanded(record_bytes))

    def _decode(self, blobs: Blobs, limits: Limits) -> Decoded:
        dtype, reasons = np.dtype(self.dtype).newbyteorder(">" if self.byte_order == "big" else "<"), dict[int, str]()
        if self.compression is not None:
            most_bytes = min(int(super().decoded_bytes(limits.record_bytes)), limits.decompressed_bytes)
            blobs, reasons = inflate(blobs, most_bytes)
        decoded = decode_raw(blobs, dtype, self.shape)
        decoded.reasons.update(reasons)
        return decoded


@dataclass(frozen=True, repr=False)
class Tensor(_Encoded):
    """The output of `tf.io.serialize_tensor`, as `tf.io.parse_tensor` reads it.

    Sizes in `shape` may be None or -1, where they vary. Where the feature is absent, a row is null if `nullable`,
    else it is an error.
    """

    dtype: Any
    shape: Shape
    _: KW_ONLY
    nullable: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        dtype, shape = dtype_name(self.dtype), _as_open_shape(self.shape)
        if dtype not in DTYPE_NUMBERS:
            raise SchemaError(f"Tensor reads {', '.join(sorted(DTYPE_NUMBERS))}, not {dtype}")
        if is_bytes_or_text(arrow_type(dtype)) and None in shape and len(shape) > 1:
            raise SchemaError(f"a tensor of strings has a fixed shape or the shape (None,), not {shape}")
        self._settle(dtype=dtype, shape=shape)

    @property
    def _element(self) -> tuple[str, Shape]:
        return self.dtype, self.shape

    def _decode(self, blobs: Blobs, limits: Limits) -> Decoded:
        return decode_tensors(blobs, self.dtype, self.shape, limits.record_bytes)


@dataclass(frozen=True, repr=False)
class Image(_Encoded):
    """A JPEG, PNG, GIF, BMP, WebP, TIFF or PPM image, as uint8 of shape (height, width, channels).

    With `size=(height, width)` each image is resized bilinearly; without it, each keeps its own. `mode` is "RGB",
    "L" (grey) or "RGBA". Where the feature is absent, a row is null if `nullable`, else it is an error.
    """

    size: tuple[int, int] | None = None
    mode: str = "RGB"
    _: KW_ONLY
    nullable: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        self._settle(size=None if self.size is None else _as_size(self.size), mode=_one_of("mode", self.mode, _MODES))
        as_shape([size or 1 for size in self._element[1]])

    @property
    def _element(self) -> tuple[str, Shape]:
        return "uint8", (*(self.size or (None, None)), _MODES[self.mode])

    def decoded_bytes(self, record_bytes: float) -> float:
        return super().decoded_bytes(_expanded(record_bytes))

    def _decode(self, blobs: Blobs, limits: Limits) -> Decoded:
        from ingest.decode.images import decode_images  # Pillow is slow to import.

        return decode_images(blobs, self.size, _MODES[self.mode], limits.image_pixels)


def _expanded(record_bytes: float) -> float:
    # Masks and other plain pictures shrink a thousandfold, so even small records are decoded a few at a time.
    return max(16 * record_bytes, 256 << 10)


def _as_open_shape(shape: Any) -> Shape:
    if shape is None:
        raise SchemaError("give a shape, with None for each size that varies, as in (None,) or (None, None, 3)")
    sizes = list(shape) if np.iterable(shape) and not isinstance(shape, str) else [shape]
    is_open = [size is None or (isinstance(size, int | np.integer) and size == -1) for size in sizes]
    try:
        known = as_shape([1 if is_any else size for size, is_any in zip(sizes, is_open, strict=True)])
    except SchemaError:
        raise SchemaError(
            f"a shape is a list of whole numbers and None, of under 2**31 values in all, not {shape!r:.80}"
        ) from None
    return tuple(None if is_any else size for size, is_any in zip(known, is_open, strict=True))


def _as_size(size: Any) -> tuple[int, int]:
    with contextlib.suppress(TypeError, ValueError):
        height, width = size
        return whole_number("height", height, 1), whole_number("width", width, 1)
    raise SchemaError(
        f"size is (height, width), as in (224, 224), not {size!r:.80}; "
        + advice.feature_option("mode")
        + " sets the channels"
    )


def _one_of(name: str, value: Any, choices: Any) -> str:
    for choice in choices:
        if isinstance(value, str) and value.strip().lower() == choice.lower():
            return choice
    raise SchemaError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r:.80}")
