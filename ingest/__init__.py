"""Feed TFRecord, Parquet and CSV data to training jobs, in an order that can be reproduced and resumed.

Start with `ingest.stream`, which opens files, and `ingest.Stream`, whose methods shuffle, shard, transform and batch
them. A schema is a dict of column names and features, such as "int64", `Ragged` or `Image`. `ingest.convert` writes
Parquet. The names in `__all__` and the modules of `ingest.integrations` are public, and all other modules are private.

Example:
    >>> schema = {"image": ingest.Image(size=(32, 32)), "label": "int64"}
    >>> train = ingest.stream("data/train-*", schema).shuffle(seed=1).shard().batch(64).numpy()
    >>> for batch in train:
    ...     state = train.state_dict()  # Save it with a checkpoint, and resume with train.load_state_dict(state).
"""

from ingest.conversion import ConversionSummary, convert, verify
from ingest.errors import (
    CorruptRecordError,
    DataError,
    IngestError,
    IngestWarning,
    SchemaError,
    StateError,
    StorageError,
    UsageError,
    WorkerError,
)
from ingest.formats.csv.options import Csv
from ingest.formats.proto import Proto
from ingest.formats.text import Text
from ingest.limits import Limits
from ingest.schema.crops import CenterCrop, RandomCrop
from ingest.schema.decoded import Image, Raw, Tensor
from ingest.schema.features import Fixed, Ragged, Steps
from ingest.schema.ids import Hashed, Lookup
from ingest.schema.ranges import Columns, Rest
from ingest.schema.schema import Schema
from ingest.schema.stack import Stack
from ingest.streams.constructors import stream
from ingest.streams.from_python import from_generator, from_tensor_slices
from ingest.streams.merge import merge_states
from ingest.streams.mixing import mix
from ingest.streams.stream import Stream

__version__ = "0.1.0"

__all__ = [
    "CenterCrop",
    "Columns",
    "ConversionSummary",
    "CorruptRecordError",
    "Csv",
    "DataError",
    "Fixed",
    "Hashed",
    "Image",
    "IngestError",
    "IngestWarning",
    "Limits",
    "Lookup",
    "Proto",
    "Ragged",
    "RandomCrop",
    "Raw",
    "Rest",
    "Schema",
    "SchemaError",
    "Stack",
    "StateError",
    "Steps",
    "StorageError",
    "Stream",
    "Tensor",
    "Text",
    "UsageError",
    "WorkerError",
    "convert",
    "from_generator",
    "from_tensor_slices",
    "merge_states",
    "mix",
    "stream",
    "verify",
]
