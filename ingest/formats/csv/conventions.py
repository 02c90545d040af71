"""What all the CSV files of one data set have in common."""

from dataclasses import dataclass

from ingest.formats.csv.dialect import Dialect, Layout, Notation
from ingest.formats.csv.first_file import FirstFile
from ingest.formats.csv.names import positions_of
from ingest.schema.features import Fixed


@dataclass(frozen=True)
class Conventions:
    dialect: Dialect
    notation: Notation
    first_file: FirstFile
    names: tuple[str, ...]
    """The names of the first file's columns."""
    defaults: dict[str, Fixed]
    """The columns that `record_defaults` decides."""

    def names_in(self, layout: Layout) -> list[str]:
        """The names that a file's columns have in the data set."""
        header = self.first_file.layout.names
        if layout.names is None or header is None:
            return list(self.names[: layout.width])
        positions = positions_of(layout.names, header)
        if self.first_file.names is not None and max(positions, default=0) < 0 and layout.width == len(self.names):
            return list(self.names)
        return [self.names[at] if at >= 0 else name for name, at in zip(layout.names, positions, strict=True)]
