"""Drawing pictures side by side, as a contact sheet."""

import bisect
import itertools
import math
import textwrap
from collections.abc import Iterable
from dataclasses import replace

from PIL import Image, ImageDraw, ImageFont

from ingest.inspection.pictures import Box, Picture
from ingest.progress import counted

_GAP = 12
_LINE = 17
_PAPER, _INK, _BLANK = "#ffffff", "#1f2328", "#e4e6e9"
_BOX_COLOURS = ("#ffe119", "#42d4f4", "#bfef45", "#ff8c42", "#ff7ad9", "#aaffc3", "#dcbeff", "#ff6b6b")
_SIDE, _SIDE_WITH_BOXES, _LARGEST_SIDE = 160, 320, 480
_SHEET_WIDTH = 1280
_LONGEST_TEXT = 200
_MAX_TAGS = 100
_FONT = ImageFont.load_default(13)


def draw_sheet(feature: str, pictures: Iterable[Picture]) -> tuple[Image.Image, int]:
    """The sheet, and how many images are on it."""
    shown = [replace(each, image=_reduced(each.image)) for each in pictures]
    images = [each.image for each in shown if isinstance(each.image, Image.Image)]
    columns = min(len(shown), math.ceil(math.sqrt(len(shown) * 1.5)))
    min_side = _SIDE_WITH_BOXES if any(each.boxes for each in shown) else _SIDE
    largest = max((max(image.size) for image in images), default=0)
    side = max(min_side, min(largest, _SHEET_WIDTH // columns))
    height = max((_fitted_size(image, side)[1] for image in images), default=side)
    cell = side + _GAP, height + 4 + _LINE * max(len(each.captions) for each in shown) + _GAP
    top = 2 * _GAP + _LINE
    sheet = Image.new("RGB", (_GAP + columns * cell[0], top + math.ceil(len(shown) / columns) * cell[1]), _PAPER)
    pen = ImageDraw.Draw(sheet)
    pen.font = _FONT
    _write(pen, (_GAP, _GAP), _title(feature, shown), sheet.width - 2 * _GAP)
    labels = dict.fromkeys(box.label for each in shown for box in each.boxes)
    colours = dict(zip(labels, itertools.cycle(_BOX_COLOURS)))
    for number, picture in enumerate(shown):
        x, y = _GAP + number % columns * cell[0], top + number // columns * cell[1]
        pen.rectangle((x, y, x + side - 1, y + height - 1), _BLANK)
        if isinstance(picture.image, str):
            for line, text in enumerate(textwrap.wrap(picture.image, side // 7)[: height // _LINE]):
                _write(pen, (x + 4, y + 4 + line * _LINE), text, side - 8)
        else:
            tile = _tile(picture.image, picture.boxes, side, colours)
            sheet.paste(tile, (x + (side - tile.width) // 2, y + (height - tile.height) // 2), tile)
        for line, (name, value) in enumerate(picture.captions.items()):
            caption = f"{name}: {value}" if pen.textlength(f"{name}: ") <= side * 0.4 else value
            _write(pen, (x, y + height + 4 + line * _LINE), caption, side)
    return sheet, len(images)


def _title(feature: str, pictures: list[Picture]) -> str:
    below = f". Below each: {', '.join(pictures[0].captions)}" if pictures[0].captions else ""
    return f"'{feature}' in the first {counted(len(pictures), 'row')}{below}"


def _reduced(image: Image.Image | str) -> Image.Image | str:
    """Shrink each image as it comes, so that only one at a time is held at its full size."""
    if isinstance(image, Image.Image):
        image = image.convert("RGBA")
        image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    return image


def _fitted_size(image: Image.Image, side: int) -> tuple[int, int]:
    scale = side / max(image.size)
    return max(round(image.width * scale), 1), max(round(image.height * scale), 1)


def _tile(image: Image.Image, boxes: list[Box], side: int, colours: dict[str, str]) -> Image.Image:
    # Small images are enlarged without smoothing, so that their pixels stay visible.
    resampling = Image.Resampling.NEAREST if 2 * max(image.size) <= side else Image.Resampling.LANCZOS
    tile = image.resize(_fitted_size(image, side), resampling)
    pen = ImageDraw.Draw(tile)
    pen.font = _FONT
    tags: list[tuple[float, float, float, str, str]] = []
    for box in boxes:
        edges = [min(max(edge, 0), 1) * (size - 1) for edge, size in zip(box.edges, tile.size * 2, strict=True)]
        (left, right), (top, bottom) = sorted(edges[::2]), sorted(edges[1::2])
        pen.rectangle((left, top, right, bottom), outline=colours[box.label], width=2)
        if len(tags) < _MAX_TAGS and (text := _fitted_text(pen, box.label, tile.width - 6)):
            width = pen.textlength(text) + 6
            x, y = min(left, tile.width - width), max(top - _LINE, 0)
            while any(abs(y - other_y) < _LINE and x < end and start < x + width for start, end, other_y, _, _ in tags):
                y += _LINE
            tags.append((x, x + width, y, text, colours[box.label]))
    for start, end, y, text, colour in tags:
        pen.rectangle((start, y, end, y + _LINE - 1), colour)
        pen.text((start + 3, y + 1), text, _INK)
    return tile


def _write(pen: ImageDraw.ImageDraw, at: tuple[int, int], text: str, width: int) -> None:
    pen.text(at, _fitted_text(pen, text, width), _INK)


def _fitted_text(pen: ImageDraw.ImageDraw, text: str, width: int) -> str:
    """Pillow's own font has little beyond ASCII, so other characters are spelled out."""
    text = text.replace("…", "...").encode("ascii", "backslashreplace").decode()
    if len(text) <= _LONGEST_TEXT and pen.textlength(text) <= width:
        return text
    kept = bisect.bisect(range(1, _LONGEST_TEXT), False, key=lambda size: pen.textlength(f"{text[:size]}...") > width)
    return f"{text[:kept]}..."
