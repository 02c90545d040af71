"""One side of a comparison, in a process of its own. It prints its figures as JSON.

    python benchmarks/sides.py SIDE WORKLOAD FOLDER BATCH_SIZE

Each peer gets all cores and the settings that its own guide recommends. A side gives a function that starts an epoch,
and one that turns a batch into its columns, by which the sides' values are compared.
"""

import io
import json
import math
import os
import random
import struct
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

DENSE, IDS = [f"dense_{i}" for i in range(13)], [f"id_{i}" for i in range(26)]
NARROW = {"id": "int32", "label": "int32", **dict.fromkeys("abcd", "float32"), "city": "string", "note": "string"}
BUCKETS = 1_000_003
PACK_LENGTH = 2048
FOLDERS = {"pack": "tokens", "crop": "jpeg", "stacked": "clicks", "hashed": "categories"}
"""The workloads that read another's files in their own way."""


def ingest_schema(workload):
    import ingest

    clicks = {
        "label": "int64",
        **dict.fromkeys(DENSE, ingest.Fixed("float32", default=0)),
        **dict.fromkeys(IDS, "int64"),
    }
    dense = {"label": "int64", "dense": ingest.Stack(DENSE, "float32", default=0)}
    return {
        "stacked": {**dense, "ids": ingest.Stack(IDS, "int64")},
        "hashed": {**dense, "ids": ingest.Stack(IDS, ingest.Hashed(BUCKETS))},
        "crop": {"label": "int64", "image": ingest.Image(size=(224, 224), crop=ingest.RandomCrop(), flip=True)},
        "tokens": {"tokens": ingest.Ragged("int64")},
        "pack": {"tokens": ingest.Ragged("int64")},
        "raw": {"label": "int64", "img_raw": ingest.Raw("uint8", (128, 128, 3))},
        "jpeg": {"label": "int64", "image": ingest.Image(size=(224, 224))},
        "wide": {"values": ingest.Rest("float32", default=0)},
        "narrow": NARROW,
    }.get(workload, clicks)


def arrow_columns(batch):
    import pyarrow as pa
    import pyarrow.compute as pc

    for column in batch.columns:
        column = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
        if isinstance(column, pa.ExtensionArray):
            yield column.storage.flatten().to_numpy()
        elif pa.types.is_list(column.type):
            yield column.flatten().to_numpy()
        else:
            is_text = column.type in (pa.string(), pa.large_string(), pa.string_view())
            yield pc.binary_length(column.cast(pa.string())).to_numpy() if is_text else column.drop_null().to_numpy()


def matrix_columns(batch):
    return [column for each in batch.values() for column in np.atleast_2d(np.asarray(each).T)]


def ingest_side(workload, files, batch_size, engine="local", output=None):
    import ingest

    stream = ingest.stream(files, ingest_schema(workload), engine=engine, index=SCRATCH.name)
    stream = stream if engine == "local" and IN_FILE_ORDER else stream.shuffle()
    stream = (stream.pack(PACK_LENGTH, drop_remainder=True) if workload == "pack" else stream).batch(batch_size)
    if engine == "ray":
        ingest.stream(files[0], ingest_schema(workload), engine=engine).take(1).to_table()  # Starts Ray.
    if output:
        stream = getattr(stream, output)()
        return lambda: ((len(batch["label"]), batch) for batch in stream), matrix_columns
    return lambda: ((batch.num_rows, batch) for batch in stream), arrow_columns


def tf_data(workload, files, batch_size):
    import tensorflow as tf

    auto, fixed = tf.data.AUTOTUNE, tf.io.FixedLenFeature
    label = {"label": fixed([], tf.int64)}

    def parse(features):
        return lambda records: tuple(map(tf.io.parse_example(records, features).get, features))

    def raw(records):
        row = tf.io.parse_example(records, {"img_raw": fixed([], tf.string), **label})
        return row["label"], tf.reshape(tf.io.decode_raw(row["img_raw"], tf.uint8), [-1, 128, 128, 3])

    def jpeg(record):
        row = tf.io.parse_single_example(record, {"image": fixed([], tf.string), **label})
        return row["label"], tf.cast(tf.image.resize(tf.io.decode_jpeg(row["image"], channels=3), [224, 224]), tf.uint8)

    def crop(record):
        row = tf.io.parse_single_example(record, {"image": fixed([], tf.string), **label})
        begin, size, _ = tf.image.sample_distorted_bounding_box(
            tf.io.extract_jpeg_shape(row["image"]),
            tf.zeros([0, 0, 4]),
            area_range=(0.08, 1),
            use_image_if_no_bounding_boxes=True,
        )
        image = tf.io.decode_and_crop_jpeg(row["image"], tf.concat([begin[:2], size[:2]], 0), channels=3)
        return row["label"], tf.image.random_flip_left_right(tf.cast(tf.image.resize(image, [224, 224]), tf.uint8))

    def hashed(records):
        values = parse(clicks | dict.fromkeys(IDS, fixed([], tf.string)))(records)
        return *values[: -len(IDS)], *(tf.strings.to_hash_bucket_fast(each, BUCKETS) for each in values[-len(IDS) :])

    def source(path):
        if workload in ("wide", "narrow"):
            return tf.data.TextLineDataset(path, buffer_size=1 << 20).skip(int(workload == "narrow"))
        return tf.data.TFRecordDataset(path, "GZIP" if workload == "gzip" else None, buffer_size=1 << 20)

    def columns(batch):
        for each in batch:
            each = each.values if isinstance(each, tf.RaggedTensor) else each
            yield (tf.strings.length(each) if each.dtype == tf.string else each).numpy()

    clicks = label | dict.fromkeys(DENSE, fixed([], tf.float32, 0.0)) | dict.fromkeys(IDS, fixed([], tf.int64))
    decode = {
        "tokens": parse({"tokens": tf.io.RaggedFeature(tf.int64)}),
        "raw": raw,
        "hashed": hashed,
        "wide": lambda lines: tf.io.decode_csv(lines, [0.0] * 800),
        "narrow": lambda lines: tf.io.decode_csv(lines, [0, 0, 0.0, 0.0, 0.0, 0.0, "", ""]),
    }.get(workload, parse(clicks))
    rows = tf.data.Dataset.from_tensor_slices(files).interleave(source, cycle_length=len(files))
    rows = rows if IN_FILE_ORDER else rows.shuffle(1000 if workload in ("raw", "jpeg", "crop") else 10_000, seed=0)
    if workload == "pack":  # It makes no segment ids or positions, and drops other tokens, so no values are compared.
        tokens = rows.batch(256).map(parse({"tokens": tf.io.RaggedFeature(tf.int64)}), auto).map(lambda row: row.values)
        packs = tokens.rebatch(PACK_LENGTH, drop_remainder=True).batch(batch_size).prefetch(auto)
        return lambda: ((batch.shape[0], batch) for batch in packs), None
    per_image = {"jpeg": jpeg, "crop": crop}.get(workload)
    rows = rows.map(per_image, auto).batch(batch_size) if per_image else rows.batch(batch_size).map(decode, auto)
    rows = rows.prefetch(auto)
    return lambda: ((batch[0].shape[0], batch) for batch in rows), columns


def ray_data(workload, files, batch_size):
    # Left to itself, Ray asks cloud metadata and DNS addresses about the machine.
    (Path(SCRATCH.name) / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(HOME=SCRATCH.name, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    import pyarrow.csv
    import ray

    ray.init("local", include_dashboard=False, log_to_driver=False)
    if files[0].endswith(".csv"):
        options = pyarrow.csv.ReadOptions(autogenerate_column_names=workload == "wide", block_size=8 << 20)
        rows = ray.data.read_csv(files, read_options=options)
    else:
        rows = ray.data.read_tfrecords(files)
    return lambda: ((b.num_rows, b) for b in rows.iter_batches(batch_size=batch_size, batch_format="pyarrow")), None


def record_spans(path):
    data, offset = Path(path).read_bytes(), 0
    while offset < len(data):
        size = struct.unpack_from("<Q", data, offset)[0] + 16
        yield offset, size
        offset += size


def dali(workload, files, batch_size):
    """Its CPU pipeline, which needs an index of the records and checks no checksums."""
    from nvidia.dali import fn, pipeline_def, tfrecord

    indexes, count = [Path(SCRATCH.name, f"{number}.index") for number in range(len(files))], 0
    for path, index in zip(files, indexes, strict=True):
        lines = [f"{offset} {size}\n" for offset, size in record_spans(path)]
        index.write_text("".join(lines))
        count += len(lines)

    @pipeline_def(batch_size=batch_size, num_threads=len(os.sched_getaffinity(0)), device_id=None)
    def images():
        features = {
            "image": tfrecord.FixedLenFeature((), tfrecord.string, ""),
            "label": tfrecord.FixedLenFeature([1], tfrecord.int64, -1),
        }
        row = fn.readers.tfrecord(
            path=files, index_path=list(map(str, indexes)), features=features, random_shuffle=True
        )
        image = fn.resize(fn.decoders.image_random_crop(row["image"]), size=(224, 224))
        return fn.flip(image, horizontal=fn.random.coin_flip()), row["label"]

    pipeline = images()
    return lambda: ((len(pipeline.run()[0]), None) for _ in range(count // batch_size)), None


def random_box(width, height):
    """Left, top, right and bottom, from the distribution of torchvision's RandomResizedCrop."""
    while True:
        area, ratio = width * height * random.uniform(0.08, 1), (4 / 3) ** random.uniform(-1, 1)
        across, down = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if across <= width and down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return left, top, left + across, top + down


def data_loader(workload, files, batch_size):
    """The Pillow calls that torchvision's transforms make. It neither parses the records nor checks their checksums."""
    import torch
    from PIL import Image

    records = [(file, *span) for path in files for file in [os.open(path, os.O_RDONLY)] for span in record_spans(path)]

    class Images(torch.utils.data.Dataset):
        def __len__(self):
            return len(records)

        def __getitem__(self, index):
            file, offset, size = records[index]
            record = os.pread(file, size, offset)
            image = Image.open(io.BytesIO(record[record.index(b"\xff\xd8\xff\xe0", 12) :])).convert("RGB")
            image = image.crop(random_box(*image.size)).resize((224, 224), Image.Resampling.BILINEAR)
            return np.array(image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else image)

    options = {
        "num_workers": len(os.sched_getaffinity(0)),
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    loader = torch.utils.data.DataLoader(Images(), batch_size, shuffle=True, **options)
    return lambda: ((len(batch), batch) for batch in loader), None


def arrow_csv(workload, files, batch_size):
    from pyarrow import csv

    options = csv.ReadOptions(autogenerate_column_names=workload == "wide", block_size=8 << 20)
    return lambda: ((len(table), table) for table in (csv.read_csv(path, options) for path in files)), arrow_columns


def polars_csv(workload, files, batch_size):
    import polars

    def epoch():
        return ((len(frame), frame) for frame in (polars.read_csv(p, has_header=workload != "wide") for p in files))

    return epoch, lambda frame: arrow_columns(frame.to_arrow())


SIDES = {
    "ingest": ingest_side,
    "ingest-ray": lambda *args: ingest_side(*args, engine="ray"),
    "ingest-numpy": lambda *args: ingest_side(*args, output="numpy"),
    "ingest-torch": lambda *args: ingest_side(*args, output="torch"),
    "DALI": dali,
    "DataLoader": data_loader,
    "tf.data": tf_data,
    "Ray Data": ray_data,
    "pyarrow": arrow_csv,
    "Polars": polars_csv,
}
IN_FILE_ORDER = "--file-order" in sys.argv
SCRATCH = tempfile.TemporaryDirectory()


def rate(epoch):
    start = time.perf_counter()
    return sum(rows for rows, _ in epoch()) / (time.perf_counter() - start)


def sums(epoch, columns, workload):
    """The rows, and each column's sum and sum of squares, which no order changes."""
    count, totals = 0, 0
    for rows, batch in epoch():
        values = [np.asarray(each, np.float64).ravel() for each in columns(batch)]
        values = [np.concatenate(values)] if workload == "wide" else values
        count, totals = count + rows, totals + np.array([(each.sum(), np.square(each).sum()) for each in values])
    return [count, *np.ravel(totals).tolist()]


if __name__ == "__main__":
    side, workload, folder, batch_size = sys.argv[1:5]
    paths = sorted(map(str, Path(folder, FOLDERS.get(workload, workload)).iterdir()))
    for path in paths:
        Path(path).read_bytes()
    epoch, columns = SIDES[side](workload, paths, int(batch_size))
    rates = [rate(epoch) for _ in range(1 if side == "Ray Data" else 3)]
    print(json.dumps({"first": rates[0], "best": max(rates), "sums": columns and sums(epoch, columns, workload)}))
