"""`ingest head`: the first rows."""

import json
import sys
from collections.abc import Iterator
from typing import Annotated

import pyarrow as pa
import typer

from ingest.cli import options, tables, terminal
from ingest.cli.options import ColumnPatterns, Settings, Sources, takes
from ingest.cli.session import note_unparsed, open_session
from ingest.errors import DataError
from ingest.inspection.first_rows import FirstRows
from ingest.inspection.sample import is_small
from ingest.inspection.values import json_rows
from ingest.progress import readable_size

_ROWS_IN_A_TABLE = 200


@takes(options.BAD_RECORDS, *options.INPUT)
def head(
    sources: Sources,
    settings: Settings,
    count: Annotated[int, typer.Option("--rows", "-n", metavar="N", min=0, help="How many rows to print.")] = 10,
    columns: ColumnPatterns = None,
    as_json: Annotated[
        bool | None, typer.Option("--json/--table", help="Print JSON lines, as is the default in a pipe, or a table.")
    ] = None,
) -> None:
    """Print the first rows: summarised on a terminal, whole as JSON lines when piped.

    \b
    Examples:
      ingest head data/
      ingest head -n 100 data/ --columns id,label | jq .label
    """
    with open_session(sources, settings) as session:
        source = session.source
        first_rows = FirstRows(source, count)
        found = first_rows.columns(session.engine()).chosen(columns or ())
    note_unparsed(found)
    as_json = not sys.stdout.isatty() if as_json is None else as_json
    found = found if as_json else found.in_natural_order()
    batches = first_rows.batches(found.decoder(), session.policy)
    if as_json:
        for batch in batches:
            sys.stdout.writelines(json.dumps(row, allow_nan=False) + "\n" for row in json_rows(batch))
    else:
        shows_all = columns or len(found.schema) <= tables.MAX_FEATURES_ON_A_TERMINAL
        shown = None if shows_all else tables.MAX_FEATURES_ON_A_TERMINAL // 2
        terminal.show(lambda width: tables.rows_report(_joined(batches), width, shown))
        if shown:
            terminal.say(f"These are {shown} of {len(found.schema):,} columns. Choose others with --columns 'NAME*'.")
    if source.infers_from_rows and not is_small(source):
        terminal.say(f"Sampled: the columns and their types come from a part of {readable_size(source.stored_bytes)}.")


def _joined(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, so that they share one table. The rows before an error are yielded before it is raised."""
    pending: list[pa.RecordBatch] = []
    failure = None
    try:
        for batch in batches:
            pending += [batch] if batch.num_rows else []
            if sum(map(len, pending)) >= _ROWS_IN_A_TABLE:
                yield pa.concat_batches(pending)
                pending = []
    except DataError as error:
        failure = error
    if pending:
        yield pa.concat_batches(pending)
    if failure:
        raise failure
