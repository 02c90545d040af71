"""Conversions in processes of their own, to be killed."""

import itertools
import multiprocessing
import os
import signal
import sys
from concurrent.futures import Future

from support.s3 import Proxy, options_for

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["ingest", "pyarrow.parquet", "pytest", "s3fs"])


def start_conversion(block_bytes, source, dest, kill_at=None, **options):
    """With `kill_at`, it gets SIGKILL just before it opens, renames or removes something in `dest` for that time."""
    process = _context.Process(target=_convert, args=(block_bytes, str(source), str(dest), kill_at, options))
    process.start()
    return process


def killed_on_s3(s3, block_bytes, source, dest, kill_at, fault, **options):
    """Kill a conversion as it sends that writing request, and wait until the server has dealt with all that it sent."""
    started, writes = Future(), itertools.count(1)

    def rule(request):
        if request.is_write and next(writes) == kill_at:
            started.result().kill()
            return fault
        return None

    with Proxy(s3.server.port) as proxy:
        proxy.rule, proxy.daemon_threads = rule, False
        started.set_result(
            start_conversion(block_bytes, source, dest, storage_options=options_for(proxy.port), **options)
        )
        started.result().join()
    assert started.result().exitcode == -signal.SIGKILL


def _convert(block_bytes, source, dest, kill_at, options):
    import ingest
    import ingest.plan.blocks

    ingest.plan.blocks.BLOCK_BYTES, steps = block_bytes, []

    def count(event, args):
        if event in ("open", "os.rename", "os.remove", "os.mkdir", "os.rmdir") and str(args[0]).startswith(dest):
            steps.append(event)
            if len(steps) >= kill_at:
                os.kill(os.getpid(), signal.SIGKILL)

    if kill_at is not None:
        sys.addaudithook(count)
    ingest.convert(source, dest, **options)
