"""Files, wherever they are. Only this package uses fsspec."""

from ingest.storage.aws_environment import keys_for_workers, take_driver_keys
from ingest.storage.background import Pending, concurrently
from ingest.storage.files import File, read, read_ranges
from ingest.storage.folder import Draft, Drafted, Folder
from ingest.storage.listing import SHARD_SET, Uri, is_data, list_files
from ingest.storage.options import Options
from ingest.storage.retries import cleaning_up

__all__ = [
    "SHARD_SET",
    "Draft",
    "Drafted",
    "File",
    "Folder",
    "Options",
    "Pending",
    "Uri",
    "cleaning_up",
    "concurrently",
    "is_data",
    "keys_for_workers",
    "list_files",
    "read",
    "read_ranges",
    "take_driver_keys",
]
