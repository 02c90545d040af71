"""Joining a cluster, or starting an embedded Ray."""

import atexit
import contextlib
import ctypes
import logging
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from urllib.parse import urlsplit

import ray

from ingest.actors import ray_internals
from ingest.errors import UsageError, WorkerError, printable

_log = logging.getLogger("ingest")

_EMBEDDED_NAME = "ingest-embedded"
_REACH_SECONDS = 10
_LOCAL_NODE_SECONDS = 3.0
_EMBEDDED_DEFAULTS = {
    # Ray lowers its workers' priority, so a trainer that keeps the cores busy would starve its own input.
    "RAY_worker_niceness": "0",
    # Ray frees objects once a second, and until then new ones fault in fresh pages of the store.
    "RAY_free_objects_period_milliseconds": "0",
}
_CLIENT_REFUSED = (
    "ingest does not run through Ray Client (ray://), which would carry every row over one connection. Run the "
    'program on the cluster, for example with `ray job submit`, or pass engine="local"'
)
_JOB_SERVER_REFUSED = (
    "RAY_ADDRESS is an HTTP address, which names Ray's job server. That server takes whole programs, and cannot be "
    "joined. Send this program to it with `ray job submit`. On a node of the cluster, set RAY_ADDRESS=auto instead, "
    "and to run on this machine alone, unset RAY_ADDRESS"
)

_connecting = threading.Lock()
_embedded: object | None = None


def current() -> object | None:
    """An object that identifies this process's connection to Ray, or None if it is not connected."""
    return ray_internals.current_node()


@contextlib.contextmanager
def kept_open(connection: object) -> Iterator[bool]:
    """Block `ray.shutdown()` meanwhile, and yield whether `connection` is still open.

    Without this, a call to Ray just after a shutdown would silently start a new Ray.
    """
    with ray_internals.shutdown_lock():
        yield current() is connection


def is_embedded() -> bool:
    return _embedded is not None and current() is _embedded


def is_on_cluster() -> bool:
    # Another thread may be starting the embedded Ray, which is known as such only once it has started.
    with _connecting:
        return ray.is_initialized() and not is_embedded()


def lost_its_threads() -> bool:
    """Whether this is a fork of a connected driver."""
    return ray.is_initialized() and ray_internals.has_dead_listener()


def disown(*inherited: object) -> None:
    """Keep a forked child from ever freeing the Ray objects that it inherited.

    Freeing them, even at exit, would talk to Ray in the parent's name, or hang.
    """
    atexit.unregister(ray.shutdown)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((inherited, ray_internals.connection_objects())))
    # Ray's C++ exit handlers wait for threads that a fork lacks. This one runs before them, once Python has finished.
    if hasattr(libc := ctypes.CDLL(None), "on_exit"):
        libc.on_exit(libc._exit, None)


def connect(address: str | None, looks_on_this_machine: bool) -> object:
    """Return the current connection. If there is none, join `address` or start an embedded Ray."""
    if ray.util.client.ray.is_connected():
        raise UsageError(_CLIENT_REFUSED)
    if (connection := _current_when_settled()) is not None:
        return connection
    if address is not None and "://" in address:
        raise UsageError(_JOB_SERVER_REFUSED if address.startswith(("http://", "https://")) else _CLIENT_REFUSED)
    connected: Future[object] = Future()

    def host() -> None:
        try:
            with _connecting:
                if current() is None:
                    _initialize(address, looks_on_this_machine)
            connected.set_result(connection := current())
        except BaseException as error:
            connected.set_exception(error)
            return
        while current() is connection:
            threading.Event().wait(60)

    # Ray gets a lasting thread of its own: its processes die with the thread that started them, and on the main thread
    # `ray.init` would replace the program's SIGTERM handler.
    threading.Thread(target=host, name="ingest-ray", daemon=True).start()
    return connected.result()


def _current_when_settled() -> object | None:
    with _connecting, ray_internals.shutdown_lock():
        return current()


def _initialize(address: str | None, looks_on_this_machine: bool) -> None:
    global _embedded
    if address is None and looks_on_this_machine:
        clusters = _clusters_on_this_machine()
        address = ray_internals.latest_local_cluster() if clusters is None else next(iter(clusters), None)
        if address is None:
            _log.warning("No Ray cluster runs on this machine, so an embedded one is started")
    try:
        if address is None:
            settings = {name: os.environ.get(name, value) for name, value in _EMBEDDED_DEFAULTS.items()}
            path = os.pathsep.join(map(os.path.abspath, sys.path))
            ray_internals.start_on_loopback(_EMBEDDED_NAME, settings | {"PYTHONPATH": path})
            _embedded = current()
        else:
            ray.init(_joinable(address), logging_level=logging.ERROR)
    except WorkerError:
        raise
    except Exception as error:
        what = "start an embedded Ray" if address is None else f"join the Ray cluster at {printable(address)}"
        cause = f"{error}: {error.__cause__}" if error.__cause__ else str(error)
        raise WorkerError(f'cannot {what}: {printable(cause)}. The "local" engine needs no Ray') from error


def _joinable(address: str) -> str:
    """The address to give to Ray, which would try a dead or wrong one for minutes, and then not say what is wrong."""
    port = None
    if address != "auto":
        place = urlsplit(f"//{address}")
        if (port := place.port) is None:
            raise ValueError("the address must be HOST:PORT")
        socket.create_connection((place.hostname, port), _REACH_SECONDS).close()
    # A script may have run `ray start` in the background just now.
    deadline = time.monotonic() + _LOCAL_NODE_SECONDS
    while (clusters := _clusters_on_this_machine()) is not None:
        if port is None and clusters:
            return clusters[0]
        # One host has many names, so only the ports are compared.
        if any(each.endswith(f":{port}") for each in clusters):
            break
        if time.monotonic() >= deadline:
            raise ValueError(_why_no_local_node(address, clusters))
        time.sleep(0.2)
    return address


def _why_no_local_node(address: str, clusters: list[str]) -> str:
    if clusters:
        return f"the Ray node on this machine belongs to the cluster at {clusters[0]}. Set RAY_ADDRESS to that"
    start = "--head" if address == "auto" else f"--address={address} --num-cpus=0"
    return (
        "no Ray node runs on this machine, and a program can only join through one. "
        f"Start one with `ray start {start}`, or send the program to a cluster with `ray job submit`"
    )


def _clusters_on_this_machine() -> list[str] | None:
    """Their addresses, the latest first. Unlike `ray.init("auto")`, it ignores dead and embedded ones."""
    if (nodes := ray_internals.local_nodes()) is None:
        return None
    latest = ray_internals.latest_local_cluster()
    return sorted((address for name, address in nodes if name != _EMBEDDED_NAME), key=lambda each: each != latest)


def _unlock_in_fork() -> None:
    global _connecting
    _connecting = threading.Lock()


os.register_at_fork(after_in_child=_unlock_in_fork)
