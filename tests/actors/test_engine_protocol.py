"""What `engine/protocol.py` promises, on both engines."""

import os
import sys
import threading
import time
import traceback
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from support.ray_cluster import eventually

import ingest
from ingest.abandonment import is_abandoned
from ingest.engine.protocol import KeptOnWorker
from ingest.runtime.workers import Workers
from ingest.stats import Recorder
from ingest.storage.retries import note_retries

pytestmark = pytest.mark.thorough


@pytest.fixture(scope="module")
def warm(embedded_ray):
    both = {name: Workers(name, 2) for name in ("local", "ray")}
    yield both
    both["ray"].close()


@pytest.fixture(params=["local", "ray"])
def engine(request):
    """These tests share one fleet, so their cases on Ray are quick."""
    return request.param


@pytest.fixture
def recorder():
    return Recorder()


@pytest.fixture
def session(warm, engine, recorder):
    with warm[engine].session(recorder) as made:
        yield made


@pytest.fixture
def fleet(warm, recorder):
    with warm["ray"].session(recorder) as made:
        yield made


def results(engine, task, count, *args, **options):
    return [job.result() for job in [engine.submit(task, *args, about="it", **options) for _ in range(count)]]


class Traveller:
    """It notes each process in which it is unpickled."""

    def __init__(self, log, has_arrived=False):
        self.log = log
        if has_arrived:
            with open(log, "a") as file:
                print(os.getpid(), file=file)

    def __reduce__(self):
        return Traveller, (self.log, True)


def test_shared_values_and_bulk_reach_each_worker_once_and_the_driver_never(fleet, tmp_path):
    shared = fleet.share(Traveller(tmp_path / "shared"))
    held = fleet.submit(lambda: KeptOnWorker(Traveller(tmp_path / "bulk"), "summary"), about="it")
    assert held.result() == "summary"
    pids = set(results(fleet, lambda a, b: (a.log, b.log) and os.getpid(), 20, shared, held))
    assert len(pids) == 2
    for name in ("shared", "bulk"):
        assert sorted(map(int, (tmp_path / name).read_text().split())) == sorted(pids)


def test_bulk_is_freed_with_its_job(session, tmp_path):
    class Mortal:
        def __del__(self):
            if hasattr(self, "was_used"):
                (tmp_path / "freed").touch()

    held = session.submit(lambda: KeptOnWorker(Mortal()), about="it")
    held.result()
    session.submit(setattr, held, "was_used", True, about="it").result()
    assert not (tmp_path / "freed").exists()
    del held
    eventually((tmp_path / "freed").exists)


def in_object_store(batch):
    address = batch["x"].buffers()[1].address
    for line in Path("/proc/self/maps").read_text().splitlines():
        start, stop = (int(each, 16) for each in line.split()[0].split("-"))
        if start <= address < stop:
            return "plasma" in line
    raise AssertionError("the batch is not in memory")


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_results_are_not_copied_until_too_many_are_kept(fleet, monkeypatch):
    def rows():
        return pa.record_batch({"x": np.arange(1 << 20)})

    monkeypatch.setattr("ingest.actors.dispatcher._MAX_PINNED_BYTES", 1 << 40)
    assert in_object_store(kept := fleet.submit(rows, about="it").result())
    monkeypatch.setattr("ingest.actors.dispatcher._MAX_PINNED_BYTES", 12 << 20)
    assert not in_object_store(copied := fleet.submit(rows, about="it").result())
    assert kept == copied == rows()


def test_a_slice_travels_without_its_parent(fleet):
    batch = fleet.submit(lambda: pa.record_batch({"x": np.arange(1 << 20)}).slice(500, 3), about="it").result()
    assert batch.to_pydict() == {"x": [500, 501, 502]}
    assert batch.get_total_buffer_size() < 1000


def test_an_affinity_stays_on_one_worker_and_several_spread(fleet):
    jobs = [(n % 2, fleet.submit(os.getpid, about="it", affinity=f"file {n % 2}")) for n in [0, 2, 4, 1, 3, 6, 5] * 3]
    assert len({(file, job.result()) for file, job in jobs}) == len({job.result() for _, job in jobs}) == 2


def meet(folder, count):
    """It ends only once `count` of them run at the same time."""
    (folder / f"{os.getpid()}-{threading.get_ident()}").touch()
    return eventually(lambda: len(list(folder.iterdir())) >= count)


def test_tasks_that_wait_overlap_and_leave_the_slots_free(session, tmp_path):
    waiting = [session.submit(meet, tmp_path, 14, about="it", waits=True) for _ in range(12)]
    assert results(session, meet, 2, tmp_path, 14) + [job.result() for job in waiting] == [True] * 14


def test_no_more_tasks_compute_than_there_are_slots(session):
    def span():
        return time.time(), time.sleep(0.02) or time.time()

    spans = results(session, span, 12)
    assert max(sum(start <= moment < stop for start, stop in spans) for moment, _ in spans) <= session.slots == 2


def test_workers_have_the_callers_priority(session):
    assert session.submit(os.nice, 0, about="it").result() == os.nice(0)


def test_each_worker_computes_on_one_thread_so_that_its_memory_is_reused(session):
    assert len(set(results(session, threading.get_native_id, 40))) <= session.slots


def test_jobs_finish_while_the_consumer_does_not_ask(session, tmp_path):
    jobs = [session.submit(Path.touch, tmp_path / str(n), about="it") for n in range(30)]
    eventually(lambda: len(list(tmp_path.iterdir())) == 30)
    eventually(lambda: all(job.done() for job in jobs))


def test_a_long_task_learns_that_its_pass_has_ended(warm, engine, tmp_path):
    def loop():
        (tmp_path / "began").touch()
        eventually(is_abandoned)
        (tmp_path / "ended").touch()

    with warm[engine].session(Recorder()) as session:
        session.submit(loop, about="it")
        eventually((tmp_path / "began").exists)
        assert not (tmp_path / "ended").exists()
    eventually((tmp_path / "ended").exists)
    with pytest.raises(ingest.WorkerError, match="closed"):
        session.submit(loop, about="it")


def test_retries_inside_tasks_are_counted(session, recorder):
    results(session, note_retries, 5, 2)
    results(session, note_retries, 3, waits=True)
    assert recorder.stats.retries == 13


class Picky(Exception):
    """`pickle` cannot make it again, as it calls the class with the message."""

    def __init__(self, row, why):
        super().__init__(f"row {row}: {why}")
        self.row = row


def holding_a_lock():
    error = ValueError("locked")
    error.lock = threading.Lock()
    return error


@pytest.mark.parametrize(
    "make",
    [
        lambda: KeyError("label"),
        lambda: FileNotFoundError(2, "No such file", "vocabulary"),
        lambda: Picky(7, "bad"),
        lambda: ingest.SchemaError("no", file="f", offset=3),
        lambda: SystemExit(3),
        holding_a_lock,
    ],
)
def test_an_exception_arrives_as_itself_with_its_traceback_and_is_not_retried(session, recorder, tmp_path, make):
    def users_function():
        (tmp_path / "ran").touch(exist_ok=False)
        raise make() from ZeroDivisionError("the cause")

    with pytest.raises(BaseException) as caught:
        session.submit(users_function, about="it").result()
    error, expected = caught.value, make()
    assert (type(error), str(error), type(error.__cause__)) == (type(expected), str(expected), ZeroDivisionError)
    assert all(getattr(error, name) == value for name, value in vars(expected).items() if name != "lock")
    assert "in users_function\n    raise make() from" in "".join(traceback.format_exception(error))
    assert recorder.stats.retries == 0


def test_what_cannot_be_pickled_is_named(fleet):
    lock = threading.Lock()
    with pytest.raises(ingest.UsageError, match=r"cannot be sent to Ray workers.*lock"):
        fleet.share(lambda: lock)
    with pytest.raises(TypeError, match="lock"):
        fleet.submit(threading.Lock, about="it").result()


def test_a_task_that_kills_every_worker_is_named_and_its_neighbours_are_not(fleet):
    before = [fleet.submit(time.sleep, 0.05, about="innocent", waits=True) for _ in range(6)]
    killer = fleet.submit(os._exit, 1, about="data/poison.tfrecord")
    after = [fleet.submit(abs, -n, about="innocent") for n in range(6)]
    with pytest.raises(ingest.WorkerError, match=r"^data/poison.tfrecord: 4 workers in a row died"):
        killer.result()
    assert [job.result() for job in before + after] == [None] * 6 + list(range(6))
