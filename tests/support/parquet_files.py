"""Parquet's metadata taken apart and put together, and its blocks, from the format and docs/internals/order.md alone.

A Thrift struct is a dict of field numbers. A value is an int, bytes, a list or a struct, or else an `Other`.
"""

import io
import itertools
import struct
import zlib
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from support.order_reference import derive, permutation
from support.records import varint


class Long(int):
    """An i64. A plain int is an i32."""


@dataclass
class Other:
    """A value that is only carried along: a bool, a byte or an i16."""

    kind: int
    encoded: bytes


def _read_varint(source):
    value = 0
    for shift in itertools.count(0, 7):
        value |= ((byte := source.read(1)[0]) & 127) << shift
        if byte < 128:
            return value


def decode(source, kind=12):
    if kind in (1, 2, 3, 4):
        return Other(kind, varint(_read_varint(source)) if kind == 4 else source.read(kind == 3))
    if kind in (5, 6):
        value = _read_varint(source)
        return (int if kind == 5 else Long)(value >> 1 ^ -(value & 1))
    if kind == 8:
        return source.read(_read_varint(source))
    if kind == 9:
        count, kind = divmod(source.read(1)[0], 16)
        return [decode(source, kind) for _ in range(_read_varint(source) if count == 15 else count)]
    fields, number = {}, 0
    while header := source.read(1)[0]:
        number = number + (header >> 4) if header >> 4 else decode(source, 5)
        fields[number] = decode(source, header & 15)
    return fields


def _kind(value):
    return value.kind if isinstance(value, Other) else {int: 5, Long: 6, bytes: 8, list: 9, dict: 12}[type(value)]


def encode(value):
    if isinstance(value, Other):
        return value.encoded
    if isinstance(value, int):
        return varint(value << 1 ^ value >> 63)
    if isinstance(value, bytes):
        return varint(len(value)) + value
    if isinstance(value, list):
        return bytes([0xF0 | (_kind(value[0]) if value else 12)]) + varint(len(value)) + b"".join(map(encode, value))
    return b"".join(bytes([_kind(each)]) + encode(number) + encode(each) for number, each in value.items()) + b"\0"


def split(data):
    """What lies before the footer, and the footer."""
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    return data[:start], decode(io.BytesIO(data[start:]))


def joined(body, footer):
    return body + (encoded := encode(footer)) + struct.pack("<I", len(encoded)) + b"PAR1"


def data_pages(data, leaf, group=0):
    """The offset of the header, the offset of the body and the number of values of each data page of a chunk."""
    chunk, source, pages = split(data)[1][4][group][1][leaf][3], io.BytesIO(data), []
    source.seek(chunk[9])
    while sum(values for _, _, values in pages) < chunk[5]:
        start, header = source.tell(), decode(source)
        pages.append((start, source.tell(), (header.get(5) or header[8])[1]))
        source.seek(header[3], 1)
    return pages


def write_table(path, table, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(table), path, **options)
    return path


def write_lists_across_pages(path, lists, page_values):
    """One column, `tokens`, whose version 1 pages end after `page_values` values even in mid-row."""
    levels = [each for row in lists for each in ([(min(n, 1), 1, v) for n, v in enumerate(row)] or [(0, 0, None)])]
    body = b"PAR1"
    for start in range(0, len(levels), page_values):
        repetitions, definitions, values = zip(*levels[start : start + page_values], strict=True)
        runs = (b"".join(bytes([2, level]) for level in each) for each in (repetitions, definitions))
        plain = b"".join(struct.pack("<I", len(each)) + each for each in runs)
        plain += b"".join(struct.pack("<i", value) for value in values if value is not None)
        page = pa.compress(plain, "snappy", asbytes=True)
        checksum = struct.unpack("<i", struct.pack("<I", zlib.crc32(page)))[0]
        body += encode({1: 0, 2: len(plain), 3: len(page), 4: checksum, 5: {1: len(values), 2: 0, 3: 3, 4: 3}}) + page
    size, rows = Long(len(body) - 4), Long(len(lists))
    chunk = {1: 1, 2: [0, 3], 3: [b"tokens"], 4: 1, 5: Long(len(levels)), 6: size, 7: size, 9: Long(4)}
    schema = [{4: b"schema", 5: 1}, {1: 1, 3: 2, 4: b"tokens"}]
    path.write_bytes(joined(body, {1: 1, 2: schema, 3: rows, 4: [{1: [{2: Long(0), 3: chunk}], 2: size, 3: rows}]}))
    return path


def reference_blocks(data, smallest=2**20):
    """The rows and the size of each block of a file."""
    footer, blocks = split(data)[1], []
    leaves = [element for element in footer[2][1:] if not element.get(5)]
    for group in (group for group in footer[4] if group[3]):
        rows, size, pages, encoded = group[3], 0, 0, 0
        for leaf, chunk in zip(leaves, (column[3] for column in group[1]), strict=True):
            statistics, text = chunk.get(12, {}), 0
            if 1 in chunk.get(16, {}):
                text = chunk[16][1]
            elif {2, 8} & set(chunk[2]):
                text = (chunk[5] - statistics.get(3, 0)) * min(len(statistics.get(n, b"")) for n in (5, 6))
            own = chunk[5] * [1, 4, 8, 12, 4, 8, 4, leaf.get(2)][leaf[1]]
            own = max(chunk[6], own + text) if leaf[1] == 6 else own
            count = sum(each[3] for each in chunk.get(13, ()) if each[1] in (0, 3))
            size, pages = size + own, pages + (own // count if count else min(own, 2**20))
            encoded += chunk[6] // count if count else min(chunk[6], 2**20)
        size = max(size, rows)
        target = max(min(max(pages, smallest), 8 * smallest), min(encoded // 4, 64 * smallest))
        n = max(target * rows // size, -(-rows // 65536))
        n = (n + 10000) // 20000 * 20000 if n >= 15000 else max(2**k for k in range(15) if 2**k <= 4 * n // 3)
        counts = [min(n, rows - start) for start in range(0, rows, n)]
        blocks += [(count, min(count * -(-size // rows), 2**31)) for count in counts]
    return blocks


def reference_order(blocks, seed, epoch, buffer):
    """Steps 3, 5 and 6 of order version 1."""
    key, firsts = derive(0, seed, 1, epoch), list(itertools.accumulate((rows for rows, _ in blocks), initial=0))
    total, before = sum(size for _, size in blocks), 0
    windows = [[] for _ in range(min(-(-total // buffer), len(blocks)))]
    for block in permutation(derive(key, 1), len(blocks)):
        windows[before * len(windows) // total] += range(firsts[block], firsts[block + 1])
        before += blocks[block][1]
    windows = [sorted(window) for window in windows]
    return [window[i] for j, window in enumerate(windows) for i in permutation(derive(key, 3, j), len(window))]
