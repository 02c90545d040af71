"""The types of the arguments that say how files are read, for `stream`, `convert` and `verify`."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import pyarrow as pa

from ingest.formats.csv.options import Csv
from ingest.formats.proto import Proto
from ingest.formats.text import Text
from ingest.hints import Path

SchemaLike: TypeAlias = Mapping[str, Any] | pa.Schema | tuple[Mapping[str, Any], Mapping[str, Any]] | Path
"""Names with their features, an Arrow schema, TensorFlow's pair of specs for a SequenceExample, or a schema file."""

FormatLike: TypeAlias = Literal["tfrecord", "parquet", "csv", "text", "records"] | Csv | Text | Proto
