import collections

import numpy as np
import pytest
from support.elements import elements

import ingest


def numbers(start, stop):
    return ingest.from_tensor_slices(np.arange(start, stop))


def test_sources_keep_their_order_and_their_proportions():
    rows = elements(ingest.mix([numbers(0, 9000), numbers(10_000, 19_000), numbers(-5, 0)], [3, 1, 0]))
    first, second = [n for n in rows if n < 10_000], [n for n in rows if n >= 10_000]
    assert first == list(range(9000)), "it ends when a source does"
    assert second == list(range(10_000, 10_000 + len(second)))
    assert 2800 < len(second) < 3200
    assert 200 < sum(n >= 10_000 for n in rows[:1000]) < 300


def test_the_seed_picks_the_sources_and_each_epoch_shuffles_them():
    def build(seed):
        return ingest.mix([numbers(0, 50).shuffle(), numbers(50, 99).shuffle()], [1, 1], seed)

    stream = build(1)
    first, second = elements(stream), elements(stream)
    assert first == elements(build(1)) != second
    assert [n < 50 for n in first] == [n < 50 for n in second] != [n < 50 for n in elements(build(2))]


@pytest.mark.filterwarnings("ignore:The ranks start far apart")
@pytest.mark.parametrize("strided", [False, True])
def test_ranks_share_a_mix(strided):
    mixed = ingest.mix([numbers(0, 300), numbers(-7, 0).shuffle().repeat()], [2, 1])
    shares = [elements(mixed.shard(rank, 3, remainder="keep", strided=strided)) for rank in range(3)]
    assert mixed.count() == sum(map(len, shares))
    whole = elements(mixed)
    assert shares == [whole[rank::3] for rank in range(3)] if strided else np.concatenate(shares).tolist() == whole


def test_an_endless_mix_is_exact_over_many_stretches():
    mixed = ingest.mix([numbers(0, 1000).repeat(), numbers(-1000, 0).repeat()], [0.9, 0.1]).take(3 * 65_536)
    assert abs(sum((batch < 0).sum() for batch in mixed.numpy()) - 0.1 * 3 * 65_536) < 3


@pytest.mark.filterwarnings("ignore:A stream of this mix has a filter")
def test_mixes_nest_and_take_transforms_on_either_side():
    inner = ingest.mix([numbers(0, 40).filter(lambda n: n % 2), numbers(100, 200).map(lambda n: n + 0.5)])
    kinds = collections.defaultdict(list)
    for n in elements(ingest.mix([inner, numbers(-900, 0)]).map(lambda n: 2 * n)):
        kinds[0 if n < 0 else 1 if n < 100 else 2].append(n / 2)
    assert kinds[0] == list(range(-900, -900 + len(kinds[0])))
    assert kinds[1] == list(range(1, 40, 2))
    assert kinds[2] == [n + 0.5 for n in range(100, 100 + len(kinds[2]))]
    assert all(len(each) >= 20 for each in kinds.values())


@pytest.mark.parametrize(
    ("streams", "weights", "message"),
    [
        (lambda s: [s, s], [1], "one weight for each"),
        (lambda s: [s, s], [1, -1], "one weight for each"),
        (lambda s: [s, s], [0, 0], "one weight for each"),
        (lambda s: [s, s], [1, float("nan")], "one weight for each"),
        (lambda s: [], [], "one or more streams"),
        (lambda s: [s, s.batch(2)], [1, 1], "before batch"),
        (lambda s: [s, ingest.from_tensor_slices([0.5])], [1, 1], "equal schemas"),
        (lambda s: [s, ingest.from_tensor_slices({"other": [1]})], [1, 1], "equal schemas"),
        (lambda s: [s, s.map(lambda n: {"other": n})], [1, 1], "same dicts and tuples"),
    ],
)
def test_what_cannot_be_mixed_is_refused(streams, weights, message):
    with pytest.raises(ingest.IngestError, match=message):
        list(ingest.mix(streams(numbers(0, 50)), weights))


def test_a_function_after_a_mix_of_tiny_sources_does_not_read_thousands_of_rows_ahead():
    seen = []
    tiny = ingest.from_tensor_slices({"id": [1, 2, 3]}, workers=2).map(lambda row: seen.append(1) or row).repeat()
    rows = ingest.mix({"a": tiny, "b": tiny}).filter(lambda row: True).batch(4).take(100)
    assert len(list(rows)) == 100
    assert len(seen) < 1000
