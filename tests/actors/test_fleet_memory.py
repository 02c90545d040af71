"""Memory stays flat, and nothing spills from a small object store."""

import contextlib
import gc
import re
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import psutil
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from support.ray_cluster import actor_pids, eventually
from support.records import write_numbered

import ingest

pytestmark = pytest.mark.slow

SCHEMA = {"id": "int64", "pad": "binary"}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """128 rows of 1 MB."""
    return write_numbered(tmp_path_factory.mktemp("data"), [32] * 4, padding=1_000_000)


def start_ray():
    import ray

    return ray.init(num_cpus=2, object_store_memory=300 << 20, include_dashboard=False)


def has_spilled(context):
    session = Path(context["session_dir"])
    log = (session / "logs" / "raylet.out").read_text()
    return bool(list(session.glob("ray_spilled_objects*/*")) or re.search(r"Spilled \d|Triggering object spill", log))


def objects_in_store():
    from ray._private import internal_api, state

    return internal_api.get_memory_info_reply(state.state).store_stats.num_local_objects


def private_bytes():
    """Of this process and its actors. It leaves out the object store, whose size is fixed."""
    total, own = 0, psutil.Process()
    for process in [own, *own.children(recursive=True)]:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process == own or "IngestWorker" in "".join(process.cmdline()):
                total += (memory := process.memory_info()).rss - memory.shared
    return total


def go_through_epochs(data, engine):
    context, peaks = start_ray() if engine == "ray" else None, []
    with ingest.stream(data, SCHEMA, engine=engine, workers=2) as rows:
        stream = rows.shuffle(buffer="32MiB").batch(8)
        for epoch in range(20):
            ids, peak = [], 0
            for batch in stream:
                ids += batch["id"].to_pylist()
                time.sleep(0.2 if epoch == 10 else 0)
                peak = max(peak, private_bytes())
            assert sorted(ids) == list(range(128))
            peaks.append(peak)
        if context:
            assert objects_in_store()
            pids = actor_pids()
            del stream, batch
            gc.collect()
            eventually(lambda: not objects_in_store(), 10)
            assert actor_pids() == pids, "what the actors had leaked would still be there"
    # One epoch's data, leaked once, would show.
    assert max(peaks[5:]) < max(peaks[:5]) + 100_000_000, peaks
    assert not (context and has_spilled(context))


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_twenty_epochs_and_a_slow_consumer(machine, data, engine):
    machine.call(go_through_epochs, data, engine)


def peak_while(work):
    peak = 0
    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        while wait([working], 0.02).not_done:
            peak = max(peak, private_bytes())
    working.result()
    return peak


def go_through_three_gigabytes(data, out, engine):
    context = start_ray() if engine == "ray" else None
    options = {"schema": SCHEMA, "engine": engine, "workers": 2}
    small = peak_while(lambda: ingest.convert([data] * 4, f"{out}/small", **options))
    large = peak_while(lambda: ingest.convert([data] * 24, f"{out}/large", **options))
    assert large < small + 400_000_000, "six times the data takes about the same memory"
    for read in (lambda: pq.read_table(f"{out}/large"), ingest.stream([data] * 24, **options).to_table):
        table = read()
        table.validate(full=True)
        assert table["id"].to_pylist() == [*range(128)] * 24
        assert pc.binary_length(table["pad"]).unique().to_pylist() == [1_000_000]
        del table
    if context:
        import ray

        assert not has_spilled(context), "though the table was ten times the object store"
        _too_much = [ray.put(np.ones(100 << 20, np.uint8)) for _ in range(4)]
        assert has_spilled(context), "spilling would be seen"


@pytest.mark.parametrize("engine", ["local", "ray"])
def test_three_gigabytes_of_large_rows_are_converted_and_read_whole(machine, data, tmp_path, engine):
    machine.call(go_through_three_gigabytes, data, tmp_path, engine)


def test_a_batch_of_over_two_gibibytes_needs_large_binary(data):
    with pytest.raises(ingest.SchemaError, match=r'pad.*smaller batch.*"large_binary"'):
        next(iter(ingest.stream([data] * 17, SCHEMA).batch(2176)))
    (batch,) = ingest.stream([data] * 17, SCHEMA | {"pad": "large_binary"}).batch(2176)
    batch.validate(full=True)
    assert batch["id"].to_pylist() == [*range(128)] * 17
    assert batch["pad"].nbytes > 2**31
    assert batch["pad"][-1].as_py() == b"x" * 1_000_000
