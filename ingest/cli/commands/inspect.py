"""`ingest inspect`: what the files hold."""

import sys
from dataclasses import replace

from ingest.cli import options, tables, terminal
from ingest.cli.findings_report import findings_report
from ingest.cli.options import AsJson, ColumnPatterns, ReadAll, Settings, Sources, takes
from ingest.cli.session import note_unparsed, open_session
from ingest.inspection import findings
from ingest.inspection.json_reports import findings_document


@takes(*options.INPUT)
def inspect(
    sources: Sources,
    settings: Settings,
    columns: ColumnPatterns = None,
    read_all: ReadAll = False,
    as_json: AsJson = False,
) -> None:
    """Say what is in the files: their rows and features, and a schema to paste.

    Of a large data set it reads a few megabytes.

    \b
    Examples:
      ingest inspect data/
      ingest inspect 's3://bucket/train-*' --columns 'image/*'
      ingest inspect table.csv --all --json
    """
    with open_session(sources, settings, reports_damage=True) as session:
        found = findings.inspect(session.engine(), session.source, columns or (), read_all)
    note_unparsed(found.columns)
    if as_json:
        terminal.print_json(findings_document(found))
    else:
        max_features = tables.MAX_FEATURES_ON_A_TERMINAL if sys.stdout.isatty() and not columns else None
        found = replace(found, columns=found.columns.in_natural_order())
        terminal.show(lambda width: findings_report(found, width, max_features))
