"""Pictures, serialized tensors and small streams for the tests of decoding."""

import io
import struct
import zlib

import numpy as np
import PIL.Image
import pyarrow as pa

from support.records import blobs, example, field, ints, varint, write


def photo(height, width, channels=3, seed=0):
    """Smooth colours with a little grain."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 256, (channels, 4, 5), np.uint8)
    planes = [PIL.Image.fromarray(plane).resize((width, height), PIL.Image.Resampling.BICUBIC) for plane in coarse]
    return (np.dstack(planes) + rng.integers(-4, 5, (height, width, 1))).clip(0, 255).astype(np.uint8)


def encoded(picture, format, mode=None, **options):
    image = picture if isinstance(picture, PIL.Image.Image) else PIL.Image.fromarray(picture)
    out = io.BytesIO()
    (image.convert(mode) if mode else image).save(out, format, **options)
    return out.getvalue()


def png(width, height, depth=8, colour=0, rows=b""):
    """A PNG chunk by chunk, for what Pillow does not write."""

    def chunk(name, data):
        return struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")


def bilinear(pixels, height, width):
    """Resizing by its definition: half-pixel centres, in floats."""
    for axis, size in enumerate((height, width)):
        old = pixels.shape[axis]
        places = (np.arange(size) + 0.5) * old / size - 0.5
        pixels = np.apply_along_axis(lambda line, x=places, n=old: np.interp(x, np.arange(n), line), axis, pixels)
    return pixels


def tensor_proto(dtype, shape, values=b""):
    """`dtype` is TensorFlow's number, and `values` are encoded fields."""
    return b"\x08" + varint(dtype) + field(2, b"".join(field(2, b"\x08" + varint(size)) for size in shape)) + values


def write_values(folder, values):
    """Examples with an `id` and each of `values` as `x`: bytes, a list of them, or None for absent."""
    features = [{} if v is None else {"x": blobs(*v) if isinstance(v, list) else blobs(v)} for v in values]
    return write(folder / "values.tfrecord", [example(each, id=ints(n)) for n, each in enumerate(features)])


def tensors(column):
    """The rows of a tensor column of either kind, as arrays."""

    def row(value, kind):
        if value is None or isinstance(value, dict):
            return value and np.reshape(value["data"], value["shape"])
        return np.reshape(value, kind.shape) if hasattr(kind, "shape") else [row(v, kind.value_type) for v in value]

    return [row(value, column.type) for value in column.to_pylist()]


def table(stream):
    batches = list(stream)
    for batch in batches:
        batch.validate(full=True)
    return pa.Table.from_batches(batches, stream.schema.to_arrow())


def coordinates(height, width):
    """A PNG of at most 256 x 256 pixels, each of which holds its own row and column."""
    return encoded(np.dstack([*np.indices((height, width)), np.zeros((height, width))]).astype(np.uint8), "PNG")


def stacked(stream, name="x"):
    return np.concatenate([batch[name] for batch in stream.batch(64).numpy()])


def draws_of(pictures):
    """The top, left, height, width and flip of each row, from `coordinates` that were enlarged by "nearest"."""
    first, last = pictures[:, 0, 0, :2].astype(int), pictures[:, -1, -1, :2].astype(int)
    return np.column_stack([np.minimum(first, last), abs(last - first) + 1, first[:, 1] > last[:, 1]])
