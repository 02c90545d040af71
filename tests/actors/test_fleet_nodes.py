"""Real clusters of several nodes. Each test runs a driver in a private machine.

A node takes seconds to start, so a driver takes one cluster through several scenarios.
"""

import contextlib
import ctypes
import logging
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import psutil
import pyarrow.parquet as pq
import pytest
from support.machine import ROOT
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


def nodes_at_work(stream):
    return set(column(stream.map_batches(with_node), "node"))


def warnings_logged():
    """A list that fills with what ingest logs."""
    lines = []
    logging.getLogger("ingest").addFilter(lambda record: lines.append(record.getMessage()))
    return lines


def freeze_a_writer(nodes, out):
    """Stop an actor of one of `nodes` while it has a part half written, and give its node."""
    for node in nodes:
        for process in map(psutil.Process, actor_pids(node.node_id)):
            process.suspend()
            if any(file.path.startswith(out) for file in process.open_files()):
                return node
            process.resume()
    return None


def drain(cluster, node):
    """Give Ray notice that the node will be preempted, in the words of the guide."""
    notice = "drain-node --reason DRAIN_NODE_REASON_PREEMPTION --reason-message spot --deadline-remaining-seconds 600"
    where = ["--address", cluster.address, "--node-id", node.node_id]
    subprocess.run([sys.executable, "-m", "ray.scripts.scripts", *notice.split(), *where], check=True)


def shuffled(rows):
    return rows.shuffle(seed=5, buffer="24MiB").batch(500)


def only_the_rows_that_a_task_reads_travel(data):
    def share_moved(stream):
        """Of the data. The nodes talk over loopback, and the ids that come back take next to nothing."""
        before = psutil.net_io_counters().bytes_sent
        assert list(stream(on_ray)) == list(stream(on_threads))
        return (psutil.net_io_counters().bytes_sent - before) / (ROWS * 4000)

    on_threads = ingest.stream(data, {"id": "int64"}, engine="local")
    with ingest.stream(data, {"id": "int64"}) as on_ray:
        assert len(nodes_at_work(on_ray.shuffle())) == 3
        # With whole pieces, each of the three nodes would fetch the other two thirds: twice the data in all.
        assert 0.3 < share_moved(lambda rows: rows.shuffle(seed=1).batch(500).epoch(0)) < 0.9
        assert share_moved(lambda rows: rows.shuffle(seed=2).shard(1, 8, strided=True).batch(100).epoch(0)) < 0.2
        assert on_ray.stats.retries == 0


def losing_a_node_changes_no_batch(cluster, nodes, data):
    with ingest.stream(data, SCHEMA) as rows:
        assert nodes_at_work(rows) == {node.node_id for node in nodes}
        first = next(batches := iter(shuffled(rows)))
        cluster.remove_node(nodes.pop(), allow_graceful=False)
        assert [first, *batches] == list(shuffled(ingest.stream(data, SCHEMA, engine="local")))
        assert rows.stats.retries > 0

        nodes.append(add_node(cluster, 1))
        eventually(lambda: nodes[-1].node_id in nodes_at_work(rows))


def a_node_that_falls_silent_changes_no_part(cluster, nodes, data, out):
    # Its actor stays frozen, as on a machine that loses power.
    with ThreadPoolExecutor(1) as pool:
        converting = pool.submit(ingest.convert, [data] * 12, out, SCHEMA)
        nodes.remove(silent := eventually(lambda: freeze_a_writer(nodes[1:], out), 120))
        cluster.remove_node(silent, allow_graceful=False)
    assert pq.read_table(out, columns=["id"])["id"].to_pylist() == [*range(ROWS)] * 12
    assert set(os.listdir(out)) == {*converting.result().parts, "_SUCCESS", "_ingest_manifest.json"}


def tasks_go_to_their_inputs_and_lost_inputs_are_made_again(cluster, nodes):
    with contextlib.closing(Workers("auto", 2)) as workers, workers.session(recorder := Recorder()) as fleet:
        held = [
            fleet.submit(lambda n: KeptOnWorker(bytes([n]) * (1 << 20), this_node()), n, about="it") for n in range(6)
        ]
        homes = [job.result() for job in held]
        assert set(homes) == {node.node_id for node in nodes}
        assert [fleet.submit(lambda _: this_node(), job, about="it").result() for job in held[::-1]] == homes[::-1]

        cluster.remove_node(lost := nodes.pop(), allow_graceful=False)
        assert fleet.submit(lambda *all: [each[-1] for each in all], *held, about="it").result() == list(range(6))
        assert recorder.stats.retries >= homes.count(lost.node_id)

        # With a fixed number of workers, one moves to a node that joins.
        nodes.append(add_node(cluster, 1))
        eventually(lambda: fleet.submit(this_node, about="it").result() == nodes[-1].node_id)
        eventually(lambda: len(actor_pids()) == 2)

    for ranks, share in [("1", 2), ("2", 1), ("8", 1)]:
        with mock.patch.dict(os.environ, WORLD_SIZE=ranks), Workers("auto").session(recorder) as fleet:
            assert fleet.slots == share, "the ranks of a job divide the cluster's CPUs"


def a_drained_node_is_left_quietly(cluster, nodes, data, out):
    import ray

    head, leaving = nodes
    # Another program's actor keeps the node from ending as soon as ours has left.
    there = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(leaving.node_id, soft=False)
    tenant = ray.remote(type("Tenant", (), {})).options(num_cpus=0, scheduling_strategy=there).remote()
    with ingest.stream(data, SCHEMA) as rows:
        ray.get(tenant.__ray_ready__.remote())
        first = next(batches := iter(shuffled(rows)))
        assert len(actor_pids(leaving.node_id)) == 2
        drain(cluster, leaving)
        eventually(lambda: len(actor_pids(leaving.node_id)) == 1)
        assert [first, *batches] == list(shuffled(ingest.stream(data, SCHEMA, engine="local")))
    ingest.convert(data, out, SCHEMA)
    assert pq.read_table(out, columns=["id"])["id"].to_pylist() == list(range(ROWS))

    # A Ray that does not list its draining nodes still turns our actors away from them.
    with (
        mock.patch("ingest.actors.ray_internals._STATE", "ray._private.state:gone"),
        mock.patch("ingest.actors.pool._SECONDS_TURNED_AWAY", 0),
        ingest.stream(data, SCHEMA) as rows,
    ):
        assert nodes_at_work(rows) == {head.node_id}
    assert [each["Alive"] for each in ray.nodes() if each["NodeID"] == leaving.node_id] == [True]


def lose_nodes(data, out):
    # However busy the machine is, each node's actor is there for the first tasks.
    pytest.MonkeyPatch().setattr("ingest.actors.pool._STRAGGLER_SECONDS", 120)
    cluster, nodes = start_cluster(1, 1, 1)
    os.environ["RAY_ADDRESS"], logged = cluster.address, warnings_logged()

    only_the_rows_that_a_task_reads_travel(data)
    losing_a_node_changes_no_batch(cluster, nodes, data)
    a_node_that_falls_silent_changes_no_part(cluster, nodes, data, f"{out}/silent")
    tasks_go_to_their_inputs_and_lost_inputs_are_made_again(cluster, nodes)
    a_drained_node_is_left_quietly(cluster, nodes, data, f"{out}/drained")
    assert logged == []


def test_nodes_are_lost_drained_and_added_with_no_row_changed_and_no_warning(machine, data, tmp_path):
    machine.call(lose_nodes, data, tmp_path)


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


def a_lone_head_is_used_with_a_warning_until_a_node_joins(cluster, data, logged):
    with ingest.stream(data, SCHEMA).take(10) as rows:
        assert nodes_at_work(rows) == {cluster.head_node.node_id}
        (warning,) = logged
        assert "no usable node with CPUs" in warning and cluster.head_node.node_id[:8] in warning
        node = add_node(cluster, 1)
        eventually(lambda: nodes_at_work(rows) == {node.node_id} and not actor_pids(cluster.head_node.node_id))
    assert logged.pop() == warning and not logged
    return node


def other_versions_are_refused_by_name(cluster, node, packages, data, logged):
    """The node finds ingest in `packages`, where it has had a copy of this very source until now."""

    def refusal():
        with ingest.stream(data, SCHEMA).take(10) as rows:
            assert nodes_at_work(rows) == {cluster.head_node.node_id}
        (warning, _) = logged
        logged.clear()
        assert f"is left out. The Ray node 127.0.0.1 ({socket.gethostname()}, id {node.node_id[:8]})" in warning
        return warning

    with open(packages / "ingest" / "plan" / "order.py", "a") as file:
        print("BLOCKS = 0", file=file)
    build = r"ingest \S+ \(build \w{12}, in %s/ingest\)"
    assert re.search(f"has {build % packages}, and this process has {build % ROOT}", refusal())

    if (release := ROOT / "build" / "release").exists():
        shutil.rmtree(packages / "ingest")
        shutil.copytree(release, packages, dirs_exist_ok=True)
        assert re.search(f"has {build % packages}", refusal())

    (packages / "ingest" / "__init__.py").write_text("raise ImportError('no ingest on this node')")
    # Ray ends a drained node once it is idle, and the head may not end.
    pytest.MonkeyPatch().setattr("ingest.actors.ray_internals.draining_nodes", lambda: {cluster.head_node.node_id})
    with pytest.raises(ingest.WorkerError, match=rf"no Ray node can start.*{node.node_id[:8]}.*no ingest on this node"):
        list(ingest.stream(data, SCHEMA))
    eventually(lambda: "ingest-fleet" not in [thread.name for thread in threading.enumerate()])


def local_paths_that_a_node_cannot_see_are_explained(data, folder):
    # From here on, this thread has mounts of its own, and so have the threads that it starts.
    assert ctypes.CDLL(None).unshare(CLONE_NEWNS) == 0
    subprocess.run(["mount", "-t", "tmpfs", "none", folder], check=True)
    write_numbered(Path(folder, "data"), [10])

    with pytest.raises(ingest.StorageError, match=f"{folder}/data/part-000.*local path, and the Ray node 127.0.0.1"):
        list(ingest.stream(f"{folder}/data"))
    with pytest.raises(ingest.StorageError, match=f"{folder}/out: a worker cannot see this folder"):
        ingest.convert(data, f"{folder}/out", SCHEMA)
    assert not Path(folder, "out", "_SUCCESS").exists()


def meet_unfit_nodes(data, folder):
    (hidden := Path(folder, "hidden")).mkdir()
    shutil.copytree(ROOT / "ingest", (packages := Path(folder, "packages")) / "ingest")
    (packages / "ingest" / "._errors.py").write_text("A copy that was made on a Mac has such files.")
    cluster, _ = start_cluster(0)
    os.environ["RAY_ADDRESS"], logged = "auto", warnings_logged()
    os.environ["PYTHONPATH"] = f"{packages}:{os.environ['PYTHONPATH']}"

    node = a_lone_head_is_used_with_a_warning_until_a_node_joins(cluster, data, logged)
    local_paths_that_a_node_cannot_see_are_explained(data, hidden)
    other_versions_are_refused_by_name(cluster, node, packages, data, logged)


def test_nodes_with_no_cpus_no_files_or_another_version_are_explained(machine, data, tmp_path):
    machine.call(meet_unfit_nodes, data, tmp_path)
