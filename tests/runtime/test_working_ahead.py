"""What happens off the caller's thread and ahead of it, and what must not."""

import threading
import time
import uuid

import fsspec
import numpy as np
import pytest
from fsspec.implementations.dirfs import DirFileSystem
from support.ray_cluster import eventually
from support.records import write_numbered
from support.streams import column

import ingest
from ingest.runtime import cores

SCHEMA = {"id": "int64"}


@pytest.fixture
def remote(tmp_path, block_bytes):
    """A store with 400 rows in 8 files. It notes its reads, and can be made slow or broken."""
    block_bytes(1024)
    write_numbered(tmp_path / "data", [50] * 8, padding=100)

    class Remote(DirFileSystem):
        protocol, reads, delay, is_broken = f"remote{uuid.uuid4().hex}", [], 0, False

        def __init__(self, **_):
            super().__init__(str(tmp_path), fsspec.filesystem("file"))

        def cat_file(self, path, *args, **options):
            time.sleep(Remote.delay)
            if Remote.is_broken:
                raise PermissionError("no longer allowed")
            Remote.reads.append(path)
            return super().cat_file(path, *args, **options)

    fsspec.register_implementation(Remote.protocol, Remote)
    Remote.stream = lambda: ingest.stream(f"{Remote.protocol}://data", SCHEMA, workers=2)
    return Remote


def test_work_goes_on_while_the_caller_does_something_else(ids):
    seen = []
    batches = iter(ids(0, 100).batch(10).map(lambda batch: seen.append(batch["id"][0]) or batch))
    next(batches)
    eventually(lambda: len(seen) >= 7)


@pytest.mark.parametrize("chain", [lambda rows: rows.shuffle(), lambda rows: rows.shuffle(buffer="16KiB").repeat(2)])
def test_the_next_epoch_is_loaded_ahead_but_calls_no_function(remote, chain):
    calls = []
    stream = chain(remote.stream()).map(lambda row: calls.append(row["id"]) or row).batch(10)
    count = len(column(stream))
    eventually(lambda: not any(thread.name == "ingest-worker" for thread in threading.enumerate()))
    assert len(calls) == count
    expected = column(chain(remote.stream()).take(10).epoch(1))
    remote.is_broken = True
    assert column([next(iter(stream))]) == expected


def test_a_failure_in_loading_ahead_waits_for_its_epoch(remote):
    stream = remote.stream().shuffle().batch(10)
    stream.count()
    loaded = len(remote.reads)

    def breaking_after_one_epoch(self, path, *args, **options):
        remote.is_broken = len(remote.reads) >= loaded + 8
        return cat_file(self, path, *args, **options)

    cat_file, remote.cat_file = remote.cat_file, breaking_after_one_epoch
    assert sorted(column(stream)) == list(range(400))
    with pytest.raises(ingest.StorageError, match="no longer allowed"):
        list(stream)


def test_another_epoch_than_the_one_loaded_ahead_gives_its_own_rows(remote):
    stream, other = (remote.stream().shuffle(buffer="16KiB").batch(10) for _ in range(2))
    list(stream)
    state = (next(other.epoch(1)), other.state_dict())[1]
    assert column(stream.epoch(0)) == column(remote.stream().shuffle(buffer="16KiB"))
    stream.load_state_dict(state)
    assert column(stream) == column(remote.stream().shuffle(buffer="16KiB").epoch(1))[10:]


def test_a_table_loads_nothing_of_the_next_epoch(remote):
    stream = remote.stream().shuffle()
    stream.count()
    remote.reads.clear()
    stream.to_table()
    assert len(remote.reads) == 8


def test_generators_and_sequential_functions_stay_on_the_callers_thread(ids):
    threads = set()

    def noted(value):
        threads.add(threading.current_thread())
        return value

    for build in (
        lambda: ingest.from_generator(lambda: map(noted, range(20))).map(abs).batch(4),
        lambda: ids(0, 20).scan(0, lambda state, row: (state, noted(row))).batch(4),
        lambda: ids(0, 20).take_while(noted).batch(4),
        lambda: ids(0, 20).group_by_window(lambda row: noted(0), window_size=4),
    ):
        assert len(list(build().numpy())) == 5
        assert threads == {threading.current_thread()}
        threads.clear()
        assert len(list(build().prefetch().numpy())) == 5
        assert len(threads) == 1 and threads.pop() is not threading.current_thread()


def test_the_stats_name_a_slow_function(ids):
    def tokenize(row):
        time.sleep(0.01)
        return row

    for chain, name in (
        (ids(0, 40).map(dict).map(tokenize).batch(4), "map(tokenize)"),
        (ids(0, 160).batch(4).filter(tokenize), "filter(tokenize)"),
        (ids(0, 40).scan(0, lambda state, row: (state, tokenize(row))).batch(4), "scan"),
        (ingest.from_generator(lambda: map(tokenize, range(40))).batch(4).prefetch(), "from_generator(<lambda>)"),
    ):
        list(chain)
        assert chain.stats.stages[name] >= 0.4
        assert f"The slowest stage is {name}." in str(chain.stats)


@pytest.mark.parametrize("chain", [lambda rows: rows, lambda rows: rows.shuffle()])
@pytest.mark.thorough
def test_the_stats_name_slow_storage(remote, chain):
    stream = chain(remote.stream()).map(dict).batch(10)
    remote.delay = 0.3
    list(stream)
    assert stream.stats.stages.keys() == {"loading", "decoding", "map(dict)", "assembly"}
    assert "The slowest stage is loading." in str(stream.stats)


def test_the_stats_name_slow_storage_of_parquet(remote, tmp_path):
    remote.stream().to_parquet(tmp_path / "columns")
    stream = ingest.stream(f"{remote.protocol}://columns").shuffle().map(dict).batch(10)
    remote.delay = 0.3
    list(stream)
    assert "The slowest stage is loading." in str(stream.stats)


@pytest.mark.slow
def test_the_stats_name_a_slow_function_on_actors(source, ray_engine):
    def tokenize(row):
        time.sleep(0.2)
        return row

    stream = source(engine=ray_engine, workers=2).map(tokenize).batch(4)
    list(stream)
    assert stream.stats.stages["map(tokenize)"] >= 41 * 0.2 > stream.stats.stages["decoding"]


@pytest.mark.parametrize(
    ("own", "launchers", "files", "variables", "expected"),
    [
        (64, 64, {}, {}, 64),
        (64, 64, {"job/task/cpu.max": "max 100000", "job/cpu.max": "550000 100000"}, {}, 6),
        (64, 64, {"cpu/cpu.cfs_quota_us": "300000\n", "cpu/cpu.cfs_period_us": "100000\n"}, {}, 3),
        (64, 64, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, {"LOCAL_WORLD_SIZE": "8"}, 8),
        (64, 64, {"cpu.max": "1600000 100000"}, {"OMPI_COMM_WORLD_LOCAL_SIZE": "4"}, 4),
        (8, 32, {}, {"SLURM_STEP_TASKS_PER_NODE": "4(x2),3"}, 8),
        (2, 2, {}, {"LOCAL_WORLD_SIZE": "8"}, 1),
    ],
)
def test_workers_follow_the_cgroup_and_the_ranks(tmp_path, monkeypatch, own, launchers, files, variables, expected):
    for name, text in {"self": "4:cpu,cpuacct:/docker/1\n3:memory:/x\n0::/job/task\n", **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_MEMBERSHIP", tmp_path / "self")
    monkeypatch.setattr(cores, "_CGROUPS", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(launchers if pid else own))
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    all_busy, threads = threading.Barrier(expected), set()

    def meet(batch):
        threads.add(threading.current_thread())
        all_busy.wait(10)
        return True

    list(ingest.from_tensor_slices(np.arange(3 * expected)).batch(1).filter(meet))
    assert len(threads) == expected
