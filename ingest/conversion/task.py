"""Writing one step of a group. It runs on a worker, and leaves drafts that only the driver can make visible."""

import contextlib
import itertools
import posixpath
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pyarrow as pa

from ingest import storage
from ingest.conversion.manifest import Part
from ingest.conversion.output import changed_meanwhile
from ingest.conversion.recipe import Reading, Recipe
from ingest.errors import NotFoundError, StorageError, printable
from ingest.sources.extents import Extent
from ingest.storage.output_names import MANIFEST, WORK
from ingest.writing.row_queue import in_slices

_SLICES_PER_ROW_GROUP = 4
_FINISHING_AT_ONCE = 8


@dataclass(frozen=True)
class Written:
    """What a task reports to the driver."""

    reading: Reading
    parts: list[Part]
    drafts: list[storage.Drafted]


def write_part(recipe: Recipe, dest: storage.Folder, extents: Sequence[Extent], stem: str) -> Written:
    """A step gives one part for each folder that it has rows for, or several where `part_size` cuts them."""
    reading, options = Reading(extents), recipe.options
    finished: list[tuple[Part, storage.Drafted]] = []
    finishing: deque[storage.Pending[tuple[Part, storage.Drafted]]] = deque()
    try:
        for folder, batches in recipe.folders(reading):
            if options.part_size or options.row_group_size:
                slice_bytes = options.row_group_bytes // _SLICES_PER_ROW_GROUP
                batches = (each for batch in batches for each, _ in in_slices(batch, batch.nbytes, slice_bytes))
            for number, first in enumerate(batches):
                if len(finishing) == _FINISHING_AT_ONCE:
                    finished.append(finishing.popleft().result())
                name = posixpath.join(folder, f"{stem}-{number:05}" if options.part_size else stem)
                finishing.append(write_file(recipe, dest, name, itertools.chain([first], batches)))
        while finishing:
            finished.append(finishing.popleft().result())
    except BaseException:
        for each in finishing:
            with contextlib.suppress(Exception):
                finished.append(each.result())
        storage.concurrently(dest.discard, [drafted for _, drafted in finished])
        raise
    return Written(reading, [part for part, _ in finished], [drafted for _, drafted in finished])


def write_file(
    recipe: Recipe, dest: storage.Folder, stem: str, batches: Iterator[pa.RecordBatch]
) -> storage.Pending[tuple[Part, storage.Drafted]]:
    """Write `batches` until they end, or until another row group would take the file past `part_size`.

    Finishing a file waits for the disk or the server, so that goes on while the next one is written.
    """
    rows, limit = 0, recipe.options.part_size or 2**62
    with contextlib.ExitStack() as stack:
        draft = stack.enter_context(_draft(dest, stem + recipe.options.suffix))
        with recipe.options.file_writer(recipe.is_raw)(draft, recipe.file_schema) as add:
            for batch in batches:
                before, rows = draft.size, rows + batch.num_rows
                add(batch)
                if draft.size + (draft.size - before) > limit:
                    break
        stack.pop_all()
    return storage.Pending(_finish, draft, rows)


def _finish(draft: storage.Draft, rows: int) -> tuple[Part, storage.Drafted]:
    with draft:
        drafted = draft.finish()
    return Part(drafted.name, rows, drafted.size), drafted


def _draft(dest: storage.Folder, name: str) -> storage.Draft:
    try:
        return dest.draft(name, WORK)
    except NotFoundError:
        if MANIFEST in dest.entries(prefix=MANIFEST):
            raise changed_meanwhile(dest) from None
        raise StorageError(
            f"{printable(dest.url)}: a worker cannot see this folder. On a cluster, the destination must be "
            "a URL such as s3://bucket/folder, or a folder that every node mounts at the same path"
        ) from None
