"""Peak memory on 10 and on 100 copies of a workload, or what stays flat over many epochs. Linux only.

python benchmarks/memory.py DATA
python benchmarks/memory.py DATA --soak MINUTES --engine local|ray
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
from sides import ingest_schema

import ingest

# The large records of `raw` stay in the page cache, so it takes `clicks` to show what shuffle windows cost.
TASKS = ("shuffled epoch, clicks", "shuffled epoch, raw", "conversion, raw")
JOBS = [f"{task}, {engine}" for task in TASKS for engine in ("local", "ray")]


def megabytes(pid):
    """Private and shared memory, which counts once. Mapped libraries are left out: other programs share them."""
    text = Path(f"/proc/{pid}/smaps_rollup").read_text()
    return [int(re.search(rf"Pss_{kind}: +(\d+)", text)[1]) >> 10 for kind in ("Anon", "Shmem")] if text else [0, 0]


def usage():
    """Of this process and all below it: private MiB, shared MiB, threads, descriptors and processes."""
    totals, own = [0] * 5, psutil.Process()
    for each in [own, *own.children(recursive=True)]:
        try:
            found = *megabytes(each.pid), each.num_threads(), each.num_fds(), 1
        except (psutil.Error, OSError):
            continue
        totals = [total + more for total, more in zip(totals, found, strict=True)]
    return totals


def run_job(job, folder):
    peak, done, (_, workload, engine) = [0], threading.Event(), job.split(", ")

    def watch():
        while not done.wait(0.1):
            peak[0] = max(peak[0], sum(usage()[:2]))

    (watcher := threading.Thread(target=watch)).start()
    options = {"schema": ingest_schema(workload), "engine": engine, "index": f"{folder}/_index"}
    if job.startswith("conversion"):
        ingest.convert(folder, f"{folder}/_parquet", **options)
        shutil.rmtree(f"{folder}/_parquet")
    else:
        for _ in ingest.stream(folder, **options).shuffle().batch(64 if workload == "raw" else 1024):
            pass
    done.set()
    watcher.join()
    print(f"{peak[0]:,}{' (spilled)' * (engine == 'ray' and has_spilled())}")


def store_stats():
    from ray._private import internal_api, state

    return internal_api.get_memory_info_reply(state.state).store_stats


def has_spilled():
    return store_stats().spilled_bytes_total > 0


def peak_on_copies(data, job, copies):
    with tempfile.TemporaryDirectory(dir=data) as folder:
        for copy in range(copies):
            for path in (data / job.split(", ")[1]).iterdir():
                os.link(path, f"{folder}/{copy}-{path.name}")
        done = subprocess.run([sys.executable, __file__, folder, "--job", job], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr[-3000:])
    return done.stdout.split("\n")[-2]


def soak(data, engine, minutes, pause):
    stream = ingest.stream(data / "clicks", ingest_schema("clicks"), engine=engine).shuffle(buffer="64MiB").batch(1024)
    start = time.monotonic()
    print("| Minute | Epochs | Private MiB | Shared MiB | Threads | Descriptors | Processes | Objects, peak MiB |")
    print("|" + "--:|" * 8)
    for tenth in range(1, 11):
        in_objects = 0
        while time.monotonic() - start < tenth * minutes * 6:
            time.sleep(pause)
            rows = 0
            for number, batch in enumerate(stream):
                rows += batch.num_rows
                # Shared memory counts every page of Ray's store that was ever used. This is what lies in it now.
                if engine == "ray" and number % 20 == stream.current_epoch % 20:
                    in_objects = max(in_objects, store_stats().object_store_bytes_used >> 20)
            assert rows == 400_000
        figures = f"{tenth * minutes / 10:g}", stream.current_epoch, *usage(), in_objects
        print("|", " | ".join(map(str, figures)), "|", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--job", choices=JOBS, help=argparse.SUPPRESS)
    parser.add_argument("--soak", type=float)
    parser.add_argument("--engine", default="local")
    parser.add_argument("--pause", type=float, default=0, help="seconds between the epochs of a soak")
    arguments = parser.parse_args()
    if arguments.job:
        run_job(arguments.job, str(arguments.data))
    elif arguments.soak:
        soak(arguments.data, arguments.engine, arguments.soak, arguments.pause)
    else:
        print("| Peak MiB, all processes | 10 copies (3 GB) | 100 copies (30 GB) |\n|---|--:|--:|")
        for name in JOBS:
            print(
                f"| {name} |", " | ".join(peak_on_copies(arguments.data, name, n) for n in (10, 100)), "|", flush=True
            )
