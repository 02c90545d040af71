"""TFRecord framing, and the format that leaves payloads unparsed."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ingest import advice
from ingest.bad_row import BadRow
from ingest.errors import SchemaError
from ingest.formats.base import FramedFormat, Frames, Parser
from ingest.formats.rows import EncodedRows, Head
from ingest.native import tfrecord as kernel
from ingest.schema.arrays import bytes_array
from ingest.schema.features import Fixed
from ingest.schema.schema import Schema

_REASONS = {
    kernel.Damage.LENGTH_CHECKSUM: "the record's length fails its checksum: the file is damaged here, or no TFRecord",
    kernel.Damage.PAYLOAD_CHECKSUM: "the record's {length} bytes fail their checksum",
    kernel.Damage.TOO_LONG: "the record claims {length} bytes, past the limit of {limit}",
    kernel.Damage.CUT_HEADER: "the file ends inside a record's header: it was cut short",
    kernel.Damage.CUT_PAYLOAD: "the file ends inside a record of {length} bytes: it was cut short",
}


@dataclass(frozen=True)
class TFRecord(FramedFormat):
    """The framing that all kinds of payload share."""

    margins = (12, 4)

    def framing(self) -> dict[str, Any]:
        return {"framing": "tfrecord"}

    def guess_start(self, data: NDArray[np.uint8], head: Head) -> int | None:
        return kernel.find_record_header(data, 1)

    def frame(self, data: NDArray[np.uint8], start: int, stop: int, last: bool, head: Head) -> Frames:
        limit, name = self.limits.record_bytes, "record_bytes"
        if head.compression is not None and self.limits.decompressed_bytes < limit:
            limit, name = self.limits.decompressed_bytes, "decompressed_bytes"
        spans, damaged, following, needed = kernel.frame_records(data, start, stop, last, limit)
        damage = {row: _explain(kind, length, limit, name) for row, kind, length in damaged}
        return Frames(spans.reshape(-1, 2), damage, following, needed)


@dataclass(frozen=True)
class Records(TFRecord):
    name = "records"

    def known_schema(self) -> Schema:
        return Schema({"record": "binary"})

    def adapt(self, schema: Schema, first_rows: Callable[[], EncodedRows]) -> Schema:
        stored = [feature.stored() for feature in schema.values()]
        if len(stored) != 1 or not any(
            isinstance(each, Fixed) and each.dtype.endswith("binary") and not each.shape for each in stored
        ):
            raise SchemaError(
                advice.argument(format="records") + ' gives one column of bytes, as in {"record": "binary"}'
            )
        return schema

    def parser(self, schema: Schema, inferred: bool, closed: bool) -> Parser:
        return partial(_payloads, schema.to_arrow())


def _explain(damage: kernel.Damage, length: int, limit: int, limit_name: str) -> str:
    reason = _REASONS[damage].format(length=length, limit=limit)
    return reason + advice.see_limit(limit_name) if damage is kernel.Damage.TOO_LONG else reason


def _payloads(schema: pa.Schema, rows: EncodedRows) -> tuple[pa.RecordBatch, dict[int, BadRow]]:
    values, offsets = rows.native().join()
    return pa.record_batch([bytes_array(schema.types[0], values, offsets)], schema=schema), {}
