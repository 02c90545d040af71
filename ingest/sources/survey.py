"""The survey: where each block's rows start, and how many it has."""

import functools
import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.formats.rows import Head
from ingest.plan.blocks import Blocks
from ingest.sources.extents import Tally
from ingest.sources.reader import Reader

VERSION = 1


@dataclass(frozen=True)
class Survey:
    """Of one file, or of several in order."""

    block_bytes: int
    file_bytes: NDArray[np.int64]
    """Each file's uncompressed size."""
    offsets: NDArray[np.int64]
    """Where each block's first row starts."""
    lines: NDArray[np.int64]
    """The line at each offset; empty for a format without lines."""
    rows: NDArray[np.uint32]
    is_sequential: NDArray[np.bool_]
    heads: list[Head]
    is_damaged: bool

    @functools.cached_property
    def blocks(self) -> Blocks:
        return Blocks.of_byte_ranges(self.block_bytes, self.file_bytes, self.rows, self.is_sequential)

    @classmethod
    def of_file(cls, reader: Reader, tallies: Sequence[Tally]) -> "Survey":
        head = tallies[0].head
        rows = np.concatenate([tally.rows for tally in tallies]).astype(np.uint32)
        offsets = np.concatenate([tally.offsets[:-1] for tally in tallies if tally.offsets is not None])
        lines = np.concatenate([tally.lines[: -1 if reader.format.has_lines else 0] for tally in tallies])
        size, is_sequential = np.array([tallies[-1].stop]), np.array([reader.is_sequential(head)])
        is_damaged = any(tally.is_damaged for tally in tallies)
        return cls(reader.block_bytes, size, offsets, lines, rows, is_sequential, [head], is_damaged)

    @classmethod
    def join(cls, surveys: Sequence["Survey"]) -> "Survey":
        arrays = [np.concatenate(each) for each in zip(*(survey._arrays() for survey in surveys), strict=True)]
        heads = [head for survey in surveys for head in survey.heads]
        return cls._of_arrays(surveys[0].block_bytes, arrays, heads, any(survey.is_damaged for survey in surveys))

    def encode(self) -> bytes:
        """Index format 1, as docs/reference/survey.md describes it."""
        distinct: dict[str, int] = {}
        fields = ([head.start, head.line, head.layout, head.compression] for head in self.heads)
        numbers = [distinct.setdefault(json.dumps(each), len(distinct)) for each in fields]
        header = {
            "version": VERSION,
            "block_bytes": self.block_bytes,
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
            heads = [distinct[number] for number in header["head_of_file"]]
            found = cls._of_arrays(header["block_bytes"], arrays, heads, header["damaged"])
            blocks = (-(-found.file_bytes // found.block_bytes)).sum()
            fits = len(heads) == len(found.file_bytes) == files and blocks == len(found.offsets) == len(found.rows)
            return found if fits and header["version"] == VERSION else None
        except (ValueError, LookupError, TypeError, RecursionError):
            return None

    def _arrays(self) -> list[NDArray[Any]]:
        return [self.file_bytes, self.offsets, self.lines, self.rows, self.is_sequential]

    @classmethod
    def _of_arrays(cls, block_bytes: int, arrays: list[NDArray[Any]], heads: list[Head], is_damaged: bool) -> "Survey":
        file_bytes, offsets, lines, rows, is_sequential = arrays
        return cls(block_bytes, file_bytes, offsets, lines, rows, is_sequential, heads, is_damaged)


_DTYPES = ("<i8", "<i8", "<i8", "<u4", "?")


def sealed(body: bytes) -> bytes:
    return body + zlib.crc32(body).to_bytes(4, "little")


def unsealed(data: bytes | None) -> bytes:
    if not data or zlib.crc32(memoryview(data)[:-4]) != int.from_bytes(data[-4:], "little"):
        raise ValueError("missing or damaged")
    return data[:-4]
