"""`ingest schema`: the inferred schema, as a schema file."""

from ingest.cli import options, terminal
from ingest.cli.options import ReadAll, Settings, Sources, takes
from ingest.cli.session import open_session
from ingest.progress import readable_size
from ingest.sources import inference


@takes(*options.INPUT)
def schema(sources: Sources, settings: Settings, read_all: ReadAll = False) -> None:
    """Print the inferred schema as YAML, which --schema and ingest.stream accept.

    \b
    Examples:
      ingest schema data/ > schema.yaml
      ingest convert data/ parquet/ --schema schema.yaml
    """
    with open_session(sources, settings) as session:
        source = session.source
        terminal.print_utf8(source.schema(session.engine, read_all).to_yaml())
    if source.infers_from_rows and not read_all and source.stored_bytes > inference.READ_ALL_UP_TO:
        terminal.say(f"Sampled: this comes from a part of {readable_size(source.stored_bytes)}; --all reads it all.")
