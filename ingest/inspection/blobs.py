"""Recognising what a bytes value holds: an image, a tensor, text, a protobuf message or another kind of file."""

import contextlib
import io
import re
from dataclasses import dataclass
from typing import Any

import PIL.Image
from google.protobuf import empty_pb2, message, unknown_fields

from ingest.schema.decoded import DTYPE_NUMBERS

_IMAGE_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF")

_IMAGE_START = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|BM|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)
_CONTROL = re.compile(rb"[\0-\x08\x0b\x0c\x0e-\x1f]")
_OTHERS = {
    "wav": re.compile(rb"RIFF....WAVE", re.DOTALL),
    "flac": re.compile(b"fLaC"),
    "ogg": re.compile(b"OggS\0"),
    "mp4": re.compile(rb"\0...ftyp", re.DOTALL),
    "npy": re.compile(b"\x93NUMPY"),
    "gzip": re.compile(b"\x1f\x8b\x08"),
    "zip": re.compile(b"PK\x03\x04"),
}
_TENSOR_DTYPES = {number: name for name, number in reversed(DTYPE_NUMBERS.items())}
_NOUNS = {
    "raw": "raw bytes",
    "tensor": "serialized tensor",
    "protobuf": "protobuf message",
    "text": "text",
    "bytes": "bytes",
}


@dataclass(frozen=True)
class Blob:
    kind: str
    """An image's or another file's format in lower case, or tensor, text, protobuf or bytes."""
    shape: tuple[int, ...] | None = None
    """An image's height and width, or a tensor's shape."""
    detail: str = ""
    """An image's mode, or a tensor's value type."""

    @property
    def is_image(self) -> bool:
        return self.kind.upper() in _IMAGE_FORMATS

    def __str__(self) -> str:
        shape = "" if self.shape is None else "x".join(map(str, self.shape)) or "scalar"
        return " ".join(filter(None, (_NOUNS.get(self.kind, self.kind.upper()), shape, self.detail)))


def recognise(data: bytes) -> Blob:
    if blob := _image(data) or _tensor(data):
        return blob
    if kind := next((kind for kind, start in _OTHERS.items() if start.match(data)), None):
        return Blob(kind)
    with contextlib.suppress(UnicodeDecodeError):
        if not _CONTROL.search(data) and data.decode():
            return Blob("text")
    return Blob("protobuf" if _fields(data) else "bytes")


def _image(data: bytes) -> Blob | None:
    if not _IMAGE_START.match(data):
        return None
    try:
        with PIL.Image.open(io.BytesIO(data), formats=_IMAGE_FORMATS) as image:
            kind = "jpeg" if image.format == "MPO" else str(image.format).lower()
            return Blob(kind, (image.height, image.width), image.mode)
    except Exception:  # Pillow's plugins raise all kinds of errors on bytes that only start like an image.
        return None


def _tensor(data: bytes) -> Blob | None:
    """A TensorProto starts with its value type and its shape."""
    if data[:1] != b"\x08" or data[2:3] != b"\x12" or data[1] not in _TENSOR_DTYPES or not (fields := _fields(data)):
        return None
    dimensions = _fields(fields[1][1])
    if dimensions is None or any(number != 2 or not isinstance(each, bytes) for number, each in dimensions):
        return None
    sizes = [dict(_fields(each) or ()).get(1, 0) for _, each in dimensions]
    is_shape = all(isinstance(size, int) for size in sizes)
    return Blob("tensor", tuple(sizes), _TENSOR_DTYPES[data[1]]) if is_shape else None


def _fields(data: bytes) -> list[tuple[int, Any]] | None:
    """The number and value of each protobuf field, or None if `data` is not a message."""
    try:
        fields: Any = unknown_fields.UnknownFieldSet(empty_pb2.Empty.FromString(data))
    except message.DecodeError:
        return None
    return [(field.field_number, field.data) for field in fields]
