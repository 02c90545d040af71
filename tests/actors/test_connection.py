"""Addresses that cannot be joined, and versions of Ray that lack the private names that ingest uses."""

import os
import re
import socket
from unittest import mock

import pytest
from support.machine import ROOT
from support.streams import column

import ingest


def test_rays_private_names_are_used_in_one_file():
    private = re.compile(r"\bray(\.\w+)*\._[a-z]|from ray\S* import .*\b_[a-z]|\bray\.(init|\w+)\(.*\b_[a-z_]+=")
    users = [path.name for path in (ROOT / "ingest").rglob("*.py") if private.search(path.read_text())]
    assert users == ["ray_internals.py"]


def refused(shards, error, words, engine="auto"):
    with pytest.raises(error, match=words) as caught:
        list(ingest.stream(shards, engine=engine))
    assert "secret" not in str(caught.value)


def wrong_addresses_are_explained(shards):
    with socket.socket() as deaf, socket.create_server(("127.0.0.1", 0)) as listening:
        deaf.bind(("127.0.0.1", 0))
        dead, open_port = (f"127.0.0.1:{each.getsockname()[1]}" for each in (deaf, listening))
        for address, error, words in [
            (dead, ingest.WorkerError, f"cannot join the Ray cluster at {dead}: .*refused"),
            ("127.0.0.1", ingest.WorkerError, "HOST:PORT"),
            (f"ray://{dead}", ingest.UsageError, "Ray Client.*ray job submit"),
            (open_port, ingest.WorkerError, f"no Ray node runs on this machine.*`ray start --address={open_port} "),
            ("auto", ingest.WorkerError, "no Ray node runs on this machine.*`ray start --head`"),
        ]:
            os.environ["RAY_ADDRESS"] = address
            refused(shards, error, words)
            assert len(column(ingest.stream(shards, engine="local"))) == 6000

    for scheme in ("http", "https"):
        os.environ["RAY_ADDRESS"] = f"{scheme}://user:secret@{dead}"
        assert len(column(ingest.stream(shards))) == 6000
        refused(shards, ingest.UsageError, "names Ray's job server.*ray job submit.*RAY_ADDRESS=auto", "ray")
    del os.environ["RAY_ADDRESS"]


def ray_is_not_started_without_its_guards(shards):
    import ray

    for name in (
        "ray._private.node.Node.start_api_server",
        "ray._private.ray_constants.ENABLE_RAY_CLUSTER",
        "ray._private.ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR",
        "ray._private.worker._connect_or_shutdown_lock",
    ):
        with pytest.MonkeyPatch.context() as patch, mock.patch("ray.init") as start:
            patch.delattr(name)
            refused(shards, ingest.WorkerError, f"^Ray {ray.__version__} has no {name}, .* Install Ray", "ray")
            assert len(column(ingest.stream(shards))) == 6000
        assert not start.called

    # This stands for a Ray that still has the names, but starts its processes in another way.
    with mock.patch("ray.init"), mock.patch("ray.shutdown") as stop:
        refused(shards, ingest.WorkerError, "ignores the settings .*start_api_server", "ray")
    assert stop.called


def fail_to_connect(shards):
    pytest.MonkeyPatch().setattr("ingest.actors.connection._LOCAL_NODE_SECONDS", 0)
    wrong_addresses_are_explained(shards)
    ray_is_not_started_without_its_guards(shards)


@pytest.mark.thorough
def test_what_cannot_be_joined_or_safely_started_is_a_prompt_error(machine, shards):
    machine.call(fail_to_connect, shards)
