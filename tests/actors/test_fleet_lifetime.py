"""When threads and actors are freed, and which engine is chosen."""

import gc
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
import traceback

import pytest
from support.machine import calling, plain_environment, run
from support.ray_cluster import actor_pids, eventually, is_running
from support.streams import column

import ingest

pytestmark = pytest.mark.thorough

SCHEMA = {"id": "int64"}


@pytest.fixture(autouse=True)
def small_blocks(block_bytes):
    block_bytes(16 << 10)


def own_threads():
    return {thread for thread in threading.enumerate() if thread.name in ("ingest-worker", "ingest-fleet")}


def leave_by_break(stream):
    for _ in stream:
        break


def leave_by_exception(stream):
    with pytest.raises(KeyboardInterrupt):
        for _ in stream:
            raise KeyboardInterrupt


def leave_by_close(stream):
    next(batches := iter(stream))
    stream.close()
    return batches


@pytest.mark.parametrize("leave", [leave_by_break, leave_by_exception, leave_by_close])
def test_leaving_a_pass_frees_its_workers(shards, engine, leave, monkeypatch):
    monkeypatch.setattr("ingest.actors.fleet.IDLE_SECONDS", 3600)
    before, stream = own_threads(), ingest.stream(shards, SCHEMA, engine=engine, workers=1).batch(10)
    assert len(column(stream)) == 6000
    pids = actor_pids() if engine == "ray" else []
    _still_held = leave(stream)
    eventually(lambda: own_threads() <= before and not any(map(is_running, pids)))
    assert stream.stats.rows == 6010


@pytest.mark.slow
def test_a_warm_fleet_serves_the_next_stream_if_it_is_alike_and_is_freed_by_idling(shards, ray_engine, monkeypatch):
    def seen_by_a_new_stream():
        gc.collect()
        stream = ingest.stream(shards, SCHEMA, engine=ray_engine, workers=1).take(1)
        (row,) = stream.map(lambda _: {"pid": os.getpid(), "shade": os.environ["SHADE"]}).to_table().to_pylist()
        return row["pid"], row["shade"]

    monkeypatch.setattr("ingest.actors.fleet.IDLE_SECONDS", 3600)
    monkeypatch.setenv("SHADE", "red")
    first, _ = seen_by_a_new_stream()
    assert seen_by_a_new_stream() == (first, "red")
    monkeypatch.setenv("SHADE", "blue")
    second, shade = seen_by_a_new_stream()
    assert shade == "blue"
    eventually(lambda: not is_running(first))

    gc.collect()
    stream = ingest.stream(shards, SCHEMA, engine=ray_engine, workers=1)
    next(batches := iter(stream))
    monkeypatch.setattr("ingest.actors.fleet.IDLE_SECONDS", 0.1)
    time.sleep(0.6)
    assert actor_pids() == [second], "a slow consumer is not idle"
    assert column(batches)[-1] == 5999
    eventually(lambda: not is_running(second))


def test_a_users_exception_carries_their_traceback(shards, engine):
    def normalize(row):
        return {"id": 1 // (int(row["id"]) - 3000)}

    with pytest.raises(ZeroDivisionError) as caught:
        list(ingest.stream(shards, SCHEMA, engine=engine, workers=1).map(normalize))
    assert 'in normalize\n    return {"id": 1 //' in "".join(traceback.format_exception(caught.value))


def test_a_slow_consumer_is_not_run_far_ahead_of(shards, engine):
    with ingest.stream([shards] * 10, SCHEMA, engine=engine, workers=2).batch(10) as stream:
        for _ in zip(range(50), batches := iter(stream), strict=False):
            time.sleep(0.01)
        assert stream.stats.bytes < 2 << 20
        batches.close()


def pids_of(stream):
    return set(column(stream.take(10).map(lambda _: {"id": os.getpid()})))


def read_in_fork(shards, stream, batches):
    with pytest.warns(ingest.IngestWarning, match="forked"):
        assert pids_of(stream) == {os.getpid()}
    assert column(ingest.stream(shards, SCHEMA)) == list(range(6000))
    with pytest.raises(ingest.WorkerError, match="forked"):
        list(batches)


def test_forks_and_auto_use_threads_beside_an_embedded_ray(shards, ray_engine):
    with ingest.stream(shards, SCHEMA, engine=ray_engine, workers=1) as stream:
        first = next(batches := iter(stream))
        assert pids_of(stream) == set(actor_pids())
        assert pids_of(ingest.stream(shards, SCHEMA)) == {os.getpid()}
        child = multiprocessing.get_context("fork").Process(target=read_in_fork, args=(shards, stream, batches))
        child.start()
        child.join(60)
        child.kill()
        assert child.exitcode == 0
        assert column([first, *batches]) == list(range(6000))


def use_threads(shards):
    for address in ("", "http://127.0.0.1:8265"):
        os.environ["RAY_ADDRESS"] = address
        assert len(column(ingest.stream(shards))) == 6000
    assert "ray" not in sys.modules


def test_auto_does_not_import_ray_where_there_is_no_cluster(shards):
    run(calling(use_threads, shards))


def get_stuck(shards, engine):
    def slowly(row):
        time.sleep(3600 * (row["id"] > 0))
        return row

    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, own_handler := lambda *_: None)
    environment, rows = dict(os.environ), ingest.stream(shards, SCHEMA, engine=engine, workers=1)
    # On a thread that ends, with which Ray's processes must not die.
    (starter := threading.Thread(target=lambda: list(rows))).start()
    starter.join()
    kept = list(rows)
    assert signal.getsignal(signal.SIGTERM) is own_handler
    assert {name: value for name, value in os.environ.items() if name in environment} == environment
    if not (child := os.fork()):
        signal.alarm(60)
        sys.exit(3)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    assert list(rows) == kept
    print(*pids_of(rows), flush=True)
    list(rows.map(slowly))


@pytest.mark.parametrize("engine", ["local", pytest.param("ray", marks=pytest.mark.slow)])
def test_ctrl_c_ends_the_process_and_its_workers(shards, engine):
    command = calling(get_stuck, shards, engine)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=plain_environment(), start_new_session=True, **pipes) as process:
        try:
            line = process.stdout.readline()
            assert line, process.stderr.read()
            time.sleep(0.5)
            os.killpg(process.pid, signal.SIGINT)
            assert process.communicate(timeout=60)[1].strip().endswith("KeyboardInterrupt")
        finally:
            process.kill()
    eventually(lambda: not is_running(int(line)))
