"""The settings that commands and job files share. Each is declared once, as a flag and as a key."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import typer

from ingest.cli import values
from ingest.errors import UsageError
from ingest.formats.csv.options import Csv
from ingest.formats.text import Text

Settings = dict[str, Any]
"""The settings that the user gave, under the library's argument names. The CSV options are a dict under `csv`."""

Sources = Annotated[
    list[str],
    typer.Argument(metavar="SRC", help="Files, folders, globs or shard sets such as train@8, as paths or URLs."),
]
ColumnPatterns = Annotated[
    list[str] | None,
    typer.Option(
        "--columns", "-c", metavar="NAMES", help="Show only these columns: names or globs, with commas between."
    ),
]
ReadAll = Annotated[bool, typer.Option("--all", help="Read all the data rather than a sample.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


@dataclass(frozen=True)
class Option:
    name: str
    read: values.Reader
    metavar: str | None
    """What the help shows for its value, or None for a switch."""
    help: str
    repeated_as: str | None = None
    """The flag's name, for a setting that may be given many times."""
    from_flag: values.Reader | None = None
    """How to read the flag's text, where it is not read as a job file's would be."""

    @property
    def flag(self) -> str:
        return self.repeated_as or f"--{self.name.replace('_', '-')}"

    @property
    def negated_flag(self) -> str:
        return f"--no-{self.flag[2:]}"


@dataclass(frozen=True)
class Group:
    title: str
    options: tuple[Option, ...]
    key: str | None = None
    """The key under which its settings are nested, if they are."""


READING = Group(
    "Reading",
    (
        Option("schema", values.schema, "FILE", "A schema file. By default the schema is inferred."),
        Option(
            "format",
            values.one_of("tfrecord", "parquet", "csv", "text", "records"),
            "NAME",
            "tfrecord, parquet, csv, text or records. By default the content decides.",
        ),
        Option("split", values.text, "NAME", "The split of a TensorFlow Datasets folder."),
        Option("partitions", values.switch, None, "Make columns of key=value folders. The default for Parquet."),
        Option("index", values.text, "URL", "The folder that caches row counts and inferred schemas."),
        Option(
            "storage_options",
            values.storage_options,
            "K=V",
            "An option of the store, as in anon=true.",
            "--storage-option",
        ),
        Option("limits", values.limits, "K=N", "Change a limit, as in features=500000.", "--limit"),
    ),
)
WORKERS = Group(
    "Workers",
    (
        Option("engine", values.word, "NAME", "local (threads), ray, or auto: Ray where a cluster is named."),
        Option("workers", values.number, "N", "How many threads or actors. By default, one for each core."),
    ),
)
BAD_RECORDS = Group(
    "Bad records",
    (
        Option("on_error", values.word, "NAME", "raise (the default), or skip: leave them out and report them."),
        Option("max_errors", values.number, "N", "The most records to skip before failing."),
    ),
)
WRITING = Group(
    "Writing",
    (
        Option("to", values.one_of("parquet", "tfrecord"), "NAME", "parquet (the default) or tfrecord."),
        Option("append", values.switch, None, "Convert only the files that are new."),
        Option("overwrite", values.switch, None, "Replace another conversion's output."),
        Option("dry_run", values.switch, None, "Show the files, schema and size, and write nothing."),
        Option(
            "partition_by",
            values.names,
            "A,B",
            "Columns whose values become key=value folders.",
            "--partition-by",
            from_flag=values.repeated_names,
        ),
        Option("compression", values.word, "NAME", "Such as zstd, snappy, gzip or none."),
        Option("part_size", values.size, "SIZE", "About the most that a part takes, as in 512MiB."),
        Option("row_group_size", values.size, "SIZE", "What a row group takes in memory; by default 32MiB."),
        Option("compat", values.one_of("spark"), "NAME", "spark: write only types that Spark reads."),
        Option(
            "decode", values.switch, None, "Decode images where the schema says so (the default), or keep them encoded."
        ),
        Option("round_floats", values.switch, None, "Round float64 to the float32 of TFRecord."),
    ),
)
CSV = Group(
    "CSV (what is not given is found from the first file)",
    (
        Option("dialect", values.word, "NAME", "For a dump: postgres, mysql or spark. Else standard."),
        Option("delimiter", values.delimiter, "TEXT", "Between cells: ';', '::', tab, whitespace or aligned."),
        Option("header", values.switch, None, "Whether the first row names the columns."),
        Option("names", values.names, "A,B", "The names of all columns."),
        Option("skip_rows", values.number, "N", "The lines above the header."),
        Option("skip_blank_rows", values.switch, None, "Leave out rows of delimiters alone."),
        Option("comment", values.text, "TEXT", "Leave out lines that start with it."),
        Option("quote", values.text, "CHAR", "Around cells; '' for none."),
        Option("escape", values.text, "CHAR", "Makes the next character plain."),
        Option("trim", values.switch, None, "Drop spaces around cells."),
        Option("decimal", values.text, "CHAR", "The decimal mark: . or ,"),
        Option("thousands", values.text, "CHAR", "Between groups of digits."),
        Option("day_first", values.switch, None, "Whether 01/02/2024 is in February."),
        Option("null_values", values.null_values, "A,B", "What stands for a missing value."),
        Option("encoding", values.word, "NAME", "The text encoding, also of --format text. The default is utf-8."),
        Option(
            "record_defaults",
            values.defaults,
            "YAML",
            "What empty cells become: 0, [0, x] or {age: 0}.",
            from_flag=values.defaults_in_yaml,
        ),
    ),
    key="csv",
)
PROTO = Group(
    READING.title, (Option("proto", values.proto, "MOD:CLASS", "Parse records as this protobuf message class."),)
)
"""`--proto` imports a module, which runs code, so a job file may not set it."""
INPUT = (READING, PROTO, CSV)
ALL = (WRITING, WORKERS, BAD_RECORDS, *INPUT)


def takes(*groups: Group) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Give a command the flags of `groups`. It gets their values in its parameter `settings`."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def run(**arguments: Any) -> Any:
            settings: Settings = {}
            for group in groups:
                flags = ((option, arguments.pop(option.name)) for option in group.options)
                given = {o.name: (o.from_flag or o.read)(o.flag, value) for o, value in flags if value is not None}
                settings |= {group.key: given} if group.key and given else given
            return command(**arguments, settings=settings)

        own = [each for each in inspect.signature(command).parameters.values() if each.name != "settings"]
        parameters = own + [_parameter(option, group.title) for group in groups for option in group.options]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def _parameter(option: Option, panel: str) -> inspect.Parameter:
    kind: Any = bool if option.metavar is None else list[str] if option.repeated_as else str
    flag = option.flag if option.metavar else f"{option.flag}/{option.negated_flag}"
    declared = typer.Option(flag, metavar=option.metavar, help=option.help, rich_help_panel=panel, show_default=False)
    annotation = Annotated[kind | None, declared]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def as_arguments(settings: Settings) -> dict[str, Any]:
    """Turn settings into the keyword arguments of the library's functions."""
    arguments = dict(settings)
    csv, proto = arguments.pop("csv", None), arguments.pop("proto", None)
    if proto and (csv or arguments.get("format", "tfrecord") != "tfrecord"):
        raise UsageError("--proto reads TFRecord files; leave out --format and the CSV options")
    if csv and arguments.get("format") == "text":
        if set(csv) == {"encoding"}:
            return arguments | {"format": Text(**csv)}
        csv = csv.keys() - {"encoding"}
    if csv and arguments.get("format", "csv") != "csv":
        raise UsageError(f"{min(csv)} is an option of CSV, but the format is {arguments['format']!r}")
    return arguments | ({"format": proto or Csv(**csv)} if proto or csv else {})
