"""Rows per second beside the peers, in one run.

    python benchmarks/speed.py DATA PEERS_PYTHON [--only clicks,wide] [--chart FILE]

DATA is what workloads.py wrote. PEERS_PYTHON has what requirements/peers.txt lists.
It fails if two sides deliver different values. Of the other peers, only DALI and the DataLoader shuffle.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import workloads

HERE = Path(__file__).parent


@dataclass(frozen=True)
class Case:
    title: str
    workload: str
    target: float
    batch_size: int = 1024
    side: str = "ingest"
    peers: tuple[str, ...] = ()
    flags: tuple[str, ...] = ()


CSV_PEERS = ("Polars", "pyarrow", "Ray Data")
CASES = [
    Case("clicks", "clicks", 12, peers=("Ray Data",)),
    Case("clicks, file order", "clicks", 5, flags=("--file-order",)),
    Case("clicks, Ray engine", "clicks", 8, side="ingest-ray"),
    Case("clicks, NumPy batches of 32", "clicks", 3, 32, "ingest-numpy"),
    Case("clicks, two Stacks to torch", "stacked", 7, side="ingest-torch"),
    Case("26 Hashed texts to torch", "hashed", 5, side="ingest-torch"),
    Case("scrambled", "scrambled", 7),
    Case("gzip", "gzip", 4),
    Case("tokens", "tokens", 7, 256),
    Case("tokens, packs of 2,048", "pack", 4, 8),
    Case("raw", "raw", 5, 64),
    Case("jpeg", "jpeg", 1.3, 64),
    Case("crop", "crop", 1.25, 64, peers=("DALI", "DataLoader")),
    Case("wide", "wide", 3, peers=CSV_PEERS),
    Case("narrow", "narrow", 8, peers=CSV_PEERS),
]


def measure(python, side, case, data):
    command = [python, HERE / "sides.py", side, case.workload, data, str(case.batch_size), *case.flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{side} failed on {case.title}:\n{done.stderr[-3000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def measure_peer(python, side, case, data):
    if side == "DataLoader":  # PyTorch is installed beside ingest, for the cases that end in torch().
        return measure(sys.executable, side, case, data)
    if side != "Ray Data" or case.peers == CSV_PEERS:
        return measure(python, side, case, data)
    with tempfile.TemporaryDirectory() as small:  # All of it would take Ray Data half an hour.
        workloads.write(case.workload, Path(small), scale=0.01)
        return measure(python, side, case, small)


def check_same_values(case, ours, theirs, side):
    # JPEG decoders and resizers round in different ways, and each side draws its own crops.
    tolerance = 0.02 if case.workload in ("jpeg", "crop") else 1e-6
    if theirs and (ours[0] != theirs[0] or not np.allclose(ours, theirs, rtol=tolerance, atol=0.01)):
        sys.exit(f"{case.title}: ingest delivers {ours}, but {side} delivers {theirs}")


def seconds(python, program):
    def once():
        start = time.perf_counter()
        subprocess.run([python, "-c", program], check=True, capture_output=True, cwd=HERE)
        return time.perf_counter() - start

    return min(once() for _ in range(3))


def report_start(data, peers):
    stream = f"ingest.stream({str(data.resolve() / 'clicks')!r}, sides.ingest_schema('clicks')).batch(1024)"
    first_batch = seconds(sys.executable, f"import ingest, sides; next(iter({stream}))")
    print(f"\nA new process has its first batch after {first_batch:.2f} s;", end=" ")
    print(f"`import tensorflow` takes {seconds(peers, 'import tensorflow'):.2f} s.")


def draw(ratios, path):
    from matplotlib.figure import Figure

    figure = Figure((7.5, 0.36 * len(ratios) + 0.9), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values()), color="#2a6fb0"), fmt="%.1f", padding=3)
    axes.axvline(1, color="#c2571a", label="tf.data")
    axes.invert_yaxis()
    axes.set_xlabel("ingest's rows per second, as a multiple of tf.data's")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="center right")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("peers", type=os.path.abspath)
    parser.add_argument("--only", default=",".join(case.workload for case in CASES))
    parser.add_argument("--chart")
    arguments = parser.parse_args()
    print("| Workload | ingest, rows/s | First epoch, of that | tf.data | Times tf.data | Target | Other peers |")
    print("|---|--:|--:|--:|--:|--:|---|")
    ratios, tf_data = {}, {}
    for case in (case for case in CASES if case.workload in arguments.only.split(",")):
        ours, key = (
            measure(sys.executable, case.side, case, arguments.data),
            (case.workload, case.batch_size, case.flags),
        )
        tf_data[key] = tf_data.get(key) or measure(arguments.peers, "tf.data", case, arguments.data)
        others = {side: measure_peer(arguments.peers, side, case, arguments.data) for side in case.peers}
        for side, theirs in {"tf.data": tf_data[key], **others}.items():
            check_same_values(case, ours["sums"], theirs["sums"], side)
        ratios[case.title] = ours["best"] / tf_data[key]["best"]
        rates = f"{ours['best']:,.0f} | {ours['first'] / ours['best']:.2f} | {tf_data[key]['best']:,.0f}"
        peers = "; ".join(f"{side} {theirs['best']:,.0f}" for side, theirs in others.items())
        print(f"| {case.title} | {rates} | {ratios[case.title]:.1f} | {case.target} | {peers} |", flush=True)
    report_start(arguments.data, arguments.peers)
    if arguments.chart:
        draw(ratios, arguments.chart)


if __name__ == "__main__":
    main()
