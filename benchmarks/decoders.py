"""JPEG decoders side by side on one core: python benchmarks/decoders.py DATA

DATA is what workloads.py wrote. Each decodes its `jpeg` pictures and resizes them to 224 x 224. OpenCV is optional.
"""

import importlib.util
import io
import sys
import time
from pathlib import Path

import numpy as np
import PIL.Image
import pyarrow as pa

import ingest
from ingest.decode.columns import column_decoder

SIZE, PICTURES, ROUNDS = (224, 224), 200, 5


def by_ingest(values):
    column_decoder(ingest.Image(SIZE), ingest.Limits())(pa.array(values, pa.large_binary()), None)


def by_pillow(values):
    np.stack([PIL.Image.open(io.BytesIO(each)).resize(SIZE, PIL.Image.Resampling.BILINEAR) for each in values])


def by_opencv(values):
    import cv2

    cv2.setNumThreads(0)
    out = np.empty((len(values), *SIZE, 3), np.uint8)
    for each, place in zip(values, out, strict=True):
        cv2.resize(cv2.imdecode(np.frombuffer(each, np.uint8), cv2.IMREAD_COLOR_RGB), SIZE, place)


def main(data):
    rows = ingest.stream(data / "jpeg", {"image": "binary"}).take(PICTURES)
    values = [value for batch in rows for value in batch["image"].to_pylist()]
    sides = {"ingest": by_ingest, "Pillow": by_pillow}
    if importlib.util.find_spec("cv2"):
        sides["OpenCV"] = by_opencv
    best = dict.fromkeys(sides, float("inf"))
    for _ in range(ROUNDS):
        for name, decode in sides.items():
            start = time.thread_time()
            decode(values)
            best[name] = min(best[name], time.thread_time() - start)
    for name, seconds in best.items():
        print(f"{name:8}{len(values) / seconds:8,.0f} images/s{best['ingest'] / seconds:8.2f} times ingest")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
