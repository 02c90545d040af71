"""What filters cost beside no filter, and how well best_fit fills its packs.

    python benchmarks/steps.py DATA

DATA is what workloads.py wrote. Each rate is the best of three shuffled epochs, after one that fills the index.
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from sides import PACK_LENGTH, ingest_schema

import ingest


def best_seconds(streams):
    """The streams take turns, so that a busy moment on the machine costs them alike."""
    seconds = {name: [] for name in streams}
    for _ in range(4):
        for name, stream in streams.items():
            start = time.perf_counter()
            for _ in stream:
                pass
            seconds[name].append(time.perf_counter() - start)
            stream.close()
    return {name: min(each[1:]) for name, each in seconds.items()}


def report_filters(rows):
    middle = np.median(rows.select("id_0").to_table()["id_0"])
    streams = {
        "No filter": rows,
        "filter(expression)": rows.filter(pc.field("id_0") < int(middle)),
        "filter_batches(fn)": rows.filter_batches(lambda columns: columns["id_0"] < middle),
    }
    seconds, total = best_seconds({name: each.batch(1024) for name, each in streams.items()}), rows.count()
    print("| clicks | Kept | Rows read a second | Times no filter | Rows delivered a second |\n|---|--:|--:|--:|--:|")
    for name, stream in streams.items():
        kept, rate = stream.count() / total, total / seconds[name]
        print(
            f"| {name} | {kept:.0%} | {rate:,.0f} | {seconds['No filter'] / seconds[name]:.2f} | {kept * rate:,.0f} |"
        )


def report_packs(rows):
    streams = {
        "concatenate": rows.pack(PACK_LENGTH).batch(8),
        "best_fit": rows.pack(PACK_LENGTH, method="best_fit", overlong="split").batch(8),
    }
    seconds = best_seconds(streams)
    print("\n| tokens | Tokens a second | Filled |\n|---|--:|--:|")
    for name, stream in streams.items():
        tokens, room = np.sum([(np.count_nonzero(ids := b["segment_ids"]), ids.size) for b in stream.numpy()], axis=0)
        print(f"| {name} | {tokens / seconds[name]:,.0f} | {tokens / room:.2%} |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as index:
        for workload, report in ("clicks", report_filters), ("tokens", report_packs):
            report(ingest.stream(Path(sys.argv[1], workload), ingest_schema(workload), index=index).shuffle())
