"""`ingest convert`: files to Parquet."""

from typing import Annotated

import typer

from ingest import conversion
from ingest.cli import options
from ingest.cli.options import Settings, Sources, takes
from ingest.errors import printable


@takes(*options.ALL)
def convert(
    context: typer.Context,
    sources: Sources,
    destination: Annotated[str, typer.Argument(metavar="DEST", help="The folder for the Parquet parts.")],
    settings: Settings,
) -> None:
    """Convert files to Parquet. Run it again to continue after a crash.

    \b
    Examples:
      ingest convert data/ parquet/
      ingest convert 's3://bucket/train-*' s3://bucket/parquet/ --engine ray
      ingest convert table.csv parquet/ --delimiter ';' --on-error skip
    """
    convert_and_report(sources, destination, context.obj | settings)


def convert_and_report(sources: list[str], destination: str, settings: Settings) -> None:
    summary = conversion.convert(sources, destination, **options.as_arguments(settings))
    print("\n".join(map(printable, str(summary).splitlines())))
