"""Sorting rows into Hive's `key=value` folders, with bounded memory however many values there are."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa

from ingest import advice, storage
from ingest.errors import SchemaError, UsageError
from ingest.schema.dtypes import is_bytes_or_text
from ingest.schema.schema import some_names
from ingest.schema.views import taken
from ingest.storage.output_names import NULL_PARTITION

_MAX_BUFFERED_BYTES = 32 << 20
_MAX_NAME_BYTES = 255

# Characters beyond ASCII stay as they are, because Spark would decode each of their escaped bytes as a character.
_UNSAFE = re.compile(r"[^\w.~\x80-\U0010ffff-]", re.ASCII)


def check_partition_keys(keys: Sequence[str], schema: pa.Schema) -> None:
    option = advice.argument("partition_by")
    for key in keys:
        if key not in schema.names:
            raise UsageError(option + f" names {key!r}, which is no column; there are {some_names(schema.names)}")
        if key[:1] in ("", "_", "."):
            raise UsageError(f"readers ignore folders that start with _ or a dot, so {key!r} cannot be in " + option)
        kind = schema.field(key).type
        kind = kind.value_type if pa.types.is_dictionary(kind) else kind
        tests = is_bytes_or_text, pa.types.is_integer, pa.types.is_boolean, pa.types.is_date, pa.types.is_null
        if not any(test(kind) for test in tests):
            raise UsageError(option + f" takes text, whole numbers, booleans and dates, but {key!r} is {kind}")
    if keys and len(keys) == len(schema):
        raise UsageError(option + " names every column, which would leave nothing to store in the files")


def folder_name(key: str, value: str | None) -> str:
    """A name that stays inside the destination, and that readers decode to `value`."""
    if value is None:
        return f"{escaped(key)}={NULL_PARTITION}"
    if value == NULL_PARTITION:
        raise SchemaError(f"the value {value!r} cannot name a folder, since readers take it for null", feature=key)
    # DuckDB reads a plain NULL as null, and a listing leaves out names such as `x.crc`.
    text = f"%{ord(value[0]):02X}{value[1:]}" if value.upper() == "NULL" else escaped(value)
    name = f"{escaped(key)}={text}"
    name = name if storage.is_data(name) else name.replace(".", "%2E")
    if len(name.encode()) > _MAX_NAME_BYTES:
        raise SchemaError(f"the value {value!r:.60} is too long for a folder's name", feature=key)
    return name


def escaped(text: str) -> str:
    return _UNSAFE.sub(lambda match: f"%{ord(match[0]):02X}", text)


def by_partition(
    batches: Iterable[pa.RecordBatch], keys: Sequence[str]
) -> Iterator[tuple[str, Iterator[pa.RecordBatch]]]:
    """Yield each folder once, with all its rows in their order and without the key columns.

    So the files can be written one after another. Rows that do not fit in memory wait in a temporary file.
    """
    with contextlib.ExitStack() as stack:
        spill: IO[bytes] | None = None
        spilled: dict[str, list[tuple[int, int]]] = {}
        buffered, size = [], 0
        for batch in batches:
            buffered.append(batch)
            if (size := size + batch.nbytes) >= _MAX_BUFFERED_BYTES:
                spill = spill or stack.enter_context(tempfile.TemporaryFile())
                for folder, rows in _split(buffered, keys).items():
                    spilled.setdefault(folder, []).append(_put(spill, rows))
                size = 0
                del rows  # A slice would keep all the sorted rows in memory.
        in_memory = _split(buffered, keys)
        for folder in sorted(spilled.keys() | in_memory.keys()):
            earlier = (_get(spill, *place) for place in spilled.get(folder, ()) if spill)
            yield folder, itertools.chain(earlier, [in_memory[folder]] if folder in in_memory else [])


def _split(batches: list[pa.RecordBatch], keys: Sequence[str]) -> dict[str, pa.RecordBatch]:
    """The rows of each folder. It empties `batches`, so that their memory is freed."""
    if not batches:
        return {}
    rows = pa.concat_batches(batches)
    batches.clear()
    codes, names = [], []
    for key in keys:
        try:
            column = rows.column(key).cast(pa.large_string()).dictionary_encode(null_encoding="encode")
        except pa.ArrowInvalid:
            raise SchemaError("it holds bytes that are not text, and cannot name a folder", feature=key) from None
        codes.append(column.indices.to_numpy())
        names.append([folder_name(key, value) for value in column.dictionary.to_pylist()])
    order = np.lexsort(codes)
    in_order, rows = np.stack(codes)[:, order], taken(rows.drop_columns(list(keys)), order)
    starts = np.flatnonzero(np.diff(in_order, prepend=-1).any(axis=0)).tolist()
    return {
        "/".join(each[code] for each, code in zip(names, in_order[:, start], strict=True)): rows[start:stop]
        for start, stop in itertools.pairwise([*starts, len(order)])
    }


def _put(spill: IO[bytes], rows: pa.RecordBatch) -> tuple[int, int]:
    start = spill.tell()
    with pa.ipc.new_stream(spill, rows.schema) as writer:
        writer.write_batch(rows)
    return start, spill.tell() - start


def _get(spill: IO[bytes], start: int, size: int) -> pa.RecordBatch:
    spill.seek(start)
    return pa.ipc.open_stream(spill.read(size)).read_next_batch()
