"""The kernel's side of the Arrow C data interface, described in `__init__.pyi`."""

from _ingest_kernel.arrow import *  # noqa: F403
