"""Mixes whose sources are named or sharded, mixes in a pattern, and `zip`."""

import collections
import itertools
import json

import numpy as np
import pytest
from support.documents import Documents, real_tokens, run_in_stages, run_on_ranks
from support.elements import elements
from support.order_reference import dealt_by_pass, mix_sources
from support.records import blobs, example, ints, write
from support.streams import check_resumes_at_every_step, column, rows

import ingest


def numbers(start, stop):
    return ingest.from_tensor_slices({"id": np.arange(start, stop)})


@pytest.mark.parametrize("format", ["tfrecord", "parquet"])
def test_a_language_models_run_loses_and_repeats_no_token(tmp_path, block_bytes, format):
    block_bytes(256)
    sets = {
        name: Documents(tmp_path / name, count, first, format)
        for name, count, first in (("web", 70, 0), ("code", 20, 100), ("books", 30, 200))
    }
    state, steps = None, []
    for ranks, count, weights in (
        (3, 7, {"web": 0.7, "code": 0.3}),
        (2, 9, {"code": 1, "books": 1, "web": 1}),
        (5, 25, {"web": 2, "books": 1, "code": 1}),
    ):

        def build(rank, ranks, weights=weights):
            packs = {name: sets[name].shuffled().select("tokens").pack(4).repeat() for name in weights}
            return ingest.mix({name: each.shard(rank, ranks) for name, each in packs.items()}, weights).batch(2)

        each, state = run_on_ranks(build, ranks, count, state)
        steps += zip(*each, strict=True)
        assert state["rank"] is None and len(json.dumps(state)) < 1000
    for documents in sets.values():
        own, seen = set(documents.tokens), collections.Counter()
        for step in (step for step in steps if step[0]["tokens"][0] in own):
            tokens = real_tokens(step)
            assert own.issuperset(tokens), "all ranks draw from one source"
            seen.update(tokens)
            assert max(seen.values()) - min(seen[token] for token in own) <= 1, "a pass is through before the next"
        assert min(seen[token] for token in own) >= 1


@pytest.mark.parametrize("period", [2, 7, 23])
def test_a_source_is_dealt_as_the_reference_deals_it(period):
    def build(rank, ranks):
        return ingest.mix([numbers(0, period).repeat().shard(rank, ranks)]).batch(1)

    remaining, state = list(range(400)), None
    for ranks, steps in (3, 2), (2, 11), (5, 1), (3, 20):
        each, state = run_on_ranks(build, ranks, steps, state)
        dealt = dealt_by_pass(remaining, period, ranks, steps)
        assert [[row["id"] for row in step] for step in zip(*each, strict=True)] == (np.array(dealt) % period).tolist()
        remaining = [position for position in remaining if not any(position in step for step in dealt)]


def test_golden_turns_and_hands():
    sources = {"b": numbers(100, 107).repeat().shard(1, 2), "a": numbers(0, 7).repeat().shard(1, 2)}
    ids = column(ingest.mix(sources, {"a": 1, "b": 3}, seed=5).take(40))
    assert [n // 100 for n in ids] == list(itertools.islice(mix_sources([1, 3], 5, 1), 40))
    assert [n for n in ids if n >= 100][:8] == [103, 104, 105, 100, 104, 105, 106, 103]


def test_weights_are_shares_of_the_rows_delivered():
    rare = numbers(0, 1000).repeat().filter(lambda row: row["id"] % 50 == 0)
    common = numbers(1000, 2000).repeat()
    for mixed in ingest.mix({"rare": rare, "common": common}), ingest.mix([rare.shard(0, 2), common.shard(0, 2)]):
        assert 450 < sum(n < 1000 for n in column(mixed.take(1000))) < 550
    with pytest.warns(ingest.IngestWarning, match="filter"):
        ingest.mix([rare, common])


def test_ranks_that_would_repeat_a_source_early_give_one_warning(recwarn):
    small, large = numbers(0, 1000).shuffle().repeat(), numbers(1000, 8000).shuffle().repeat()
    list(ingest.mix([small, large], [1, 7]).shard(1, 4).take(9))
    list(ingest.mix([small, large]).shard(1, 4, strided=True).take(9))
    assert not recwarn
    early = ingest.mix([small, large]).shard(1, 4).take(9)
    list(early), list(early)
    assert ["shard on each source" in str(each.message) for each in recwarn] == [True]


def test_named_sources_go_on_where_they_were():
    def build(**weights):
        return ingest.mix({name: numbers(1000 * ord(name), 1000 * ord(name) + 999) for name in weights}, weights).batch(
            10
        )

    ids, state = [], None
    for weights in {"a": 1, "b": 1}, {"c": 1, "b": 5}, {"a": 1, "b": 0, "c": 1}, {"b": 1}:
        (each,), state = run_on_ranks(lambda *_, weights=weights: build(**weights), 1, 4, state)
        ids += [row["id"] for row in each]
    for name in "abc":
        own = [n % 1000 for n in ids if n // 1000 == ord(name)]
        assert own == list(range(len(own))) and len(own) > 15
    with pytest.raises(ingest.StateError, match="source 'a' is not the one"):
        ingest.mix({"a": numbers(0, 5)}).batch(10).load_state_dict(state)
    with pytest.raises(ingest.StateError, match="another mix"):
        build(z=1).load_state_dict(state)


def test_uneven_sources_and_steps_after_the_mix_merge_too(tmp_path):
    sets = {name: Documents(tmp_path / name, 200, first) for name, first in (("a", 0), ("b", 500), ("c", 1000))}
    packs, state = [], None
    for ranks, names in (3, "ab"), (2, "abc"), (5, "abc"), (2, "bc"):

        def build(rank, ranks, names=names):
            sources = {name: sets[name]().select("tokens").repeat() for name in names}
            sources["b"] = sources["b"].flat_map(
                lambda row: [{"tokens": row["tokens"][:3]}, {"tokens": row["tokens"][3:]}]
            )
            return ingest.mix(sources).shard(rank, ranks).pack(5).batch(2)

        each, state = run_on_ranks(build, ranks, 6, state)
        packs += itertools.chain(*each)
    tokens = real_tokens(packs)
    assert len(tokens) == len(set(tokens)) == 12 * 6 * 2 * 5


@pytest.mark.parametrize(
    "chain",
    [
        "mix({'a': a, 'b': b.repeat()}).batch(7)",
        "mix([a.shard(1, 2), b.repeat().shard(1, 2)], [1, 2]).batch(7)",
        "mix([a, b.repeat()], pattern=[0, 1, 1]).shard(1, 2, strided=True).batch(7)",
        "mix([a.filter(lambda row: row['id'] % 2), b], pattern=[0, 1]).batch(5)",
        "a.zip(b.repeat()).map(lambda a, b, rng: (a, b, rng.random())).shard(1, 2).batch(5)",
        "a.filter(lambda row: row['id'] % 2).zip(b, a).batch(4)",
        "a.batch(5).zip(b.batch(3))",
    ],
)
def test_each_resumes_at_every_step_on_any_workers(tmp_path, block_bytes, chain, engine):
    block_bytes(256)
    a, b = Documents(tmp_path / "a", 40), Documents(tmp_path / "b", 17, 100)

    def build(**options):
        return eval(chain, {"mix": ingest.mix, "a": a.shuffled(**options), "b": b.shuffled(**options)})

    expected = (
        check_resumes_at_every_step(build) if engine == "local" else [each.to_pylist() for each in build().epoch(1)]
    )
    assert [batch.to_pylist() for batch in build(engine=engine, workers=1).epoch(1)] == expected
    if "shard" in chain:
        assert len(build()) == len(expected)


def test_a_pattern_takes_turns_until_a_source_ends():
    a, b = numbers(0, 5), numbers(100, 109)
    assert column(ingest.mix([a, b], pattern=[0, 0, 1])) == [0, 1, 100, 2, 3, 101, 4]
    assert column(ingest.mix({"x": b, "a": a}, pattern=["x", "a", "a"])) == [100, 0, 1, 101, 2, 3, 102, 4]
    assert column(ingest.mix([a.filter(lambda row: row["id"] % 2), b], pattern=[1, 0])) == [100, 1, 101, 3, 102]
    long = ingest.mix([a.repeat(10**9), b.repeat(10**9)], pattern=[0, 0, 1]).take(6 * 10**9 + 4)
    assert column(long.shard(1, 2).take(2)) == [101, 2]


def test_a_look_at_a_mix_of_single_repeated_rows_makes_few_passes():
    foo, bar = (ingest.from_tensor_slices({"id": [n]}).repeat() for n in (1, 2))
    mixed = ingest.mix([foo, bar], pattern=[0, 0, 1])
    assert column(mixed.take(4)) == [1, 1, 2, 1]
    assert next(iter(mixed)).num_rows < 100


def test_zip_gives_tuples_until_the_shortest_ends():
    a, b = ingest.from_tensor_slices(np.arange(5)), numbers(10, 13)
    assert elements(a.zip(b, a)) == [(n, {"id": 10 + n}, n) for n in range(3)]
    assert elements(a.batch(2).zip(b.batch(3))) == [([0, 1], {"id": [10, 11, 12]})]
    assert elements(a.zip(b).shard(1, 3)) == [(1, {"id": 11})]


def test_a_skipped_record_takes_its_partner_with_it(tmp_path):
    source = write(tmp_path / "rows", [example(id=blobs(b"bad") if n == 1 else ints(n)) for n in range(4)])
    pairs = ingest.stream(source, {"id": "int64"}, on_error="skip").zip(numbers(0, 4))
    assert [(row["0.id"], row["1.id"]) for row in rows(pairs)] == [(0, 0), (2, 2), (3, 3)]


def test_a_zip_of_uneven_shards_merges():
    def build(rank, ranks):
        return (
            numbers(0, 30)
            .shard(rank, ranks, remainder="keep")
            .zip(numbers(0, 30).shard(rank, ranks, remainder="keep"))
            .batch(2)
        )

    pairs = [(row["0.id"], row["1.id"]) for row in run_in_stages(build, [(3, [1, 3]), (4, None)])]
    assert sorted(pairs) == [(n, n) for n in range(30)]


def test_a_source_whose_filter_keeps_nothing_raises():
    starved = numbers(0, 50).repeat().filter(lambda row: False)
    with pytest.raises(ingest.DataError, match="kept none"):
        list(ingest.mix({"a": starved, "b": numbers(0, 9).repeat()}).flat_map(lambda row: [row]).take(99))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: ingest.mix([a.shard(0, 2), a]), "not sharded alike"),
        (lambda a: ingest.mix([a.shard(0, 2), a.shard(0, 2)]).shard(0, 2), "already sharded"),
        (lambda a: ingest.mix({"web": a}, {"wbe": 1}), "name 'wbe', but the streams are 'web'"),
        (lambda a: ingest.mix([a, a], pattern=[0, 2]), "pattern must be"),
        (lambda a: ingest.mix([a, a], [1, 1], pattern=[0]), "not both"),
        (lambda a: ingest.mix([a.batch(2), a.batch(2)]), "before batch"),
        (lambda a: a.zip(a.batch(2)), "batch all"),
        (lambda a: a.zip(a).shuffle(), "belong together"),
        (lambda a: a.zip([1, 2]), "other streams"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(ingest.UsageError, match=message):
        call(numbers(0, 9))


def mix_of(tmp_path, then):
    """The documents of "a", and a function that builds a mix of the named sources with `then` after it."""
    sets = {"a": Documents(tmp_path / "a", 30), "b": Documents(tmp_path / "b", 30, 100)}

    def of(names):
        return lambda rank, ranks: then(
            ingest.mix({name: sets[name]().select("tokens").shard(rank, ranks, remainder="keep") for name in names})
        )

    return sets["a"], of


@pytest.mark.parametrize("length", [7, 16, {"tokens": 16}])
def test_removing_a_source_within_a_group_of_best_fit_packs_keeps_the_other_rows(tmp_path, length):
    overlong = "split" if length == 7 else "raise"
    kept, of = mix_of(tmp_path, lambda rows: rows.pack(length, method="best_fit", overlong=overlong).batch(1))
    state, tokens = None, []
    for names, ranks, steps in ("ab", 2, 4), ("a", 1, 2), ("a", 3, None):
        each, state = run_on_ranks(of(names), ranks, steps, state)
        tokens += [token for packs in each for pack in packs for token in pack["tokens"] if 0 < token < 10_000]
    assert sorted(tokens) == kept.tokens


@pytest.mark.parametrize(
    "then",
    [
        lambda rows: rows.batch(16).unbatch().batch(1),
        lambda rows: rows.group_by_window(lambda row: 0, lambda key, window: window.batch(1), 16),
    ],
)
def test_removing_a_source_is_refused_where_other_rows_would_be_lost(tmp_path, then):
    _, of = mix_of(tmp_path, then)
    _, state = run_on_ranks(of("ab"), 1, 1)
    with pytest.raises(ingest.StateError, match="weight of 0"):
        run_on_ranks(of("a"), 1, 1, state)


def test_a_repeated_source_with_no_rows_does_not_end_the_mix_in_silence():
    sources = {"large": numbers(0, 50), "tiny": numbers(50, 52)}
    mixed = ingest.mix({name: each.shard(0, 3).repeat() for name, each in sources.items()})
    with pytest.raises(ingest.DataError, match=r"'tiny'.*repeat\(\) before shard\(\)"):
        list(itertools.islice(mixed.batch(4), 10))


def test_ranks_keep_step_once_the_only_uneven_source_has_been_removed():
    def of(*names):
        def build(rank, ranks):
            sources = {"even": numbers(0, 100), "uneven": numbers(100, 200).filter(lambda row: row["id"] % 70 < 35)}
            return ingest.mix({name: sources[name].repeat().shard(rank, ranks) for name in names}).batch(4)

        return build

    first, state = run_on_ranks(of("even", "uneven"), 2, [2, 3])
    second, state = run_on_ranks(of("even"), 2, 3, state)
    ids = [row["id"] for each in first + second for row in each]
    assert state["rank"] is None and len(set(ids)) == len(ids)
