"""Decoding all rows that were loaded, without holding all of them decoded at once."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from ingest.bad_row import BadRow
from ingest.decode.decoder import Decoder
from ingest.formats.rows import Rows

_STEP_BYTES = 16 << 20


def decode_in_steps(decoder: Decoder, rows: Rows) -> Iterator[tuple[pa.RecordBatch, dict[int, BadRow]]]:
    """For each step of about 16 MiB, its good rows, and its bad rows by their index in the step."""
    return map(decoder, rows_in_steps(decoder, rows))


def rows_in_steps(decoder: Decoder, rows: Rows) -> Iterator[Rows]:
    step = max(int(_STEP_BYTES / decoder.row_bytes(rows.mean_bytes)), 1)
    for start in range(0, len(rows), step):
        yield rows.take(np.arange(start, min(start + step, len(rows))))
