"""The kernel's image functions, described in `__init__.pyi`."""

from _ingest_kernel.image import *  # noqa: F403
