"""`ingest index`: surveying the files ahead of the streams that will read them."""

import typer

from ingest.cli import options, terminal
from ingest.cli.options import Settings, Sources, takes
from ingest.cli.session import open_session
from ingest.errors import StorageError, printable
from ingest.progress import counted, readable_size


@takes(options.WORKERS, *options.INPUT)
def index(context: typer.Context, sources: Sources, settings: Settings) -> None:
    """Count the files' rows ahead, so that shuffle and shard start at once.

    To share the counts among machines, give --index here, and the same folder as index= to ingest.stream.

    \b
    Examples:
      ingest index data/
      ingest index s3://bucket/train/ --index s3://bucket/index/ --engine ray
    """
    with open_session(sources, context.obj | settings, reports_damage=True) as session:
        source = session.source
        if unversioned := next((file for file in source.files if not file.version), None):
            raise StorageError(f"{printable(unversioned.url)} has no ETag or time of change, so no index can be kept")
        source.fill_index(session.engine)
        if source.index.failure:
            raise StorageError(f"the index was not written: {source.index.failure}")
        rows, is_damaged = source.blocks(session.engine).total_rows, source.is_damaged(session.engine)
    amount = f"{counted(len(source.files), 'file')} ({readable_size(source.stored_bytes)})"
    print(f"Indexed {counted(rows, 'row')} of {amount} in {printable(source.index.url)}")
    if is_damaged:
        terminal.say("Warning: some of these rows are damaged; `ingest verify` lists them.")
