"""Features that are stored as one bytes value, from which `ingest.decode` makes a tensor."""

from __future__ import annotations

import contextlib
import functools
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.arguments import whole_number
from ingest.errors import SchemaError
from ingest.hints import DType
from ingest.schema.crops import CenterCrop, RandomCrop, finite_numbers
from ingest.schema.dtypes import arrow_type, dtype_name, is_bytes_or_text, shaped
from ingest.schema.features import Feature, Fixed, as_flag, as_shape
from ingest.schema.variable import variable_tensor

Shape = tuple[int | None, ...]
"""None stands for a size that varies from row to row."""

DTYPE_NUMBERS = {
    "float32": 1,
    "float64": 2,
    "int32": 3,
    "uint8": 4,
    "int16": 5,
    "int8": 6,
    "binary": 7,
    "string": 7,
    "int64": 9,
    "bool": 10,
    "uint16": 17,
    "float16": 19,
    "uint32": 22,
    "uint64": 23,
}
"""TensorFlow's numbers for the types that can be read."""

_CHANNELS = {"RGB": 3, "L": 1, "RGBA": 4, "P": 1}
_IMAGE_DTYPES = ("uint8", "uint16", "float16", "float32", "float64")
_LARGEST_MEAN = 10  # A larger one was surely meant for levels from 0 to 255.


class Encoded(Feature, abstract=True):
    """A feature that is stored as one bytes value, and decodes to a tensor."""

    nullable: bool

    @property
    @abstractmethod
    def element(self) -> tuple[str, Shape]:
        """The dtype and shape of a decoded value."""

    @functools.cached_property
    def arrow_type(self) -> pa.DataType:
        dtype, shape = self.element
        if None not in shape:
            return shaped(arrow_type(dtype), shape)  # type: ignore[arg-type]
        return pa.list_(arrow_type(dtype)) if len(shape) == 1 else variable_tensor(arrow_type(dtype), len(shape))

    @functools.cached_property
    def fixed_bytes(self) -> int | None:
        """The bytes of a decoded value, if all have the same number."""
        dtype, shape = self.element
        if is_bytes_or_text(kind := arrow_type(dtype)) or None in shape:
            return None
        return math.prod(shape) * -(-kind.bit_width // 8)  # type: ignore[arg-type]

    def stored(self) -> Feature:
        return Fixed("large_binary", nullable=self.nullable, key=self.key)

    def decoded_bytes(self, record_bytes: float) -> float:
        return record_bytes if self.fixed_bytes is None else self.fixed_bytes

    def _settle(self, **values: Any) -> None:
        super()._settle(nullable=as_flag("nullable", self.nullable), **values)


@dataclass(frozen=True, repr=False)
class Raw(Encoded):
    """A column of arrays that are stored as packed bytes, as `tf.io.decode_raw` and `tf.reshape` read them.

    Args:
        dtype: The type of the numbers, such as "uint8" or "float32".
        shape: The shape of one row's array. One size may be None or -1, for as many as the bytes hold.
        byte_order: The order of each number's bytes.
        compression: "zlib" inflates each value first.
        nullable: Whether a record that lacks the feature gives null. Otherwise it is an error.
        key: The name in the records, where the column is to have another.

    Example:
        >>> schema = {"pixels": ingest.Raw("uint8", (28, 28)), "points": ingest.Raw("float32", (None, 3))}
    """

    dtype: DType
    shape: Shape
    _: KW_ONLY
    byte_order: Literal["little", "big"] = "little"
    compression: Literal["zlib"] | None = None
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
    def element(self) -> tuple[str, Shape]:
        return self.dtype, self.shape

    def decoded_bytes(self, record_bytes: float) -> float:
        return super().decoded_bytes(record_bytes if self.compression is None else _expanded(record_bytes))


@dataclass(frozen=True, repr=False)
class Tensor(Encoded):
    """A column of tensors that `tf.io.serialize_tensor` wrote, as `tf.io.parse_tensor` reads them.

    Args:
        dtype: The type that the tensors were stored with. For `tf.string`, give "binary" or "string".
        shape: The shape of one row's tensor, with None or -1 for each size that varies.
        nullable: Whether a record that lacks the feature gives null. Otherwise it is an error.
        key: The name in the records, where the column is to have another.

    Example:
        >>> schema = {"states": ingest.Tensor("float32", (None, 7))}
    """

    dtype: DType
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
    def element(self) -> tuple[str, Shape]:
        return self.dtype, self.shape


@dataclass(frozen=True, repr=False)
class Image(Encoded):
    """A column of JPEG, PNG, GIF, BMP, WebP, TIFF or PPM images, which the workers decode, crop and resize.

    By default a row is a uint8 array of shape (height, width, 3). Random crops and flips depend only on the shuffle's
    seed, the epoch and the row's place in it. So they are the same after a resume, and for an image and its mask.

    Args:
        size: The `(height, width)` to resize to, whatever the aspect ratio. With None, each image keeps its own size.
        mode: The channels: "RGB", "L" for grey, "RGBA", or "P" for the indices of a palette, as in a mask. "P" is
            always resized by "nearest".
        crop: An `ingest.RandomCrop` or `ingest.CenterCrop`, which chooses the part that is resized. It needs a `size`.
        flip: Whether to mirror a random half of the rows, left to right.
        resample: The filter that resizes.
        antialias: Whether to smooth an image as it shrinks. By default it is on with `crop` or "bicubic".
        layout: The order of the axes: "HWC" has the channels last, and "CHW" has them first, as PyTorch wants.
        dtype: "uint8", "uint16" to keep 16 bits, or a float type, for which the levels are scaled to run from 0 to 1.
        mean: What to subtract from those floats: one number, or one for each channel.
        std: What to divide them by afterwards, likewise.
        nullable: Whether a record that lacks the feature gives null. Otherwise it is an error.
        key: The name in the records, where the column is to have another.

    Example:
        >>> image = ingest.Image(size=(32, 32), crop=ingest.RandomCrop(), flip=True, layout="CHW", dtype="float32")
        >>> next(iter(ingest.stream("data/train-*", {"image": image}).batch(8).numpy()))["image"].shape
        (8, 3, 32, 32)
    """

    size: tuple[int, int] | None = None
    mode: Literal["RGB", "L", "RGBA", "P"] = "RGB"
    crop: RandomCrop | CenterCrop | None = None
    flip: bool = False
    resample: Literal["bilinear", "nearest", "bicubic"] = "bilinear"
    antialias: bool | None = None
    layout: Literal["HWC", "CHW"] = "HWC"
    dtype: Literal["uint8", "uint16", "float16", "float32", "float64"] | Any = "uint8"
    mean: float | Sequence[float] | None = None
    std: float | Sequence[float] | None = None
    _: KW_ONLY
    nullable: bool = False
    key: str | None = None

    def __post_init__(self) -> None:
        self._settle(
            size=None if self.size is None else _as_size(self.size),
            mode=_one_of("mode", self.mode, _CHANNELS),
            flip=as_flag("flip", self.flip),
            resample=_one_of("resample", self.resample, ["bilinear", "nearest", "bicubic"]),
            antialias=None if self.antialias is None else as_flag("antialias", self.antialias),
            layout=_one_of("layout", self.layout, ["HWC", "CHW"]),
            dtype=_one_of("dtype", dtype_name(self.dtype), _IMAGE_DTYPES),
        )
        mean, std = self._for_each_channel("mean"), self._for_each_channel("std")
        self._settle(mean=mean, std=std)
        as_shape([size or 1 for size in self.element[1]])
        if not isinstance(self.crop, RandomCrop | CenterCrop | None):
            raise SchemaError(f"crop is ingest.RandomCrop() or ingest.CenterCrop(), not {self.crop!r:.80}")
        if self.crop is not None and self.size is None:
            raise SchemaError(
                "a crop is resized, so it needs " + advice.feature_option(size=(224, 224)) + " or the like"
            )
        if self.mode == "P" and self.dtype.startswith("float"):
            raise SchemaError(
                f'the indices of mode "P" are whole numbers, so dtype is uint8 or uint16, not {self.dtype}'
            )
        if mean is not None and max(mean) > _LARGEST_MEAN:
            raise SchemaError(f"mean and std apply to levels from 0 to 1, so divide {self.mean} and std by 255")
        if std is not None and min(std) <= 0:
            raise SchemaError(f"std must be above 0, not {self.std}")

    @property
    def channels(self) -> int:
        return _CHANNELS[self.mode]

    @property
    def is_random(self) -> bool:
        return self.flip or isinstance(self.crop, RandomCrop)

    @property
    def element(self) -> tuple[str, Shape]:
        sides = self.size or (None, None)
        return self.dtype, (self.channels, *sides) if self.layout == "CHW" else (*sides, self.channels)

    def decoded_bytes(self, record_bytes: float) -> float:
        return super().decoded_bytes(_expanded(record_bytes) * np.dtype(self.dtype).itemsize)

    def _for_each_channel(self, name: str) -> tuple[float, ...] | None:
        if (given := getattr(self, name)) is None:
            return None
        if not self.dtype.startswith("float"):
            raise SchemaError(f"{name} applies to levels from 0 to 1; pass " + advice.feature_option(dtype="float32"))
        if len(values := finite_numbers(given)) not in (1, self.channels):
            raise SchemaError(f"{name} is one number, or one for each of {self.channels} channels, not {given!r:.80}")
        return values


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
