"""Records of one message type to a record batch."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.bad_row import BadRow
from ingest.errors import SchemaError
from ingest.formats.base import default_or_nullable
from ingest.formats.proto.canonical import canonical
from ingest.formats.proto.columns import Builder
from ingest.formats.proto.descriptors import SCALARS, MessageType, is_map, is_repeated
from ingest.formats.rows import EncodedRows
from ingest.schema.arrays import record_batch, shaped_array
from ingest.schema.dtypes import TEXT_OR_INTEGER, arrow_type, is_bytes_or_text
from ingest.schema.features import Feature, Fixed, Ragged, token_bytes
from ingest.schema.nested import Nested, is_list
from ingest.schema.schema import Schema, some_names


@dataclass(frozen=True)
class MessageParser:
    message: MessageType
    schema: Schema
    nesting: int

    def __post_init__(self) -> None:
        self._targets()

    def __call__(self, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
        messages, problems = canonical(self.message.message_class(), rows)
        builder = Builder(self.nesting)
        columns = builder.columns(messages, *self._targets())
        for (name, feature), column in zip(self.schema.items(), columns, strict=True):
            _check_rows(builder, name, feature, column)
        if problems := builder.problems | problems:
            good = np.delete(np.arange(len(rows)), list(problems))
            columns = [column.take(good) for column in columns]
        columns = [_finished(feature, column) for feature, column in zip(self.schema.values(), columns, strict=True)]
        return record_batch(columns, self.schema.to_arrow(), len(rows) - len(problems)), problems

    def _targets(self) -> tuple[list[Any], list[pa.DataType]]:
        """The field of each column, and the type to build it as."""
        root, fields, kinds = self.message.message_class().DESCRIPTOR, [], []
        for name, feature in self.schema.items():
            if not isinstance(feature, Fixed | Ragged | Nested):
                raise SchemaError(
                    advice.given_feature(feature) + f" cannot read a field of {root.full_name}", feature=name
                )
            fields.append(_field(root, name if feature.key is None else feature.key, name))
            kinds.append(_built_type(feature, fields[-1]))
            _check_type(fields[-1], kinds[-1], name)
        return fields, kinds


def _field(message: Any, name: str, path: str) -> Any:
    if name not in message.fields_by_name:
        names = some_names(field.name for field in message.fields)
        raise SchemaError(f"{message.full_name} has no field {name!r}; it has {names}", feature=path)
    return message.fields_by_name[name]


def _built_type(feature: Fixed | Ragged | Nested, field: Any) -> pa.DataType:
    own = arrow_type(SCALARS[field.type][0])
    if _takes_tokens(feature) and pa.types.is_integer(own):
        return pa.list_(own) if isinstance(feature, Ragged) else own
    return pa.list_(arrow_type(feature.dtype)) if isinstance(feature, Fixed) and feature.shape else feature.arrow_type


def _takes_tokens(feature: Feature) -> bool:
    """Whether it is what `Hashed` or `Lookup` asks for, which gets whole numbers as their decimal text."""
    return isinstance(feature, Fixed | Ragged) and feature.dtype == TEXT_OR_INTEGER


def _check_type(field: Any, kind: pa.DataType, path: str) -> None:
    if is_map(field) and pa.types.is_map(kind):
        for each, part in zip(field.message_type.fields, [kind.key_type, kind.item_type], strict=True):
            _check_type(each, part, f"{path}.{each.name}")
        return
    item = kind.value_type if is_list(kind) else kind
    if is_list(kind) != is_repeated(field):
        way = "repeated; read it as Ragged or a list" if is_repeated(field) else "not repeated; read it as one value"
        raise SchemaError(f"the field is {way}", feature=path)
    if field.message_type is not None and pa.types.is_struct(item):
        for child in item:
            inner = f"{path}.{child.name}"
            _check_type(_field(field.message_type, child.name, inner), child.type, inner)
    elif _family(item) != _family(arrow_type(own := SCALARS[field.type][0])):
        holds = own if field.message_type is None else f'{field.message_type.full_name} (a struct, or "binary")'
        raise SchemaError(f"the field holds {holds}, not {item}", feature=path)


def _family(kind: pa.DataType) -> tuple[bool, ...]:
    return is_bytes_or_text(kind), pa.types.is_floating(kind), pa.types.is_integer(kind) or pa.types.is_boolean(kind)


def _check_rows(builder: Builder, name: str, feature: Feature, column: pa.Array) -> None:
    if not isinstance(feature, Fixed):
        return
    if feature.shape:
        count, lengths = math.prod(feature.shape), np.diff(column.offsets)
        reason = f"it does not have {count} values; for any number, pass " + advice.feature("Ragged", feature.dtype)
        builder.refuse(np.flatnonzero(lengths != count), reason, [name])
    elif column.null_count and feature.default is None and not feature.nullable:
        absent = np.flatnonzero(column.is_null())
        builder.refuse(absent, "it is absent; pass " + default_or_nullable(feature.dtype), [name])


def _finished(feature: Feature, column: pa.Array) -> pa.Array:
    if isinstance(feature, Fixed) and feature.shape:
        return shaped_array(feature.arrow_type, column.flatten(), feature.shape, len(column))
    if _takes_tokens(feature) and column.type != feature.arrow_type:
        text = pa.list_(pa.large_string()) if is_list(column.type) else pa.large_string()
        column = column.cast(text).cast(feature.arrow_type)
    if isinstance(feature, Fixed) and feature.default is not None:
        return column.fill_null(token_bytes(feature.default) if _takes_tokens(feature) else feature.default)
    return column if column.type == feature.arrow_type else column.cast(feature.arrow_type)
