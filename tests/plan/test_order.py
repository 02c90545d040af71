import collections
import hashlib
import itertools
import random
import warnings

import pytest
from support import order_reference
from support.records import blobs, example, flipped, ints, numbered, write, write_numbered
from support.streams import column

import ingest

ID = {"id": "int64"}

quiet = pytest.mark.filterwarnings("ignore::ingest.IngestWarning")


@pytest.fixture
def hundred(tmp_path, block_bytes):
    block_bytes(200)
    return ingest.stream(write_numbered(tmp_path / "data", [60, 40]), ID)


# Users keep these orders for years. A change that fails here breaks a promise: do not update the numbers.
GOLDEN = {
    "plain": (None, ([418, 305, 424, 73, 85, 100], "c66dc2d560ecd7df")),
    "compressed": ("gzip", ([267, 207, 273, 150, 162, 177], "ead5c5684b67cd97")),
    "mixed": ([None, "zstd", "gzip"], ([418, 305, 424, 73, 85, 100], "c66dc2d560ecd7df")),
}


@quiet
@pytest.mark.parametrize("kind", GOLDEN)
def test_golden_orders(tmp_path, kind):
    compression, golden = GOLDEN[kind]
    write_numbered(tmp_path, [130, 0, 45, 300, *[2] * 36], compression, padding=20_000)
    stream = ingest.stream(tmp_path, ID).shuffle(seed=7, buffer="3MiB")
    orders = [column(stream.epoch(0)), column(stream.epoch(5)), column(stream.repeat(2).shard(2, 3))]
    assert (orders[0][:6], hashlib.sha256(repr(orders).encode()).hexdigest()[:16]) == golden


@quiet
@pytest.mark.parametrize("seed", range(40))
def test_the_order_is_the_documented_one(tmp_path, block_bytes, seed):
    rng = random.Random(seed)
    block_bytes(block := rng.choice([50, 128, 1000]))
    files, first, compressed = [], 0, rng.choice([0, 0.5, 1])
    for number in range(rng.choice([1, 3, 45])):
        ids = range(first, first := first + rng.choice([0, 1, 5, 30]))
        records = [example(id=ints(n), pad=blobs(bytes(rng.choice([0, 0, 9, 300])))) for n in ids]
        files.append((rng.random() < compressed, [len(record) + 16 for record in records]))
        write(tmp_path / f"{number:02}", records, "gzip" if files[-1][0] else None)
    buffer, epoch = rng.choice([1, 700, 5000, 10**9]), rng.randrange(3)
    start, count = rng.choice([(0, 10**6), (rng.randint(0, first), rng.randint(0, first))])
    stream = ingest.stream(tmp_path, ID).skip(start).take(count).shuffle(seed=seed, buffer=f"{buffer}B")
    passes = [
        order_reference.epoch_order(files, seed, path, buffer, block, slice(start, start + count))
        for path in ([epoch], [epoch, 1])
    ]
    assert column(stream.epoch(epoch)) == passes[0]
    assert column(stream.repeat(2).batch(rng.randint(1, 40)).epoch(epoch)) == passes[0] + passes[1]

    ranks, order = rng.randint(1, 7), passes[0]
    each = len(order) // ranks
    for rank in range(ranks):
        assert column(stream.shard(rank, ranks).epoch(epoch)) == order[rank * each : (rank + 1) * each]
        assert column(stream.shard(rank, ranks, strided=True).epoch(epoch)) == order[rank::ranks][:each]
        assert column(stream.shard(rank, ranks, strided=True, remainder="keep").epoch(epoch)) == order[rank::ranks]
    assert [row for r in range(ranks) for row in column(stream.shard(r, ranks, remainder="keep").epoch(epoch))] == order


def test_a_mix_is_the_documented_one(tmp_path):
    ranges = [range(60_000), range(100_000, 100_900), range(200_000, 290_000)]
    streams = [ingest.stream(write(tmp_path / str(n), numbered(ids)), ID) for n, ids in enumerate(ranges)]
    feeds, expected = [iter(ids) for ids in ranges], []
    for source in order_reference.mix_sources([0.6, 0.01, 0.39], 5, 3):
        if (row := next(feeds[source], None)) is None:
            break
        expected.append(row)
    mixed = ingest.mix(streams, [0.6, 0.01, 0.39], seed=5)
    assert len(expected) > 65_536
    assert column(mixed) == expected
    assert column(mixed.shard(1, 3, strided=True, remainder="keep")) == expected[1::3]


@pytest.mark.parametrize("size", [1, 2, 3, 255, 256, 257, 2**15 - 1, 2**15, 2**15 + 1])
def test_a_shuffle_is_a_permutation(tmp_path, size):
    assert sorted(column(ingest.stream(write(tmp_path / "a", numbered(range(size))), ID).shuffle())) == [*range(size)]


def test_one_window_is_shuffled_uniformly(tmp_path):
    stream = ingest.stream(write(tmp_path / "a", numbered(range(3))), ID, workers=1).shuffle()
    counts = collections.Counter(tuple(column(stream)) for _ in range(600))
    assert len(counts) == 6
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 20.5  # chi-squared at p = 0.001


@pytest.mark.parametrize(("counts", "ranks"), [([10, 10, 1], 2), ([100], 8), ([3], 8)])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_get_disjoint_shares_and_equal_steps(tmp_path, block_bytes, counts, ranks, shuffle):
    block_bytes(100)
    source = ingest.stream(write_numbered(tmp_path, counts), ID)
    source = source.shuffle(buffer="500B") if shuffle else source
    for batch in lambda s: s, lambda s: s.batch(3):
        shares = [list(batch(source.shard(rank, ranks))) for rank in range(ranks)]
        assert len({len(share) for share in shares}) == 1
        rows = [row for share in shares for row in column(share)]
        assert len(set(rows)) == len(rows) == sum(counts) // ranks * ranks


def test_shard_reads_the_rank_from_the_environment(hundred, monkeypatch):
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert column(hundred.shard()) == list(range(75, 100))


def test_seeds_epochs_and_passes_all_differ(hundred):
    stream = hundred.shuffle()
    orders = [column(stream), column(stream), column(hundred.shuffle(seed=1)), column(stream.repeat(2))[100:]]
    assert len({tuple(order) for order in orders}) == 4
    assert orders[:2] == [column(hundred.shuffle(seed=0).epoch(n)) for n in (0, 1)]


def test_the_end_of_an_epoch_is_as_well_mixed_as_its_start(tmp_path, block_bytes):
    block_bytes(64 * 33)
    path = write(tmp_path / "a", numbered(1000 + row // 64 for row in range(33 * 64)))
    batches = list(ingest.stream(path, ID).shuffle(buffer=f"{path.stat().st_size * 32 // 33}B").batch(32))
    labels = [len(set(column([batch]))) for batch in batches]
    assert min(labels[:3] + labels[-3:]) >= 11


def test_take_and_skip_split_the_rows_for_good(hundred):
    held_out, train = hundred.take(13), hundred.skip(13).shuffle(buffer="1KiB")
    for _ in range(3):
        assert column(held_out) + sorted(column(train)) == list(range(100))


def test_an_abandoned_pass_is_followed_by_the_next_epoch_but_a_peek_is_not(hundred):
    stream = hundred.shuffle().batch(5)
    epochs = [column(hundred.shuffle().epoch(n)) for n in range(3)]
    assert column([next(iter(stream))]) == epochs[0][:5]
    for epoch in epochs:
        assert column(itertools.islice(stream, 2)) == epoch[:10]
    assert (stream.current_epoch, stream.state_dict()["position"]) == (2, 10)


def test_the_newest_iterator_owns_the_position(hundred):
    stream = hundred.shuffle().batch(5)
    older, newer = stream.epoch(3), stream.epoch(7)
    next(newer)
    list(older)
    assert (stream.current_epoch, stream.state_dict()["position"]) == (7, 5)


def test_a_stream_built_anew_for_each_epoch_warns_once(hundred):
    shuffled = hundred.shuffle()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for epoch in range(3):
            list(shuffled.batch(16).epoch(epoch))
            list(hundred.batch(32))
        assert not caught
        for _ in range(3):
            list(shuffled.batch(32))
    assert [("epoch 0" in str(each.message), "epoch(n)" in str(each.message)) for each in caught] == [(True, True)]


def test_other_warnings(hundred, tmp_path):
    with pytest.warns(ingest.IngestWarning, match="skip after shuffle"):
        hundred.shuffle().skip(1)
    stream = ingest.stream(write_numbered(tmp_path / "gz", [99, 99], "gzip"), ID).shuffle(buffer="1KiB")
    with pytest.warns(ingest.IngestWarning, match="more shards, or plain files") as caught:
        list(stream), list(stream)
    assert len(caught) == 1


def test_count_and_len(hundred):
    for unsized in hundred, hundred.batch(7), hundred.shuffle(), hundred.shuffle().repeat().batch(7):
        assert unsized
        with pytest.raises(TypeError, match="count"):
            len(unsized)
    assert (hundred.count(), hundred.skip(98).take(5).count(), hundred.batch(7).count()) == (100, 2, 15)
    shuffled = hundred.shuffle()
    for sized in (
        shuffled.batch(7),
        shuffled.batch(7, drop_remainder=True).repeat(2),
        hundred.shard(0, 3, remainder="keep").batch(11),
        shuffled.repeat().shard(1, 3).batch(7).take(40),
    ):
        assert len(sized) == sized.count() == sum(1 for _ in sized)
    with pytest.raises(ingest.UsageError, match="endless"):
        hundred.repeat().count()


def test_repeating_nothing_ends(hundred):
    assert list(hundred.take(0).repeat()) == list(hundred.take(0).repeat().shard(0, 2).batch(1)) == []


def test_skipped_records_shorten_batches_only_where_ranks_keep_step(tmp_path):
    path = write(tmp_path / "a", numbered(range(12)))
    path.write_bytes(flipped(path.read_bytes(), path.stat().st_size // 12 + 14))
    source = ingest.stream(path, ID, on_error="skip")
    assert [column([batch]) for batch in source.shard(0, 2).batch(3)] == [[0, 2], [3, 4, 5]]
    assert [column([batch]) for batch in source.shard(0, 2, remainder="keep").batch(3)] == [[0, 2, 3], [4, 5]]
    assert (source.count(), source.batch(11).count(), len(source.shard(0, 2).batch(3))) == (11, 1, 2)
    with pytest.raises(ingest.CorruptRecordError, match="Every record of a batch"):
        list(source.shard(0, 2).batch(1))
    with pytest.raises(ingest.UsageError, match="different numbers of steps"):
        source.shard(0, 2).batch(3, drop_remainder=True)
    assert column(source.shard(0, 2).repeat().batch(3, drop_remainder=True).take(2)) == [0, 2, 3, 4, 5, 0]


@pytest.mark.parametrize(
    ("chain", "way_out"),
    [
        (lambda s: s.shuffle(buffer=10_000), "needs a unit"),
        (lambda s: s.shuffle(10_000), "no number of rows"),
        (lambda s: s.shuffle(buffer="10000"), "needs a unit"),
        (lambda s: s.shard(0, 2).shuffle(), "before shard"),
        (lambda s: s.batch(2).shuffle(), "before shard, batch"),
        (lambda s: s.repeat().shuffle(), "repeat"),
        (lambda s: s.concatenate(s).shuffle(), "concatenate"),
        (lambda s: ingest.mix([s, s], [1, 1]).shuffle(), "mix"),
        (lambda s: s.shuffle().shuffle(), "once"),
        (lambda s: s.batch(2).shard(0, 2), "before batch"),
        (lambda s: s.shard(0, 2).shard(0, 2), "once"),
        (lambda s: s.shard(2, 2), "rank must be a whole number from 0 to 1"),
        (lambda s: s.shard(0, 2).concatenate(s), "before shard"),
        (lambda s: ingest.mix([s.shard(0, 2), s], [1, 1]), "sharded alike"),
        (lambda s: s.batch(0), "1 or more"),
    ],
)
def test_chains_that_cannot_keep_the_promises_are_refused(hundred, chain, way_out):
    with pytest.raises(ingest.UsageError, match=way_out):
        chain(hundred)


@pytest.mark.slow
def test_sorted_labels_mix_at_full_size(tmp_path):
    rows, pad = 100_000, blobs(bytes(9950))
    for file in range(8):
        ids = range(file * rows // 8, (file + 1) * rows // 8)
        write(tmp_path / str(file), (example(id=ints(row * 1024 // rows), pad=pad) for row in ids))
    labels = [len(set(column([batch]))) for batch in ingest.stream(tmp_path, ID).shuffle().batch(256, True)]
    for file in range(8):
        (tmp_path / str(file)).unlink()
    print(f"{sum(labels) / len(labels):.1f} labels in a batch")
    assert sum(labels) / len(labels) >= 165
