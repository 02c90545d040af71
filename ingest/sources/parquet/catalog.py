"""What the footers of a source's files say, gathered in the driver and kept in the index."""

import base64
import functools
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import storage
from ingest.errors import CorruptRecordError
from ingest.formats.parquet.blocks import RowGroup, row_groups
from ingest.formats.parquet.footer import read_footer
from ingest.plan.blocks import Blocks
from ingest.sources.index import Index

_VERSION = 1
_LARGEST_BLOCK = 2**31
_DAMAGED_FILE = RowGroup(1, 1, 1)


class _Summary(NamedTuple):
    """Of one file."""

    groups: list[RowGroup]
    schema: bytes = b""
    column_sizes: NDArray[np.int64] | None = None
    damage: str | None = None


@dataclass(frozen=True)
class Catalog:
    """Row groups are numbered through all files. A file whose footer is damaged counts as one group of one row."""

    schemas: dict[int, pa.Schema]
    """Each distinct one, by the first file that has it."""
    column_sizes: dict[str, int]
    """About how much memory each column takes in all."""
    damage: dict[int, str]
    """By file."""
    group_counts: NDArray[np.int64]
    """Of each file."""
    groups: NDArray[np.int64]
    """By row group and field of `RowGroup`."""

    @classmethod
    def of(cls, files: Sequence[storage.File], index: Index) -> Self:
        if (kept := index.read("footer", files, _VERSION)) is not None:
            return cls._decode(kept)
        catalog = cls._join(storage.concurrently(_summarise, files))
        index.write("footer", files, _VERSION, catalog._encode())
        return catalog

    @functools.cached_property
    def first_group(self) -> NDArray[np.int64]:
        """Of each file, and then the number of groups."""
        return np.append(0, np.cumsum(self.group_counts))

    @functools.cached_property
    def first_block(self) -> NDArray[np.int64]:
        """Of each group, and then the number of blocks."""
        return np.append(0, np.cumsum(-(-self.groups[:, 0] // self.groups[:, 2])))

    @functools.cached_property
    def first_row(self) -> NDArray[np.int64]:
        """Of each group, counted through all files."""
        return np.append(0, np.cumsum(self.groups[:, 0]))

    @functools.cached_property
    def blocks(self) -> Blocks:
        rows, sizes, block_rows = self.groups.T
        counts, lasts = np.diff(self.first_block), self.first_block[1:] - 1
        last_rows, row_bytes = rows - (counts - 1) * block_rows, -(-sizes // rows)

        def of_blocks(usual: NDArray[np.int64], last: NDArray[np.int64]) -> NDArray[np.uint32]:
            values = np.repeat(usual.clip(max=_LARGEST_BLOCK).astype(np.uint32), counts)
            values[lasts] = last.clip(max=_LARGEST_BLOCK)
            return values

        return Blocks(
            self.first_block[self.first_group],
            of_blocks(block_rows, last_rows),
            of_blocks(block_rows * row_bytes, last_rows * row_bytes),
            np.zeros(len(self.group_counts), bool),
        )

    def place_of(self, group: int) -> tuple[int, int]:
        """A row group's file, and the number in that file of its first row."""
        file = int(np.searchsorted(self.first_group, group, "right")) - 1
        return file, int(self.first_row[group] - self.first_row[self.first_group[file]])

    def share_of(self, columns: Sequence[str]) -> float:
        """The part of the blocks' sizes that these columns take."""
        return sum(self.column_sizes.get(name, 0) for name in columns) / max(sum(self.column_sizes.values()), 1)

    @classmethod
    def _join(cls, summaries: Sequence[_Summary]) -> Self:
        firsts: dict[bytes, int] = {}
        totals: dict[bytes, NDArray[np.int64]] = {}
        for number, each in enumerate(summaries):
            if each.column_sizes is not None:
                firsts.setdefault(each.schema, number)
                totals[each.schema] = totals.get(each.schema, 0) + each.column_sizes
        schemas = {number: pa.ipc.read_schema(pa.py_buffer(encoded)) for encoded, number in firsts.items()}
        column_sizes = Counter[str]()
        for encoded, number in firsts.items():
            column_sizes.update(dict(zip(schemas[number].names, totals[encoded].tolist(), strict=True)))
        return cls(
            schemas,
            dict(column_sizes),
            {number: each.damage for number, each in enumerate(summaries) if each.damage is not None},
            np.array([len(each.groups) for each in summaries], np.int64),
            np.array([group for each in summaries for group in each.groups], np.int64).reshape(-1, 3),
        )

    def _encode(self) -> bytes:
        schemas = {number: base64.b64encode(schema.serialize()).decode() for number, schema in self.schemas.items()}
        header = json.dumps([schemas, self.column_sizes, self.damage, len(self.group_counts)])
        return b"".join([header.encode(), b"\n", self.group_counts.tobytes(), self.groups.tobytes()])

    @classmethod
    def _decode(cls, data: bytes) -> Self:
        header, _, body = data.partition(b"\n")
        (schemas, column_sizes, damage, files), numbers = json.loads(header), np.frombuffer(body, "<i8")
        return cls(
            {int(number): pa.ipc.read_schema(pa.py_buffer(base64.b64decode(each))) for number, each in schemas.items()},
            column_sizes,
            {int(number): reason for number, reason in damage.items()},
            numbers[:files],
            numbers[files:].reshape(-1, 3),
        )


def _summarise(file: storage.File) -> _Summary:
    if not file.size:
        return _Summary([])
    try:
        footer = read_footer(file)
    except CorruptRecordError as error:
        return _Summary([_DAMAGED_FILE], damage=error.reason)
    sizes_before = np.append(0, np.cumsum(footer.of_chunks("decoded_size").sum(axis=0)))
    first_leaves = [*(column.leaves.start for column in footer.schema.columns.values()), len(footer.schema.leaves)]
    return _Summary(row_groups(footer), footer.schema.serialized, np.diff(sizes_before[first_leaves]))
