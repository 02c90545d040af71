"""Building Arrow columns from canonical messages (see `canonical.py`), one field of all rows at a time."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice
from ingest.bad_row import BadRow
from ingest.formats.proto.descriptors import SCALARS, is_map, is_repeated
from ingest.native.protobuf import read_varints, split_fields
from ingest.schema.arrays import bytes_array, items_not_text, list_array, number_array, validity
from ingest.schema.dtypes import dtype_name, is_bytes_or_text, is_text


@dataclass(frozen=True)
class Values:
    """Encoded values of one kind, end to end."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]
    rows: NDArray[np.int64]
    """For each value, the number of the record that holds it."""

    def split(self, fields: Sequence[Any]) -> Iterator[tuple["Values", NDArray[np.int64]]]:
        """The occurrences of each field in these messages, and each message's first one."""
        numbers = sorted({field.number for field in fields})
        found = dict(zip(numbers, split_fields(self.data, self.offsets, numbers), strict=True))
        for field in fields:
            data, offsets, firsts = found[field.number]
            yield Values(data, offsets, np.repeat(self.rows, np.diff(firsts))), firsts


class Builder:
    """Builds the columns of one batch, and notes the rows that do not fit."""

    def __init__(self, nesting: int) -> None:
        self._nesting = nesting
        self.problems: dict[int, BadRow] = {}

    def refuse(self, rows: NDArray[np.int64], reason: str, names: Sequence[str]) -> None:
        self.problems = dict.fromkeys(rows.tolist(), BadRow(reason, ".".join(names))) | self.problems

    def columns(
        self, messages: Values, fields: Sequence[Any], kinds: Sequence[pa.DataType], above: Sequence[str] = ()
    ) -> list[pa.Array]:
        """`kinds` must suit the fields. Arrow's variants of lists come out as plain ones."""
        columns = []
        for field, kind, (values, firsts) in zip(fields, kinds, messages.split(fields), strict=True):
            names = [*above, field.name]
            if field.message_type is not None and len(names) >= self._nesting:
                reason = f"messages nest deeper than the limit of {self._nesting}" + advice.see_limit("nesting")
                self.refuse(values.rows, reason, names)
            if is_repeated(field):
                columns.append(self._repeated(values, firsts, field, kind, names))
            else:
                columns.append(self._single(values, firsts, messages.rows, field, kind, names))
        return columns

    def _single(
        self, values: Values, firsts: NDArray[Any], rows: NDArray[Any], field: Any, kind: pa.DataType, names: list[str]
    ) -> pa.Array:
        absent = np.flatnonzero(firsts[1:] == firsts[:-1])
        # A field without presence is left out where it is zero, so absent means zero.
        valid = validity(len(rows), absent) if len(absent) and field.has_presence else None
        if SCALARS[field.type][1] == "bytes":
            return self._sized(Values(values.data, values.offsets[firsts], rows), field, kind, names, valid)
        numbers = _numbers(values, field)
        if len(absent):
            found, numbers = numbers, np.zeros(len(rows), numbers.dtype)
            numbers[firsts[1:] > firsts[:-1]] = found
        return number_array(kind, self._fitted(numbers, rows, kind, names), valid)

    def _repeated(self, values: Values, firsts: NDArray[Any], field: Any, kind: pa.DataType, names: list[str]) -> Any:
        if pa.types.is_map(kind) and is_map(field):
            keys, items = self.columns(values, field.message_type.fields, [kind.key_type, kind.item_type], names)
            return pa.MapArray.from_arrays(firsts.astype(np.int32), keys, items)
        if SCALARS[field.type][1] == "bytes":
            return list_array(self._sized(values, field, kind.value_type, names, None), firsts)
        # One occurrence may be a packed run of many.
        numbers = _numbers(values, field)
        if SCALARS[field.type][1] == "fixed":
            starts = values.offsets // numbers.itemsize
        else:
            starts = np.searchsorted(np.flatnonzero(values.data < 0x80), values.offsets)
        numbers = self._fitted(numbers, np.repeat(values.rows, np.diff(starts)), kind.value_type, names)
        return list_array(number_array(kind.value_type, numbers), starts[firsts])

    def _sized(self, values: Values, field: Any, kind: pa.DataType, names: list[str], valid: Any) -> pa.Array:
        if is_bytes_or_text(kind):
            array = bytes_array(kind, values.data, values.offsets, valid)
            if is_text(kind) and (bad := items_not_text(array)):
                self.refuse(values.rows[bad], 'it holds bytes that are not UTF-8 text; read it as "binary"', names)
            return array
        fields = [field.message_type.fields_by_name[each.name] for each in kind]
        children = self.columns(values, fields, [each.type for each in kind], names)
        built = pa.struct([(each.name, child.type) for each, child in zip(kind, children, strict=True)])
        return pa.Array.from_buffers(built, len(values.rows), [valid], children=children)

    def _fitted(self, numbers: NDArray[Any], rows: NDArray[Any], kind: pa.DataType, names: list[str]) -> NDArray[Any]:
        wanted = np.dtype(dtype_name(kind))
        if wanted == numbers.dtype:
            return numbers
        with np.errstate(over="ignore"):
            fitted = numbers.astype(wanted)
        bad = np.isinf(fitted) != np.isinf(numbers) if wanted.kind == "f" else fitted != numbers
        self.refuse(rows[bad], f'a value does not fit {wanted}; read it as "{numbers.dtype}"', names)
        return fitted


def _numbers(values: Values, field: Any) -> NDArray[Any]:
    dtype, encoding = SCALARS[field.type]
    if encoding == "fixed":
        return values.data.view(dtype)
    numbers = read_varints(values.data)
    if encoding == "zigzag":
        return (numbers >> 1 ^ -(numbers & 1)).astype(dtype)
    return numbers.astype(dtype)
