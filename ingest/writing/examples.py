"""Record batches to Examples, a column at a time."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest.errors import SchemaError
from ingest.schema.arrow import is_steps
from ingest.schema.dtypes import is_bytes_or_text
from ingest.writing import wire

_FIELD_1, _FIELD_2, _FIELD_3 = b"\x0a", b"\x12", b"\x1a"
_LONGEST_MESSAGE = 2**31 - 1


def encode_examples(batch: pa.RecordBatch, schema: pa.Schema, round_floats: bool) -> pa.Array:
    """One serialized Example for each row. With feature lists it is a SequenceExample, which only adds a field."""
    empty_rows = wire.grouped(pa.array([b""], wire.BYTES), np.zeros(batch.num_rows + 1, np.int64))
    features, feature_lists, keys = [empty_rows], [], set()
    for key, column, has_steps in _leaves(list(schema), batch.columns, ""):
        if key in keys:
            raise SchemaError("two columns have this name", feature=key)
        keys.add(key)
        name = key.encode()
        entry = _FIELD_1 + wire.varints(np.array([len(name)]))[0].as_py() + name + _FIELD_2, _FIELD_1
        try:
            if has_steps:
                feature_lists += wire.field(_steps(column, round_floats), *entry, absent=_nulls(column))
            else:
                payloads, tags = _feature(column, round_floats)
                # A column of the null type is written as a key with no kind. Readers take that for absent too, but
                # schema inference still finds the column.
                features += wire.field(payloads, *tags, *entry, absent=_nulls(column) if tags else None)
        except SchemaError as error:
            raise SchemaError(error.reason, feature=key) from None
    pieces = wire.field(wire.joined(features), _FIELD_1)
    if feature_lists:
        pieces += wire.field(wire.joined(feature_lists), _FIELD_2)
    records = wire.joined(pieces)
    if wire.lengths(records).max(initial=0) > _LONGEST_MESSAGE:
        raise SchemaError("a row is larger than 2 GiB, the most that an Example can hold")
    return records


def _leaves(fields: list[pa.Field], columns: list[pa.Array], prefix: str) -> Iterator[tuple[str, pa.Array, bool]]:
    """Each column with its key, and whether it is a feature list. Structs become keys such as `image/height`."""
    for field, column in zip(fields, columns, strict=True):
        column = _plain(column)
        if pa.types.is_struct(column.type):
            yield from _leaves(list(column.type), column.flatten(), f"{prefix}{field.name}/")
        elif _is_list(column.type):
            item = getattr(column.type.value_type, "storage_type", column.type.value_type)
            yield prefix + field.name, column, is_steps(field) or pa.types.is_nested(item)
        else:
            yield prefix + field.name, column, False


def _plain(column: pa.Array) -> pa.Array:
    """The column without its extension type or dictionary encoding."""
    if (
        isinstance(column.type, pa.FixedShapeTensorType)
        and (order := column.type.permutation)
        and order != sorted(order)
    ):
        raise SchemaError("a tensor with permuted dimensions cannot be written; make it row-major")
    if isinstance(column, pa.ExtensionArray):
        return _plain(column.storage)
    return _plain(column.dictionary_decode()) if pa.types.is_dictionary(column.type) else column


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind)


def _nulls(column: pa.Array) -> NDArray[np.bool_] | None:
    return column.is_null().to_numpy(zero_copy_only=False) if column.null_count else None


def _items(column: pa.Array) -> tuple[pa.Array, NDArray[np.int64]]:
    """The items of a column of lists, and the bounds of each row's."""
    counts = column.value_lengths().fill_null(0).to_numpy()
    return _plain(column.flatten()), np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def _steps(column: pa.Array, round_floats: bool) -> pa.Array:
    """The content of each row's FeatureList. A null step is a Feature with no kind."""
    steps, bounds = _items(column)
    payloads, tags = _feature(steps, round_floats)
    features = wire.joined(wire.field(payloads, *tags, absent=_nulls(steps))) if tags else payloads
    return wire.grouped(wire.joined(wire.field(features, _FIELD_1)), bounds)


def _feature(column: pa.Array, round_floats: bool) -> tuple[pa.Array, tuple[bytes, ...]]:
    """Each row's encoded values, and the tags of the nested fields that make a Feature of them, innermost first."""
    if _is_list(column.type) or pa.types.is_fixed_size_list(column.type):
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
    if is_bytes_or_text(kind) or pa.types.is_fixed_size_binary(kind) or kind in (pa.binary_view(), pa.string_view()):
        return wire.grouped(wire.joined(wire.field(values.cast(wire.BYTES), _FIELD_1)), bounds), (_FIELD_1,)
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
            way_out = "it is out of range" if round_floats else "pass round_floats=True, or read it as float32"
            raise SchemaError(f"an Example holds float32, which cannot hold {given[is_lost][0]}; {way_out}")
    return floats


def _ints(values: pa.Array) -> NDArray[np.int64]:
    if pa.types.is_temporal(values.type):
        values = values.view(pa.type_for_alias(f"int{values.type.bit_width}"))
    given = values.to_numpy(zero_copy_only=False)
    if given.dtype == np.uint64 and (largest := int(given.max(initial=0))) >= 2**63:
        raise SchemaError(f"an Example holds int64, which cannot hold {largest}; write the column as text")
    return given.astype(np.int64, copy=False)
