"""`ingest verify`: every fault in the files."""

import contextlib
import itertools
import sys
from typing import Annotated

import typer

from ingest.cli import options, terminal
from ingest.cli.failures import FAILED, discard_output
from ingest.cli.options import AsJson, Settings, Sources, takes
from ingest.cli.session import open_session
from ingest.cli.wording import for_the_command_line
from ingest.errors import printable
from ingest.inspection.json_reports import verification_document
from ingest.inspection.verification import Verification
from ingest.progress import counted, readable_size


@takes(options.WORKERS, *options.INPUT)
def verify(
    context: typer.Context,
    sources: Sources,
    settings: Settings,
    as_json: AsJson = False,
    max_faults: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after this many faults.")] = None,
) -> None:
    """Check every checksum and every record, and list the faults.

    The exit status is 1 if there is any.

    \b
    Examples:
      ingest verify data/
      ingest verify s3://bucket/train/ --schema schema.yaml --engine ray --json
    """
    with open_session(sources, context.obj | settings, reports_damage=True) as session:
        verification = Verification(session.source)
        try:
            with contextlib.closing(verification.faults(session.engine())) as all_faults:
                faults = itertools.islice(all_faults, max_faults)
                if as_json:
                    terminal.print_json(verification_document(verification, list(faults)))
                else:
                    for fault in faults:
                        print(printable(for_the_command_line(fault.as_error())))
                    print(_verdict(verification))
            sys.stdout.flush()
        except BrokenPipeError:
            discard_output()
    if verification.fault_count:
        raise typer.Exit(FAILED)


def _verdict(verification: Verification) -> str:
    source, faults = verification.source, counted(verification.fault_count, "fault")
    if not verification.is_complete:
        return f"Stopped after {faults}."
    amount = f"{counted(len(source.files), 'file')} ({readable_size(source.stored_bytes)})"
    found = faults if verification.fault_count else "No faults"
    return f"{found} and {counted(verification.rows, 'good row')} in {amount}."
