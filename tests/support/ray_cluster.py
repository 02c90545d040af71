"""Ray for tests."""

import os
import time

import pytest


@pytest.fixture(scope="session")
def embedded_ray():
    """Ask for it wherever `engine="ray"` is used. The embedded Ray starts with the first such stream, and is shared."""
    import ray

    yield ray
    ray.shutdown()


@pytest.fixture
def ray_engine(embedded_ray):
    return "ray"


def actor_pids(node=None):
    """The processes of this driver's live actors, on one node or on all."""
    import ray

    job = ray.get_runtime_context().get_job_id()
    actors = [each for each in ray._private.state.actors().values() if node in (None, each["Address"]["NodeID"])]
    return sorted(each["Pid"] for each in actors if each["State"] == "ALIVE" and each["JobID"] == job)


def is_running(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def eventually(condition, seconds=60):
    """Wait until `condition()` is true, and give its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} seconds"
        time.sleep(0.05)
    return value
