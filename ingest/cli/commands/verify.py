"""`ingest verify`: every fault in the files."""

import contextlib
import itertools
import sys
from typing import Annotated, Any

import typer

from ingest import conversion
from ingest.cli import options, terminal
from ingest.cli.failures import discard_output
from ingest.cli.json_results import verdict_document, with_result
from ingest.cli.options import AsJson, Settings, Sources, takes
from ingest.cli.session import open_session
from ingest.cli.wording import for_the_command_line
from ingest.errors import UsageError, printable
from ingest.inspection.json_reports import verification_document
from ingest.inspection.verification import Verification
from ingest.progress import counted, readable_size


@with_result
@takes(options.WORKERS, *options.INPUT)
def verify(
    context: typer.Context,
    sources: Sources,
    settings: Settings,
    as_json: AsJson = False,
    max_faults: Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after this many faults.")] = None,
    against: Annotated[
        list[str] | None,
        typer.Option(metavar="SRC", help="Compare a conversion's output with this source. It may be repeated."),
    ] = None,
) -> dict[str, Any]:
    """Check every checksum and every record, and list the faults.

    With --against, SRC is the output of a conversion, and this proves that it holds every value of its source. The
    exit status is 1 for any fault.

    \b
    Examples:
      ingest verify data/
      ingest verify s3://bucket/train/ --schema schema.yaml --engine ray --json
      ingest verify parquet/ --against data/
    """
    if against:
        return _compare(sources, against, context.obj | settings, as_json, max_faults)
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
    return {"ok": not verification.fault_count}


def _compare(
    dests: list[str], sources: list[str], settings: Settings, as_json: bool, max_faults: int | None
) -> dict[str, Any]:
    if len(dests) > 1:
        raise UsageError("--against takes one source; repeat it for each, and put quotes round a glob")
    settings.pop("schema", None)  # The conversion's own schema is used.
    verdict = conversion.verify(dests[0], sources, **options.as_arguments(settings))
    if not as_json:
        faults = map(for_the_command_line, verdict.faults[:max_faults])
        with contextlib.suppress(BrokenPipeError):
            print("\n".join(map(printable, [*faults, *verdict._conclusion()])))
    return verdict_document(verdict, max_faults)


def _verdict(verification: Verification) -> str:
    source, faults = verification.source, counted(verification.fault_count, "fault")
    if not verification.is_complete:
        return f"Stopped after {faults}."
    amount = f"{counted(len(source.files), 'file')} ({readable_size(source.stored_bytes)})"
    found = faults if verification.fault_count else "No faults"
    return f"{found} and {counted(verification.rows, 'good row')} in {amount}."
