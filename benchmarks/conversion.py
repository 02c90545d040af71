"""Converting `clicks` with a given schema, beside pyarrow writing the same table from memory; and `to_tfrecord`
on narrow and on wide rows.

    python benchmarks/conversion.py DATA

DATA is what workloads.py wrote. pyarrow writes the same parts, row groups and compression, on as many threads as there
are cores. The sides take turns, and each has its best of five. It fails if they write different tables.
"""

import argparse
import functools
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from sides import ingest_schema

import ingest

TURNS = 5
TARGET = 0.8
WIDTHS, VALUES = (50, 5000), 10_000_000


def write_with_pyarrow(table, layout, folder):
    """`layout` has the rows of each row group of each part."""

    def write(number):
        start = sum(map(sum, layout[:number]))
        with pq.ParquetWriter(folder / f"{number:05}.parquet", table.schema, compression="zstd") as writer:
            for rows in layout[number]:
                writer.write_table(table.slice(start, rows))
                start += rows

    folder.mkdir()
    with ThreadPoolExecutor(pa.cpu_count()) as pool:
        list(pool.map(write, range(len(layout))))


def layout_of(folder):
    footers = map(pq.read_metadata, sorted(folder.glob("*.parquet")))
    return [[footer.row_group(n).num_rows for n in range(footer.num_row_groups)] for footer in footers]


def seconds(write, folder):
    shutil.rmtree(folder, ignore_errors=True)
    start = time.perf_counter()
    write(folder)
    return time.perf_counter() - start


def nanoseconds_per_value(folder):
    """`to_tfrecord` of as many values at each of `WIDTHS`, half of them floats and half whole numbers."""
    rng, streams = np.random.default_rng(0), []
    for width in WIDTHS:
        rows = VALUES // width
        columns = (rng.random(rows, np.float32) if n % 2 else rng.integers(1000, size=rows) for n in range(width))
        streams.append(ingest.from_tensor_slices({f"f{n:04}": each for n, each in enumerate(columns)}, engine="local"))
    times = [[seconds(each.to_tfrecord, folder) for each in streams] for _ in range(TURNS)]
    return [min(side) / VALUES * 1e9 for side in zip(*times, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    source, schema = parser.parse_args().data / "clicks", ingest_schema("clicks")
    table = ingest.stream(source, schema, engine="local").to_table().combine_chunks()
    with tempfile.TemporaryDirectory() as scratch:
        ours, theirs = Path(scratch, "ingest"), Path(scratch, "pyarrow")
        times = []
        for _ in range(TURNS):
            converting = seconds(lambda folder: ingest.convert(source, folder, schema, engine="local"), ours)
            layout = layout_of(ours)
            times.append((converting, seconds(functools.partial(write_with_pyarrow, table, layout), theirs)))
        if not pq.read_table(ours).equals(pq.read_table(theirs)):
            sys.exit("ingest and pyarrow wrote different tables")
        narrow, wide = nanoseconds_per_value(ours)
    converted, written = (len(table) / min(side) for side in zip(*times, strict=True))
    print("| Workload | ingest.convert, rows/s | pyarrow from memory | Ratio | Target |\n|---|--:|--:|--:|--:|")
    print(f"| clicks | {converted:,.0f} | {written:,.0f} | {converted / written:.2f} | {TARGET} |")
    print(
        f"\nto_tfrecord takes {narrow:.0f} ns for each value of {WIDTHS[0]} features, and {wide:.0f} of {WIDTHS[1]:,}."
    )


if __name__ == "__main__":
    main()
