"""A stream's `repr`. It reads only small data, and never starts Ray."""

import contextlib
from typing import Any

from ingest.errors import IngestError, printable
from ingest.nodes.node import Node
from ingest.runtime.run import Run
from ingest.runtime.workers import Workers
from ingest.schema.features import Feature, Fixed
from ingest.schema.schema import Schema
from ingest.sources.records import RecordSource
from ingest.stats import Recorder

_MOST_COLUMNS = 12
_MOST_BYTES_TO_INFER = 16 << 20


def stream_repr(node: Node, output: str, epoch: int) -> str:
    lines = [f"<ingest.Stream {printable(node.describe(order_only=False))}{output}"]
    if schema := _quick_schema(next(node.leaves())):
        columns = [f"{name!r:.60}: {_feature(schema[name])}" for name in list(schema)[:_MOST_COLUMNS]]
        more = [f"and {len(schema) - _MOST_COLUMNS:,} more"] * (len(schema) > _MOST_COLUMNS)
        lines.append(f"source columns: {', '.join(columns + more)}")
    else:
        lines.append("source columns: not known yet; see .schema")
    return "\n  ".join([*lines, f"epoch: {epoch}>"])


def _quick_schema(leaf: Any) -> Schema | None:
    with contextlib.suppress(IngestError):  # Reading the stream will raise it.
        if isinstance(leaf.source, RecordSource) and leaf.source.stored_bytes <= _MOST_BYTES_TO_INFER:
            with Run.begin(Recorder()) as run:
                leaf.source.schema(run.engine_factory(Workers("local")))
        return leaf.known_schema
    return None


def _feature(feature: Feature) -> str:
    if not isinstance(feature, Fixed):
        return f"{feature!r:.100}"
    return f"{feature.dtype}{list(feature.shape) or ''}"
