"""A message type as plain bytes that can be sent to any worker, and as Arrow types."""

import functools
import graphlib
from collections.abc import Set
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ingest import advice
from ingest.errors import SchemaError
from ingest.limits import Limits

Path = tuple[int, ...]
"""The numbers of the fields that lead from a record to a message in it."""

_GROUP, _MESSAGE = 10, 11
SCALARS = {
    1: ("float64", "fixed"),
    2: ("float32", "fixed"),
    3: ("int64", "varint"),
    4: ("uint64", "varint"),
    5: ("int32", "varint"),
    6: ("uint64", "fixed"),
    7: ("uint32", "fixed"),
    8: ("bool", "varint"),
    9: ("string", "bytes"),
    12: ("binary", "bytes"),
    13: ("uint32", "varint"),
    14: ("int32", "varint"),  # an enum
    15: ("int32", "fixed"),
    16: ("int64", "fixed"),
    17: ("int32", "zigzag"),
    18: ("int64", "zigzag"),
    _GROUP: ("binary", "bytes"),
    _MESSAGE: ("binary", "bytes"),
}
"""The value type and the encoding of each `FieldDescriptor.type`, where it is not taken apart."""


@dataclass(frozen=True)
class MessageType:
    """Classes that were built at run time cannot be pickled, but their descriptors can."""

    name: str
    files: tuple[bytes, ...] = field(repr=False)
    """FileDescriptorProtos, each after those that it imports."""

    @classmethod
    def of(cls, descriptor: Any) -> "MessageType":
        files, waiting = {}, [descriptor.file]
        while waiting:
            if (file := waiting.pop()).name not in files:
                files[file.name] = file
                waiting += file.dependencies
        imports = {name: [each.name for each in file.dependencies] for name, file in files.items()}
        order = graphlib.TopologicalSorter(imports).static_order()
        return cls(descriptor.full_name, tuple(files[name].serialized_pb for name in order))

    def message_class(self) -> Any:
        return _message_class(self)


@functools.lru_cache(maxsize=64)
def _message_class(message: MessageType) -> Any:
    from google.protobuf import descriptor_pool, message_factory

    pool = descriptor_pool.DescriptorPool()
    for file in message.files:
        pool.AddSerializedFile(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(message.name))


def is_repeated(field: Any) -> bool:
    # protobuf 6 brought `is_repeated`, and 7 removed `label`.
    return field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED


def is_map(field: Any) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


@functools.lru_cache(maxsize=4096)
def held_types(message: Any) -> frozenset[Any]:
    """The types of the messages that can lie in `message`, at any depth."""
    found, waiting = set(), [message]
    while waiting:
        for each in waiting.pop().fields:
            if each.message_type is not None and each.message_type not in found:
                found.add(each.message_type)
                waiting.append(each.message_type)
    return frozenset(found)


def is_recursive(message: Any) -> bool:
    return message in held_types(message)


def struct_of(root: Any, seen: Set[Path], limits: Limits) -> pa.StructType:
    """A message that can hold itself is taken apart only at the paths in `seen`, so the type is finite."""
    budget = iter(range(limits.features))

    def struct(message: Any, path: Path) -> pa.StructType:
        return pa.struct([(each.name, column(each, (*path, each.number))) for each in message.fields])

    def column(field: Any, path: Path) -> pa.DataType:
        if next(budget, None) is None:
            raise SchemaError(
                f"{root.full_name} unfolds to over {limits.features:,} fields" + advice.see_limit("features")
            )
        inner = field.message_type
        # Parquet cannot hold a struct with no fields.
        is_opened = inner is not None and bool(inner.fields) and len(path) < limits.nesting
        if is_opened and is_map(field):
            return pa.map_(*(each.type for each in struct(inner, path)))
        if is_opened and (path in seen or not is_recursive(inner)):
            kind = struct(inner, path)
        else:
            kind = pa.type_for_alias(SCALARS[field.type][0])
        return pa.list_(kind) if is_repeated(field) else kind

    return struct(root, ())
