"""The names that `convert`, `to_parquet` and `to_tfrecord` use in an output folder."""

import re

SUCCESS = "_SUCCESS"
"""An empty file that is written last. Without it, the folder may be incomplete."""

MANIFEST = "_ingest_manifest.json"
SKIPPED = "_skipped.jsonl"
WORK = "_ingest_work"
"""The folder for the receipts and drafts of a conversion that is not finished."""

CONVERTED_PART = re.compile(r"part-\d{5,}-\d{5}\.parquet")
"""A conversion's parts, which are numbered by group and step."""

_WRITTEN_PART = r"part-\d{5,}(-(of-)?\d{5})?\.(parquet|tfrecord(\.\w+)?)"
ANY_OUTPUT = re.compile("|".join([_WRITTEN_PART, *map(re.escape, (SUCCESS, MANIFEST, SKIPPED))]))
"""Every file that any of the three writes, and so all that `overwrite=True` may remove from a folder."""
