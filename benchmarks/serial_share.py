"""What a stream costs the training loop, and over how many cores it can spread, both measured on two cores.

    python benchmarks/serial_share.py DATA WORKLOAD... [--output arrow|numpy|torch]

DATA is what workloads.py wrote. It needs py-spy, the right to trace a process, and a quiet machine. The stream gets one
worker, so that the loop has a core to itself. For each workload it prints:

gil     The share of the stream's CPU time in which it holds the GIL. However many cores there are, threads cannot
        be more than 1/gil times as fast as on one.
pace    The rate of a training loop that the stream feeds, over its rate with no stream. A step lasts twice as long
        as making a batch, and takes the GIL 20 times, as launching work on a GPU does.
"""

import argparse
import itertools
import json
import os
import subprocess
import sysconfig
import tempfile
import time
from pathlib import Path

from sides import ingest_schema

import ingest

BATCH_SIZES = {"raw": 256, "jpeg": 64, "tokens": 1024}
SECONDS = 8
SAMPLES_PER_SECOND = 200
LAUNCHES_PER_STEP = 20


def seconds_per_step(batches, step_seconds=0.0):
    start, count = time.perf_counter(), 0
    while time.perf_counter() - start < SECONDS:
        next(batches)
        for _ in range(LAUNCHES_PER_STEP if step_seconds else 0):
            time.sleep(step_seconds / LAUNCHES_PER_STEP)
        count += 1
    return (time.perf_counter() - start) / count


def gil_share(batches):
    with tempfile.NamedTemporaryFile("r") as samples:
        command = [Path(sysconfig.get_path("scripts"), "py-spy"), "record", "--gil", "--nonblocking", "--format=raw"]
        command += [f"--rate={SAMPLES_PER_SECOND}", f"--duration={SECONDS}", f"--pid={os.getpid()}"]
        spy = subprocess.Popen([*command, "--output", samples.name], stdout=subprocess.DEVNULL)
        before = time.process_time()
        seconds_per_step(batches)
        cpu_seconds = time.process_time() - before
        if spy.wait():
            raise SystemExit("py-spy failed. It may need root to trace this process.")
        return sum(int(line.rsplit(" ", 1)[1]) for line in samples) / SAMPLES_PER_SECOND / cpu_seconds


def measure(data, workload, output):
    with ingest.stream(data / workload, ingest_schema(workload), engine="local", workers=1) as rows:
        stream = rows.shuffle().repeat().batch(BATCH_SIZES.get(workload, 4096))
        batches = iter(stream if output == "arrow" else getattr(stream, output)())
        seconds_per_step(batches)  # This warms the caches.
        gil = gil_share(batches)
        step_seconds = 2 * seconds_per_step(batches)
        fed = seconds_per_step(batches, step_seconds)
    alone = seconds_per_step(itertools.repeat(None), step_seconds)
    return {"workload": workload, "gil": round(gil, 3), "pace": round(alone / fed, 3)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("workloads", nargs="+")
    parser.add_argument("--output", default="arrow", choices=["arrow", "numpy", "torch"])
    arguments = parser.parse_args()
    for workload in arguments.workloads:
        print(json.dumps(measure(arguments.data, workload, arguments.output)), flush=True)
