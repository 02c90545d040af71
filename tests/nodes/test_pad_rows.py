"""`shard(remainder="pad")`, and the count of what is left after a resume."""

import itertools
import math

import numpy as np
import pyarrow.compute as pc
import pytest
from support.elements import counted, elements
from support.streams import check_resumes_at_every_step, column, rows

import ingest
from ingest.integrations._counts import batches_left


def numbered(count):
    return ingest.from_tensor_slices({"id": np.arange(count)})


def real(batches):
    return [row["id"] for row in rows(batches) if not row["is_padding"]]


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize(("count", "ranks"), [(41, 4), (40, 4), (3, 8), (1, 2), (7, 1), (0, 3)])
def test_every_row_comes_once_in_equal_steps(count, ranks, strided):
    for rank in range(ranks):
        padded, kept = (
            numbered(count).shuffle().shard(rank, ranks, remainder=how, strided=strided) for how in ("pad", "keep")
        )
        batches, share = list(padded.batch(5)), math.ceil(count / ranks)
        assert real(batches) == column(kept)
        assert len(batches) == len(padded.batch(5)) == math.ceil(share / 5)
        assert len(column(batches)) == padded.count() == share
        assert set(column(batches)) <= set(range(count))


CHAINS = {
    "plain": lambda rows: rows.batch(5),
    "map": lambda rows: rows.map(lambda row, rng: {"id": row["id"], "x": {"r": rng.random(), "n": len(row)}}).batch(5),
    "map_batches": lambda rows: rows.map_batches(lambda rows: {"id": rows["id"]}).batch(5),
    "select": lambda rows: rows.batch(5).select("id"),
    "select by name": lambda rows: rows.select("id", "is_padding").batch(5),
    "select after padded_batch": lambda rows: rows.padded_batch(5).select("id", "tokens").select("id"),
    "select after take": lambda rows: rows.take(100).prefetch().batch(5).select("id"),
    "repeat": lambda rows: rows.repeat(1).map(lambda row: {"id": row["id"]}).batch(5),
}


@pytest.mark.parametrize("chain", CHAINS)
def test_the_mark_outlasts_functions_of_rows_and_resumes(source, chain):
    def build(rank=3):
        return CHAINS[chain](source().shuffle().shard(rank, 4, remainder="pad"))

    batches = check_resumes_at_every_step(build)
    assert [[row["is_padding"] for row in batch] for batch in batches] == [[False] * 5] * 2 + [[True]]
    assert sorted(n for rank in range(4) for n in real(build(rank))) == list(range(41))
    assert build().schema.to_arrow().names[-1] == "is_padding"
    assert next(iter(build().numpy()))["is_padding"].dtype == bool


@pytest.mark.parametrize("strided", [False, True])
@pytest.mark.parametrize("worlds", [(4, 3, 5), (3, 8, 2), (2, 1, 7)])
@pytest.mark.parametrize("steps", [1, 2, 3])
def test_rank_0s_state_resumes_on_any_number_of_ranks(source, worlds, steps, strided):
    seen, state = [], None
    for stage, ranks in enumerate(worlds):
        streams = [
            source().shuffle().shard(rank, ranks, remainder="pad", strided=strided).batch(5) for rank in range(ranks)
        ]
        taken = set()
        for stream in streams:
            if state:
                stream.load_state_dict(state)
            left = batches_left(stream)
            batches = list(itertools.islice(stream, min(steps, left) if stage < 2 else None))
            assert len(batches) == (min(steps, left) if stage < 2 else left)
            taken.add(len(batches))
            seen += real(batches)
        assert len(taken) == 1
        state = streams[0].state_dict()
    assert sorted(seen) == list(range(41))


def test_an_endless_stream_needs_no_copies(source):
    batches = list(source().repeat().shard(3, 4, remainder="pad").batch(10).take(9))
    assert len(real(batches)) == 90


def test_what_cannot_be_marked_or_keep_step_is_refused(source):
    padded = source().shard(1, 2, remainder="pad")
    for build, message in [
        (lambda: counted(5).shard(1, 2, remainder="pad"), "must be a dict"),
        (lambda: padded.map(lambda row: (row["id"], row["score"])), "must be a dict"),
        (lambda: padded.map(lambda row: {"is_padding": 1}), "have already"),
        (lambda: padded.filter(bool), 'under remainder="pad"'),
        (lambda: padded.repeat().filter(bool), 'under remainder="pad"'),
        (lambda: padded.flat_map(lambda row: [row]), 'remainder="pad"'),
        (lambda: padded.select("tokens").pack(4), 'remainder="pad"'),
        (lambda: padded.take_while(bool), 'under remainder="pad"'),
        (lambda: padded.take(5).map_batches(dict), "earlier"),
    ]:
        with pytest.raises(ingest.UsageError, match=message):
            list(build())
    assert elements(padded.batch(21).map(lambda batch: (~batch["is_padding"]).sum())) == [20]


@pytest.mark.parametrize(
    "chain",
    [
        lambda rows: rows.batch(4),
        lambda rows: rows.batch(4, drop_remainder=True).take(9).skip(2),
        lambda rows: rows.shard(1, 2).take(17).repeat(2).batch(3),
        lambda rows: rows.shard(1, 2).repeat().batch(3).take(11),
        lambda rows: rows.shard(0, 2).map_batches(dict).batch(6).repeat(2).prefetch(),
        lambda rows: rows.batch(8).concatenate(rows.take(9).batch(2)),
        lambda rows: rows.filter(pc.field("id") > 9).shard(1, 2, remainder="pad").batch(3),
        lambda rows: rows.select("tokens").pack(4).shard(1, 2, remainder="pad").batch(3),
        lambda rows: rows.select("tokens").pack(4).batch(3),
        lambda rows: ingest.mix([rows.shard(1, 2), rows.repeat().shard(1, 2)]).batch(3),
        lambda rows: rows.shard(1, 2).zip(rows.take(30).shard(1, 2)).batch(4),
    ],
)
@pytest.mark.filterwarnings("ignore:skip after shuffle")
def test_the_batches_left_are_counted_at_every_step(source, chain):
    stream = chain(source().shuffle())
    left = [batches_left(stream), *(batches_left(stream) for _ in stream)]
    assert left == list(range(len(stream), -1, -1))


@pytest.mark.parametrize("ranks", [2, 5])
def test_each_pack_and_each_batch_of_packs_has_random_numbers_of_its_own(ranks):
    packs = ingest.from_tensor_slices({"tokens": np.arange(24).reshape(8, 3)}).pack(6)
    share = packs.shard(ranks - 1, ranks, remainder="pad")
    for chain in (
        share.batch(1).map(lambda batch, rng: {"noise": rng.random(1)}),
        share.map(lambda pack, rng: {"noise": rng.random()}),
    ):
        assert len(set(column(chain, "noise"))) == math.ceil(4 / ranks)


@pytest.mark.parametrize("step", [lambda rows: rows.flat_map(lambda row: [row, row]), lambda s: s.batch(2).unbatch()])
def test_a_step_that_holds_rows_resumes_after_the_copies(step):
    check_resumes_at_every_step(lambda: step(numbered(5).shard(1, 2, remainder="pad").repeat()).batch(3).take(5))
