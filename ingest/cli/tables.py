"""Tables that fit the terminal's width."""

from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa
from rich import box
from rich.cells import cell_len
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from ingest.errors import printable
from ingest.inspection.values import brief

GAP = 2
MAX_FEATURES_ON_A_TERMINAL = 40
_NARROWEST_CELL = 16


def rows_report(batches: Iterable[pa.RecordBatch], width: int, max_columns: int | None) -> Iterator[RenderableType]:
    """A table where the columns fit side by side, and else one row below the other."""
    number = 0
    for batch in batches:
        names = [printable(name) for name in batch.schema.names[:max_columns]]
        columns = [list(map(brief, column)) for column in batch.columns[:max_columns]]
        wanted = [max(cell_len(name), *map(cell_len, cells)) for name, cells in zip(names, columns, strict=True)]
        widths = [
            each if pa.types.is_primitive(kind) else max(cell_len(name), min(each, _NARROWEST_CELL))
            for name, kind, each in zip(names, batch.schema.types, wanted, strict=False)
        ]
        # Numbers are never cut. The spare width goes first to the columns that need the least more.
        if (spare := width - sum(widths) - GAP * (len(names) - 1)) >= 0 and names:
            for column in sorted(range(len(names)), key=lambda n: wanted[n] - widths[n]):
                extra = min(wanted[column] - widths[column], spare)
                widths[column], spare = widths[column] + extra, spare - extra
            table = make_table(names, widths, right=set())
            for cells in zip(*columns, strict=True):
                table.add_row(*map(truncated, cells, widths))
            yield table
        else:
            indent = min(max(map(cell_len, names), default=0), width // 2)
            for row in range(batch.num_rows):
                yield Text(f"Row {number + row + 1} ".ljust(width, "─"), "bold")
                lines = (
                    truncated(f"{name}{' ' * (max(indent - cell_len(name), 0) + GAP)}{cells[row]}", width)
                    for name, cells in zip(names, columns, strict=True)
                )
                yield "\n".join(lines)
        number += batch.num_rows


def make_table(titles: Sequence[str], widths: Sequence[int], right: set[int]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for number, (title, width) in enumerate(zip(titles, widths, strict=True)):
        table.add_column(Text(title), width=width, overflow="fold", justify="right" if number in right else "left")
    return table


def truncated(text: str, width: int) -> str:
    cut = Text(text)
    cut.truncate(width, overflow="ellipsis")
    return cut.plain
