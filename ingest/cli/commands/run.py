"""`ingest run`: the conversion that a job file describes."""

from typing import Annotated, Any

import typer

from ingest.cli import job_file, options
from ingest.cli.commands.convert import convert_and_report
from ingest.cli.json_results import with_result
from ingest.cli.options import AsJson, Settings, takes
from ingest.errors import UsageError


@with_result
@takes(*options.ALL)
def run(
    context: typer.Context,
    config: Annotated[str, typer.Argument(metavar="CONFIG", help="The path or URL of a job file, in YAML.")],
    settings: Settings,
    source: Annotated[
        list[str] | None, typer.Option(metavar="SRC", help="Read this, and not the job's source.")
    ] = None,
    destination: Annotated[
        str | None, typer.Option(metavar="DEST", help="Write here, and not to its destination.")
    ] = None,
    as_json: AsJson = False,
) -> dict[str, Any]:
    """Run the conversion that a job file describes. Flags override the file.

    \b
    A job file:
      version: 2
      source: s3://${BUCKET}/tfrecords/
      destination: s3://${BUCKET}/parquet/
      on_error: skip

    \b
    Examples:
      ingest run job.yaml
      ingest run job.yaml --destination /tmp/trial --workers 2
    """
    flags = settings | {key: value for key, value in (("source", source), ("destination", destination)) if value}
    job = job_file.overridden(job_file.read_job(config, settings.get("storage_options")), flags)
    for key in ("source", "destination"):
        if not job.get(key):
            raise UsageError(f"the job has no {key}; add `{key}: ...` to its file, or pass --{key}")
    return convert_and_report(job.pop("source"), job.pop("destination"), context.obj | job, as_json)
