"""A state never loads into a chain in which its position would mean something else."""

import itertools

import numpy as np
import pytest

import ingest
from ingest.plan.state import digest


def rows():
    return ingest.from_tensor_slices({"id": np.arange(100)})


def kept(element):
    return True


# The chains of each group had one fingerprint in the first release.
GROUPS = [
    [lambda: rows().shard(0, 2).take(20).batch(4), lambda: rows().shard(0, 2).batch(4).take(20)],
    [
        lambda: rows().take(50).batch(4),
        lambda: rows().map_batches(dict).take(50).batch(4),
        lambda: rows().batch(4).take(50),
    ],
    [lambda: rows().skip(3).batch(4), lambda: rows().prefetch().skip(3).batch(4)],
    [lambda: rows().batch(4), lambda: rows().batch(4).take(-1)],
    [lambda: rows().filter(kept).batch(4), lambda: rows().batch(4).filter(kept)],
    [lambda: rows().repeat(2).batch(4), lambda: rows().batch(4).repeat(2)],
    [
        lambda: rows().concatenate(rows()).concatenate(rows()).batch(4),
        lambda: rows().concatenate(rows()).prefetch().concatenate(rows()).batch(4),
    ],
]


def saved(stream):
    list(itertools.islice(stream, 2))
    return stream.state_dict()


@pytest.mark.parametrize("group", GROUPS)
def test_chains_that_differ_refuse_each_others_states(group):
    for one, other in itertools.permutations(group, 2):
        with pytest.raises(ingest.StateError, match="another stream"):
            other().load_state_dict(saved(one()))


def test_steps_that_keep_the_position_may_be_added():
    state = saved(rows().shard(0, 2).take(20).batch(4))
    resumed = rows().map(dict).shard(0, 2).take(20).padded_batch(6).prefetch().map(dict)
    resumed.load_state_dict(state)
    assert resumed.to_table()["id"].to_pylist() == list(range(8, 20))


def test_a_first_state_with_a_cursor_of_another_shape_is_refused():
    state = saved(rows().take(50).batch(4))
    del state["fingerprint"]["layout"], state["check"]
    state["check"] = digest(state)
    rows().take(50).batch(4).load_state_dict(state)
    with pytest.raises(ingest.StateError, match="another stream"):
        rows().prefetch().take(50).batch(4).load_state_dict(state)
