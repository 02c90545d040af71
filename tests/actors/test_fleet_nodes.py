"""Real clusters of several nodes. Each scenario is the driver, in a private machine."""

import ctypes
import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from support.ray_cluster import actor_pids, eventually
from support.records import write_numbered
from support.streams import column

import ingest
from ingest.engine.protocol import KeptOnWorker
from ingest.runtime.workers import Workers
from ingest.stats import Recorder

pytestmark = pytest.mark.slow

CLONE_NEWNS = 0x20000
ROWS = 24_000
SCHEMA = {"id": "int64", "pad": "binary"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """96 MB, so that loaded pieces are too large to travel inline, and are lost with their node."""
    return write_numbered(tmp_path_factory.mktemp("data"), [ROWS // 12] * 12, [None, None, "gzip"], padding=4000)


def start_cluster(*cpus):
    """The first node is the head. Nothing is connected yet."""
    from ray.cluster_utils import Cluster

    # With ray[default], each node would spend seconds on an agent for the dashboard.
    pytest.MonkeyPatch().setattr("ray._private.utils.get_dashboard_dependency_error", ImportError)
    quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
    head = {"num_cpus": cpus[0], "object_store_memory": 400 << 20, "include_dashboard": False, "_system_config": quick}
    cluster = Cluster(initialize_head=True, head_node_args=head)
    return cluster, [cluster.head_node, *(add_node(cluster, each) for each in cpus[1:])]


def add_node(cluster, cpus):
    return cluster.add_node(num_cpus=cpus, object_store_memory=400 << 20)


def this_node():
    import ray

    return ray.get_runtime_context().get_node_id()


def with_node(batch):
    return batch | {"node": [this_node()] * len(batch["id"])}


def freeze_a_writer(nodes, out):
    """Stop an actor of one of `nodes` while it has a part half written, and give its node."""
    for node in nodes:
        for process in map(psutil.Process, actor_pids(node.node_id)):
            process.suspend()
            if any(file.path.startswith(out) for file in process.open_files()):
                return node
            process.resume()
    return None


def lose_nodes(data, out):
    # However busy the machine is, each node's actor is there for the first tasks.
    pytest.MonkeyPatch().setattr("ingest.actors.pool._STRAGGLER_SECONDS", 120)
    cluster, (head, *others) = start_cluster(1, 1, 1)
    os.environ["RAY_ADDRESS"] = cluster.address

    def nodes_at_work(stream):
        return set(column(stream.map_batches(with_node), "node"))

    expected = list(ingest.stream(data, SCHEMA, engine="local").shuffle(seed=5, buffer="24MiB").batch(500))
    with ingest.stream(data, SCHEMA) as rows:
        assert nodes_at_work(rows) == {node.node_id for node in [head, *others]}
        batches = iter(rows.shuffle(seed=5, buffer="24MiB").batch(500))
        first = next(batches)
        cluster.remove_node(others.pop(), allow_graceful=False)
        assert [first, *batches] == expected
        assert rows.stats.retries > 0

        others.append(add_node(cluster, 1))
        eventually(lambda: others[-1].node_id in nodes_at_work(rows))

    # Its actor stays frozen, so this node falls silent, as a machine does that loses power.
    with ThreadPoolExecutor(1) as pool:
        converting = pool.submit(ingest.convert, [data] * 12, out, SCHEMA)
        cluster.remove_node(eventually(lambda: freeze_a_writer(others, out), 120), allow_graceful=False)
    assert pq.read_table(out, columns=["id"])["id"].to_pylist() == [*range(ROWS)] * 12
    assert set(os.listdir(out)) == {*converting.result().parts, "_SUCCESS", "_ingest_manifest.json"}


def test_three_nodes_all_work_and_losing_one_changes_no_row(machine, data, tmp_path):
    machine.call(lose_nodes, data, tmp_path / "out")


def lose_inputs():
    import ray

    cluster, nodes = start_cluster(1, 1)
    ray.init(cluster.address)
    with Workers("auto", 2).session(recorder := Recorder()) as fleet:
        held = [
            fleet.submit(lambda n: KeptOnWorker(bytes([n]) * (1 << 20), this_node()), n, about="it") for n in range(6)
        ]
        homes = [job.result() for job in held]
        assert set(homes) == {node.node_id for node in nodes}
        assert [fleet.submit(lambda _: this_node(), job, about="it").result() for job in held[::-1]] == homes[::-1]

        cluster.remove_node(nodes[1], allow_graceful=False)
        assert fleet.submit(lambda *all: [each[-1] for each in all], *held, about="it").result() == list(range(6))
        assert recorder.stats.retries >= homes.count(nodes[1].node_id)

        # With a fixed number of workers, one moves to a node that joins.
        joined = add_node(cluster, 1).node_id
        eventually(lambda: fleet.submit(this_node, about="it").result() == joined)
        eventually(lambda: len(actor_pids()) == 2)

    for ranks, share in [("1", 2), ("2", 1), ("8", 1)]:
        os.environ["WORLD_SIZE"] = ranks
        with Workers("auto").session(recorder) as fleet:
            assert fleet.slots == share, "the ranks of a job divide the cluster's CPUs"


def test_tasks_go_to_their_inputs_and_lost_inputs_are_made_again(machine):
    machine.call(lose_inputs)


def share_with_trainer(data):
    import ray

    with ingest.stream(data, SCHEMA, engine="ray", workers=1) as embedded:
        kept = next(batches := iter(embedded))
        ray.shutdown()
        with pytest.raises(ingest.WorkerError, match="shut down"):
            list(batches)
        assert not ray.is_initialized()

        cluster, _ = start_cluster(1)
        ray.init(cluster.address, namespace="trainer")
        assert column(embedded) == list(range(ROWS))
        assert set(kept["pad"].to_pylist()) == {b"x" * 4000}, "a batch outlives the object store that it lay in"

    @ray.remote(num_cpus=1)
    class Trainer:
        def train(self, stream):
            with stream:
                assert os.getpid() not in column(stream.take(1).map(lambda _: {"id": os.getpid()}))
                return column(stream.shuffle().batch(1000))

    trainer = Trainer.remote()
    assert sorted(ray.get(trainer.train.remote(ingest.stream(data, SCHEMA, workers=1)))) == list(range(ROWS))
    assert "CPU" not in ray.available_resources()
    with ingest.stream(data, SCHEMA, workers=1000) as stream:
        assert column(stream) == list(range(ROWS))
        eventually(lambda: len(actor_pids()) == 4 + 1)
    eventually(lambda: len(actor_pids()) == 1)
    assert ray.get_runtime_context().namespace == "trainer"


def test_it_joins_a_cluster_after_the_embedded_ray_and_runs_beside_a_trainer(machine, data):
    assert "1000 workers do not fit on the cluster's 1 CPUs; using 4" in machine.call(share_with_trainer, data).stderr


def hide_from_a_node(data, folder):
    cluster, _ = start_cluster(0, 1)
    os.environ["RAY_ADDRESS"] = cluster.address
    # From here on, this process has mounts of its own.
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    write_numbered(Path(folder, "data"), [10])

    with pytest.raises(ingest.StorageError, match=f"{folder}/data/part-000.*local path, and the Ray node 127.0.0.1"):
        list(ingest.stream(f"{folder}/data"))
    with pytest.raises(ingest.StorageError, match=f"{folder}/out: a worker cannot see this folder"):
        ingest.convert(data, f"{folder}/out", SCHEMA)
    assert not Path(folder, "out", "_SUCCESS").exists()


def test_local_paths_that_a_node_cannot_see_are_explained(machine, data, tmp_path):
    machine.call(hide_from_a_node, data, tmp_path)


def start_without_the_package(data, folder):
    import ray

    Path(folder, "ingest.py").write_text("raise ImportError('no ingest on this node')")
    os.environ["PYTHONPATH"] = folder
    cluster, _ = start_cluster(1)
    ray.init(cluster.address)
    with pytest.raises(ingest.WorkerError, match=r"no Ray node can start a worker.*no ingest on this node"):
        list(ingest.stream(data, SCHEMA))
    eventually(lambda: "ingest-fleet" not in [thread.name for thread in threading.enumerate()])


def test_nodes_that_cannot_start_workers_are_explained(machine, data, tmp_path):
    machine.call(start_without_the_package, data, tmp_path)
