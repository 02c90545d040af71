"""Joining a cluster, or starting an embedded Ray. Only this module uses Ray's private names, and tests check them."""

import atexit
import contextlib
import ctypes
import logging
import os
import socket
import sys
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

import ray
from ray._private import node, ray_constants, services, state, utils, worker

from ingest.errors import UsageError, WorkerError, printable

_log = logging.getLogger("ingest")

_EMBEDDED_NAME = "ingest-embedded"
_FREEING_PERIOD = "RAY_free_objects_period_milliseconds"
_REACH_SECONDS = 10
_CLIENT_REFUSED = (
    "ingest does not run through Ray Client (ray://), which would carry every row over one connection. Run the "
    'program on the cluster, for example with `ray job submit`, or pass engine="local"'
)

_connecting = threading.Lock()


def current() -> object | None:
    """An object that identifies this process's connection to Ray, or None if it is not connected."""
    return worker.global_worker.node if worker.global_worker.connected else None


@contextlib.contextmanager
def kept_open(connection: object) -> Iterator[bool]:
    """Block `ray.shutdown()` meanwhile, and yield whether `connection` is still open.

    Without this, a call to Ray just after a shutdown would silently start a new Ray.
    """
    with worker._connect_or_shutdown_lock:
        yield current() is connection


def is_embedded() -> bool:
    connection: Any = current()
    return connection is not None and connection._ray_params.node_name == _EMBEDDED_NAME


def is_on_cluster() -> bool:
    return ray.is_initialized() and not is_embedded()


def lost_its_threads() -> bool:
    """Whether this is a fork of a connected driver."""
    listener = getattr(worker.global_worker, "listener_thread", None)
    return current() is not None and listener is not None and not listener.is_alive()


def disown(*inherited: object) -> None:
    """Keep a forked child from ever freeing the Ray objects that it inherited.

    Freeing them, even at exit, would talk to Ray in the parent's name, or hang.
    """
    atexit.unregister(ray.shutdown)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((inherited, worker.global_worker, state.state)))
    # Ray's C++ exit handlers wait for threads that a fork lacks. This one runs before them, once Python has finished.
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


def connect(address: str | None, looks_on_this_machine: bool) -> object:
    """Return the current connection. If there is none, join `address` or start an embedded Ray."""
    if ray.util.client.ray.is_connected() or (current() is None and "://" in (address or "")):
        raise UsageError(_CLIENT_REFUSED)
    if (connection := _current_when_settled()) is not None:
        return connection
    connected: Future[object] = Future()

    def host() -> None:
        try:
            with _connecting:
                if current() is None:
                    _initialize(address, looks_on_this_machine)
        except BaseException as error:
            connected.set_exception(error)
            return
        connected.set_result(connection := current())
        while current() is connection:
            threading.Event().wait(60)

    # Ray gets a lasting thread of its own: its processes die with the thread that started them, and on the main thread
    # `ray.init` would replace the program's SIGTERM handler.
    threading.Thread(target=host, name="ingest-ray", daemon=True).start()
    return connected.result()


def _current_when_settled() -> object | None:
    with worker._connect_or_shutdown_lock:
        return current()


def _initialize(address: str | None, looks_on_this_machine: bool) -> None:
    if address is None and looks_on_this_machine and (address := _cluster_on_this_machine()) is None:
        _log.warning("No Ray cluster runs on this machine, so an embedded one is started")
    try:
        if address is None:
            _start_embedded()
        else:
            _join(address)
    except Exception as error:
        what = "start an embedded Ray" if address is None else f"join the Ray cluster at {printable(address)}"
        raise WorkerError(f'cannot {what}: {printable(str(error))}. The "local" engine needs no Ray') from error


def _join(address: str) -> None:
    if address != "auto":
        # Ray itself keeps trying a dead address for many minutes.
        place = urlsplit(f"//{address}")
        if place.port is None:
            raise ValueError("the address must be HOST:PORT")
        socket.create_connection((place.hostname, place.port), _REACH_SECONDS).close()
    ray.init(address, logging_level=logging.ERROR)


def _cluster_on_this_machine() -> str | None:
    """The address of a local cluster. Unlike `ray.init("auto")`, it ignores dead and embedded ones."""
    import psutil  # type: ignore[import-untyped]  # Ray new_inputs it.

    addresses = []
    for process in psutil.process_iter(["cmdline"]):
        words = process.info["cmdline"] or []
        if services._is_raylet_process(words) and not any(word.endswith(f"={_EMBEDDED_NAME}") for word in words):
            addresses += [word.partition("=")[2] for word in words if word.startswith("--gcs-address=")]
    latest = utils.read_ray_address()
    return latest if latest in addresses else next(iter(addresses), None)


def _start_embedded() -> None:
    environment = {
        # Without it, each of Ray's processes finds its address by a route to a public DNS server, and listens there.
        ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        # Ray lowers its workers' priority, so a trainer that keeps the cores busy would starve its own input.
        ray_constants.RAY_WORKER_NICENESS: os.environ.get(ray_constants.RAY_WORKER_NICENESS, "0"),
        # Ray frees objects once a second, and until then new ones fault in fresh pages of the store.
        _FREEING_PERIOD: os.environ.get(_FREEING_PERIOD, "0"),
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
    }
    with (
        _environment(environment),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Under `uv run`, Ray would upload the working folder and build the workers a new environment.
        mock.patch.object(ray_constants, "RAY_ENABLE_UV_RUN_RUNTIME_ENV", False),
        # Even with the dashboard off, this process asks cloud metadata services where it is.
        mock.patch.object(node.Node, "start_api_server"),
        mock.patch.object(node.Node, "start_monitor"),
    ):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, _node_name=_EMBEDDED_NAME)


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
