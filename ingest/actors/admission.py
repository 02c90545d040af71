"""The class that Ray starts as an actor. It lets the worker begin only if its node has the driver's version of ingest.

This module travels to each node as a pickle, so that it also runs where ingest is missing or of another version. It
must therefore import nothing of ingest at its top.
"""

import hashlib
import importlib
import sys
from pathlib import Path
from typing import Any, NamedTuple

import ray
from ray import cloudpickle

cloudpickle.register_pickle_by_value(sys.modules[__name__])

LENDING = "lending"
"""The threads that answer other actors. Were they shared with tasks, two actors could wait for each other."""


class Build(NamedTuple):
    """An installed copy of ingest. The version number is the same for many commits, so the code itself is compared."""

    version: str
    digest: str
    """Of the Python files, and of the source from which the kernel was compiled."""
    folder: str

    def __str__(self) -> str:
        return f"ingest {self.version} (build {self.digest}, in {self.folder})"


def installed_build() -> Build:
    package, kernel = importlib.import_module("ingest"), importlib.import_module("_ingest_kernel")
    folder, digest = Path(package.__path__[0]), hashlib.sha256(getattr(kernel, "SOURCE_DIGEST", "").encode())
    for name in sorted(path.relative_to(folder).with_suffix("").parts for path in folder.rglob("*.py")):
        # Editors and archivers leave copies whose names could not be imported.
        if all(part.isidentifier() for part in name):
            digest.update(repr(name).encode() + folder.joinpath(*name).with_suffix(".py").read_bytes())
    return Build(getattr(package, "__version__", "of no version"), digest.hexdigest()[:12], str(folder))


class IngestWorker:
    """Once it has started, it passes each call on to a `Worker`."""

    def start(self, digest: str, *settings: Any) -> str | None:
        """Returns None, or what this node has in place of the driver's build."""
        try:
            build = installed_build()
        except (ImportError, AttributeError, SyntaxError) as error:
            return f"cannot import ingest ({error})"
        if build.digest != digest:
            return f"has {build}"
        self._worker = importlib.import_module("ingest.actors.worker").Worker(*settings)
        return None

    @ray.method(num_returns=2)
    def run(self, *args: Any) -> Any:
        return self._worker.run(*args)

    def hold(self, *args: Any) -> None:
        self._worker.hold(*args)

    @ray.method(concurrency_group=LENDING)
    def lend(self, rows: dict[int, Any]) -> Any:
        return self._worker.lend(rows)

    def drop(self, keys: list[int]) -> None:
        self._worker.drop(keys)

    def take_aws_keys(self, keys: dict[str, str]) -> None:
        self._worker.take_aws_keys(keys)
