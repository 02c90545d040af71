"""Opens an image that the kernel does not decode: any file but a regular JPEG file of the common kind."""

import contextlib
import functools
from typing import Any

import numpy as np
import simplejpeg  # type: ignore[import-untyped]
from numpy.typing import NDArray

from ingest.decode.pillow_images import JPEG_START, PillowImage, as_damage, check_jpeg_is_whole

# Words from libjpeg's warnings about a file whose pixels are all there. TensorFlow and browsers read such files.
_HARMLESS = ("extraneous bytes", "JFIF revision", "Adobe color transform", "Invalid SOS parameters", "subsampling")


class JpegImage:
    """A JPEG file of which libjpeg-turbo has read only the header."""

    def __init__(self, data: NDArray[np.uint8]) -> None:
        height, width, *_ = simplejpeg.decode_jpeg_header(data)
        self._data, self.sides = data, (int(height), int(width))

    def pixels(self, mode: str, shrink: int) -> NDArray[Any]:
        """An array of (height, width, channels), with each side divided by `shrink` and rounded up."""
        height, width = (-(-side // shrink) if shrink > 1 else 0 for side in self.sides)
        space = "GRAY" if mode == "L" else mode
        decode = functools.partial(simplejpeg.decode_jpeg, self._data, space, min_height=height, min_width=width)
        try:
            return decode()
        except ValueError as error:
            # Only the first warning is reported, so a harmless one may hide a cut.
            check_jpeg_is_whole(self._data.tobytes())
            with as_damage():
                if not any(words in str(error) for words in _HARMLESS):
                    raise
                return decode(strict=False)


ImageFile = JpegImage | PillowImage


def open_image(data: NDArray[np.uint8], mode: str) -> ImageFile:
    if mode != "P" and data[:3].tobytes() == JPEG_START:
        # Pillow reads the rare layouts that simplejpeg has no name for, and says what is wrong with a damaged header.
        with contextlib.suppress(ValueError, KeyError):
            return JpegImage(data)
    return PillowImage(data)
