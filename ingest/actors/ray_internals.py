"""The only module that uses Ray's private names, which any version of Ray may change.

Each name is looked up when it is used. Where ingest can do without it, it does. Where it cannot, the error names it.
"""

import contextlib
import logging
import os
import pkgutil
from collections.abc import Iterator
from typing import Any
from unittest import mock

import ray

from ingest.errors import WorkerError

TESTED_VERSION = "2.61"

_WORKER = "ray._private.worker:global_worker"
_STATE = "ray._private.state:state"
_KEEPS_TO_LOOPBACK = "keep an embedded Ray from calling other addresses"

# What is replaced while an embedded Ray starts. Ray must not start without the guards.
_GUARDS = {
    # With it, Ray finds its own address by a route to a public DNS server, and listens there.
    "ray._private.ray_constants:ENABLE_RAY_CLUSTER": False,
    # Even with the dashboard off, this process asks cloud metadata services where it is.
    (_API_SERVER := "ray._private.node:Node.start_api_server"): mock.DEFAULT,
}
_SAVINGS = {
    # Under `uv run`, Ray would upload the working folder and build the workers a new environment.
    "ray._private.ray_constants:RAY_ENABLE_UV_RUN_RUNTIME_ENV": False,
    # One machine needs no autoscaler.
    "ray._private.node:Node.start_monitor": mock.DEFAULT,
    # Where ray[default] is installed, an agent would spend seconds of CPU time on a dashboard that is not there.
    "ray._private.utils:get_dashboard_dependency_error": ImportError,
}


def _optional(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return None


def _required(name: str, purpose: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        raise _unsupported(f"has no {name.replace(':', '.')}", purpose) from None


def _unsupported(fault: str, purpose: str) -> WorkerError:
    return WorkerError(
        f"Ray {ray.__version__} {fault}, which ingest needs to {purpose}. Install Ray {TESTED_VERSION}, with which "
        'ingest is tested, or use the "local" engine'
    )


def current_node() -> object | None:
    """An object that Ray makes anew for each connection, or None if there is no connection."""
    if not ray.is_initialized() or ray.util.client.ray.is_connected():
        return None
    return _required(f"{_WORKER}.node", "tell one connection from the next")


def shutdown_lock() -> contextlib.AbstractContextManager[Any]:
    """While it is held, `ray.init` and `ray.shutdown` wait."""
    return _required("ray._private.worker:_connect_or_shutdown_lock", "keep a call from restarting a stopped Ray")


def has_dead_listener() -> bool:
    """Whether the thread that Ray starts in each driver is gone. False where that cannot be told."""
    listener = _optional(f"{_WORKER}.listener_thread")
    return listener is not None and not listener.is_alive()


def connection_objects() -> list[Any]:
    """The objects that talk to Ray's daemons when they are freed."""
    return [_optional(_WORKER), _optional(_STATE)]


def draining_nodes() -> set[str]:
    """The nodes that Ray was told will soon go. Without this list, their actors work until the end."""
    find = _optional(f"{_STATE}.get_draining_nodes")
    return set() if find is None else set(find())


def latest_local_cluster() -> str | None:
    """The address that the latest `ray start` on this machine joined. That cluster may have ended since."""
    read = _optional("ray._private.utils:read_ray_address")
    return None if read is None else read()


def local_nodes() -> list[tuple[str, str]] | None:
    """The name, and the cluster's address, of each Ray node on this machine. None where that cannot be told."""
    is_node = _optional("ray._private.services:_is_raylet_process")
    if is_node is None:
        return None
    import psutil  # type: ignore[import-untyped]  # Ray brings a copy of it.

    nodes = []
    for process in psutil.process_iter(["cmdline"]):
        if is_node(words := process.info["cmdline"] or []):
            flags = dict(word.partition("=")[::2] for word in words)
            if "--gcs-address" not in flags:
                return None
            nodes.append((flags.get("--node-name", ""), flags["--gcs-address"]))
    return nodes


def start_on_loopback(node_name: str, environment: dict[str, str]) -> None:
    """Start a Ray on this machine that listens on loopback only, and calls no other address."""
    for name in _GUARDS:
        _required(name, _KEEPS_TO_LOOPBACK)
    # Ray's other processes read the first guard from this variable.
    variable = _required("ray._private.ray_constants:ENABLE_RAY_CLUSTERS_ENV_VAR", _KEEPS_TO_LOOPBACK)
    replaced = _GUARDS | {name: value for name, value in _SAVINGS.items() if _optional(name) is not None}
    with contextlib.ExitStack() as stack:
        stack.enter_context(_environment(environment | {variable: "0", "RAY_USAGE_STATS_ENABLED": "0"}))
        made = {name: stack.enter_context(mock.patch(name.replace(":", "."), new)) for name, new in replaced.items()}
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, _node_name=node_name)
    # A later Ray may keep a name and no longer heed it.
    if not made[_API_SERVER].called or ray.util.get_node_ip_address() not in ("127.0.0.1", "::1"):
        ray.shutdown()
        raise _unsupported("ignores the settings " + " and ".join(_GUARDS).replace(":", "."), _KEEPS_TO_LOOPBACK)


@contextlib.contextmanager
def _environment(settings: dict[str, str]) -> Iterator[None]:
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name in settings.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)
