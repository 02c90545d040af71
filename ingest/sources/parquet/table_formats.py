"""Refusing the folders of Delta Lake, Iceberg and Hudi tables.

Their Parquet files include those whose rows were deleted or replaced. Only the table's log says which are live.
"""

import contextlib
import itertools
import os
import posixpath
import re
from collections.abc import Sequence

from ingest import storage
from ingest.errors import StorageError, UsageError, printable

_MOST_FOLDERS = 64
_LOGS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}
_LISTS_FILES = {
    "a Delta Lake": "deltalake.DeltaTable(url).file_uris()",
    "an Iceberg": "the paths in pyiceberg's table.scan().plan_files()",
    "a Hudi": "the files of its latest commit",
}


def refuse_table_formats(uri: storage.Uri, files: Sequence[storage.File]) -> None:
    """Files that were named one by one are the user's own choice."""
    named = {posixpath.basename(os.fspath(each)) for each in ([uri] if isinstance(uri, str | os.PathLike) else uri)}
    # A web server need not list its folders.
    found = (file for file in files if file.name not in named and not file.url.startswith(("http://", "https://")))
    folders = {path: storage.Folder(file.store, path) for file in found for path in _possible_roots(file)}
    chosen = list(itertools.islice(folders.values(), _MOST_FOLDERS))
    for root, kind in filter(None, storage.concurrently(_table_at, chosen)):
        raise UsageError(
            f"{printable(root.url)} is {kind} table, whose folder also holds rows that were deleted or replaced. "
            f"Pass the list of its live files instead, such as {_LISTS_FILES[kind]}"
        )


def _possible_roots(file: storage.File) -> list[str]:
    """The folder that was listed, and the file's own, each without any partition folders at its end."""
    listed = file.path.removesuffix(file.name).rstrip("/")
    roots = [re.sub(r"(/[^/=]+=[^/]*)+$", "", folder) for folder in (listed, posixpath.dirname(file.path))]
    return [root for root in roots if root]


def _table_at(folder: storage.Folder) -> tuple[storage.Folder, str] | None:
    """The root and the kind of the table whose files lie in `folder`, if there is one."""
    # The right to read some files need not include the right to list the folders around them.
    with contextlib.suppress(StorageError):
        for name, kind in _LOGS.items():
            if name in folder.entries(prefix=name):
                return folder, kind
        # Iceberg keeps its files in `data`, beside `metadata`.
        root = storage.Folder(folder.store, folder.path.removesuffix("/data"))
        names = root.entries("metadata") if "metadata" in root.entries(prefix="metadata") else {}
        if any(".metadata.json" in name for name in names):
            return root, "an Iceberg"
    return None
