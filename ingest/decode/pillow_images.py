"""Decodes one image with Pillow: every encoding but JPEG, and the rare JPEG files that simplejpeg refuses."""

import contextlib
import functools
import importlib
import io
import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import PIL.Image
from numpy.typing import NDArray

from ingest import advice

JPEG_START = b"\xff\xd8\xff"

_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
_PLUGINS = ("Png", "Jpeg", "Gif", "Bmp", "WebP", "Tiff", "Ppm")
_LUMA = np.array([9797, 19234, 3737], np.uint32)  # These are out of 2**15, as libpng rounds them for TensorFlow.
_OTHER_BYTE_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}


class BadImage(Exception):
    """Says why an image cannot be decoded."""


def check_jpeg_is_whole(data: bytes) -> None:
    if data.rfind(_JPEG_END) <= data.rfind(_JPEG_SCAN):
        raise BadImage("the JPEG image is cut short")


class PillowImage:
    """An image of which only the header has been read."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        self._data = data.tobytes()
        self._image = _open(self._data)
        self.sides: tuple[int, int] = self._image.height, self._image.width

    def pixels(self, mode: str, dtype: str) -> NDArray[Any]:
        """An array of (height, width, channels). It has 16 bits if the file has them and `dtype` can hold them."""
        image, keeps_16_bits = self._image, dtype != "uint8"
        is_deep_pgm = image.format == "PPM" and image.mode == "I" and (keeps_16_bits or mode == "P")
        if image.mode in ("I", "F") and not is_deep_pgm:
            raise BadImage(f'the image has 32-bit pixels, which do not fit {dtype}; read its bytes as "binary"')
        # Loading alone checks no PNG checksum, and accepts cut files once anyone sets LOAD_TRUNCATED_IMAGES.
        if self._data.startswith(JPEG_START):
            check_jpeg_is_whole(self._data)
        with as_damage():
            if image.format == "PNG":
                _open(self._data).verify()
            if mode == "P":
                pixels = _indices(image, dtype)
            elif keeps_16_bits and (deep := self._levels_of_16_bits()) is not None:
                pixels = _with_channels(deep, mode)
            else:
                pixels = _levels_of_8_bits(image, mode)
        return np.ascontiguousarray(np.atleast_3d(pixels))

    def _levels_of_16_bits(self) -> NDArray[np.uint16] | None:
        """The file's own channels, or None if they have fewer bits."""
        image = self._image
        if image.mode.startswith("I"):
            return np.atleast_3d(np.asarray(image).astype(np.uint16))
        stored_as = _raw_mode(image.tile[0]) if image.tile else ""
        if stored_as == "LA;16B":
            # Read as RGBA, the four bytes of each pixel come as they are.
            return np.asarray(_read_as(image, "RGBA")).view(">u2").astype(np.uint16)
        if match := re.fullmatch(r"(RGB[AX]?;16)([BLN])", stored_as):
            # Pillow keeps only the high byte of such colours. Told the wrong byte order, it keeps the low byte.
            low = _read_as(_open(self._data), match[1] + _OTHER_BYTE_ORDER[match[2]])
            return np.asarray(image).astype(np.uint16) << 8 | np.asarray(low)
        return None


def _raw_mode(tile: Any) -> str:
    """Pillow's name for the way that a part of the file stores its pixels."""
    first = tile[3][0] if isinstance(tile[3], tuple) and tile[3] else tile[3]
    return first if isinstance(first, str) else ""


def _read_as(image: Any, raw_mode: str) -> Any:
    image.tile = [
        tile._replace(args=(raw_mode, *tile.args[1:]) if isinstance(tile.args, tuple) else raw_mode)
        for tile in image.tile
    ]
    return image


def _with_channels(levels: NDArray[np.uint16], mode: str) -> NDArray[np.uint16]:
    """Convert 16-bit grey or colour, with or without alpha, to `mode`."""
    has_alpha, is_grey = levels.shape[2] % 2 == 0, levels.shape[2] <= 2
    if mode == "L":
        return levels[..., 0] if is_grey else (levels[..., :3] @ _LUMA >> 15).astype(np.uint16)
    converted = np.full((*levels.shape[:2], len(mode)), 65535, np.uint16)
    converted[..., :3] = levels[..., : 1 if is_grey else 3]
    if mode == "RGBA" and has_alpha:
        converted[..., 3] = levels[..., -1]
    return converted


def _levels_of_8_bits(image: Any, mode: str) -> NDArray[np.uint8]:
    if image.mode.startswith("I;16"):
        image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")
    if mode == "L" and image.mode not in ("1", "L", "LA"):
        return (np.asarray(image.convert("RGB")) @ _LUMA >> 15).astype(np.uint8)
    return np.asarray(image if image.mode == mode else image.convert(mode))


def _indices(image: Any, dtype: str) -> NDArray[Any]:
    """A palette's indices. Masks are also saved as grey images, whose levels are then the indices."""
    if image.mode not in ("P", "PA", "L", "LA", "1") and not image.mode.startswith("I"):
        reason = f"the image has {image.mode} colours and no palette, so it has no indices; read it with "
        raise BadImage(reason + advice.feature_option(mode="RGB") + " and " + advice.feature_option(resample="nearest"))
    highest = _highest_stretched_level(image)
    indices = np.atleast_3d(image)[..., 0]
    if highest:
        indices = np.rint(indices * (highest / (255 if image.mode == "L" else 65535))).astype(np.uint16)
    if dtype == "uint8" and indices.itemsize > 1 and indices.max() > 255:
        raise BadImage(f"the index {indices.max()} does not fit uint8; pass " + advice.feature_option(dtype="uint16"))
    # Pillow's bools are the bytes 0 and 255, so they are compared rather than cast.
    return (indices.view(np.uint8) > 0 if indices.dtype == bool else indices).astype(dtype)


def _highest_stretched_level(image: Any) -> int | None:
    """The highest level that a grey file can hold, where Pillow stretches that to white."""
    if image.mode in ("1", "P", "PA") or not image.tile:
        return None
    if bits := re.fullmatch(r"L;([24])", _raw_mode(image.tile[0])):
        return 2 ** int(bits[1]) - 1
    return image.tile[0][3][-1] if image.tile[0][0] in ("ppm", "ppm_plain") else None


def _open(data: bytes) -> Any:
    # `PIL.Image.open` would apply Pillow's global pixel limit in place of ours, and try formats that run programs.
    for factory, accepts in _formats():
        if accepts(data[:16]) is True:
            with as_damage():
                return factory(io.BytesIO(data), "")
    found = f"it starts with {data[:8]!r}" if data else "it is empty"
    raise BadImage(f"it is not a JPEG, PNG, GIF, BMP, WebP, TIFF or PPM image ({found}); for bare pixels, use Raw")


@functools.cache
def _formats() -> list[Any]:
    for plugin in _PLUGINS:
        importlib.import_module(f"PIL.{plugin}ImagePlugin")
    return [PIL.Image.OPEN[plugin.upper()] for plugin in _PLUGINS]


@contextlib.contextmanager
def as_damage() -> Iterator[None]:
    try:
        yield
    except (MemoryError, BadImage):
        raise
    except Exception as error:  # Pillow's readers raise almost every kind.
        raise BadImage(f"the image is damaged or cut short ({str(error)!r:.200})") from None
