"""From the arguments of `convert` and `verify` to their input, workers and error policy."""

import copy
from typing import Any

from ingest import advice, storage
from ingest.conversion.inputs import Input
from ingest.conversion.transforms import split_stream
from ingest.errors import UsageError
from ingest.runtime.workers import Workers
from ingest.sources.error_policy import ErrorPolicy
from ingest.sources.open_files import open_files
from ingest.streams.stream import Stream


def open_input(
    src: storage.Uri | Stream,
    reading: dict[str, Any],
    storage_options: storage.Options | None,
    workers: tuple[str, int | None],
    errors: tuple[str, int | None],
    function_version: str | None,
    writes_index: bool = True,
) -> tuple[Input, Workers, ErrorPolicy]:
    """`reading` holds arguments of `ingest.stream`. A stream's own workers and policy count unless others are given."""
    pool, policy = Workers(*workers), ErrorPolicy(*errors)
    if not isinstance(function_version, str | None):
        raise UsageError(f"function_version must be text, not {function_version!r}")
    if not isinstance(src, Stream):
        if function_version is not None:
            raise UsageError("function_version is for the functions of a stream, but the source is files")
        options: dict[str, Any] = {
            "storage_options": storage_options,
            "allows_damage": policy.skips,
            "writes_index": writes_index,
        }
        return Input(open_files(src, **reading, **options)), pool, policy
    for name, value in reading.items():
        if value is not None:
            raise UsageError("the source is a stream, so pass " + advice.argument(name) + " to ingest.stream instead")
    node, source, transforms = split_stream(src, function_version)
    source = copy.copy(source)
    source.index = copy.copy(source.index)
    source.index.is_writable = writes_index
    engine, count = workers
    pool = Workers(node.workers.engine if engine == "auto" else engine, count or node.workers.count)
    return Input(source, transforms), pool, node.policy if policy == ErrorPolicy() else policy
