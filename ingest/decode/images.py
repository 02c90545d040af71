"""Decodes a column of images into one buffer.

The kernel decodes the JPEG files in one call, without the GIL. Pillow decodes the other files one by one, and the
kernel then crops, resizes and stores each of them in the same way.
"""

import functools
import importlib

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice, native
from ingest.decode.pillow_images import CUT_JPEG, BadImage, PillowImage, damaged
from ingest.decode.tensor_columns import tensor_column
from ingest.decode.values import MAX_VALUES, Blobs, Decoded, Reasons, Seeds, too_many_values
from ingest.errors import IngestError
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

        for row, message in kernel.decode_jpegs(
            _libjpeg(), self._recipe, blobs.data, blobs.offsets, jpeg_sides, key, positions, starts, out
        ):
            reasons[row] = damaged(message) if kernel.is_whole_jpeg(blobs[row]) else CUT_JPEG
        for row in list(others):
            try:
                pixels = others.pop(row).pixels(feature.mode, feature.dtype)
                kernel.render_pixels(self._recipe, pixels, key, int(positions[row]), int(starts[row]), out)
            except BadImage as error:
                reasons[row] = advice.message_of(error)
        return tensor_column(Decoded(out.view(feature.dtype), shapes, reasons), *feature.element, blobs.present)

    def _read_headers(self, blobs: Blobs) -> tuple[NDArray[np.int64], dict[int, PillowImage], Reasons]:
        """The sides of the files that the kernel decodes, with zeros for the rest; Pillow's files; and the bad rows."""
        sides = kernel.read_jpeg_sides(_libjpeg(), blobs.data, blobs.offsets).reshape(-1, 2)
        sides[~blobs.present | (self._feature.mode == "P")] = 0
        areas = sides.prod(axis=1)
        reasons = {row: self._too_large(*sides[row]) for row in np.flatnonzero(areas > self._max_pixels).tolist()}
        sides[list(reasons)] = 0
        others = {}
        for row in np.flatnonzero(blobs.present & (areas == 0)).tolist():
            try:
                image = PillowImage(blobs[row])
                if image.sides[0] * image.sides[1] > self._max_pixels:
                    raise BadImage(self._too_large(*image.sides))
                others[row] = image
            except BadImage as error:
                reasons[row] = advice.message_of(error)
        return sides, others, reasons

    def _too_large(self, height: int, width: int) -> str:
        reason = f"the image is {width} x {height} pixels, past the limit of {self._max_pixels:,}"
        return reason + advice.see_limit("image_pixels")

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


@functools.cache
def _libjpeg() -> kernel.Libjpeg:
    try:
        return kernel.Libjpeg(str(importlib.import_module("PIL._imaging").__file__))
    except RuntimeError as error:
        raise IngestError(
            f"Image needs the libjpeg-turbo that comes with Pillow, and this Pillow was built without it ({error}); "
            "run `pip install --force-reinstall --only-binary :all: pillow`"
        ) from None
