import itertools
import pickle

import numpy as np
import pytest
from support.elements import typed
from support.streams import check_resumes_at_every_step, column, through_json

import ingest
from ingest.nodes import transform

pytestmark = pytest.mark.filterwarnings("ignore::ingest.IngestWarning")


def noisy(row, rng):
    return {"id": row["id"], "tokens": row["tokens"], "noise": rng.random() if row["id"] % 7 else 1}


def centred(columns, rng):
    return {"id": columns["id"], "centred": columns["id"] - columns["id"].mean() + rng.random()}


def coin(row, rng):
    return rng.random() < 0.7


def length(row):
    return len(row["tokens"])


def summed(total, row):
    return total + row["id"].sum(), {"id": row["id"], "total": total + row["id"]}


def shuffled(stream):
    return stream.shuffle(seed=3, buffer="900B")


def samples():
    return ({"id": n, "tokens": [n] * (n % 3)} for n in range(20))


def kept(stream):
    return shuffled(stream).shard(1, 2, remainder="keep")


CHAINS = {
    "map": lambda s: shuffled(s).map(noisy).batch(6),
    "map, unbatched": lambda s: shuffled(s.map(noisy)),
    "map, sharded": lambda s: shuffled(s).shard(1, 2).map(noisy).batch(4),
    "map after batch": lambda s: shuffled(s).batch(6).map(centred),
    "map_batches": lambda s: shuffled(s).map_batches(centred).shard(1, 2).batch(3),
    "map_batches after take": lambda s: shuffled(s).shard(0, 2).take(17).map_batches(centred).batch(3),
    "map_batches after filter": lambda s: s.filter(coin).take(20).map_batches(centred).filter(coin).batch(2),
    "filter": lambda s: shuffled(s).filter(coin).batch(5),
    "filter, unbatched": lambda s: kept(s).filter(coin),
    "filter, twice": lambda s: s.filter(coin).skip(2).filter(coin).map(noisy).batch(4),
    "filter, endless": lambda s: shuffled(s).repeat().shard(1, 2).filter(coin).batch(6).take(6),
    "filter after batch": lambda s: shuffled(s).batch(5).filter(coin),
    "select": lambda s: shuffled(s).select("name").batch(9),
    "padded_batch": lambda s: shuffled(s).shard(0, 2).padded_batch(4),
    "prefetch": lambda s: shuffled(s).batch(6).prefetch(3),
    "prefetch, unbatched": lambda s: shuffled(s).prefetch(3),
    "bucket_by_sequence_length": lambda s: shuffled(s).bucket_by_sequence_length(length, [2, 4], [6, 5, 4]),
    "group_by_window": lambda s: kept(s).group_by_window(length, lambda key, window: window.batch(3), 4),
    "window": lambda s: shuffled(s).window(7, 5),
    "window, batched": lambda s: s.select("id").window(3, 2, drop_remainder=True).batch(4),
    "scan": lambda s: shuffled(s).scan(0, summed).batch(6).repeat(2),
    "scan, unbatched": lambda s: shuffled(s).scan(0, summed),
    "scan after batch": lambda s: shuffled(s).batch(6).scan(0, summed),
    "take_while": lambda s: s.take_while(lambda row: row["id"] < 30).batch(7),
    "apply": lambda s: s.apply(shuffled).batch(9),
    "mix": lambda s: ingest.mix([shuffled(s).filter(coin), s.take(5).repeat()], [3, 1]).map(noisy).batch(8),
    "slices": lambda s: shuffled(ingest.from_tensor_slices({"id": np.arange(30)})).shard(1, 2).batch(4),
    "generator": lambda s: ingest.from_generator(samples).map(noisy).batch(3).prefetch(2),
    "generator, unbatched": lambda s: ingest.from_generator(samples).filter(coin).repeat(2),
    "generator, map_batches": lambda s: ingest.from_generator(samples).map_batches(centred).batch(3),
    "generator of batches": lambda s: ingest.from_generator(lambda: [list(samples())] * 3, batched=True).map(centred),
}


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch):
    monkeypatch.setattr(transform, "_WHOLE_CHUNK_ROWS", 8)


@pytest.mark.parametrize("chain", CHAINS)
def test_each_method_resumes_at_every_step(source, chain):
    assert len(check_resumes_at_every_step(lambda: CHAINS[chain](source()).numpy(), typed)) > 1


@pytest.mark.parametrize("chain", ["filter, unbatched", "scan, unbatched", "generator, unbatched", "map, sharded"])
def test_as_numpy_iterator_resumes_at_every_element(source, chain):
    unbroken = CHAINS[chain](source())
    whole = [(typed(element), unbroken.state_dict()) for element in unbroken.as_numpy_iterator()]
    assert whole
    for step, (_, state) in enumerate(whole, 1):
        resumed = CHAINS[chain](source())
        resumed.load_state_dict(through_json(state))
        assert list(map(typed, resumed.as_numpy_iterator())) == [element for element, _ in whole[step:]]


def test_map_batches_after_a_take_moves_to_other_ranks(source):
    def build(rank, world_size):
        return shuffled(source()).shard(rank, world_size).take(99).map_batches(centred).batch(3)

    first = [build(rank, 3) for rank in range(3)]
    seen = [row for stream in first for row in column(itertools.islice(stream, 1))]
    for rank in range(2):
        stream = build(rank, 2)
        stream.load_state_dict(first[0].state_dict())
        seen += column(stream)
    assert sorted(seen) == list(range(41))


@pytest.mark.parametrize(
    ("saving", "loading"),
    [
        (lambda s: s.window(3), lambda s: s.window(4)),
        (lambda s: s.batch(3).scan(0, summed), lambda s: s.batch(4).scan(0, summed)),
        (lambda s: s.filter(coin), lambda s: s),
        (lambda s: ingest.from_tensor_slices([1, 2]), lambda s: ingest.from_tensor_slices([1, 2, 3])),
        (lambda s: kept(s).filter(coin), lambda s: shuffled(s).shard(0, 2, remainder="keep").filter(coin)),
    ],
)
def test_a_state_whose_position_would_mean_something_else_is_refused(source, saving, loading):
    with pytest.raises(ingest.StateError):
        loading(source()).load_state_dict(saving(source()).state_dict())


def test_maps_and_prefetch_may_change_between_saving_and_loading(source):
    saving = shuffled(source()).batch(4)
    batches = iter(saving)
    next(batches)
    loading = shuffled(source()).map(noisy).padded_batch(3).map(dict).prefetch(1)
    loading.load_state_dict(saving.state_dict())
    assert column(loading) == column(batches)


def test_an_output_shares_its_streams_position(source):
    stream = shuffled(source()).batch(41)
    orders = {tuple(batch["id"]) for _ in range(3) for batch in stream.numpy()}
    assert len(orders) == stream.current_epoch == 3


@pytest.mark.parametrize("chain", ["map, sharded", "bucket_by_sequence_length", "slices", "generator"])
def test_a_stream_pickles_with_its_position(source, chain):
    stream = CHAINS[chain](source()).numpy()
    batches = iter(stream)
    next(batches)
    copy = pickle.loads(pickle.dumps(stream))
    assert copy.state_dict() == stream.state_dict()
    copy.load_state_dict(copy.state_dict())
    assert list(map(typed, copy)) == list(map(typed, batches))
