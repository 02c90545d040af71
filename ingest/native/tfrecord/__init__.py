"""The kernel's TFRecord and Example functions, described in `__init__.pyi`."""

from _ingest_kernel.tfrecord import *  # noqa: F403
