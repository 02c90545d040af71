"""Reading chosen rows of chosen columns of one row group, and all that can be saved of them where pages are damaged."""

import contextlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from ingest import storage
from ingest.errors import DataError, IngestError
from ingest.formats.parquet.file_schema import Column
from ingest.formats.parquet.footer import Footer
from ingest.formats.parquet.page_subset import PageSubset, read_whole
from ingest.formats.parquet.page_tables import PageTable, PageTableStore, page_tables
from ingest.schema import lists


class Damage(NamedTuple):
    rows: range
    column: str
    reason: str


class _Unreadable(Exception):
    """pyarrow cannot decode some pages."""


def read_rows(
    file: storage.File,
    footer: Footer,
    group: int,
    rows: Sequence[range],
    names: Sequence[str],
    store: PageTableStore | None,
) -> tuple[dict[str, pa.Array], list[Damage]]:
    """Those of the named columns that the file has, without the damaged rows. `rows` ascend, and do not overlap."""
    columns = [footer.schema.columns[name] for name in names if name in footer.schema.columns]
    columns.sort(key=lambda column: column.leaves.start)
    names, leaves = [column.field.name for column in columns], [leaf for column in columns for leaf in column.leaves]
    if not columns:
        return {}, []
    if sum(map(len, rows)) == footer.rows[group]:
        with contextlib.suppress(_Unreadable), _decoding(file):
            return dict(zip(names, read_whole(file, footer, group, columns), strict=True)), []
    tables = page_tables(file, footer, group, leaves, rows, store)

    def read(wanted: Sequence[range]) -> dict[str, pa.Array]:
        with _decoding(file):
            subset = PageSubset(file, footer, group, columns, tables, dict.fromkeys(leaves, wanted))
            return {column.field.name: _joined([subset.read(leaf) for leaf in column.leaves]) for column in columns}

    with contextlib.suppress(_Unreadable):
        return read(rows), []
    damage = [each for column in columns for each in _find_damage(file, footer, group, column, tables, rows)]
    try:
        intact = _without(rows, [each.rows for each in damage])
        return read(intact) if intact else {}, damage
    except _Unreadable as error:
        # Each page can be read alone, but they do not fit together.
        return {}, [Damage(each, names[0], str(error)) for each in rows]


@contextlib.contextmanager
def _decoding(file: storage.File) -> Iterator[None]:
    try:
        yield
    except (IngestError, MemoryError):
        raise
    except pa.ArrowNotImplementedError as error:
        raise DataError(f"pyarrow cannot read this Parquet file: {error}", file=file.url) from None
    except (OSError, pa.ArrowException) as error:
        if "checksum" in str(error):
            raise _Unreadable("the page that holds this row fails its checksum") from None
        raise _Unreadable(f"the page that holds this row is damaged: {' '.join(str(error).split()):.200}") from None


def _find_damage(
    file: storage.File,
    footer: Footer,
    group: int,
    column: Column,
    tables: Mapping[int, PageTable],
    rows: Sequence[range],
) -> list[Damage]:
    def fault(leaf: int, wanted: Sequence[range]) -> str | None:
        try:
            with _decoding(file):
                PageSubset(file, footer, group, [column], tables, {leaf: wanted}).read(leaf)
        except _Unreadable as error:
            return str(error)
        return None

    suspects = (
        (leaf, part) for leaf in column.leaves if fault(leaf, rows) for r in rows for part in tables[leaf].cut(r)
    )
    return [Damage(part, column.field.name, reason) for leaf, part in suspects if (reason := fault(leaf, [part]))]


def _without(rows: Sequence[range], gaps: Sequence[range]) -> list[range]:
    """Each gap lies inside one of `rows`."""
    kept = []
    for each in rows:
        start = each.start
        for gap in sorted((gap for gap in gaps if gap.start in each), key=lambda gap: gap.start):
            kept.append(range(start, gap.start))
            start = max(start, gap.stop)
        kept.append(range(start, each.stop))
    return [each for each in kept if each]


def _joined(leaves: Sequence[pa.Array]) -> pa.Array:
    """One column from its leaves, which were read apart because their pages end at different rows."""
    first = leaves[0]
    if len(leaves) == 1:
        return first
    if not pa.types.is_struct(first.type):
        items = _joined([lists.items_of(leaf) for leaf in leaves])
        return lists.list_array_of_type(
            pa.large_list(items.type), lists.offsets_of(first), items, lists.validity_of(first)
        )
    names, fields = [], []
    for name, same_field in itertools.groupby(leaves, lambda leaf: leaf.type.field(0).name):
        names.append(name)
        fields.append(_joined([leaf.field(0) for leaf in same_field]))
    return pa.StructArray.from_arrays(fields, names, mask=first.is_null() if first.null_count else None)
