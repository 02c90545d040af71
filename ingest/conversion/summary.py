"""What a conversion did."""

from dataclasses import dataclass, field

from ingest.errors import printable
from ingest.progress import counted, readable_size
from ingest.stats import Skipped
from ingest.storage.output_names import SKIPPED


@dataclass(frozen=True)
class ConversionSummary:
    """The totals of the whole job, with the parts that earlier runs finished. `str()` gives them in words."""

    dest: str
    files: int
    bytes_read: int
    """The size of the source files, as they are stored."""
    rows_read: int
    """`rows_written` and `rows_skipped` together."""
    rows_written: int
    bytes_written: int
    parts: tuple[str, ...] = field(repr=False)
    """The names of the Parquet files in `dest`, in the input's order."""
    parts_kept: int
    """How many of the parts an earlier run had finished."""
    skipped: tuple[Skipped, ...] = field(repr=False)
    seconds: float
    """How long this run took."""

    @property
    def rows_skipped(self) -> int:
        return len(self.skipped)

    def __str__(self) -> str:
        dest = printable(self.dest)
        lines = [
            f"Converted {counted(self.files, 'file')} ({readable_size(self.bytes_read)}) to "
            f"{counted(len(self.parts), 'Parquet part')} ({readable_size(self.bytes_written)}) "
            f"in {dest}, in {self.seconds:.1f} s.",
            f"{counted(self.rows_read, 'row')} read = {self.rows_written:,} written + {self.rows_skipped:,} skipped.",
        ]
        if self.parts_kept:
            lines.append(f"Kept {counted(self.parts_kept, 'part')} that an earlier run had finished.")
        if self.skipped:
            lines.append(f"The skipped records are listed in {dest}/{SKIPPED}.")
        return "\n".join(lines)
