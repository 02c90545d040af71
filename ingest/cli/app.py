"""The command's entry point."""

import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import ingest
from ingest.cli import terminal
from ingest.cli.commands import convert, head, index, inspect, run, schema, show, verify
from ingest.cli.failures import reported
from ingest.cli.help import Command, Group
from ingest.cli.json_results import print_failure

_COMMANDS = (inspect.inspect, head.head, show.show, schema.schema, verify.verify, index.index, convert.convert, run.run)


def build_app() -> typer.Typer:
    app = typer.Typer(cls=Group, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_ingest)
    for command in _COMMANDS:
        app.command(cls=Command)(reported(command))
    return app


def main(argv: Sequence[str] | None = None, *, default_engine: str = "auto") -> None:
    """Run the command line `argv`, by default this process's. A failure ends in `SystemExit`."""
    arguments = list(sys.argv[1:] if argv is None else argv)
    try:
        with terminal.logging_to_stderr():
            status = typer.main.get_command(build_app()).main(
                arguments or ["--help"], "ingest", standalone_mode=False, obj={"engine": default_engine}
            )
    except typer.TyperException as error:
        context = getattr(error, "ctx", None)
        terminal.say(f"Error: {error.format_message()}")
        terminal.say(f"See `{context.command_path if context else 'ingest'} --help`.")
        status = error.exit_code
        if "--json" in arguments and arguments[0] in ("convert", "run", "verify"):
            print_failure("UsageError", error.format_message(), status, error)
    if status:
        sys.exit(status)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ingest {ingest.__version__}")
        raise typer.Exit


def _ingest(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Look into TFRecord, CSV and Parquet files, check them, and convert them.

    `ingest COMMAND --help` lists the flags of each command.

    \b
    Examples:
      ingest inspect data/
      ingest head -n 3 'data/train-*'
      ingest convert s3://bucket/tfrecords/ s3://bucket/parquet/
    """
