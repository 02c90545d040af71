"""`ingest show`: the first images, as a contact sheet."""

import io
import itertools
import os
import re
from typing import Annotated

import numpy as np
import PIL.Image
import typer

from ingest import storage
from ingest.cli import options, terminal
from ingest.cli.options import Settings, Sources, takes
from ingest.cli.session import open_session
from ingest.errors import DataError, UsageError, printable
from ingest.inspection.contact_sheet import draw_sheet
from ingest.inspection.first_rows import FirstRows
from ingest.inspection.pictures import ImageFinder, rows_of
from ingest.progress import counted
from ingest.schema.schema import selected

_ROWS_TO_FIND_IMAGES = 8


@takes(options.BAD_RECORDS, *options.INPUT)
def show(
    sources: Sources,
    settings: Settings,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The picture to write.")] = "sheet.png",
    count: Annotated[
        int, typer.Option("--rows", "-n", metavar="N", min=1, max=1000, help="How many images to draw.")
    ] = 24,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The feature with the images.")] = None,
    label: Annotated[list[str] | None, typer.Option(metavar="NAMES", help="The features to write below them.")] = None,
    shape: Annotated[str | None, typer.Option(metavar="HxWxC", help="The shape of raw pixels, as in 28x28.")] = None,
    dtype: Annotated[str | None, typer.Option(metavar="TYPE", help="The type of raw pixels, such as uint16.")] = None,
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
    with open_session(sources, settings) as session:
        source = session.source
        first_rows = FirstRows(source, count)
        found = first_rows.columns(session.engine()).in_natural_order()
    selected(found.schema, [image] if image else [])
    finder = ImageFinder(image, list(found.chosen(label).schema) if label else [], sizes, dtype, source.format.limits)
    rows = rows_of(first_rows.batches(found.decoder(), session.policy))
    if not (first := list(itertools.islice(rows, _ROWS_TO_FIND_IMAGES))):
        raise DataError("there are no rows to show")
    feature, *others = finder.image_features(first)
    sheet, drawn = draw_sheet(printable(feature or "pixels"), finder.pictures(itertools.chain(first, rows), feature))
    sheet.save(encoded := io.BytesIO(), kind)
    storage.Folder.at(folder or ".", settings.get("storage_options")).write(name, encoded.getvalue())
    terminal.say(f"Wrote {counted(drawn, 'image')} to {name}.")
    if others := [each for each in others if each]:
        terminal.say(f"--image can also show {', '.join(map(repr, others))}.")


def _shape(text: str | None) -> tuple[int, ...] | None:
    if text is not None and not re.fullmatch(r"[(\[]? *[1-9]\d{0,8}( *[xX*, ] *[1-9]\d{0,8}){1,3} *[)\]]?", text):
        raise UsageError(f"--shape takes height, width and channels, as in 28x28 or 32x32x3, not {text!r}")
    return None if text is None else tuple(map(int, re.findall(r"\d+", text)))


def _dtype(name: str | None) -> str | None:
    if name is not None and not (name in np.sctypeDict and np.dtype(name).kind in "buif"):
        raise UsageError(f"--dtype takes a type of numbers, such as uint8 or float32, not {name!r}")
    return name
