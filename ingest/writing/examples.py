"""Encoding record batches as Examples."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice
from ingest.errors import SchemaError, reason_of
from ingest.schema.arrow import is_steps
from ingest.schema.dtypes import is_bytes_or_text
from ingest.schema.lists import nulls_of, unwrapped
from ingest.schema.nested import is_list
from ingest.schema.views import taken
from ingest.writing import wire

_FIELD_1, _FIELD_2, _FIELD_3 = b"\x0a", b"\x12", b"\x1a"
_LONGEST_MESSAGE = 2**31 - 1
_CELLS_AT_ONCE = 1 << 16


class ExampleEncoder:
    """Makes an Example of each row. With feature lists it is a SequenceExample, which only adds a field.

    Columns of one type are encoded together, as if they were one long column. So the number of calls, and with it the
    time for each value, does not grow with the number of columns.
    """

    def __init__(self, schema: pa.Schema, round_floats: bool) -> None:
        self._round_floats = round_floats
        alike: dict[tuple[str, bool], list[int]] = {}
        for number, field in enumerate(schema):
            alike.setdefault((repr(field.type), is_steps(field)), []).append(number)
        self._groups = [_Group(schema, numbers) for numbers in alike.values()]
        seen = set()
        for key in (name + suffix for group in self._groups for name in group.names for suffix in group.keys):
            if key in seen:
                raise SchemaError("two columns have this name", feature=key)
            seen.add(key)

    def __call__(self, batch: pa.RecordBatch) -> pa.Array:
        features, feature_lists = self._entries(batch)
        empty_rows = wire.grouped(pa.array([b""], wire.BYTES), np.zeros(batch.num_rows + 1, np.int64))
        pieces = wire.field(features or [empty_rows], _FIELD_1)
        records = wire.joined(pieces + wire.field(feature_lists, _FIELD_2) if feature_lists else pieces)
        if wire.lengths(records).max(initial=0) > _LONGEST_MESSAGE:
            raise SchemaError("a row is larger than 2 GiB, the most that an Example can hold")
        return records

    def entries(self, batch: pa.RecordBatch) -> list[pa.Array]:
        """The pieces of each record that hold its features, without what surrounds them."""
        return [piece for pieces in self._entries(batch) for piece in pieces]

    def _entries(self, batch: pa.RecordBatch) -> tuple[list[pa.Array], list[pa.Array]]:
        """Arrays with some entries for each row: first those of the features, and then those of the feature lists."""
        found: tuple[list[pa.Array], list[pa.Array]] = [], []
        width = max(_CELLS_AT_ONCE // max(batch.num_rows, 1), 1)
        for group in self._groups:
            for start in range(0, len(group.numbers), width):
                chosen = batch.select(group.numbers[start : start + width])
                try:
                    for has_steps, entries in self._encoded(group, start, chosen):
                        found[has_steps].append(entries)
                except SchemaError:
                    for number in range(chosen.num_columns):  # The error must name the column that is at fault.
                        list(self._encoded(group, start + number, chosen.select([number])))
                    raise
        return found

    def _encoded(self, group: "_Group", start: int, columns: pa.RecordBatch) -> Iterator[tuple[bool, pa.Array]]:
        (rows, width), cells = columns.shape, _row_by_row(columns, group.field.type)
        key_of_cell = np.tile(np.arange(start, start + width), rows)
        for suffix, column, has_steps in _leaves([group.field], [cells], ""):
            try:
                payloads, tags = (
                    (_steps(column, self._round_floats), ()) if has_steps else _feature(column, self._round_floats)
                )
            except SchemaError as error:
                raise SchemaError(reason_of(error), feature=group.names[start] + suffix) from None
            # A column of the null type is written as a key with no kind. Readers take that for absent too, but
            # schema inference still finds the column.
            absent = _nulls(column) if has_steps or tags else None
            keys = group.keys[suffix].take(pa.array(key_of_cell, mask=absent))
            entry = [keys, *wire.field([payloads], *tags, _FIELD_2, absent=absent)]
            entries = wire.joined(wire.field(entry, _FIELD_1, absent=absent))
            yield has_steps, wire.grouped(entries, np.arange(rows + 1) * width)


class _Group:
    """Columns of one type."""

    def __init__(self, schema: pa.Schema, numbers: Sequence[int]) -> None:
        self.numbers, self.names = numbers, [schema.field(number).name for number in numbers]
        self.field = schema.field(numbers[0]).with_name("")
        self.keys: dict[str, pa.Array] = {}
        """Each column's encoded key, for each member if they are structs. The members are named as in `/height`."""
        try:
            for suffix, _, _ in _leaves([self.field], [pa.nulls(0, self.field.type)], ""):
                keys = pa.array([(name + suffix).encode() for name in self.names], wire.BYTES)
                self.keys[suffix] = wire.joined(wire.field([keys], _FIELD_1))
        except SchemaError as error:
            raise SchemaError(error.reason, feature=self.names[0]) from None


def _row_by_row(columns: pa.RecordBatch, kind: pa.DataType) -> pa.Array:
    """The cells of columns of one type as one column: those of the first row, then those of the second, and so on."""
    rows, width = columns.shape
    if width == 1:
        return columns.column(0)
    if pa.types.is_integer(kind) or pa.types.is_floating(kind):
        with contextlib.suppress(pa.ArrowTypeError):  # This way is faster, but takes no nulls.
            return pa.array(columns.to_tensor().to_numpy().ravel())
    return taken(pa.concat_arrays(columns.columns), np.arange(width * rows).reshape(width, rows).T.ravel())


def _leaves(fields: list[pa.Field], columns: list[pa.Array], prefix: str) -> Iterator[tuple[str, pa.Array, bool]]:
    """Each column with its key, and whether it is a feature list. Structs become keys such as `image/height`."""
    for field, column in zip(fields, columns, strict=True):
        column = _plain(column)
        if pa.types.is_struct(column.type):
            yield from _leaves(list(column.type), column.flatten(), f"{prefix}{field.name}/")
        elif is_list(column.type):
            item = getattr(column.type.value_type, "storage_type", column.type.value_type)
            yield prefix + field.name, column, is_steps(field) or pa.types.is_nested(item)
        else:
            yield prefix + field.name, column, False


def _plain(column: pa.Array) -> pa.Array:
    order = column.type.permutation if isinstance(column.type, pa.FixedShapeTensorType) else None
    if order and order != sorted(order):
        raise SchemaError("a tensor with permuted dimensions cannot be written; make it row-major")
    return unwrapped(column)


def _nulls(column: pa.Array) -> NDArray[np.bool_] | None:
    return nulls_of(column) if column.null_count else None


def _items(column: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The items of a column of lists, and the bounds of each row's."""
    counts = column.value_lengths().fill_null(0).to_numpy()
    return _plain(column.flatten()), np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _steps(column: pa.Array, round_floats: bool) -> pa.Array:
    """The content of each row's FeatureList. A null step is a Feature with no kind."""
    steps, bounds = _items(column)
    payloads, tags = _feature(steps, round_floats)
    features = wire.joined(wire.field([payloads], *tags, absent=_nulls(steps))) if tags else payloads
    return wire.grouped(wire.joined(wire.field([features], _FIELD_1)), bounds)


def _feature(column: pa.Array, round_floats: bool) -> tuple[pa.Array, tuple[bytes, ...]]:
    """Each row's encoded values, and the tags of the nested fields that make a Feature of them, innermost first."""
    if is_list(column.type) or pa.types.is_fixed_size_list(column.type):
        values, bounds = _items(column)
    else:
        values, nulls = column.drop_null(), _nulls(column)
        bounds = np.arange(len(column) + 1) if nulls is None else np.concatenate([[0], np.cumsum(~nulls)])
    while pa.types.is_fixed_size_list(values.type) and not values.null_count:
        values, bounds = _plain(values.flatten()), bounds * values.type.list_size
    if values.null_count:
        raise SchemaError("a list holds a null, which an Example cannot; fill or drop it first")
    kind = values.type
    if pa.types.is_null(kind):
        return wire.grouped(pa.array([b""], wire.BYTES), bounds), ()
    if pa.types.is_floating(kind):
        return wire.grouped(wire.fixed_width(_floats(values, round_floats)), bounds), (_FIELD_1, _FIELD_2)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or (pa.types.is_temporal(kind) and kind.bit_width <= 64):
        return wire.grouped(wire.varints(_ints(values)), bounds), (_FIELD_1, _FIELD_3)
    if is_bytes_or_text(kind) or pa.types.is_fixed_size_binary(kind):
        return wire.grouped(wire.joined(wire.field([values.cast(wire.BYTES)], _FIELD_1)), bounds), (_FIELD_1,)
    raise SchemaError(
        f"an Example holds ints, floats and bytes, in lists at most two deep, and not {kind}; "
        "convert the column in a map, or leave it out with select"
    )


def _floats(values: pa.Array, round_floats: bool) -> NDArray[np.float32]:
    given = values.to_numpy()
    with np.errstate(over="ignore", invalid="ignore"):
        floats = given.astype("<f4", copy=False)
    if given.itemsize > 4:
        is_lost = np.isfinite(given) & (np.isinf(floats) if round_floats else floats != given)
        if is_lost.any():
            way_out = "pass " + advice.argument(round_floats=True) + ", or read it as float32"
            reason = f"an Example holds float32, which cannot hold {given[is_lost][0]}; "
            raise SchemaError(reason + ("it is out of range" if round_floats else way_out))
    return floats


def _ints(values: pa.Array) -> NDArray[np.int64]:
    if pa.types.is_temporal(values.type):
        values = values.view(pa.type_for_alias(f"int{values.type.bit_width}"))
    given = values.to_numpy(zero_copy_only=False)
    if given.dtype == np.uint64 and (largest := int(given.max(initial=0))) >= 2**63:
        raise SchemaError(f"an Example holds int64, which cannot hold {largest}; write the column as text")
    return given.astype(np.int64, copy=False)
