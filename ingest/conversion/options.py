"""The options that decide how a conversion's rows are stored."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import pyarrow as pa

from ingest import advice
from ingest.arguments import byte_size, true_or_false
from ingest.errors import UsageError
from ingest.writing import parquet, tfrecord

_ROW_GROUPS_PER_PART = 4


@dataclass(frozen=True)
class OutputOptions:
    """The arguments of `convert` with the same names, after they were checked. The manifest keeps them."""

    to: str = "parquet"
    partition_by: tuple[str, ...] = ()
    compression: str | None = "zstd"
    part_size: int | None = None
    row_group_size: int | None = None
    compat: str | None = None
    round_floats: bool = False

    @classmethod
    def of(
        cls,
        to: str,
        partition_by: str | Sequence[str] | None,
        compression: str | None,
        part_size: str | None,
        row_group_size: str | None,
        compat: str | None,
        round_floats: bool,
    ) -> Self:
        if to not in ("parquet", "tfrecord"):
            raise UsageError(advice.argument("to") + f' must be "parquet" or "tfrecord", not {to!r}')
        if compat not in (None, "spark"):
            raise UsageError(advice.argument("compat") + f' can only be "spark", not {compat!r}')
        keys = [partition_by] if isinstance(partition_by, str) else () if partition_by is None else partition_by
        if not isinstance(keys, Sequence) or not all(isinstance(k, str) for k in keys) or len(set(keys)) < len(keys):
            raise UsageError(advice.argument("partition_by") + f" takes different column names, not {partition_by!r}")
        of_other_format = {"compat": compat, "row_group_size": row_group_size}
        if to == "parquet":
            of_other_format = {"round_floats": "yes" if true_or_false("round_floats", round_floats) else None}
            compression = parquet.checked_compression("zstd" if compression == "auto" else compression)
        else:
            compression = tfrecord.checked_compression(None if compression == "auto" else compression)
        for name, value in of_other_format.items():
            if value is not None:
                raise UsageError(advice.argument(name) + " does not apply to " + advice.argument(to=to))
        if compat and compression == "brotli":
            raise UsageError("Spark cannot read brotli; choose another " + advice.argument("compression"))
        sizes = _size("part_size", part_size), _size("row_group_size", row_group_size)
        return cls(to, tuple(keys), compression, *sizes, compat, true_or_false("round_floats", round_floats))

    def difference_from(self, other: Self) -> str:
        """The options in which these differ from `other`, as the user would write them."""
        words: list[str] = []
        for name, value in asdict(self).items():
            if value == getattr(other, name):
                continue
            if name == "compression" and value is None:
                value = "none"
            if not value:
                words += [", ", "no ", advice.argument(name)]
            else:
                written = list(value) if name == "partition_by" else _with_unit(value) if "size" in name else value
                words += [", ", advice.argument(**{name: written})]
        return advice.Message(*words[1:])

    @property
    def suffix(self) -> str:
        return ".parquet" if self.to == "parquet" else tfrecord.suffix_for(self.compression)

    @property
    def row_group_bytes(self) -> int:
        """A part can end only between row groups, so small parts need small ones."""
        for_part = (self.part_size or 2**62) // _ROW_GROUPS_PER_PART
        return self.row_group_size or min(parquet.ROW_GROUP_BYTES, for_part)

    def file_writer(self, is_raw: bool) -> Callable[[Any, pa.Schema], contextlib.AbstractContextManager[Any]]:
        """The `FileWriter` of `to_parquet` or `to_tfrecord`. With `is_raw`, the one column holds whole records."""
        if self.to == "parquet":
            return functools.partial(
                parquet.parquet_file, compression=self.compression, row_group_bytes=self.row_group_bytes
            )
        return functools.partial(
            tfrecord.tfrecord_file, compression=self.compression, is_raw=is_raw, round_floats=self.round_floats
        )


def _with_unit(size: int) -> str:
    """Exactly this size, since a rounded one would name another job."""
    units = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20, "MB": 10**6, "KiB": 2**10, "kB": 10**3, "B": 1}
    return next(f"{size // each}{unit}" for unit, each in units.items() if size % each == 0)


def _size(name: str, value: str | None) -> int | None:
    return None if value is None else byte_size(name, value)
