"""`set_epoch`, and what `shard()` does where no process group is running."""

import itertools
import subprocess
import sys
import warnings

import pytest
from support.streams import column, through_json

import ingest


@pytest.fixture(params=["with len", "without"])
def build(source, request):
    rows = source().shuffle()
    return lambda: (rows if request.param == "with len" else rows.filter(lambda row: True)).batch(8)


def loaded(build, epoch, steps):
    saving, loading = build(), build()
    list(itertools.islice(saving.epoch(epoch), steps))
    loading.load_state_dict(through_json(saving.state_dict()))
    return loading


def order(build, epoch):
    return column(build().epoch(epoch))


def test_set_epoch_chooses_the_next_loop_and_the_loops_count_on(build):
    stream = build()
    for epoch in 4, 4, 0:
        stream.set_epoch(epoch)
        assert (stream.current_epoch, stream.state_dict()["epoch"]) == (epoch, epoch)
        assert column(stream) == order(build, epoch)
    assert column(stream) == order(build, 1)
    with pytest.raises(ingest.UsageError, match="epoch"):
        stream.set_epoch(-1)


def test_a_stream_built_for_each_epoch_does_not_warn_if_it_is_told_the_epoch(build):
    with warnings.catch_warnings(action="error"):
        for _ in range(2):
            (stream := build()).set_epoch(0)
            assert len(column(stream)) == 41


@pytest.mark.parametrize("first", [0, 5, 9])
@pytest.mark.parametrize("peeks", [False, True])
def test_a_loaded_position_wins_and_later_calls_count_on_from_it(build, first, peeks):
    stream = loaded(build, 5, 2)
    if peeks:
        next(iter(stream))
    stream.set_epoch(first)
    assert column(stream) == order(build, 5)[16:]
    stream.set_epoch(first + 2)
    assert column(stream) == order(build, 7)


def test_a_position_loaded_after_set_epoch_wins_too(build):
    stream = build()
    stream.set_epoch(0)
    stream.load_state_dict(loaded(build, 5, 2).state_dict())
    assert column(stream) == order(build, 5)[16:]
    stream.set_epoch(1)
    assert column(stream) == order(build, 6)


def test_a_position_on_the_last_batch_costs_no_epoch(build):
    for epoch, rest in (5, []), (6, order(build, 6)):
        stream = loaded(build, 5, 6)
        stream.set_epoch(epoch)
        assert column(stream) == rest
        stream.set_epoch(epoch + 1)
        assert column(stream) == order(build, epoch + 1)


def test_a_loop_that_stops_at_the_one_batch_left_does_not_get_it_again(build):
    stream = loaded(build, 5, 5)
    stream.set_epoch(5)
    assert column([next(iter(stream))]) == order(build, 5)[40:]
    stream.set_epoch(6)
    assert column(stream) == order(build, 6)


def test_an_iterator_that_was_just_made_for_that_epoch_keeps_the_position(build):
    stream = build()
    batches = iter(stream)
    stream.set_epoch(0)
    next(batches), next(batches)
    assert stream.state_dict() == loaded(build, 0, 2).state_dict()


def test_a_lone_process_is_rank_0_of_1_until_it_is_given_a_rank(source, monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "1")
    stream = source().shard().concatenate(source().shard()).batch(5)
    assert (len(stream), column(stream)) == (17, [*range(41)] * 2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert (len(stream), column(stream), stream.count()) == (8, [*range(20, 40)] * 2, 8)
    assert "shard(1, 2)" in repr(stream)


@pytest.mark.parametrize("name", ["SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "WORLD_SIZE"])
def test_one_of_several_tasks_with_no_group_is_refused(source, monkeypatch, name):
    monkeypatch.setenv(name, "4")
    stream = source().shard().batch(5)
    with pytest.raises(ingest.UsageError, match=f"{name} is 4.*RANK and WORLD_SIZE"):
        list(stream)
    assert len(column(source().shard(0, 4))) == 10


def test_a_process_that_waits_for_its_group_may_look_at_the_data(source, monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setenv("LOCAL_RANK", "1")
    with pytest.warns(ingest.IngestWarning, match="reads every row"):
        assert next(iter(source().shard().batch(5))).num_rows == 5


def test_no_framework_is_imported():
    program = """
import sys, ingest, ingest.integrations
stream = ingest.from_tensor_slices([1, 2]).shard().batch(1)
stream.set_epoch(len(stream))
list(stream), stream.state_dict()
print(sorted({"torch", "jax", "ray", "lightning", "transformers", "accelerate", "keras"} & set(sys.modules)))
"""
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stdout == "[]\n"


def test_a_rank_from_the_variables_joins_the_same_one_from_arguments(source, monkeypatch):
    with pytest.raises(ingest.UsageError, match="sharded alike"):
        source().shard(0, 1).concatenate(source().shard())
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert column(source().shard().concatenate(source().shard(1, 2))) == [*range(20, 40)] * 2


def test_a_ranks_own_state_is_refused_once_the_rank_has_changed(source, monkeypatch):
    stream = loaded(lambda: source().shard(remainder="keep").batch(5), 0, 2)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    for _ in range(2):
        with pytest.raises(ingest.StateError, match="once the group runs"):
            list(stream)


@pytest.mark.parametrize(
    "chain",
    [
        lambda rows, shard: ingest.mix({"a": shard(rows.repeat()), "b": shard(rows.map(dict).repeat())}).take(30),
        lambda rows, shard: shard(rows.pack(4)).zip(shard(rows.pack(3))),
        lambda rows, shard: shard(rows.repeat()).map(dict).pack(4).take(9),
        lambda rows, shard: shard(rows.repeat()).flat_map(lambda row: [row] * 2).batch(2).unbatch().take(9),
    ],
)
def test_a_rank_that_is_known_late_reaches_every_shard_of_a_chain(source, monkeypatch, chain):
    tokens = source().select("tokens").shuffle()
    late, told = chain(tokens, lambda rows: rows.shard()), chain(tokens, lambda rows: rows.shard(1, 2))
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert list(late.epoch(1)) == list(told.epoch(1))
