"""Features that are stored as one bytes value, from which `ingest.decode` makes a tensor."""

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
from ingest.errors import SchemaError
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
    def element(self) -> tuple[str, Shape]:
        return self.dtype, self.shape

    def decoded_bytes(self, record_bytes: float) -> float:
        return super().decoded_bytes(record_bytes if self.compression is None else _expanded(record_bytes))


@dataclass(frozen=True, repr=False)
class Tensor(Encoded):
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
    def element(self) -> tuple[str, Shape]:
        return self.dtype, self.shape


@dataclass(frozen=True, repr=False)
class Image(Encoded):
    """A JPEG, PNG, GIF, BMP, WebP, TIFF or PPM image, by default as uint8 of shape (height, width, channels).

    With `size=(height, width)` each image is resized; without it, each keeps its own. `mode` is "RGB", "L" (grey),
    "RGBA" or "P" (a palette's indices, which are always resized by "nearest").

    `crop` is a `RandomCrop` or a `CenterCrop`, which chooses the part that is resized. `flip` mirrors half of the
    rows. Random draws depend only on the seed, the epoch and the row's position, so an image and its mask get the same.

    `resample` is "bilinear", "nearest" or "bicubic". By default `antialias` is on with `crop` or "bicubic".
    `layout` is "HWC" or "CHW". `dtype="uint16"` keeps 16 bits. A float `dtype` scales the levels to 0..1, and then
    subtracts `mean` and divides by `std`, which are one number or one for each channel.

    Where the feature is absent, a row is null if `nullable`, else it is an error.
    """

    size: tuple[int, int] | None = None
    mode: str = "RGB"
    crop: RandomCrop | CenterCrop | None = None
    flip: bool = False
    resample: str = "bilinear"
    antialias: bool | None = None
    layout: str = "HWC"
    dtype: Any = "uint8"
    mean: Any = None
    std: Any = None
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
        self._settle(mean=self._for_each_channel("mean"), std=self._for_each_channel("std"))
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
        if self.mean is not None and max(self.mean) > _LARGEST_MEAN:
            raise SchemaError(f"mean and std apply to levels from 0 to 1, so divide {self.mean} and std by 255")
        if self.std is not None and min(self.std) <= 0:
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
