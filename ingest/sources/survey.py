"""The survey: where each block's rows start, and how many it has."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.formats.rows import Head
from ingest.plan.blocks import Blocks
from ingest.sources.reader import Reader
from ingest.sources.unsurveyed import Tally

VERSION = 1


@dataclass(frozen=True)
class Survey:
    """Of one file, or of several in order."""

    blocks: Blocks
    offsets: NDArray[np.int64]
    lines: NDArray[np.int64]
    """The line at each offset; empty for a format without lines."""
    heads: list[Head]
    is_damaged: bool

    @classmethod
    def of_file(cls, reader: Reader, tallies: Sequence[Tally]) -> "Survey":
        head = tallies[0].head
        rows = np.concatenate([tally.rows for tally in tallies]).astype(np.uint32)
        blocks = Blocks(reader.block_bytes, np.array([tallies[-1].stop]), np.array([reader.is_sequential(head)]), rows)
        offsets = np.concatenate([tally.offsets[:-1] for tally in tallies if tally.offsets is not None])
        lines = np.concatenate([tally.lines[: -1 if reader.format.has_lines else 0] for tally in tallies])
        return cls(blocks, offsets, lines, [head], any(tally.is_damaged for tally in tallies))

    @classmethod
    def join(cls, surveys: Sequence["Survey"]) -> "Survey":
        arrays = [np.concatenate(each) for each in zip(*(survey._arrays() for survey in surveys), strict=True)]
        heads = [head for survey in surveys for head in survey.heads]
        blocks = Blocks(surveys[0].blocks.block_bytes, arrays[0], arrays[4], arrays[3])
        return cls(blocks, arrays[1], arrays[2], heads, any(survey.is_damaged for survey in surveys))

    def encode(self) -> bytes:
        """Index format 1, as docs/order.md describes it."""
        distinct: dict[str, int] = {}
        fields = ([head.start, head.line, head.layout, head.compression] for head in self.heads)
        numbers = [distinct.setdefault(json.dumps(each), len(distinct)) for each in fields]
        header = {
            "version": VERSION,
            "block_bytes": self.blocks.block_bytes,
            "lengths": [len(array) for array in self._arrays()],
            "heads": [json.loads(each) for each in distinct],
            "head_of_file": numbers,
            "damaged": self.is_damaged,
        }
        return sealed(b"".join([json.dumps(header).encode(), b"\n", *(array.tobytes() for array in self._arrays())]))

    @classmethod
    def decode(cls, data: bytes | None, files: int) -> "Survey | None":
        """None where `data` is missing, damaged, of another version, or not of that many files."""
        try:
            body = unsealed(data)
            at = body.index(b"\n") + 1
            header, arrays = json.loads(body[:at]), []
            for dtype, length in zip(_DTYPES, header["lengths"], strict=True):
                arrays.append(np.frombuffer(body, dtype, length, at).copy())
                at += arrays[-1].nbytes
            distinct = [Head(*each) for each in header["heads"]]
            blocks = Blocks(header["block_bytes"], arrays[0], arrays[4], arrays[3])
            heads = [distinct[number] for number in header["head_of_file"]]
            fits = len(heads) == len(arrays[0]) == files and blocks.first_of_file[-1] == len(arrays[1]) == len(
                arrays[3]
            )
            return (
                cls(blocks, arrays[1], arrays[2], heads, header["damaged"])
                if fits and header["version"] == VERSION
                else None
            )
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.blocks.file_bytes, self.offsets, self.lines, self.blocks.rows, self.blocks.is_sequential]


_DTYPES = ("<i8", "<i8", "<i8", "<u4", "?")


def sealed(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(4, "little")


def unsealed(data: bytes | None) -> bytes:
    if not data or zlib.crc32(memoryview(data)[:-4]) != int.from_bytes(data[-4:], "little"):
        raise ValueError("missing or damaged")
    return data[:-4]
