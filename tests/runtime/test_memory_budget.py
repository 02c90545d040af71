"""A pass holds a bounded amount, however many sources it has and however much its rows grow in decoding."""

import io
import os

import numpy as np
import PIL.Image
import pytest

import ingest


@pytest.fixture
def gibibyte(write):
    """The folder `large`: rows with a 4 KiB `blob`, as 32 hard links to one file."""
    first = write("large/0.tfrecord", blob=[bytes(4096)] * 8192)
    for number in range(1, 32):
        os.link(first, first.with_name(f"{number}.tfrecord"))


@pytest.mark.slow
def test_a_mix_of_many_sources_shares_one_budget(gibibyte, peak_mib):
    peak = peak_mib("""
        for batch in ingest.mix([stream("large", {"blob": "binary"}) for _ in range(50)]).batch(64).take(2000):
            pass
    """)
    assert peak < 1024


@pytest.mark.slow
def test_a_mix_of_shuffled_sources_holds_little_more_than_their_buffers(gibibyte, peak_mib):
    peak = peak_mib("""
        sources = [stream("large", {"blob": "binary"}).shuffle(seed=n, buffer="128MiB") for n in range(10)]
        for batch in ingest.mix(sources).batch(64).take(8000):
            pass
    """)
    assert peak <= 10 * 128 + 768


@pytest.mark.slow
@pytest.mark.parametrize("chain", ["rows", "ingest.mix([rows, rows.shuffle()]).take(100)"])
def test_small_batches_of_large_images_take_little_memory(write, peak_mib, chain):
    PIL.Image.new("RGB", (2000, 2000), "teal").save(encoded := io.BytesIO(), "JPEG", quality=1, optimize=True)
    write("images.tfrecord", image=[encoded.getvalue()] * 150)
    peak = peak_mib(f"""
        rows = stream("images.tfrecord", {{"image": ingest.Image()}})
        for batch in {chain}.batch(2):
            pass
    """)
    assert peak < 768, "the budget is 416 MiB, and all the images take 1,700"


@pytest.mark.slow
@pytest.mark.parametrize("chain", ["", ".batch(32)", ".shuffle().shard(0, 2)"])
def test_a_long_default_for_an_absent_feature_takes_little_memory(write, peak_mib, chain):
    write("ids.tfrecord", id=np.arange(400_000))
    peak = peak_mib(f"""
        for batch in stream("ids.tfrecord", {{"note": ingest.Fixed("string", default="x" * 4000)}}){chain}:
            pass
    """)
    assert peak < 512


def test_a_small_batch_that_is_kept_holds_little_more_than_its_own_rows(write):
    path = write("rows.tfrecord", id=np.arange(3000), blob=[bytes(4096)] * 3000)
    rows = ingest.stream(path, {"id": "int64", "blob": ingest.Raw("uint8", (4096,))})
    for chain in rows, rows.shuffle().shard(0, 2), ingest.mix([rows, rows]), rows.filter(lambda row: row["id"] % 3):
        batches = list(chain.batch(4))
        assert max(batch.get_total_buffer_size() for batch in batches) <= 600 << 10
        assert np.concatenate([batch["id"] for batch in batches]).tolist() == chain.to_table()["id"].to_pylist()


def test_a_mix_reads_tiny_repeated_sources_once(ids, tmp_path):
    batches = ingest.mix([ids(0, 100).repeat(), ids(100, 200).shuffle().repeat()]).batch(32).take(100)
    assert batches.to_table().num_rows == 3200
    assert batches.stats.bytes == sum(path.stat().st_size for path in tmp_path.glob("*.tfrecord"))
