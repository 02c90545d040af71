"""The bytes that an epoch moves between Ray nodes: the table in docs/internals/scale.md.

    python benchmarks/fleet_traffic.py build/workloads

The nodes run on this machine, and all that crosses loopback is counted. So nothing else should be using it.
"""

import argparse
import os
import tempfile
from pathlib import Path

import psutil
import pyarrow.parquet as pq
from sides import ingest_schema

import ingest

CHAINS = {
    "Shuffled": lambda rows: rows.shuffle(),
    "Shuffled, one of 8 ranks": lambda rows: rows.shuffle().shard(1, 8),
    "File order": lambda rows: rows,
}


def start_cluster(nodes, home):
    # Left to itself, Ray asks cloud metadata and DNS addresses about the machine.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(HOME=home, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0", RAY_USAGE_STATS_ENABLED="0")
    os.environ.update(RAY_USAGE_STATS_REPORT_URL="http://127.0.0.1:9/", RAY_worker_niceness="0")
    import ray
    from ray.cluster_utils import Cluster

    each = {"num_cpus": 1, "object_store_memory": 1 << 30}
    cluster = Cluster(initialize_head=True, head_node_args=each | {"include_dashboard": False})
    for _ in range(nodes - 1):
        cluster.add_node(**each)
    ray.init(cluster.address)


def mebibytes_moved(stream):
    """Between the nodes, and in the batches that were delivered."""
    before = psutil.net_io_counters(pernic=True)["lo"].bytes_sent
    delivered = sum(batch.nbytes for batch in stream.batch(1024).epoch(0))
    return (psutil.net_io_counters(pernic=True)["lo"].bytes_sent - before) >> 20, delivered >> 20


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the folder that benchmarks/workloads.py wrote")
    parser.add_argument("--nodes", type=int, default=3)
    arguments = parser.parse_args()
    clicks, schema = arguments.data / "clicks", ingest_schema("clicks")
    with tempfile.TemporaryDirectory() as scratch:
        pq.write_table(ingest.stream(clicks, schema, engine="local").to_table(), f"{scratch}/clicks.parquet", 200_000)
        start_cluster(arguments.nodes, scratch)
        print("| Format | Order | MiB moved | MiB in the batches |\n|---|---|--:|--:|")
        for name, source in {"TFRecord": (clicks, schema), "Parquet": (f"{scratch}/clicks.parquet",)}.items():
            with ingest.stream(*source, engine="ray", index=f"{scratch}/index") as rows:
                mebibytes_moved(rows.shuffle().take(1))  # It starts the actors and fills the index.
                for order, chain in CHAINS.items():
                    print("| {} | {} | {} | {} |".format(name, order, *mebibytes_moved(chain(rows))), flush=True)


if __name__ == "__main__":
    main()
