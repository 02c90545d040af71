"""Sources for conversions, and looks at their output that do not go through ingest."""

import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq

from support.records import blobs, example, floats, ints, write

COUNTRIES = ("de", "fr", "jp")


def event(n, **more):
    return example(id=ints(n), country=blobs(COUNTRIES[n % 3].encode()), score=floats(n / 4), **more)


def write_day(source, day, count=60, **more):
    """Two files in a dated folder. The ids of day 2 count from 2000."""
    for number, ids in enumerate((range(count // 2), range(count // 2, count))):
        write(source / f"2024-01-{day:02}" / f"events-{number}", [event(day * 1000 + n, **more) for n in ids])
    return [day * 1000 + n for n in range(count)]


def read(dest, *text_keys):
    partitioning = ds.partitioning(pa.schema(dict.fromkeys(text_keys, pa.string())), flavor="hive")
    return ds.dataset(dest, partitioning=partitioning).to_table().sort_by("id")


def ids_in(dest):
    return read(dest)["id"].to_pylist()


def stamps(folder):
    """What changes when a part is written again."""
    found = {str(path.relative_to(folder)): path.stat() for path in folder.rglob("*.parquet")}
    return {name: (status.st_ino, status.st_mtime_ns) for name, status in found.items()}


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def rewrite(part, change):
    pq.write_table(change(pq.ParquetFile(part).read()), part)
