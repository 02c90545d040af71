"""The commands that take a quick look. They run on threads, and never start Ray."""

import io
import itertools
import json
import os
import re
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

import numpy as np
import PIL.Image
import pyarrow as pa
import typer

from ingest import storage
from ingest.cli import options, tables, terminal
from ingest.cli.opening import Sources, opened
from ingest.cli.options import Settings, takes
from ingest.errors import DataError, UsageError, printable
from ingest.inspection import findings
from ingest.inspection.columns import Columns
from ingest.inspection.documents import findings_document
from ingest.inspection.leading import Leading
from ingest.inspection.pictures import Finder, rows_of
from ingest.inspection.sampling import is_small
from ingest.inspection.sheet import draw_sheet
from ingest.inspection.values import plain_rows
from ingest.progress import counted, readable_size
from ingest.schema.schema import selected
from ingest.sources import inference

_FEATURES_ON_A_TERMINAL = 40
_ROWS_IN_A_TABLE = 200
_ROWS_TO_FIND_IMAGES = 8

Chosen = Annotated[
    list[str] | None,
    typer.Option("--columns", "-c", metavar="NAMES", help="Only these: names or globs, with commas between."),
]
ReadAll = Annotated[bool, typer.Option("--all", help="Read all the data rather than a sample.")]


@takes(*options.LOOKING)
def inspect(
    sources: Sources,
    settings: Settings,
    columns: Chosen = None,
    read_all: ReadAll = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON document.")] = False,
) -> None:
    """Say what is in the files: their rows and features, and a schema to paste.

    Of a large data set it reads a few megabytes.

    \b
    Examples:
      ingest inspect data/
      ingest inspect 's3://bucket/train-*' --columns 'image/*'
      ingest inspect table.csv --all --json
    """
    with opened(sources, settings) as source:
        found = findings.inspect(source.engine(), source.dataset, columns or (), read_all)
    _note_unparsed(found.columns)
    if as_json:
        terminal.print_json(findings_document(found))
    else:
        most = _FEATURES_ON_A_TERMINAL if sys.stdout.isatty() and not columns else None
        found = replace(found, columns=found.columns.in_natural_order())
        terminal.show(lambda width: tables.findings_report(found, width, most))


@takes(options.BAD_RECORDS, *options.LOOKING)
def head(
    sources: Sources,
    settings: Settings,
    count: Annotated[int, typer.Option("--rows", "-n", metavar="N", min=0, help="How many rows.")] = 10,
    columns: Chosen = None,
    as_json: Annotated[
        bool | None, typer.Option("--json/--table", help="The default is JSON lines when piped.", show_default=False)
    ] = None,
) -> None:
    """Print the first rows: summarised on a terminal, whole as JSON lines when piped.

    \b
    Examples:
      ingest head data/
      ingest head -n 100 data/ --columns id,label | jq .label
    """
    with opened(sources, settings) as source:
        dataset = source.dataset
        leading = Leading(dataset, count)
        found = leading.columns(source.engine()).chosen(columns or ())
    _note_unparsed(found)
    as_json = not sys.stdout.isatty() if as_json is None else as_json
    found = found if as_json else found.in_natural_order()
    batches = leading.batches(found.decoder(), source.policy)
    if as_json:
        for batch in batches:
            sys.stdout.writelines(json.dumps(row, allow_nan=False) + "\n" for row in plain_rows(batch))
    else:
        most = None if columns or len(found.schema) <= _FEATURES_ON_A_TERMINAL else _FEATURES_ON_A_TERMINAL // 2
        terminal.show(lambda width: tables.rows_report(_gathered(batches), width, most))
        if most:
            terminal.say(f"These are {most} of {len(found.schema):,} columns. Choose others with --columns 'NAME*'.")
    if dataset.is_inferred and not is_small(dataset):
        terminal.say(f"Sampled: the columns and their types come from a part of {readable_size(dataset.stored_bytes)}.")


@takes(options.BAD_RECORDS, *options.LOOKING)
def show(
    sources: Sources,
    settings: Settings,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The picture to write.")] = "sheet.png",
    count: Annotated[int, typer.Option("--rows", "-n", metavar="N", min=1, max=1000, help="How many images.")] = 24,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The feature with the images.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="The features to write below them.")] = None,
    shape: Annotated[str | None, typer.Option(metavar="HxWxC", help="The shape of raw pixels.")] = None,
    dtype: Annotated[str | None, typer.Option(metavar="TYPE", help="Their type. Their size gives the default.")] = None,
) -> None:
    """Draw the first images with their labels and boxes, as a contact sheet.

    \b
    Examples:
      ingest show data/ -o sheet.png
      ingest show data/ -o sheet.png -n 48 --image state/image --label reward
      ingest show mnist.tfrecord -o digits.png --shape 28x28
    """
    folder, name = os.path.split(output)
    kind = PIL.Image.registered_extensions().get(os.path.splitext(name)[1].lower())
    if kind not in ("PNG", "JPEG", "WEBP", "GIF", "BMP", "TIFF"):
        raise UsageError(f"--output must name a picture, such as sheet.png or sheet.jpg, not {output!r}")
    sizes, dtype = _shape(shape), _dtype(dtype)
    with opened(sources, settings) as source:
        dataset = source.dataset
        leading = Leading(dataset, count)
        found = leading.columns(source.engine()).in_natural_order()
    selected(found.schema, [image] if image else [])
    finder = Finder(image, list(found.chosen(label).schema) if label else [], sizes, dtype, dataset.format.limits)
    rows = rows_of(leading.batches(found.decoder(), source.policy))
    if not (first := list(itertools.islice(rows, _ROWS_TO_FIND_IMAGES))):
        raise DataError("there are no rows to show")
    feature, *others = finder.image_features(first)
    sheet, drawn = draw_sheet(printable(feature or "pixels"), finder.pictures(itertools.chain(first, rows), feature))
    sheet.save(encoded := io.BytesIO(), kind)
    storage.Folder.at(folder or ".", settings.get("storage_options")).write(name, encoded.getvalue())
    terminal.say(f"Wrote {counted(drawn, 'image')} to {name}.")
    if others := [each for each in others if each]:
        terminal.say(f"--image can also show {', '.join(map(repr, others))}.")


@takes(*options.LOOKING)
def schema(sources: Sources, settings: Settings, read_all: ReadAll = False) -> None:
    """Print the inferred schema as YAML, which --schema and ingest.stream accept.

    \b
    Examples:
      ingest schema data/ > schema.yaml
      ingest convert data/ parquet/ --schema schema.yaml
    """
    with opened(sources, settings) as source:
        dataset = source.dataset
        terminal.print_utf8(dataset.schema(source.engine, read_all).to_yaml())
    if dataset.is_inferred and not read_all and dataset.stored_bytes > inference.READ_ALL_UP_TO:
        terminal.say(f"Sampled: this comes from a part of {readable_size(dataset.stored_bytes)}; --all reads it all.")


def _note_unparsed(columns: Columns) -> None:
    if columns.foreign_file is not None:
        terminal.say(
            f"The records of {printable(columns.foreign_file)} are not Examples, so they are shown unparsed, as "
            "--format records does. To parse them, pass --proto MODULE:CLASS."
        )


def _gathered(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches joined, so that they share one table. The rows before an error still come."""
    held: list[pa.RecordBatch] = []
    failure = None
    try:
        for batch in batches:
            held += [batch] if batch.num_rows else []
            if sum(map(len, held)) >= _ROWS_IN_A_TABLE:
                yield pa.concat_batches(held)
                held = []
    except DataError as error:
        failure = error
    if held:
        yield pa.concat_batches(held)
    if failure:
        raise failure


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[(\[]? *[1-9]\d{0,8}( *[xX*, ] *[1-9]\d{0,8}){1,3} *[)\]]?", text):
        raise UsageError(f"--shape takes height, width and channels, as in 28x28 or 32x32x3, not {text!r}")
    return None if text is None else tuple(map(int, re.findall(r"\d+", text)))


def _dtype(name: str | None) -> str | None:
    if name is not None and not (name in np.sctypeDict and np.dtype(name).kind in "buif"):
        raise UsageError(f"--dtype takes a type of numbers, such as uint8 or float32, not {name!r}")
    return name
