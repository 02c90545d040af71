"""The names that `convert`, `to_parquet` and `to_tfrecord` use in an output folder."""

import re

SUCCESS = "_SUCCESS"
"""An empty file that is written last. Without it, the folder may be incomplete."""

MANIFEST = "_ingest_manifest.json"
SKIPPED = "_skipped.jsonl"
WORK = "_ingest_work"
"""The folder for the receipts and drafts of a conversion that is not finished."""

WRONG_PARTS = "_ingest_wrong_parts.json"
"""The parts that `verify` found to differ from their source, and that the next run makes again."""

NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
"""The value in a `key=value` folder that stands for null."""

CONVERTED_PART = re.compile(r"part-\d{5,}-\d{5}(-\d{5,})?\.(parquet|tfrecord(\.\w+)?)")
"""A conversion's parts, which are numbered by group and step and, with a `part_size`, within the step."""

_WRITTEN_PART = r"part-\d{5,}(-of-\d{5})?\.(parquet|tfrecord(\.\w+)?)"
_OTHERS = map(re.escape, (SUCCESS, MANIFEST, SKIPPED, WRONG_PARTS))
ANY_OUTPUT = re.compile("|".join([_WRITTEN_PART, f"([^/]+=[^/]*/)*{CONVERTED_PART.pattern}", *_OTHERS]))
"""Every file that any of the three writes, and so all that `overwrite=True` may remove from a folder."""
