"""The kernel's hashing and vocabularies, described in `__init__.pyi`."""

from _ingest_kernel.ids import *  # noqa: F403
