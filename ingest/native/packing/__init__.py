"""The kernel's packing of tokens, described in `__init__.pyi`."""

from _ingest_kernel.packing import *  # noqa: F403
