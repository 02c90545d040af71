import numpy as np
import pytest
from support.ranks import on_ranks
from support.training import expected

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize(("variables", "len_before"), [({}, 12), ({"RANK": "0", "WORLD_SIZE": "2"}, 6)])
def test_a_stream_takes_the_rank_of_a_group_that_starts_later(data, variables, len_before):
    for rank, outcome in enumerate(on_ranks(2, "in_groups.joining_late", data, variables, start_group=False)):
        assert outcome == ([len_before, 6], expected(data, rank, 2, epochs=2), [rank, 2], [])


def test_variables_that_disagree_with_the_group_hold_and_warn_once(data):
    variables = {"RANK": "0", "WORLD_SIZE": "1"}
    for rank, outcome in enumerate(on_ranks(2, "in_groups.joining_late", data, variables, start_group=False)):
        *results, (warning, of_the_other_stream) = outcome
        assert results == [[12, 12], expected(data, 0, 1, epochs=2), [0, 1]]
        assert warning == of_the_other_stream
        assert "WORLD_SIZE=1" in warning
        assert f"rank {rank} of a torch.distributed group of 2" in warning


@pytest.mark.parametrize(("rows", "ranks", "steps"), [(1001, 4, 11), (3, 8, 1)])
def test_padded_evaluation_gives_the_metric_of_one_process(rows, ranks, steps):
    assert on_ranks(ranks, "in_groups.mean_of_squares", rows) == [(np.mean(np.arange(rows) ** 2), steps)] * ranks


def test_two_jax_processes_get_global_arrays_with_each_row_once(data):
    shares = zip(expected(data, 0, 2, epochs=1), expected(data, 1, 2, epochs=1), strict=True)
    global_batches = [first + second for first, second in shares]
    for outcome in on_ranks(2, "in_groups.global_arrays", data, start_group=False):
        assert outcome == (global_batches, global_batches[1:], expected(data, 0, 1, epochs=1))
