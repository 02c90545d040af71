"""Checks that real Spark reads what `compat="spark"` writes. `.ci/check-spark` runs it; the usual CI does not.

    python tests/conversion/check_spark.py PYTHON

PYTHON is an interpreter that has pyspark. Spark runs on this machine alone, and needs Java.
"""

import datetime
import json
import os
import subprocess
import sys
import tempfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import ingest

IN_SPARK = """
import json, sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.host", "127.0.0.1").config("spark.sql.session.timeZone", "UTC").getOrCreate()
spark.sparkContext.setLogLevel("OFF")
rows = [row.asDict(True) for row in spark.read.parquet(sys.argv[1]).orderBy("id").collect()]
try:
    is_refused = not spark.read.parquet(sys.argv[2]).collect()
except Exception:
    is_refused = True
print(json.dumps([spark.version, rows, is_refused], default=str))
"""
KEYS = [None, "de", "../x", "a/b", "50%", "a b+c", "größe 名前", "NULL", "a=b:c", "x.crc"]
NOON = datetime.datetime(2024, 1, 2, 12, 0, 0, 1)

# For each column, the type and value that are converted, and the value that Spark must give.
COLUMNS = {
    "nanos": (pa.timestamp("ns"), NOON, str(NOON)),
    "zoned": (pa.timestamp("ns", "UTC"), NOON, str(NOON)),
    "seconds": (pa.timestamp("s"), NOON.replace(microsecond=0), "2024-01-02 12:00:00"),
    "day": (pa.date32(), NOON.date(), "2024-01-02"),
    "time": (pa.time64("us"), NOON.time(), "12:00:00.000001"),
    "span": (pa.duration("ms"), 1500, 1500),
    "half": (pa.float16(), np.float16(0.5), 0.5),
    "byte": (pa.uint8(), 255, 255),
    "word": (pa.uint32(), 2**32 - 1, 2**32 - 1),
    "huge": (pa.uint64(), 2**64 - 1, str(2**64 - 1)),
    "money": (pa.decimal128(10, 2), Decimal("1.10"), "1.10"),
    "long": (pa.decimal256(50, 0), Decimal(10**45), str(10**45)),
    "nothing": (pa.null(), None, None),
    "words": (pa.dictionary(pa.int32(), pa.string()), "a", "a"),
    "nested": (pa.list_(pa.struct({"at": pa.timestamp("ns")})), [{"at": NOON}], [{"at": str(NOON)}]),
    "map": (pa.map_(pa.string(), pa.float16()), [("k", np.float16(2))], {"k": 2.0}),
}


def day_of(ids, has_device):
    columns = {name: pa.array([value] * len(ids), kind) for name, (kind, value, _) in COLUMNS.items()}
    columns["image/pixels"] = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((len(ids), 2, 2), np.float16))
    columns |= {"id": ids, "key": [KEYS[n % len(KEYS)] for n in ids]}
    return pa.table(columns | ({"device": ["phone"] * len(ids)} if has_device else {}))


def main():
    with tempfile.TemporaryDirectory() as scratch:
        source, lake, plain = (Path(scratch, name) for name in ("source", "lake", "plain"))
        source.mkdir()
        options = {"schema": day_of([1], True).schema, "engine": "local", "index": Path(scratch, "index")}
        for day in range(3):
            pq.write_table(day_of(list(range(100 * day, 100 * day + 100)), day == 2), source / f"{day}.parquet")
            ingest.convert(source, lake, append=True, partition_by="key", compat="spark", **options)
        ingest.convert(source, plain, **options)
        assert ingest.verify(lake, source, engine="local", index=options["index"]).faults == ()
        environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "TZ": "UTC", "PYSPARK_PYTHON": sys.argv[1]}
        output = subprocess.check_output([sys.argv[1], "-c", IN_SPARK, lake, plain], cwd=scratch, env=environment)
    version, rows, is_plain_refused = json.loads(output.splitlines()[-1])
    same = {name: value for name, (_, _, value) in COLUMNS.items()} | {"image/pixels": [1.0] * 4}
    for n, row in zip(range(300), rows, strict=True):
        wanted = same | {"id": n, "key": KEYS[n % len(KEYS)], "device": "phone" if n >= 200 else None}
        assert row == wanted, {name: (row.get(name), value) for name, value in wanted.items() if row.get(name) != value}
    assert is_plain_refused, "Spark reads these types as they are, so this check shows nothing"
    print(f"Spark {version} read each of {len(rows)} rows once, and refuses the same rows without compat")


if __name__ == "__main__":
    main()
