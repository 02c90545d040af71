"""Decodes a column of images into one buffer.

The kernel decodes the common kind of JPEG file in one call, without the GIL. Libraries decode the other files one by
one, and the kernel then crops, resizes and stores each of them in the same way.
"""

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice, native
from ingest.decode.image_files import ImageFile, JpegImage, open_image
from ingest.decode.pillow_images import BadImage
from ingest.decode.tensor_columns import tensor_column
from ingest.decode.values import MAX_VALUES, Blobs, Decoded, Reasons, Seeds, too_many_values
from ingest.limits import Limits
from ingest.native import image as kernel
from ingest.plan.hashing import Purpose, derive
from ingest.schema.crops import CenterCrop, RandomCrop
from ingest.schema.decoded import Image


class ImageDecoder:
    def __init__(self, feature: Image, limits: Limits) -> None:
        self._feature, self._max_pixels, self._recipe = feature, limits.image_pixels, _recipe_of(feature)

    def __call__(self, column: pa.Array, seeds: Seeds | None) -> tuple[pa.Array, Reasons]:
        feature, blobs = self._feature, Blobs.of(column)
        epoch_key, positions = seeds or (0, np.zeros(len(blobs), np.int64))
        key = derive(epoch_key, Purpose.IMAGES)

        # All headers are read first, so that each image can be decoded straight into its place.
        jpeg_sides, others, reasons = self._read_headers(blobs)
        sides = jpeg_sides.copy()
        for row, image in others.items():
            sides[row] = image.sides
        shapes = self._shapes(sides)
        ends = np.cumsum(counts := shapes.prod(axis=1))
        total, level_bytes = int(ends[-1]) if len(ends) else 0, np.dtype(feature.dtype).itemsize
        if feature.size is None and total > MAX_VALUES:
            raise too_many_values()
        out, starts = native.allocate(total * level_bytes), (ends - counts) * level_bytes
        if feature.size is not None and column.null_count:
            out.reshape(len(blobs), -1)[~blobs.present] = 0

        declined = kernel.decode_jpegs(self._recipe, blobs.data, blobs.offsets, jpeg_sides, key, positions, starts, out)
        for row in [*declined, *others]:
            try:
                image = others.pop(row, None) or self._open(blobs[row])
                if image.sides != tuple(sides[row]):
                    raise BadImage("the image is damaged: its header gives two sizes")
                self._render(image, key, int(positions[row]), int(starts[row]), out)
            except BadImage as error:
                reasons[row] = advice.message_of(error)
        return tensor_column(Decoded(out.view(feature.dtype), shapes, reasons), *feature.element, blobs.present)

    def _read_headers(self, blobs: Blobs) -> tuple[NDArray[np.int64], dict[int, ImageFile], Reasons]:
        """The sides of the files that the kernel decodes, with zeros for the rest; the other files; and bad rows."""
        sides = kernel.read_jpeg_sides(blobs.data, blobs.offsets).reshape(-1, 2)
        sides[~blobs.present | (sides.prod(axis=1) > self._max_pixels) | (self._feature.mode == "P")] = 0
        others, reasons = {}, {}
        for row in np.flatnonzero(blobs.present & (sides[:, 0] == 0)).tolist():
            try:
                others[row] = self._open(blobs[row])
            except BadImage as error:
                reasons[row] = advice.message_of(error)
        return sides, others, reasons

    def _open(self, data: NDArray[np.uint8]) -> ImageFile:
        image = open_image(data, self._feature.mode)
        height, width = image.sides
        if height * width > self._max_pixels:
            reason = f"the image is {width} x {height} pixels, past the limit of {self._max_pixels:,}"
            raise BadImage(reason + advice.see_limit("image_pixels"))
        if min(height, width) < 1:
            raise BadImage("the image is damaged: it has no pixels")
        return image

    def _render(self, image: ImageFile, key: int, position: int, start: int, out: NDArray[np.uint8]) -> None:
        if isinstance(image, JpegImage):
            shrink = kernel.jpeg_shrink(self._recipe, image.sides, key, position)
            pixels = image.pixels(self._feature.mode, shrink)
        else:
            shrink, pixels = 1, image.pixels(self._feature.mode, self._feature.dtype)
        if pixels.shape[:2] != tuple(-(-side // shrink) for side in image.sides):
            raise BadImage("the image is damaged: its pixels do not have the size that its header gives")
        kernel.render_pixels(self._recipe, pixels, image.sides, shrink, key, position, start, out)

    def _shapes(self, sides: NDArray[np.int64]) -> NDArray[np.int64]:
        shapes = np.empty((len(sides), 3), np.int64)
        shapes[:, :2] = self._feature.size or sides
        shapes[:, 2] = self._feature.channels * (shapes[:, 0] > 0)
        return shapes[:, [2, 0, 1]] if self._feature.layout == "CHW" else shapes


def _recipe_of(feature: Image) -> kernel.Recipe:
    crop, resample = feature.crop, "nearest" if feature.mode == "P" else feature.resample
    return kernel.Recipe(
        size=feature.size,
        channels=feature.channels,
        random_crop=(crop.scale, crop.ratio) if isinstance(crop, RandomCrop) else None,
        center_fraction=crop.fraction if isinstance(crop, CenterCrop) else None,
        flip=feature.flip,
        filter=kernel.Filter[resample.upper()],
        antialias=(crop is not None or resample == "bicubic") if feature.antialias is None else feature.antialias,
        channels_first=feature.layout == "CHW",
        type=kernel.LevelType[feature.dtype.upper()],
        mean=np.broadcast_to(feature.mean or 0.0, feature.channels).tolist(),
        deviation=np.broadcast_to(feature.std or 1.0, feature.channels).tolist(),
    )
