"""Steps that cannot be counted ahead: what they give, how they resume, and their merged states."""

import collections
import itertools
import json
import random

import numpy as np
import pyarrow.compute as pc
import pytest
from support.documents import Documents, real_tokens, run_in_stages, run_on_ranks
from support.elements import elements
from support.streams import check_resumes_at_every_step, column, rows

import ingest


def each_token(row):
    return [{"tokens": np.array([token])} for token in row["tokens"]]


def noisy(row, rng):
    return row | {"noise": rng.random()}


def size(row):
    return len(row["tokens"])


NAMES = {"each_token": each_token, "noisy": noisy, "size": size, "pc": pc}
BUCKETS = "bucket_by_sequence_length(size, [3, 7], [4, 3, 5])"
CHAINS = [
    "filter(size).batch(3)",
    "filter_batches(lambda columns: [len(row) > 0 for row in columns['tokens']]).batch(3)",
    "flat_map(each_token).batch(17)",
    "flat_map(each_token).map(noisy).filter(size).batch(17)",
    "flat_map(each_token).map_batches(dict).pack(7).batch(3)",
    "flat_map(lambda row: [row][: size(row)]).flat_map(each_token).pack(7).batch(3)",
    "map(dict).pack(3).batch(6)",
    "pack(14, method='best_fit').batch(2)",
    "batch(7).map(dict).unbatch().pack(5).batch(4)",
    "batch(7).unbatch().batch(3)",
    "prefetch().filter(pc.list_value_length(pc.field('tokens')) > 0).pack(9).prefetch().batch(2)",
    BUCKETS,
    f"flat_map(lambda row: [{{'tokens': row['tokens'][:4]}}, {{'tokens': row['tokens'][4:]}}]).{BUCKETS}",
    "group_by_window(lambda row: size(row) % 3, lambda key, rows: rows.batch(2), 5)",
]


def chained(stream, chain):
    return eval(f"stream.{chain}", {"stream": stream, **NAMES})


def tokens_of(rows):
    return sorted(token for row in rows for token in row["tokens"] if token)


@pytest.mark.parametrize("chain", CHAINS)
def test_each_resumes_at_every_step(tmp_path, block_bytes, small_groups, chain):
    block_bytes(256)
    documents = Documents(tmp_path / "data", count=36)
    batches = check_resumes_at_every_step(lambda: chained(documents.shuffled().select("tokens"), chain))
    assert tokens_of(itertools.chain(*batches)) == documents.tokens


@pytest.mark.parametrize("chain", CHAINS)
def test_each_gives_the_same_on_any_workers(documents, small_groups, chain, engine):
    other = documents.shuffled(engine=engine, workers=2 if engine == "ray" else 1)
    assert list(chained(other.select("tokens"), chain)) == list(chained(documents.shuffled().select("tokens"), chain))


@pytest.mark.parametrize("chain", CHAINS)
@pytest.mark.thorough
def test_no_token_is_lost_or_repeated_on_other_ranks(documents, small_groups, chain):
    draw = random.Random(chain)
    for before, passes in [
        ("shard(rank, ranks, remainder='keep', strided=strided)", 1),
        ("shard(rank, ranks, remainder='keep', strided=strided).repeat(2)", 2),
    ]:
        strided = draw.random() < 0.5

        def build(rank, ranks, before=before, strided=strided):
            names = {"stream": documents.shuffled().select("tokens"), "rank": rank, "ranks": ranks, "strided": strided}
            return chained(eval(f"stream.{before}", names), chain)

        stages = [(3, [2, 0, draw.randrange(16)]), (2, [draw.randrange(4), 1]), (2, 1), (5, None)]
        assert tokens_of(run_in_stages(build, stages)) == sorted(documents.tokens * passes)


@pytest.mark.parametrize(
    "chain",
    [
        "map(dict).pack(6).repeat(4).shard(rank, ranks, remainder='keep').batch(2)",
        "repeat(4).flat_map(each_token).shard(rank, ranks, remainder='keep').batch(12)",
        "shard(rank, ranks, remainder='keep').pack(6).repeat(2).concatenate(again.repeat(2)).batch(2)",
    ],
)
def test_ranks_may_stand_in_different_passes(tmp_path, chain):
    documents = Documents(tmp_path / "data", count=20)

    def build(rank, ranks):
        stream = documents.shuffled().select("tokens")
        again = stream.shard(rank, ranks, remainder="keep").pack(6)
        return eval(f"stream.{chain}", {"stream": stream, "rank": rank, "ranks": ranks, "again": again, **NAMES})

    stages = [(3, [1, 11, 5]), (2, [3, 1]), (4, [0, 1, 2, 99]), (5, None)]
    assert tokens_of(run_in_stages(build, stages)) == sorted(documents.tokens * 4)


@pytest.mark.parametrize(
    "chain", ["repeat().shard(rank, ranks).map(dict).pack(6)", "map(dict).pack(6).repeat().shard(rank, ranks)"]
)
def test_an_endless_run_uses_all_tokens_equally_often(documents, chain):
    def build(rank, ranks):
        stream = documents.shuffled().select("tokens")
        return eval(f"stream.{chain}.batch(2)", {"stream": stream, "rank": rank, "ranks": ranks})

    counts = collections.Counter(real_tokens(run_in_stages(build, [(3, 5), (2, 6), (5, 30)])))
    assert sorted(counts) == documents.tokens
    assert max(counts.values()) - min(counts.values()) <= 2 < min(counts.values())


def test_a_merged_state_goes_on_exactly_on_the_same_ranks(documents):
    def build(rank, ranks):
        return chained(documents.shuffled().shard(rank, ranks, remainder="keep"), BUCKETS)

    first, state = run_on_ranks(build, 3, 2)
    rest, _ = run_on_ranks(build, 3, None, state)
    assert [a + b for a, b in zip(first, rest, strict=True)] == run_on_ranks(build, 3, None)[0]


def test_random_numbers_follow_the_source_position(documents):
    def draws(row, rng):
        return [{"id": row["id"], "draw": draw} for draw in rng.random(rng.integers(4))]

    def build(rank, ranks):
        stream = documents.shuffled().shard(rank, ranks, remainder="keep").flat_map(draws).map(noisy)
        return stream.group_by_window(lambda row: row["noise"] < 0.5, window_size=4)

    def drawn(rows):
        return sorted(tuple(row.values()) for row in rows)

    alone = build(0, 1)
    first, second = drawn(rows(alone)), drawn(rows(alone))
    assert drawn(run_in_stages(build, [(3, 2), (2, 3), (5, None)])) == first != second
    assert len({row[1] for row in first}) == len({row[2] for row in first}) == len(first)


def test_a_batch_that_drew_random_numbers_is_made_again_as_it_was(documents):
    def build(rank, ranks):
        stream = documents.shuffled().select("id").shard(rank, ranks, remainder="keep").batch(8)
        return (
            stream.map(lambda batch, rng: batch | {"draw": np.full(len(batch["id"]), rng.random())}).unbatch().batch(3)
        )

    before, state = run_on_ranks(build, 3, 1)
    after, _ = run_on_ranks(build, 2, None, state)
    assert sorted(row["id"] for each in before + after for row in each) == documents.ids
    counts = collections.Counter(row["draw"] for each in before + after for row in each)
    assert [counts[each[0]["draw"]] for each in before] == [8, 8, 8]


@pytest.mark.parametrize(
    "chain",
    [
        "map(dict).pack(64).batch(2)",
        "flat_map(each_token).batch(128)",
        "group_by_window(lambda row: sum(row['tokens'][:1]) % 40000 == 1, window_size=20)",
    ],
)
def test_a_late_resume_reads_little(tmp_path, block_bytes, chain):
    block_bytes(1024)
    documents = Documents(tmp_path / "data", count=5000)

    def build():
        return chained(documents().shuffle(buffer="8KiB").select("tokens"), chain)

    batches = iter(stream := build())
    for _ in range(180):
        next(batches)
    (resumed := build()).load_state_dict(state := stream.state_dict())
    assert next(iter(resumed.epoch(0))) == next(batches)
    assert resumed.stats.bytes < stream.stats.bytes / 3
    assert len(json.dumps(state)) < 1500


def test_flat_map_takes_lists_generators_arrays_and_streams():
    numbers = ingest.from_tensor_slices(np.arange(4))
    for function in (lambda n: [n] * n, lambda n: (n for _ in range(n)), lambda n: np.full(n, n)):
        assert elements(numbers.flat_map(function)) == [1, 2, 2, 3, 3, 3]
    assert elements(numbers.flat_map(lambda n: ingest.from_tensor_slices(np.arange(2)).map(lambda k: n + k)))[-3:] == [
        3,
        3,
        4,
    ]
    twice = numbers.batch(3).flat_map(lambda batch: [batch, -batch])
    assert elements(twice) == [[0, 1, 2], [0, -1, -2], [3], [-3]]
    assert elements(twice.take(2).batch(2)) == [[[0, 1, 2], [0, -1, -2]]]
    with pytest.raises(ingest.SchemaError, match=r"not dict.*unbatch"):
        list(numbers.flat_map(lambda n: {"id": [n, n]}))


def test_the_elements_before_an_exception_still_come():
    def some(n):
        yield n
        yield 6 // (3 - int(n))

    stream = ingest.from_tensor_slices(np.arange(5)).flat_map(some).batch(2).as_numpy_iterator()
    assert [next(stream).tolist() for _ in range(3)] == [[0, 2], [1, 3], [2, 6]]
    with pytest.raises(ZeroDivisionError):
        next(stream)


def test_an_endless_flat_map_that_gives_nothing_raises(documents):
    with pytest.raises(ingest.DataError, match="endless"):
        next(iter(documents().repeat().flat_map(lambda row: [])))


def test_unbatch_also_splits_the_arrays_of_rows(documents):
    cube = np.arange(12).reshape(2, 3, 2)
    assert elements(ingest.from_tensor_slices(cube).unbatch()) == cube.reshape(6, 2).tolist()
    assert column(documents().select("tokens").unbatch(), "tokens") == documents.tokens
    with pytest.raises(ingest.SchemaError, match=r"'id'.*one value"):
        list(documents().unbatch())


def test_after_a_generator_they_resume_by_replay():
    def build():
        return ingest.from_generator(lambda: range(6)).flat_map(lambda n: [{"tokens": [n] * n}] * 2).pack(4).batch(2)

    check_resumes_at_every_step(build)
    with pytest.raises(ingest.StateError, match="replaying"):
        ingest.merge_states([build().state_dict()])


def test_a_function_that_is_not_deterministic_is_named(documents):
    calls = collections.Counter()

    def only_once(row):
        calls[row["id"]] += 1
        return calls[row["id"]] == 1

    def build(rank, ranks):
        return chained(documents().shard(rank, ranks, remainder="keep").filter(only_once), BUCKETS)

    with pytest.raises(ingest.StateError, match="must be deterministic"):
        run_in_stages(build, [(2, 2), (3, None)])


def test_states_that_cannot_be_merged(documents):
    def states(chain, ranks=2, steps=(1, 1, 1), seed=0):
        shards = (documents().shuffle(seed=seed).shard(rank, ranks, remainder="keep") for rank in range(ranks))
        streams = [chained(each, chain) for each in shards]
        return [
            (list(itertools.islice(each, count)), each.state_dict())[1]
            for each, count in zip(streams, steps, strict=False)
        ]

    in_step = [documents().shard(rank, 2).batch(2) for rank in range(2)]
    next(iter(in_step[0]))
    for wrong, message in [
        (states("window(3)"), "window resumes by replaying"),
        (states("scan(0, lambda state, row: (state, row))"), "scan resumes by replaying"),
        (states("batch(2)", 3)[:2], "each of the 3 ranks"),
        ([states("batch(2)")[0], states("batch(2)", seed=1)[1]], "the seed"),
        ([each.state_dict() for each in in_step], "after the same step"),
        ([{"version": 1}], "damaged"),
    ]:
        with pytest.raises(ingest.StateError, match=message):
            ingest.merge_states(wrong)
    with pytest.raises(ingest.StateError, match="merge_states"):
        documents().shuffle().shard(0, 3, remainder="keep").batch(2).load_state_dict(states("batch(2)")[0])
    assert ingest.merge_states([in_step[0].state_dict()] * 2) == in_step[0].state_dict()


@pytest.mark.frameworks
def test_text_through_a_real_tokenizer_loses_and_repeats_no_token(tmp_path, block_bytes):
    tokenizers = pytest.importorskip("tokenizers")
    block_bytes(512)
    lines = [" ".join(f"word{n}x{k}" for k in range(1 + n % 7)) for n in range(200)]
    (tmp_path / "text").write_text("\n".join(lines))
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(lines, vocab_size=400, special_tokens=["<end>"], show_progress=False)

    def build(rank, ranks):
        text = (
            ingest.stream(tmp_path / "text", format="text").shuffle(buffer="2KiB").shard(rank, ranks, remainder="keep")
        )
        return text.map(lambda row: {"tokens": tokenizer.encode(row["line"]).ids}).pack(16, separator=0).batch(2)

    expected = [token for line in lines for token in [*tokenizer.encode(line).ids, 0]]
    assert sorted(real_tokens(run_in_stages(build, [(3, 7), (2, 9), (5, None)]))) == sorted(expected)


@pytest.mark.parametrize("empty", [None, np.array([])])
def test_unbatch_of_empty_rows_has_no_bearing_on_the_others(empty):
    numbers = ingest.from_tensor_slices({"id": np.arange(600)})
    lists = numbers.map(lambda row: {"id": np.array([2**60 + row["id"]]) if row["id"] > 597 else empty})
    assert column(lists.unbatch()) == [2**60 + 598, 2**60 + 599]


def test_flat_map_refuses_an_endless_stream():
    numbers = ingest.from_tensor_slices({"id": [1]})
    with pytest.raises(ingest.UsageError, match="endless"):
        list(numbers.flat_map(lambda row: numbers.repeat()))
