"""Writing the few pieces of Parquet's metadata that a subset needs, in Thrift's compact protocol.

A field starts with one byte: how far its number is past that of the field before, and then its type.
"""

from collections.abc import Sequence

MAGIC = b"PAR1"
_STRUCTS = b"\xfc"  # Starts a list of structs whose length follows.


def footer(schema: bytes, row_groups: Sequence[bytes], rows: int, writer: bytes, arrow_schema: bytes = b"") -> bytes:
    """A `FileMetaData`, with the length and the magic that end a file. `schema` is an encoded list."""
    pairs = [b"\x18" + _binary(b"ARROW:schema") + b"\x18" + _binary(arrow_schema) + b"\0"] if arrow_schema else []
    body = b"\x15\x02\x19%b\x16%b\x19%b\x19%b\x18%b\0" % (
        schema,
        _integer(rows),
        structs(row_groups),
        structs(pairs),
        _binary(writer),
    )
    return body + len(body).to_bytes(4, "little") + MAGIC


def schema_root(children: int) -> bytes:
    return b"\x48" + _binary(b"schema") + b"\x15" + _integer(children) + b"\0"


def row_group(chunks: Sequence[bytes], rows: int) -> bytes:
    return b"\x19%b\x16\0\x16%b\0" % (structs(chunks), _integer(rows))


def column_chunk(physical_type: int, codec: int, values: int, offset: int, size: int) -> bytes:
    """Its lists of encodings and of names are empty, since a reader needs neither."""
    length = _integer(size)
    fields = _integer(physical_type), _integer(codec), _integer(values), length, length, _integer(offset)
    return b"\x26\0\x1c\x15%b\x19\x05\x19\x08\x15%b\x16%b\x16%b\x16%b\x26%b\0\0" % fields


def page_of_one_value(uncompressed_size: int, body: bytes) -> bytes:
    """A version 1 data page with one plain value, whose levels are run-length encoded."""
    sizes = _integer(uncompressed_size), _integer(len(body))
    return b"\x15\0\x15%b\x15%b\x2c\x15\x02\x15\0\x15\x06\x15\x06\0\0" % sizes + body


def structs(encoded: Sequence[bytes]) -> bytes:
    return _STRUCTS + _varint(len(encoded)) + b"".join(encoded)


def _binary(value: bytes) -> bytes:
    return _varint(len(value)) + value


def _integer(value: int) -> bytes:
    return _varint(value << 1)


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 127:
        encoded.append(value & 127 | 128)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)
