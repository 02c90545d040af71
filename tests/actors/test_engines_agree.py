"""Ray gives the batches that threads give, whatever happens to its actors."""

import os
import signal

import pyarrow.parquet as pq
import pytest
from support.ray_cluster import actor_pids
from support.records import flipped, framed, numbered
from support.streams import column, through_json

import ingest

CHAINS = [
    lambda rows: rows,
    lambda rows: rows.batch(257),
    lambda rows: rows.shuffle(seed=3, buffer="2MiB").batch(200),
    lambda rows: rows.shuffle(seed=3, buffer="2MiB").shard(1, 3, strided=True).batch(256),
    lambda rows: rows.skip(1000).take(3000).repeat(2).batch(999),
]


@pytest.fixture(autouse=True)
def small_blocks(block_bytes):
    block_bytes(32 << 10)


@pytest.mark.parametrize(
    "workers", [pytest.param(1, marks=pytest.mark.slow), 2, pytest.param(3, marks=pytest.mark.slow)]
)
def test_batches_are_identical(shards, tmp_path, ray_engine, workers):
    on_ray = ingest.stream(shards, engine=ray_engine, workers=workers, index=tmp_path / "ray")
    on_threads = ingest.stream(shards, engine="local", workers=workers, index=tmp_path / "threads")
    with on_ray:
        assert column(on_ray) == list(range(6000))
        assert len(pids := actor_pids()) == workers
        for chain in CHAINS:
            assert list(chain(on_ray).epoch(1)) == list(chain(on_threads).epoch(1))

        saved = CHAINS[2](on_threads)
        batches = iter(saved)
        first = [next(batches) for _ in range(12)]
        resumed = CHAINS[2](on_ray)
        resumed.load_state_dict(through_json(saved.state_dict()))
        assert (rest := list(resumed)) == list(batches)
        assert sorted(column(first + rest)) == list(range(6000))
        assert actor_pids() == pids, "all passes of all these streams share one warm fleet"
        assert on_ray.stats.retries == 0


@pytest.mark.slow
def test_a_window_large_enough_for_merged_tasks_gives_the_same_batches(tmp_path, ray_engine):
    records = numbered(range(4500), padding=10_000)
    (path := tmp_path / "large").write_bytes(flipped(framed(records), len(framed(records[:60])) + 500))

    def build(engine):
        return ingest.stream(path, {"id": "int64"}, engine=engine, workers=1, on_error="skip").shuffle().batch(70)

    with build(ray_engine) as stream:
        batches = list(stream)
    assert batches == list(build("local"))
    assert sorted(column(batches)) == [*range(60), *range(61, 4500)]


@pytest.mark.filterwarnings("ignore:.*mix only locally")
@pytest.mark.thorough
def test_killed_actors_change_no_batch(shards, ray_engine):
    def build(engine):
        return ingest.stream(shards, engine=engine, workers=2).shuffle(seed=1, buffer="512KiB").batch(100)

    with build(ray_engine) as stream:
        batches = []
        for batch in stream:
            batches.append(batch)
            # One, and later all, with their inflaters.
            for pid in {5: actor_pids()[:1], 30: actor_pids()}.get(len(batches), []):
                os.kill(pid, signal.SIGKILL)
    assert batches == list(build("local"))
    assert stream.stats.retries > 0


def test_damage_is_skipped_or_raised_as_on_threads(tmp_path, ray_engine):
    records = numbered(range(100), padding=1000)
    offset = len(framed(records[:60]))
    (path := tmp_path / "damaged").write_bytes(flipped(framed(records), offset + 500))
    schema = {"id": "int64"}
    with ingest.stream(path, schema, engine=ray_engine, workers=1, on_error="skip") as stream:
        assert column(stream) == [*range(60), *range(61, 100)]
        assert [(each.file, each.offset) for each in stream.stats.skipped] == [(str(path), offset)]
    ids = []
    with pytest.raises(ingest.CorruptRecordError) as caught:
        for batch in ingest.stream(path, schema, engine=ray_engine, workers=1):
            ids += column([batch])
    assert (ids, caught.value.file, caught.value.offset) == (list(range(60)), str(path), offset)


def test_conversion_leaves_no_actors(shards, tmp_path, ray_engine):
    ingest.convert(shards, tmp_path / "out", engine=ray_engine, workers=2)
    assert pq.read_table(tmp_path / "out")["id"].to_pylist() == list(range(6000))
    assert actor_pids() == []
