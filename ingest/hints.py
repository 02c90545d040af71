"""The types that several public signatures share, so that an editor can offer their choices."""

import os
from typing import Any, Literal, TypeAlias

Path: TypeAlias = str | os.PathLike[str]
"""A local path or a URL."""

EngineName: TypeAlias = Literal["auto", "local", "ray"]
OnError: TypeAlias = Literal["raise", "skip"]
ParquetCompression: TypeAlias = Literal["zstd", "snappy", "gzip", "lz4", "brotli", "none"]
TFRecordCompression: TypeAlias = Literal["gzip", "zlib", "zstd", "none"]

DType: TypeAlias = Literal["int64", "int32", "uint8", "float32", "float64", "bool", "string", "binary"] | str | Any
"""The name of a value type, of which these are the most common, or a type of Arrow, NumPy, TensorFlow or Python.

TensorFlow's class cannot be named without importing it, so any object is allowed.
"""
