"""How much is read before a first shuffled batch, and in a first epoch, when there is no index yet.

python benchmarks/starting.py [lazy] [first] [gzip]

It counts the bytes that this process reads, so it needs Linux. The large data sets are links to one file.
"""

import gzip
import os
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np

import ingest

SCHEMA = {"id": "int64", "text": "binary"}


def measured(work):
    """The bytes read with half a second of loading ahead, the seconds, and the bytes read when the work ended."""

    def so_far():
        return int(Path("/proc/self/io").read_text().split()[1])

    before, began = so_far(), time.perf_counter()
    kept = work()
    seconds, at_once = time.perf_counter() - began, so_far() - before
    time.sleep(0.5)
    read = so_far() - before
    del kept
    return read, seconds, at_once


def first_batch(stream):
    batches = iter(stream)
    next(batches)
    return batches


def write(path, size, row_bytes):
    """A TFRecord file of rows that compress to about half."""
    count = size // row_bytes
    texts = np.random.default_rng(0).integers(97, 113, (count, row_bytes), np.uint8)
    columns = {"id": np.arange(count), "text": np.array(list(map(bytes, texts)), object)}
    ingest.from_tensor_slices(columns).to_tfrecord(path)
    return path


def links(file, size):
    folder = Path(tempfile.mkdtemp(dir=file.parent))
    for number in range(-(-size // file.stat().st_size)):
        os.link(file, folder / f"part-{number:05}")
    return folder


def fresh(folder, uri, schema=SCHEMA, **options):
    return ingest.stream(uri, schema, index=tempfile.mkdtemp(dir=folder), **options)


def lazy(folder):
    for row_bytes in 1000, 110_000, 5_000_000:
        file = write(folder / f"rows-{row_bytes}.tfrecord", 100_000_000, row_bytes)
        for gigabytes, ranks in (30, 1), (30, 8), (300, 8):
            rows = fresh(folder, links(file, gigabytes * 10**9), survey="lazy").shuffle()
            stream = (rows if ranks == 1 else rows.repeat().shard(ranks - 1, ranks, strided=True)).batch(4)
            read, seconds, at_once = measured(lambda stream=stream: first_batch(stream))
            what = f"{gigabytes} GB in rows of {row_bytes:,} bytes, {ranks} ranks"
            print(f"lazy, {what}: first batch after {at_once / 2**20:.0f} MiB and {seconds:.1f} s;", end=" ")
            print(f"{read / 2**20:.0f} MiB half a second later")


def first(folder):
    file = write(folder / "first.tfrecord", 100_000_000, 1000)
    for count in 2, 6, 12:
        data = links(file, count * file.stat().st_size)
        read, *_ = measured(lambda data=data: sum(1 for _ in fresh(folder, data, None).shuffle().batch(1024)))
        size = count * file.stat().st_size
        print(f"first epoch with no schema, {size / 1e6:.0f} MB: read {read / size:.2f} times")


def seek(folder):
    member = gzip.compress(write(folder / "plain.tfrecord", 100_000_000, 1000).read_bytes(), 1)
    (path := folder / "large.gz").write_bytes(member * 20)
    size, index = path.stat().st_size, folder / "index"
    _, seconds, _ = measured(ingest.stream(path, SCHEMA, index=index).count)
    kept = sum(each.stat().st_size for each in index.glob("*/*"))
    warnings.filterwarnings("ignore", ".*mix only locally")
    read, *_ = measured(lambda: first_batch(ingest.stream(path, SCHEMA, index=index).shuffle().shard(7, 8).batch(64)))
    print(f"gzip, {size / 1e6:.0f} MB: surveyed in {seconds:.1f} s, index {kept / size:.2%} of it")
    print(f"gzip, the last of 8 ranks: first batch after {read / size:.1%} of it")


if __name__ == "__main__":
    for name in sys.argv[1:] or ["lazy", "first", "gzip"]:
        with tempfile.TemporaryDirectory() as scratch:
            {"lazy": lazy, "first": first, "gzip": seek}[name](Path(scratch))
