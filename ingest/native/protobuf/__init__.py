"""The kernel's protobuf functions, described in `__init__.pyi`."""

from _ingest_kernel.protobuf import *  # noqa: F403
