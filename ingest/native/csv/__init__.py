"""The kernel's CSV functions, described in `__init__.pyi`."""

from _ingest_kernel.csv import *  # noqa: F403
