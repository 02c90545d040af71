"""Giving a file's column the form that a stored feature asks for."""

import math

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.formats.base import default_or_nullable
from ingest.formats.parquet.arrow_types import plain
from ingest.formats.parquet.cast import BadValues, Cast, WrongType, cast
from ingest.schema import lists
from ingest.schema.arrays import shaped_array
from ingest.schema.dtypes import TEXT_OR_INTEGER, arrow_type, is_bytes_or_text, is_file_struct
from ingest.schema.features import Feature, Fixed, Ragged, Steps, token_bytes


def as_feature(column: pa.Array, feature: Feature) -> Cast:
    """The column with the type `plain(feature.arrow_type)`."""
    if isinstance(feature, Fixed):
        return _as_fixed(_storage(column), feature)
    if isinstance(feature, Ragged):
        return _as_ragged(_storage(column), feature)
    if isinstance(feature, Steps) and not pa.types.is_null(column.type):
        if not lists.holds_lists(column.type):
            raise WrongType
        offsets = lists.offsets_of(column)
        items, bad_values = as_feature(lists.items_of(column), feature.feature)
        steps = lists.list_array_of_type(pa.list_(items.type), offsets, items, lists.validity_of(column))
        return steps, [BadValues(lists.rows_with(rows, offsets), reason) for rows, reason in bad_values]
    return cast(column, plain(feature.arrow_type))


def _as_fixed(column: pa.Array, feature: Fixed) -> Cast:
    count, column = math.prod(feature.shape), bytes_of_file(column)
    if feature.shape or lists.holds_lists(column.type):
        is_absent, (values, bad_values) = lists.nulls_of(column), _with_shape(column, feature.shape)
    else:
        is_absent, values, bad_values = None, column, []
    values, others = _as_values(values, feature.dtype)
    bad_values += [
        BadValues(np.asarray(rows.reshape(len(column), count).any(axis=1)), reason) for rows, reason in others
    ]
    if not feature.shape and values.null_count and not (feature.nullable and feature.default is None):
        is_absent = lists.nulls_of(values)
    valid = None
    if is_absent is None or not is_absent.any():
        pass
    elif feature.default is not None:
        values = _with_default(values, np.repeat(is_absent, count), feature)
    elif feature.nullable:
        valid = lists.validity_of(column)
    else:
        bad_values.append(BadValues(is_absent, "it is absent; pass " + default_or_nullable(feature.dtype)))
    if feature.shape:
        values = shaped_array(feature.arrow_type, values, feature.shape, len(column), valid)
    return values, bad_values


def _with_shape(column: pa.Array, shape: tuple[int, ...]) -> Cast:
    """The values of all rows end to end, with as many for each as `shape` holds."""
    count = math.prod(shape)
    if pa.types.is_null(column.type):
        return pa.nulls(len(column) * count), []
    if not lists.holds_lists(column.type) and count != 1:
        raise WrongType
    values, offsets, levels = _flattened(column)
    is_present, fits = ~lists.nulls_of(column), np.diff(offsets) == count
    if len(levels) == len(shape) > 1:
        # Lists of lists must have the right length on each level, and not just the right total.
        bounds = np.arange(len(column) + 1)
        for level, size in zip(levels, shape, strict=True):
            fits &= ~lists.rows_with(np.diff(level) != size, bounds)
            bounds = level[bounds]
    bad_values = []
    if (others := is_present & ~fits).any():
        wanted = f"the shape {shape}" if shape else "one value"
        reason = f"it does not have {wanted}; for any number of values, pass " + advice.feature("Ragged", ...)
        bad_values.append(BadValues(others, reason))
    return lists.padded(values, offsets, fits & is_present, count), bad_values


def _as_ragged(column: pa.Array, feature: Ragged) -> Cast:
    if lists.holds_lists(column.type):
        values, offsets, _ = _flattened(column)
    else:
        values, offsets = column.drop_null(), np.append(0, np.cumsum(~lists.nulls_of(column)))
    values, bad_values = _as_values(bytes_of_file(values), feature.dtype)
    column = lists.list_array_of_type(pa.list_(values.type), offsets, values, lists.validity_of(column))
    return column, [BadValues(lists.rows_with(rows, offsets), reason) for rows, reason in bad_values]


def _flattened(column: pa.Array) -> tuple[pa.Array, np.ndarray, list[np.ndarray]]:
    """The single values in a column, where each row's start among them, and the offsets of each level of lists."""
    offsets, levels = np.arange(len(column) + 1), []
    while lists.holds_lists(column.type):
        levels.append(lists.offsets_of(column))
        offsets, column = levels[-1][offsets], _storage(lists.items_of(column))
    return column, offsets, levels


def _as_values(values: pa.Array, dtype: str) -> Cast:
    if dtype == TEXT_OR_INTEGER:
        if pa.types.is_integer(values.type):
            values = values.cast(pa.large_string())
        elif not (is_bytes_or_text(kind := values.type) or pa.types.is_fixed_size_binary(kind) or kind == pa.null()):
            raise WrongType
    elif dtype.endswith("binary") and pa.types.is_primitive(values.type):
        raise WrongType
    return cast(values, plain(arrow_type(dtype)))


def _with_default(values: pa.Array, is_absent: np.ndarray, feature: Fixed) -> pa.Array:
    given = feature.default if isinstance(feature.default, tuple) else [feature.default]
    defaults = pa.array(list(map(token_bytes, given)) if feature.dtype == TEXT_OR_INTEGER else given, values.type)
    indexes = np.arange(len(values))
    indexes[is_absent] = len(values) + indexes[is_absent] % len(defaults)
    return pa.concat_arrays([values, defaults]).take(indexes)


def _storage(column: pa.Array) -> pa.Array:
    return column.storage if isinstance(column.type, pa.BaseExtensionType) else column


def bytes_of_file(column: pa.Array) -> pa.Array:
    """The bytes of a column of Hugging Face's files. Any other column stays as it is."""
    return column.flatten()[column.type.get_field_index("bytes")] if is_file_struct(column.type) else column
