"""Calling a function on several ranks. They are forked from one process that has imported the slow frameworks."""

import datetime
import functools
import gc
import importlib
import multiprocessing
import multiprocessing.connection
import os
import pickle
import socket
import sys
import tempfile
import traceback
from pathlib import Path

from support.ray_cluster import eventually

OFFLINE = {
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",  # Else gloo looks up this machine's name.
    "MASTER_ADDR": "127.0.0.1",
    "HF_HUB_OFFLINE": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "JAX_PLATFORMS": "cpu",
    "OMP_NUM_THREADS": "1",
}
_SLOW_IMPORTS = ["torch", "torch._dynamo", "lightning", "accelerate", "transformers.trainer", "ingest", "pytest"]


def on_ranks(count, name, *args, start_group=True, **options):
    """Each rank's result of the function `name`, such as "support.under_lightning.fit". A rank's error is raised.

    Several ranks run as under torchrun, with its variables and a gloo group, unless not `start_group`. Then the
    function gets the rank, the number of ranks and a place to meet as its first arguments.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_SLOW_IMPORTS)
    with tempfile.TemporaryDirectory() as folder:
        environment = {**os.environ, **OFFLINE, "HF_HOME": folder, "KERAS_HOME": folder}
        ranks, results = {}, {}
        try:
            for rank in range(count):
                reader, writer = context.Pipe(duplex=False)
                place = rank, count, Path(folder), start_group
                process = context.Process(target=_run, args=(writer, environment, *place, name, args, options))
                process.start()
                writer.close()
                ranks[reader] = rank, process
            while len(results) < count:
                for reader in multiprocessing.connection.wait([each for each in ranks if each not in results]):
                    result, error = pickle.loads(reader.recv_bytes())
                    if error is not None:
                        raise error
                    results[reader] = result
        finally:
            for _, process in ranks.values():
                process.kill()
                process.join()
        return [results[reader] for reader in ranks]


def start_gloo(rank, count, folder):
    from torch import distributed

    meeting_place, timeout = (folder / "ranks").as_uri(), datetime.timedelta(seconds=200)
    distributed.init_process_group("gloo", meeting_place, timeout, world_size=count, rank=rank)


def start_jax(rank, count, folder):
    """Two CPU devices in each process. Nothing listens on, or looks up, any address but loopback."""
    import jax
    from jax._src.lib import _jax

    _jax.make_gloo_tcp_collectives = functools.partial(_jax.make_gloo_tcp_collectives, hostname="127.0.0.1")
    jax.config.update("jax_num_cpu_devices", 2)
    if rank == 0:
        with socket.create_server(("127.0.0.1", 0)) as free:
            (folder / "address").symlink_to(f"127.0.0.1:{free.getsockname()[1]}")
    eventually((folder / "address").is_symlink)
    address = os.readlink(folder / "address")
    jax.distributed.initialize(address, count, rank, None, "deactivate", coordinator_bind_address=address)


def _run(writer, environment, rank, count, folder, start_group, name, args, options):
    os.environ.clear()
    os.environ.update(environment)
    os.chdir(folder)
    gc.freeze()  # Else each collection goes through the frameworks' objects, and so copies their memory.
    try:
        import torch

        torch.set_num_threads(1)
        if not start_group:
            args = rank, count, folder, *args
        elif count > 1:
            ranks = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count, "MASTER_PORT": 9}
            os.environ.update({key: str(value) for key, value in ranks.items()})
            start_gloo(rank, count, folder)
        module, _, function = name.rpartition(".")
        outcome = getattr(importlib.import_module(module), function)(*args, **options), None
    except BaseException as error:
        error.add_note(f"On rank {rank}:\n{traceback.format_exc()}")
        outcome = None, error
    writer.send_bytes(pickle.dumps(outcome))
    # The others may still need this rank, so it stays until it is ended, or its parent is.
    multiprocessing.parent_process().join()
