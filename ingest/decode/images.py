"""A column of encoded images to one buffer of pixels."""

import math

import numpy as np
from numpy.typing import NDArray

from ingest import native
from ingest.advice import message_of
from ingest.decode.pictures import BadPicture, Picture, open_picture
from ingest.decode.values import MOST_VALUES, Blobs, Decoded, too_many_values
from ingest.native.image import resize_picture


def decode_images(blobs: Blobs, size: tuple[int, int] | None, channels: int, most_pixels: int) -> Decoded:
    """Headers are read first, so that each image is decoded straight into its place."""
    pictures: dict[int, Picture] = {}
    reasons: dict[int, str] = {}
    shapes = np.zeros((len(blobs), 3), np.int64)
    for row in blobs.rows():
        try:
            pictures[row] = picture = open_picture(blobs[row], most_pixels)
            shapes[row] = *picture.size, channels
        except BadPicture as error:
            reasons[row] = message_of(error)
    if size is not None:
        shapes[:] = *size, channels
    ends = np.cumsum(shapes.prod(axis=1))
    total = int(ends[-1]) if len(ends) else 0
    if size is None and total > MOST_VALUES:
        raise too_many_values()
    pixels = native.allocate(total)
    for row, (end, shape) in enumerate(zip(ends.tolist(), shapes.tolist(), strict=True)):
        out = pixels[end - math.prod(shape) : end].reshape(shape)
        try:
            if row in pictures:
                _decode_into(out, pictures.pop(row))
            else:
                out.fill(0)
        except BadPicture as error:
            reasons[row] = message_of(error)
    return Decoded(pixels, shapes, reasons)


def _decode_into(out: NDArray[np.uint8], picture: Picture) -> None:
    if picture.size == out.shape[:2]:
        picture.decode(1, out)
        return
    height, width = picture.size
    shrink = picture.most_shrink(*out.shape[:2])
    shape = -(-height // shrink), -(-width // shrink), out.shape[2]
    pixels = native.allocate(math.prod(shape)).reshape(shape)
    picture.decode(shrink, pixels)
    resize_picture(pixels, height, width, shrink, out)
