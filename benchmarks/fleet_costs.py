"""What the Ray fleet costs in CPU time, by process: the table in docs/internals/scale.md. It runs on Linux.

python benchmarks/fleet_costs.py build/workloads
"""

import argparse
import contextlib
import tempfile
import time
from collections import Counter
from pathlib import Path
from unittest import mock

import psutil
import ray
from sides import ingest_schema

import ingest
from ingest.actors.placement import Placement
from ingest.actors.pool import Actor
from ingest.actors.tasks import FleetFuture, Task
from ingest.engine.pipeline import Submitted, in_order
from ingest.runtime.workers import Workers
from ingest.stats import Recorder

GIB = 1 << 30
EPOCHS = 10
ROLES = ("driver", "actors", "daemons")


def is_actor(process):
    return "IngestWorker" in " ".join(process.cmdline())


def cpu_seconds():
    """By process, for those that are alive now."""
    seconds = {(0, "driver"): time.process_time()}
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            seconds[process.pid, "actors" if is_actor(process) else "daemons"] = sum(process.cpu_times()[:2])
    return seconds


def show(label, unit, figures):
    print(f"| {label} | {unit} |", " | ".join(f"{figures[role]:.2f}" if role in figures else "" for role in ROLES), "|")


def measure(label, unit, work, roles=ROLES):
    """`work` gives what the seconds are to be divided by."""
    before, amount, spent = cpu_seconds(), work(), Counter()
    for (pid, role), seconds in cpu_seconds().items():
        spent[role] += seconds - before.get((pid, role), 0)
    show(label, unit, {role: spent[role] / amount for role in roles})


def task_costs():
    def empty_tasks(count):
        jobs = (Submitted(engine.submit(abs, 0, about=""), 0, None) for _ in range(count))
        return sum(each.job.result() + 1 for each in in_order(engine, jobs))

    with contextlib.closing(Workers("ray")) as workers, workers.session(Recorder()) as engine:
        empty_tasks(100)
        actor = next(filter(is_actor, psutil.Process().children(recursive=True)))
        private = (memory := actor.memory_info()).rss - memory.shared
        show(f"Starting an actor, of {private >> 20} MiB", "s", {"actors": sum(actor.cpu_times()[:2])})
        measure("An empty task", "ms", lambda: empty_tasks(2000) / 1000)


def placement_cost(count=1600):
    """With all actors busy but one, as in a long conversion: one task is placed, and the next must wait."""
    placement, actors = Placement(), [Actor(object(), f"node {n % 100}", loads=(2, 0)) for n in range(count)]
    job = FleetFuture(task := Task("part", None, [], "", None, False), None, print)

    def place():
        for actor in actors:
            actor.loads = 0, 0
            placement.choose(job, task, actors).loads = 2, 0
            assert placement.choose(job, task, actors) is None
        return count / 1000

    measure(f"Choosing among {count:,} simulated actors", "ms", place, ["driver"])


def epoch_cost(folder, engine, scratch):
    def epochs(count):
        for _ in range(count):
            for _ in stream:
                pass
        return count * sum(file.stat().st_size for file in folder.iterdir()) / GIB

    with ingest.stream(folder, ingest_schema(folder.name), engine=engine, index=scratch) as rows:
        stream = rows.shuffle().batch(64 if folder.name == "raw" else 1024)
        label, roles = ("Ray", ROLES) if engine == "ray" else ("threads", ["driver"])
        epochs(3)  # The first epochs also touch their memory for the first time.
        measure(f"Shuffled `{folder.name}`, on {label}", "s per GiB", lambda: epochs(EPOCHS), roles)


def conversion_costs(folder, scratch):
    """The actors end with a conversion, so their work is measured on threads."""

    def convert(engine):
        return ingest.convert(folder, f"{scratch}/{engine}", ingest_schema(folder.name), engine=engine)

    measure(
        f"Converting `{folder.name}`, on threads", "s per GiB", lambda: convert("local").bytes_read / GIB, ["driver"]
    )
    with mock.patch("ingest.conversion.groups.BLOCKS_PER_STEP", 1):  # So that there are many parts.
        measure("One part of a conversion, on Ray", "ms", lambda: len(convert("ray").parts) / 1000, ["driver"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that benchmarks/workloads.py wrote")
    data = parser.parse_args().data

    print(f"Ray {ray.__version__}\n\n| Work | CPU time | Driver | Actors | Ray's daemons |\n|---|---|--:|--:|--:|")
    task_costs()
    placement_cost()
    with tempfile.TemporaryDirectory() as scratch:
        for name in ("clicks", "raw"):
            for engine in ("ray", "local"):
                epoch_cost(data / name, engine, scratch)
        conversion_costs(data / "clicks", scratch)


if __name__ == "__main__":
    main()
