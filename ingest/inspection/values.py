"""Showing Arrow values: whole as JSON data, or briefly as text."""

import base64
import itertools
import json
import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

from ingest.errors import printable
from ingest.inspection.blobs import recognise
from ingest.progress import readable_size
from ingest.schema.dtypes import is_text
from ingest.schema.variable import is_variable_tensor

_MAX_ITEMS = 12
_MAX_CHARACTERS = 200
_LONGEST_NUMBER = 12


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _is_bytes(kind: pa.DataType) -> bool:
    return kind in (pa.binary(), pa.large_binary(), pa.binary_view()) or pa.types.is_fixed_size_binary(kind)


def json_rows(batch: pa.RecordBatch) -> list[dict[str, Any]]:
    columns = [json_values(column) for column in batch.columns]
    rows = zip(*columns, strict=True) if columns else [()] * batch.num_rows
    return [dict(zip(batch.schema.names, row, strict=True)) for row in rows]


def json_values(array: pa.Array) -> list[Any]:
    """Each value as strict JSON data. What JSON lacks becomes text, and bytes become `{"base64": ...}`."""
    kind = array.type
    if isinstance(kind, pa.FixedShapeTensorType):
        return _each_present(array, (_nested(flat, kind.shape) for flat in json_values(array.storage.drop_null())))
    if isinstance(kind, pa.BaseExtensionType):
        values = json_values(array.storage)
        return (
            [value and _nested(value["data"], value["shape"]) for value in values]
            if is_variable_tensor(kind)
            else values
        )
    if pa.types.is_dictionary(kind):
        return json_values(array.dictionary_decode())
    if pa.types.is_map(kind):
        return json_values(array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field]))))
    if is_list(kind):
        items = iter(json_values(array.flatten()))
        lengths = array.value_lengths().drop_null().to_pylist()
        return _each_present(array, (list(itertools.islice(items, length)) for length in lengths))
    if pa.types.is_struct(kind):
        present = array.drop_null()
        fields = {field.name: json_values(child) for field, child in zip(kind, present.flatten(), strict=True)}
        return _each_present(array, ({k: v[row] for k, v in fields.items()} for row in range(len(present))))
    if pa.types.is_temporal(kind) or pa.types.is_decimal(kind):
        return array.cast(pa.string()).to_pylist()
    if pa.types.is_floating(kind):
        return [each if each is None or math.isfinite(each) else json.dumps(each) for each in array.to_pylist()]
    if _is_bytes(kind):
        return [each if each is None else {"base64": base64.b64encode(each).decode()} for each in array.to_pylist()]
    return array.to_pylist()


def _each_present(array: pa.Array, values: Iterable[Any]) -> list[Any]:
    values = iter(values)
    return [next(values) if is_present else None for is_present in array.is_valid().to_pylist()]


def _nested(flat: list[Any], shape: list[int]) -> Any:
    return np.array(flat, object).reshape(shape).tolist()


def brief(value: pa.Scalar) -> str:
    """One line that is safe for a terminal. Long lists and texts are cut, and blobs are described."""
    kind = value.type
    if not value.is_valid:
        return "null"
    if isinstance(kind, pa.FixedShapeTensorType):
        return brief(value.value) if len(kind.shape) == 1 else f"<{shape_text(kind.shape)} values>"
    if isinstance(kind, pa.BaseExtensionType):
        return (
            f"<{shape_text(value.value['shape'].as_py())} values>" if is_variable_tensor(kind) else brief(value.value)
        )
    if pa.types.is_dictionary(kind):
        return brief(value.value)
    if is_list(kind) or pa.types.is_map(kind):
        items = value.values
        shown = ", ".join(map(brief, items[:_MAX_ITEMS]))[:_MAX_CHARACTERS]
        is_whole = len(items) <= _MAX_ITEMS and len(shown) < _MAX_CHARACTERS
        return f"[{shown}]" if is_whole else f"[{len(items):,} items: {shown}, …]"
    if pa.types.is_struct(kind):
        fields = (f"{printable(name)}: {brief(each)}" for name, each in value.items() if each.is_valid)
        return f"{{{', '.join(fields)}}}"
    if is_text(kind) or pa.types.is_string_view(kind):
        return _quoted(value.as_py())
    if _is_bytes(kind):
        return _brief_bytes(value.as_py())
    if pa.types.is_floating(kind):
        number = value.as_py()
        # An amount such as 15300.25 is shown whole.
        return str(number) if len(str(number)) <= _LONGEST_NUMBER else f"{number:.6g}"
    text = str(value.cast(pa.string()))
    return re.sub(r"\.0+(?!\d)", "", text) if pa.types.is_temporal(kind) else text


def shape_text(shape: Iterable[int]) -> str:
    return "x".join(map(str, shape))


def _quoted(text: str) -> str:
    return f'"{printable(text[:_MAX_CHARACTERS])}' + ("…" if len(text) > _MAX_CHARACTERS else '"')


def _brief_bytes(data: bytes) -> str:
    blob = recognise(data)
    if blob.kind == "text":
        return _quoted(data.decode())
    if blob.kind in ("bytes", "protobuf"):
        return repr(data) if len(data) <= 16 else f"<{readable_size(len(data))}> {data[:32]!r}…"
    return f"<{blob}, {readable_size(len(data))}>"
