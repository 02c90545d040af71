"""One encoded image: JPEG through libjpeg-turbo, and the other encodings through Pillow. Both release the GIL."""

import contextlib
import functools
import importlib
import io
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
import PIL.Image
import simplejpeg  # type: ignore[import-untyped]
from numpy.typing import NDArray

from ingest import advice

_PLUGINS = ("Png", "Jpeg", "Gif", "Bmp", "WebP", "Tiff", "Ppm")
_JPEG_START, _JPEG_SCAN, _JPEG_END = b"\xff\xd8\xff", b"\xff\xda", b"\xff\xd9"
# libjpeg's warnings about a file whose pixels are all there. TensorFlow and browsers read such files.
_HARMLESS = ("extraneous bytes", "JFIF revision", "Adobe color transform", "Invalid SOS parameters", "subsampling")
_LUMA = np.array([9797, 19234, 3737], np.uint32)  # out of 2**15, as libpng rounds them for TensorFlow


class BadPicture(Exception):
    pass


class Picture(Protocol):
    """An image of which only the header has been read."""

    size: tuple[int, int]
    """Its height and width."""

    def most_shrink(self, height: int, width: int) -> int:
        """By how much decoding can shrink it, and leave it at least this large."""

    def decode(self, shrink: int, out: NDArray[np.uint8]) -> None:
        """Fill `out`, which has 1, 3 or 4 channels."""


def open_picture(data: NDArray[np.uint8], most_pixels: int) -> Picture:
    picture: Picture | None = None
    if data[:3].tobytes() == _JPEG_START:
        # Pillow reads the rare layouts that simplejpeg has no name for, and says what is wrong with a damaged header.
        with contextlib.suppress(ValueError, KeyError):
            picture = _Jpeg(data)
    height, width = (picture := picture or _Other(data.tobytes())).size
    if height * width > most_pixels:
        raise BadPicture(
            f"the image is {width} x {height} pixels, past the limit of {most_pixels:,}"
            + advice.see_limit("image_pixels")
        )
    if min(height, width) < 1:
        raise BadPicture("the image is damaged: it has no pixels")
    return picture


class _Jpeg:
    def __init__(self, data: NDArray[np.uint8]) -> None:
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        self._data, self.size = data, (int(height), int(width))

    def most_shrink(self, height: int, width: int) -> int:
        # Only these scales have vector code. Below 8 pixels, a size no longer tells the decoder which one is meant.
        room = min(self.size[0] // max(height, 8), self.size[1] // max(width, 8))
        return next((shrink for shrink in (8, 4, 2) if shrink <= room), 1)

    def decode(self, shrink: int, out: NDArray[np.uint8]) -> None:
        height, width = out.shape[:2] if shrink > 1 else (0, 0)
        space = {1: "GRAY", 3: "RGB", 4: "RGBA"}[out.shape[2]]
        decode = functools.partial(simplejpeg.decode_jpeg, self._data, space, min_height=height, min_width=width)
        try:
            decode(buffer=out)
        except ValueError as error:
            # Only the first warning is reported, so a harmless one may hide a cut.
            _check_jpeg_is_whole(self._data.tobytes())
            with _as_damage():
                if not any(words in str(error) for words in _HARMLESS):
                    raise
                decode(buffer=out, strict=False)


class _Other:
    def __init__(self, data: bytes) -> None:
        self._data, self._image = data, _open(data)
        self.size = self._image.height, self._image.width

    def most_shrink(self, height: int, width: int) -> int:
        return 1

    def decode(self, shrink: int, out: NDArray[np.uint8]) -> None:
        image, mode = self._image, {1: "L", 3: "RGB", 4: "RGBA"}[out.shape[2]]
        if image.mode in ("I", "F"):
            raise BadPicture('the image has 32-bit pixels, which do not fit uint8; read its bytes as "binary"')
        # Loading alone checks no PNG checksum, and accepts cut files once anyone sets LOAD_TRUNCATED_IMAGES.
        if self._data.startswith(_JPEG_START):
            _check_jpeg_is_whole(self._data)
        with _as_damage():
            if image.format == "PNG":
                _open(self._data).verify()
            if image.mode.startswith("I;16"):
                image = PIL.Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
            elif image.mode == "P" and "transparency" in image.info:
                image = image.convert("RGBA")
            if mode == "L" and image.mode not in ("1", "L", "LA"):
                out[..., 0] = np.asarray(image.convert("RGB")) @ _LUMA >> 15
            else:
                out[:] = np.atleast_3d(image if image.mode == mode else image.convert(mode))


def _open(data: bytes) -> Any:
    # `PIL.Image.open` would apply Pillow's global pixel limit in place of ours, and try formats that run programs.
    for factory, accepts in _formats():
        if accepts(data[:16]) is True:
            with _as_damage():
                return factory(io.BytesIO(data), "")
    found = f"it starts with {data[:8]!r}" if data else "it is empty"
    raise BadPicture(f"it is not a JPEG, PNG, GIF, BMP, WebP, TIFF or PPM image ({found}); for bare pixels, use Raw")


@functools.cache
def _formats() -> list[Any]:
    for plugin in _PLUGINS:
        importlib.import_module(f"PIL.{plugin}ImagePlugin")
    return [PIL.Image.OPEN[plugin.upper()] for plugin in _PLUGINS]


def _check_jpeg_is_whole(data: bytes) -> None:
    if data.rfind(_JPEG_END) <= data.rfind(_JPEG_SCAN):
        raise BadPicture("the JPEG image is cut short")


@contextlib.contextmanager
def _as_damage() -> Iterator[None]:
    try:
        yield
    except (MemoryError, BadPicture):
        raise
    except Exception as error:  # Pillow's readers raise almost every kind.
        raise BadPicture(f"the image is damaged or cut short ({str(error)!r:.200})") from None
