"""`ingest convert`: files to Parquet or TFRecord."""

from typing import Annotated, Any

import typer

from ingest import conversion
from ingest.cli import options
from ingest.cli.json_results import summary_document, with_result
from ingest.cli.options import AsJson, Settings, Sources, takes
from ingest.errors import printable


@with_result
@takes(*options.ALL)
def convert(
    context: typer.Context,
    sources: Sources,
    destination: Annotated[str, typer.Argument(metavar="DEST", help="The folder to write to, as a path or URL.")],
    settings: Settings,
    as_json: AsJson = False,
) -> dict[str, Any]:
    """Convert files to Parquet or TFRecord. Run it again to continue after a crash.

    \b
    Examples:
      ingest convert data/ parquet/
      ingest convert 's3://bucket/train-*' s3://bucket/parquet/ --engine ray
      ingest convert table.csv parquet/ --delimiter ';' --on-error skip
      ingest convert daily/ parquet/ --append --partition-by country --json
    """
    return convert_and_report(sources, destination, context.obj | settings, as_json)


def convert_and_report(sources: list[str], destination: str, settings: Settings, as_json: bool) -> dict[str, Any]:
    """Print the summary in words, unless `as_json`, and return it as JSON data."""
    summary = conversion.convert(sources, destination, **options.as_arguments(settings))
    if not as_json:
        print("\n".join(map(printable, str(summary).splitlines())))
    return summary_document(summary)
