"""Write first inputs for the fuzzers: python fuzz/seeds.py FOLDER"""

import io
import random
import struct
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from formats.test_examples_against_protobuf import Writer
from support.decoding import encoded, photo
from support.records import blobs, example, field, ints, varint


def framing(rng, depth=0):
    """In the shorthand of framing.cpp, with the size that it expands to."""
    text, size = b"", 0
    for _ in range(rng.randint(1, 4)):
        length = rng.randrange(9)
        payload, length = framing(rng, 1) if not depth and rng.random() < 0.4 else (b"x" * length, length)
        text, size = text + bytes([0xFE, length % 254, 0]) + payload + b"\xff", size + length + 16
    return text, size


def examples(rng):
    """A record of any form, or one or two whose bytes are long enough to be read straight into their column."""
    if rng.random() < 0.8:
        return Writer(rng.random()).record()
    features = [("b", blobs(rng.randbytes(140))), ("i", ints(1)), ("t", blobs(b"text"))]
    return b"".join(example(rng.sample(features, 3)) for _ in range(rng.randint(1, 2)))


def tensor(rng):
    shape = [rng.randint(1, 3) for _ in range(rng.randrange(3))]
    head = (
        b"\x08"
        + varint(rng.choice([1, 2, 3, 4, 7, 9, 10, 19]))
        + field(2, b"".join(field(2, bytes([8, n])) for n in shape))
    )
    values = [field(4, rng.randbytes(24)), field(5, struct.pack("<2f", 1, 2)), field(7, b"\1\2\3"), field(8, b"ab") * 2]
    return head + rng.choice(values)


def csv(rng):
    cells = ["1", "-2.5e3", "007", "", '"a,""b""\n"', "2020-01-02", "2020-01-02T03:04:05Z", "true", " x", '5" é', "1,5"]
    cells += ["\\N", "a\\\nb\\101\\x4", '"\\"a\\\\"', "\\\\x00ff", "\n\\.\n\n"]
    end, delimiter = rng.choice(["\n", "\r\n"]), rng.choice([*",;\t", "::", " | ", "  "])
    return rng.randbytes(7) + "".join(delimiter.join(rng.choices(cells, k=4)) + end for _ in range(5)).encode()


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


def jpeg(rng):
    options = {
        "quality": rng.choice([10, 75, 100]),
        "subsampling": rng.randrange(3),
        "optimize": rng.random() < 0.7,
        "restart_marker_blocks": rng.choice([0, 0, 1, 3]),
    }
    picture = photo(rng.randint(1, 50), rng.randint(1, 50), seed=rng.randrange(100))
    return rng.randbytes(6) + encoded(picture, "JPEG", rng.choice(["RGB", "RGB", "L"]), **options)


MAKERS = {
    "framing": lambda rng: framing(rng)[0],
    "example": examples,
    "tensor": tensor,
    "csv": csv,
    "parquet": parquet,
    "jpeg": jpeg,
    **dict.fromkeys(["dense", "ids", "image"], lambda rng: rng.randbytes(100)),
    "packing": lambda rng: bytes([rng.randrange(9), 90, 70, *(rng.randrange(70) for _ in range(rng.randrange(40)))]),
}

if __name__ == "__main__":
    for name, make in MAKERS.items():
        (folder := Path(sys.argv[1], name)).mkdir(parents=True, exist_ok=True)
        for seed in range(100):
            (folder / f"seed-{seed}").write_bytes(make(random.Random(seed)))
