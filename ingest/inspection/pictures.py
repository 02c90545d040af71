"""Finding the images in rows, with their labels and boxes."""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import PIL.Image
import pyarrow as pa

from ingest.advice import message_of
from ingest.elements.arrays import is_number
from ingest.errors import DataError, printable
from ingest.inspection.pixels import NoImage, as_image, from_numbers
from ingest.inspection.values import brief, is_list
from ingest.limits import Limits
from ingest.schema.dtypes import is_text
from ingest.schema.schema import some_names

Row = dict[str, pa.Scalar]

_LABEL = re.compile(r"label|class|target$|categor|caption|reward|instruction$|(^|[/_]|file)name$|^y$", re.IGNORECASE)
_IMAGE = re.compile("image|img|pixel|jpe?g|png|rgb|frame", re.IGNORECASE)
_BOX_EDGES = tuple(f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax"))
_BOX_LABELS = ("image/object/class/text", "image/object/class/label")
_MAX_LABELS = 2


@dataclass(frozen=True)
class Box:
    edges: tuple[float, ...]
    """Left, top, right and bottom, from 0 to 1."""
    label: str


@dataclass(frozen=True)
class Picture:
    image: PIL.Image.Image | str
    """The image, or the reason why the row has none."""
    captions: dict[str, str]
    """The text to write below it, by feature name."""
    boxes: list[Box] = field(default_factory=list)


@dataclass(frozen=True)
class ImageFinder:
    """It holds what the user said of the images, and finds the rest in the rows."""

    feature: str | None
    labels: Sequence[str]
    shape: tuple[int, ...] | None
    dtype: str | None
    limits: Limits

    def image_features(self, rows: Sequence[Row]) -> list[str | None]:
        """The features that can be shown, the likeliest first. None stands for a table with a pixel in each column."""
        names = sorted(rows[0], key=lambda name: not _IMAGE.search(name))
        candidates: list[str | None] = [*names, None] if self.feature is None else [self.feature]
        reasons = {name: self._why_no_image(name, rows) for name in candidates}
        if found := [name for name, reason in reasons.items() if reason is None]:
            return found
        likeliest = self.feature or max(names, key=lambda name: _size(rows[0][name]), default=None)
        if likeliest is None or (self.feature is None and _size(rows[0][likeliest]) < 16):
            raise DataError(f"no feature holds images; there are {some_names(rows[0])}")
        lead = "" if self.feature else "no feature holds images that can be shown. The largest is "
        raise DataError(f"{lead}{likeliest!r}: " + (reasons[likeliest] or ""))

    def pictures(self, rows: Iterable[Row], feature: str | None) -> Iterator[Picture]:
        for row in rows:
            captions = {printable(name): _caption(row, name, feature) for name in self._labels(row, feature)}
            try:
                image = self._image(row, feature)
            except NoImage as reason:
                yield Picture(str(reason), captions)
            else:
                yield Picture(image, captions, _boxes(row, image))

    def _why_no_image(self, feature: str | None, rows: Sequence[Row]) -> str | None:
        """Why the feature gives no image in any of `rows`, or None if it gives one."""
        reason = None
        for row in rows:
            try:
                self._image(row, feature)
                return None
            except NoImage as error:
                reason = message_of(error) if reason is None or (feature and row[feature].is_valid) else reason
        return reason

    def _image(self, row: Row, feature: str | None) -> PIL.Image.Image:
        if feature is not None:
            shape = self.shape or (_stated_shape(row, _size(row[feature])) if _IMAGE.search(feature) else None)
            return as_image(row[feature], shape, self.dtype, self.limits)
        labels = self.labels or [name for name in row if _LABEL.search(name)]
        cells = [value.as_py() or 0 for name, value in row.items() if is_number(value.type) and name not in labels]
        return from_numbers(np.array(cells, np.float64), self.shape)

    def _labels(self, row: Row, feature: str | None) -> Sequence[str]:
        if self.labels:
            return self.labels
        others = [name for name in row if name != feature and not name.startswith("image/object/")]
        named = sorted((name for name in others if _LABEL.search(name)), key=lambda name: "label" not in name.lower())
        scalars = [name for name in others if is_number(row[name].type) or is_text(row[name].type)]
        return (named or scalars)[:_MAX_LABELS]


def rows_of(batches: Iterable[pa.RecordBatch]) -> Iterator[Row]:
    for batch in batches:
        names, columns = batch.schema.names, batch.columns
        for row in range(batch.num_rows):
            yield {name: column[row] for name, column in zip(names, columns, strict=True)}


def _caption(row: Row, name: str, feature: str | None) -> str:
    """Of a list of images only the first is shown, so of a list of as many labels only the first is too."""
    images = _items(row, feature) if feature and is_list(row[feature].type) else []
    labels = _items(row, name)
    return brief(labels[0] if images and len(images) == len(labels) else row[name])


def _size(value: pa.Scalar) -> int:
    """The bytes of a blob or the items of a list, and 0 for anything else."""
    if isinstance(value, pa.ExtensionScalar) and value.is_valid:
        return _size(value.value)
    if not value.is_valid or not (is_list(value.type) or hasattr(value, "as_buffer")):
        return 0
    return len(value) if is_list(value.type) else value.as_buffer().size


def _stated_shape(row: Row, size: int) -> tuple[int, ...] | None:
    """Raw pixels often come with features for their height and width."""
    sizes = {
        re.split("[/_]", name)[-1]: value.as_py() for name, value in row.items() if pa.types.is_integer(value.type)
    }
    height, width, depth = sizes.get("height"), sizes.get("width"), sizes.get("depth") or sizes.get("channels")
    if not height or not width:
        return None
    shape = height, width, depth or (3 if size % (3 * height * width) == 0 else 1)
    return shape if min(shape) > 0 else None


def _boxes(row: Row, image: PIL.Image.Image) -> list[Box]:
    """The row's bounding boxes, if it has the features of TensorFlow's Object Detection API."""
    edges = [_items(row, name) for name in _BOX_EDGES]
    labels = [[brief(item).strip('"') for item in _items(row, name)] for name in _BOX_LABELS]
    boxes = []
    for number, values in enumerate(zip(*edges, strict=False)):
        box = tuple(value.as_py() for value in values)
        if all(isinstance(edge, int | float) and math.isfinite(edge) for edge in box):
            scales = image.size * 2 if max(box) > 2 else (1,) * 4  # Some writers give pixels.
            label = next((each[number] for each in labels if number < len(each) and each[number]), "")
            boxes.append(Box(tuple(edge / scale for edge, scale in zip(box, scales, strict=True)), label))
    return boxes


def _items(row: Row, name: str) -> list[pa.Scalar]:
    value = row.get(name, pa.NA)
    value = value.value if isinstance(value, pa.ExtensionScalar) and value.is_valid else value
    return [] if not value.is_valid else list(value.values) if is_list(value.type) else [value]
