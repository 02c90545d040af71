"""What a conversion did, or would do."""

from dataclasses import dataclass, field

import pyarrow as pa

from ingest.errors import printable
from ingest.progress import counted, readable_size
from ingest.stats import Skipped
from ingest.storage.output_names import SKIPPED

_FORMAT_NAMES = {"parquet": "Parquet", "tfrecord": "TFRecord"}
_MAX_FILES_SHOWN = 20


@dataclass(frozen=True)
class ConversionSummary:
    """The totals of a whole conversion, with what earlier runs finished. `print` gives them in words.

    Attributes:
        dest: The folder that holds the output.
        files: How many source files the job has.
        bytes_read: The size of the source files, as they are stored.
        rows_read: The sum of `rows_written` and `rows_skipped`, unless transforms changed the number of rows.
        rows_written: How many rows the output has.
        bytes_written: The size of the output files.
        parts: The paths of the output files below `dest`, in the input's order.
        parts_kept: How many of the parts an earlier run had finished.
        skipped: The bad records that were left out, each with its `file`, `offset`, `reason`, `line` and `feature`.
        seconds: How long this run took.
        to: The format of the output, "parquet" or "tfrecord".
        new_files: How many of the files no earlier run knew of.
        missing_files: The files that were converted before an append, and that the source lacks now. Their rows stay.
        left_out: The features that this run met in the files, and that the schema lacks.
    """

    dest: str
    files: int
    bytes_read: int
    rows_read: int
    rows_written: int
    bytes_written: int
    parts: tuple[str, ...] = field(repr=False)
    parts_kept: int
    skipped: tuple[Skipped, ...] = field(repr=False)
    seconds: float
    to: str = "parquet"
    new_files: int = 0
    missing_files: tuple[str, ...] = field(default=(), repr=False)
    left_out: tuple[str, ...] = field(default=(), repr=False)

    @property
    def rows_skipped(self) -> int:
        """How many bad records were left out. A damaged stretch of a file counts as one."""
        return len(self.skipped)

    def __str__(self) -> str:
        dest, read = printable(self.dest), counted(self.rows_read, "row")
        lines = [
            f"Converted {counted(self.files, 'file')} ({readable_size(self.bytes_read)}) to "
            f"{counted(len(self.parts), f'{_FORMAT_NAMES[self.to]} part')} ({readable_size(self.bytes_written)}) "
            f"in {dest}, in {self.seconds:.1f} s.",
            f"{read} read = {self.rows_written:,} written + {self.rows_skipped:,} skipped."
            if self.rows_read == self.rows_written + self.rows_skipped
            else f"{read} read and {self.rows_skipped:,} skipped; the transforms left {self.rows_written:,} to write.",
        ]
        if self.parts_kept:
            lines.append(f"Kept {counted(self.parts_kept, 'part')} that an earlier run had finished.")
        if 0 < self.new_files < self.files:
            lines.append(f"Appended {counted(self.new_files, 'new file')}.")
        if self.skipped:
            lines.append(f"The skipped records are listed in {dest}/{SKIPPED}.")
        return "\n".join(lines + _missing(self.missing_files))


@dataclass(frozen=True)
class DryRun:
    """What `convert` would do with the same arguments. The numbers are of the work that is left.

    Attributes:
        dest: The folder that it would write to.
        files: The URLs of the files that it would read.
        bytes_to_read: Their size, as they are stored.
        schema: The columns that it would write, with those that name folders.
        estimated_rows: About how many rows it would write, judged by a sample.
        estimated_bytes: About how much storage they would take.
        parts_kept: How many finished parts of an earlier run it would keep.
        parts_removed: How many parts it would remove.
        missing_files: The files that were converted before an append, and that the source lacks now.
        left_out: The features that the sample has, and that the schema lacks.
    """

    dest: str
    files: tuple[str, ...]
    bytes_to_read: int
    schema: pa.Schema
    estimated_rows: int
    estimated_bytes: int
    parts_kept: int
    parts_removed: int
    missing_files: tuple[str, ...]
    left_out: tuple[str, ...]

    def __str__(self) -> str:
        lines = [
            f"Would convert {counted(len(self.files), 'file')} ({readable_size(self.bytes_to_read)}) to about "
            f"{counted(self.estimated_rows, 'row')} ({readable_size(self.estimated_bytes)}) in {printable(self.dest)}.",
            *(f"  {printable(url)}" for url in self.files[:_MAX_FILES_SHOWN]),
        ]
        if (more := len(self.files) - _MAX_FILES_SHOWN) > 0:
            lines.append(f"  and {more:,} more")
        lines += ["Columns:", *(printable(f"  {each.name}: {each.type}") for each in self.schema)]
        if self.parts_kept:
            lines.append(f"Would keep {counted(self.parts_kept, 'part')} that an earlier run has finished.")
        if self.parts_removed:
            lines.append(f"Would remove {counted(self.parts_removed, 'part')}.")
        return "\n".join([*lines, *_missing(self.missing_files), "Nothing was written."])


def _missing(urls: tuple[str, ...]) -> list[str]:
    if not urls:
        return []
    return [
        f"Converted earlier, and not in the source now: {counted(len(urls), 'file')}, such as {printable(urls[0])}."
    ]
