"""First inputs for the fuzzer of Parquet's metadata."""

import io

import pyarrow as pa
import pyarrow.parquet as pq


def parquet(rng):
    """A footer, some pages, an offset index or repetition levels, after the byte that chooses their parser."""
    lists = [[rng.randrange(9) for _ in range(rng.randrange(5))] for _ in range(40)]
    table = pa.table({"lists": lists, "pairs": [{"text": str(each), "n": len(each)} for each in lists]})
    version, kind = rng.choice(["1.0", "2.0"]), rng.randrange(4)
    options = {"write_page_index": True, "write_page_checksum": True, "max_rows_per_page": 16, "store_schema": False}
    pq.write_table(table, out := io.BytesIO(), compression="none", data_page_version=version, **options)
    data = out.getvalue()
    footer = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    offset_index = data[data.rindex(b"\x19\x3c\x16", 0, footer) : footer]
    levels = b"\x14\0\x01\x05\0\0\0\x05" + rng.randbytes(2) + b"\x08\x01"
    return bytes([kind]) + (data[footer:-8], data[4:400], offset_index, levels)[kind]
