"""Write the workloads that the speed targets are measured on.

    python benchmarks/workloads.py OUT_DIR [--scale 1.0] [--only clicks,tokens]

Needs numpy, crc32c and Pillow. Records are encoded here byte by byte, so the
files owe nothing to the code under test. The same arguments give the same data.

clicks     400k rows: label, 13 floats, 26 ids; 5% of the floats absent
scrambled  clicks with the keys in another order in each record, as C++ writes them
gzip       clicks, gzip-compressed
categories 200k rows: label, 13 floats, 26 texts of 8 characters
tokens     60k rows: a list of 64..1024 token ids
raw        6k rows: 128x128x3 raw bytes and a label
jpeg       4k rows: a 500x375 JPEG and a label
wide       CSV, 40k rows x 800 floats, no header, 2% of the cells empty
narrow     CSV, 2M rows: id, label, 4 floats, 2 strings
"""

import argparse
import gzip
import io
import struct
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import crc32c
import numpy as np
from PIL import Image

SHARDS = 8


def varint(value: int) -> bytes:
    value &= (1 << 64) - 1
    out = bytearray()
    while value > 127:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


def field(number: int, payload: bytes) -> bytes:
    return bytes([number << 3 | 2]) + varint(len(payload)) + payload


def blobs(*values: bytes) -> bytes:
    return field(1, b"".join(field(1, value) for value in values))


def floats(*values: float) -> bytes:
    return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))


def ints(*values: int) -> bytes:
    return field(3, field(1, b"".join(map(varint, values))))


def example(features: Iterable[tuple[str, bytes]]) -> bytes:
    entries = (field(1, field(1, key.encode()) + field(2, value)) for key, value in features)
    return field(1, b"".join(entries))


def checksum(data: bytes) -> bytes:
    crc = crc32c.crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def frame(record: bytes) -> bytes:
    length = struct.pack("<Q", len(record))
    return length + checksum(length) + record + checksum(record)


def clicks(rng: np.random.Generator, rows: int, scramble: bool = False) -> Iterator[bytes]:
    dense = rng.lognormal(size=(rows, 13)).tolist()
    present = (rng.random((rows, 13)) > 0.05).tolist()
    ids = rng.integers(0, 10 ** (1 + np.arange(26) % 7), (rows, 26)).tolist()
    labels = rng.integers(0, 2, rows).tolist()
    for row in range(rows):
        features = [("label", ints(labels[row]))]
        features += [(f"dense_{i}", floats(v)) for i, v in enumerate(dense[row]) if present[row][i]]
        features += [(f"id_{i}", ints(v)) for i, v in enumerate(ids[row])]
        if scramble:
            features = [features[i] for i in rng.permutation(len(features))]
        yield frame(example(features))


def categories(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    dense = rng.lognormal(size=(rows, 13)).tolist()
    codes = (rng.integers(0, 10 ** (1 + np.arange(26) % 7), (rows, 26)) * 2654435761 % 2**32).tolist()
    for row in range(rows):
        features = [("label", ints(row % 2)), *((f"dense_{i}", floats(v)) for i, v in enumerate(dense[row]))]
        yield frame(example(features + [(f"id_{i}", blobs(b"%08x" % v)) for i, v in enumerate(codes[row])]))


def tokens(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    vocabulary = [varint(token) for token in range(50_000)]
    for _ in range(rows):
        ids = (50_000 ** rng.random(rng.integers(64, 1025))).astype(int).tolist()
        packed = b"".join(vocabulary[token] for token in ids)
        yield frame(example([("tokens", field(3, field(1, packed)))]))


def raw(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    for row in range(rows):
        yield frame(example([("img_raw", blobs(rng.bytes(128 * 128 * 3))), ("label", ints(row % 10))]))


def jpeg(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    for row in range(rows):
        coarse = Image.fromarray(rng.integers(0, 256, (24, 32, 3), dtype=np.uint8))
        smooth = np.asarray(coarse.resize((500, 375), Image.Resampling.BICUBIC), dtype=np.int16)
        grain = rng.integers(-12, 13, (375, 500, 1), dtype=np.int16)
        encoded = io.BytesIO()
        Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)).save(encoded, "JPEG", quality=90)
        yield frame(example([("image", blobs(encoded.getvalue())), ("label", ints(row % 10))]))


def wide(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    cells = np.array([f"{v:.4f}" for v in rng.normal(size=9800)] + [""] * 200, dtype=object)
    for _ in range(rows):
        yield (",".join(cells[rng.integers(0, len(cells), 800)]) + "\n").encode()


def narrow(rng: np.random.Generator, rows: int) -> Iterator[bytes]:
    yield b"id,label,a,b,c,d,city,note\n"
    cities = ["Oslo", "Lima", "Kyoto", '"Washington, DC"']
    for row, (a, b, c, d) in enumerate(rng.normal(size=(rows, 4)).tolist()):
        yield f"{row},{row % 2},{a:.5f},{b:.5f},{c:.5f},{d:.5f},{cities[row % 4]},n{row % 9973}\n".encode()


WORKLOADS = {
    "clicks": (clicks, 400_000, ".tfrecord"),
    "scrambled": (partial(clicks, scramble=True), 400_000, ".tfrecord"),
    "gzip": (clicks, 400_000, ".tfrecord.gz"),
    "categories": (categories, 200_000, ".tfrecord"),
    "tokens": (tokens, 60_000, ".tfrecord"),
    "raw": (raw, 6_000, ".tfrecord"),
    "jpeg": (jpeg, 4_000, ".tfrecord"),
    "wide": (wide, 40_000, ".csv"),
    "narrow": (narrow, 2_000_000, ".csv"),
}


def write(name: str, root: Path, scale: float = 1.0) -> None:
    records, rows, suffix = WORKLOADS[name]
    (root / name).mkdir(parents=True, exist_ok=True)
    for shard in range(SHARDS):
        data = b"".join(records(np.random.default_rng(shard), int(rows * scale) // SHARDS))
        if suffix.endswith(".gz"):
            data = gzip.compress(data, 6, mtime=0)
        (root / name / f"part-{shard}{suffix}").write_bytes(data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--only", default=",".join(WORKLOADS))
    arguments = parser.parse_args()
    for workload in arguments.only.split(","):
        write(workload, arguments.out, arguments.scale)
