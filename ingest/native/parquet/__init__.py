"""The kernel's functions for Parquet, described in `__init__.pyi`."""

from _ingest_kernel.parquet import *  # noqa: F403
