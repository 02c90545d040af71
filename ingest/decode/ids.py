"""Turns a column of text into the ids of `Hashed` or `Lookup`."""

import numpy as np
import pyarrow as pa

from ingest import advice
from ingest.decode.values import Blobs, Reasons, Seeds
from ingest.native import ids as kernel
from ingest.schema.arrays import number_array, validity
from ingest.schema.ids import Hashed, Lookup


class IdDecoder:
    def __init__(self, feature: Hashed | Lookup) -> None:
        words, buckets = (
            ([], feature.buckets) if isinstance(feature, Hashed) else (feature.tokens(), feature.oov_buckets)
        )
        self._table = kernel.Table(words, buckets)
        self._refuses_unknown = isinstance(feature, Lookup) and not feature.oov_buckets

    def __call__(self, column: pa.Array, seeds: Seeds | None) -> tuple[pa.Array, Reasons]:
        blobs = Blobs.of(column)
        ids = self._table.ids_of(blobs.data, blobs.offsets)
        valid = validity(len(ids), np.flatnonzero(~blobs.present)) if column.null_count else None
        unknown = np.flatnonzero((ids < 0) & blobs.present).tolist() if self._refuses_unknown else []
        return number_array(pa.int64(), ids, valid), {row: _explain(blobs[row].tobytes()) for row in unknown}


def _explain(value: bytes) -> str:
    reason = f"{value[:80].decode(errors='replace')!r} is not in the vocabulary; to give such values an id, pass "
    return reason + advice.feature_option(oov_buckets=1)
