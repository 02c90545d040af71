"""Rows whose columns are lists, as the values of each column end to end."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from ingest.elements.arrays import Arrays, Form, Numbers, present_rows
from ingest.elements.loose import check_same_columns, empty_arrays_as_nulls, settled
from ingest.elements.promotion import common_type, conformed, naming, type_name
from ingest.errors import SchemaError
from ingest.native import packing as kernel
from ingest.schema.arrays import number_array


@dataclass(frozen=True)
class Tokens:
    names: list[str]
    values: list[pa.ChunkedArray]
    sizes: Numbers
    """The length of each row in each column."""

    @classmethod
    def of(cls, rows: pa.RecordBatch, must_agree: bool) -> "Tokens":
        """With `must_agree`, all columns of a row must have one length."""
        names, values = rows.schema.names, []
        sizes = np.zeros((rows.num_rows, rows.num_columns), np.int64)
        for number, (name, column) in enumerate(zip(names, rows.columns, strict=True)):
            with naming(name):
                column = settled(empty_arrays_as_nulls(column), dense=False)
                if pa.types.is_null(column.type):
                    values.append(pa.chunked_array([pa.nulls(0)]))
                    continue
                arrays, present = Arrays.of(column, list_form(column.type)), present_rows(column)
            sizes[slice(None) if present is None else present, number] = arrays.shapes[:, 0]
            values.append(pa.chunked_array([arrays.values]))
        if must_agree and len(unlike := np.argwhere(sizes != sizes[:, :1])):
            row, column = unlike[0]
            raise SchemaError(
                f"pack needs one length in all columns of a row, but {names[0]!r} has {sizes[row, 0]} values and "
                f'{names[column]!r} has {sizes[row, column]}. With method="best_fit", each can have its own length'
            )
        return cls(names, values, sizes)

    @classmethod
    def joined(cls, parts: Sequence["Tokens"]) -> "Tokens":
        if len(parts) == 1:
            return parts[0]
        names, values = parts[0].names, []
        for part in parts:
            if part.names != names:
                check_same_columns(*(pa.schema((name, pa.null()) for name in each.names) for each in (parts[0], part)))
        for name in names:
            own = [part.values[part.names.index(name)] for part in parts]
            own = [each for each in own if len(each)] or own  # A part with no tokens has no say in their type.
            with naming(name):
                kind = common_type(each.type for each in own)
                values.append(pa.chunked_array([conformed(chunk, kind) for each in own for chunk in each.chunks], kind))
        return cls(names, values, np.concatenate([part.sizes[:, list(map(part.names.index, names))] for part in parts]))

    @property
    def total(self) -> int:
        """The values of the first column."""
        return len(self.values[0])

    def cut(self, start: int, stop: int) -> "Tokens":
        """A stretch of the values, where all columns agree. Rows at its ends are shortened."""
        sizes = np.diff(np.cumsum(self.sizes[:, 0]).clip(start, stop), prepend=start)
        sizes = sizes[sizes > 0]
        return Tokens(self.names, [each[start:stop] for each in self.values], sizes[:, None].repeat(len(self.names), 1))


def list_form(kind: pa.DataType) -> Form:
    form = Form.of(kind)
    if form is None or form.rank != 1 or pa.types.is_nested(form.values):
        raise SchemaError(
            f"pack needs a list of tokens in each column, not {type_name(kind)}; leave it out with select"
        )
    return form


def gathered(values: pa.Array, starts: Numbers, sizes: Numbers) -> pa.Array:
    """These stretches of `values`, end to end and in memory of their own."""
    kind, starts, sizes = values.type, np.ascontiguousarray(starts), np.ascontiguousarray(sizes)
    if values.null_count or not len(values) or not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        is_filled = sizes > 0
        return pa.concat_arrays(
            [pa.LargeListViewArray.from_arrays(starts[is_filled], sizes[is_filled], values).flatten()]
        )
    width = kind.byte_width
    own = np.frombuffer(values.buffers()[1], np.uint8, len(values) * width, values.offset * width)
    return number_array(kind, kernel.gather(own, width, starts, sizes).view(f"V{width}"))
