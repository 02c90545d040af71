import pytest
from support.ranks import on_ranks
from support.training import BATCH, EPOCHS, ROWS, check_no_replay, expected

import ingest

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (2, {}),
        (2, {"kind": "no len"}),
        (1, {"loader": {}}),
        (1, {"loader": {"dispatch_batches": False}}),
        (1, {"loader": {"use_stateful_dataloader": True}}),
        (1, {"loader": {"use_stateful_dataloader": True, "dispatch_batches": False}}),
    ],
    ids=str,
)
def test_a_resumed_run_sees_the_batches_of_an_unbroken_one(data, tmp_path, ranks, options):
    steps = ROWS // BATCH // ranks
    save_at = [steps + 1, 2 * steps - 1, 2 * steps, EPOCHS * steps - 2]
    results = on_ranks(ranks, "under_accelerate.train_and_resume", data, tmp_path, save_at, **options)
    for rank, (run, resumed) in enumerate(results):
        assert run["log"] == expected(data, rank, ranks)
        assert len(resumed) == 5
        for name, later in resumed.items():
            assert later["log"] == run["log"][int(name.split("-")[1]) :], name
        check_no_replay(resumed[f"batch-{save_at[-1]}"])


def test_on_one_process_a_prepared_loader_gives_each_row_once_unless_it_would_batch_again(data):
    (outcomes,) = on_ranks(1, "under_accelerate.prepared_loaders", data)
    assert sorted(outcomes.pop("wrapped")) == list(range(ROWS))
    for (*_, batch_size), outcome in outcomes.items():
        assert sorted(outcome) == list(range(ROWS)) if batch_size is None else "batch_size=None" in outcome


def test_on_two_processes_a_prepared_loader_is_an_error_that_shows_the_right_way(data):
    for outcomes in on_ranks(2, "under_accelerate.prepared_loaders", data):
        assert len(outcomes) == 19
        assert all("Leave it out of accelerator.prepare" in outcome for outcome in outcomes.values())


def test_skipping_batches_after_a_loaded_position_is_refused(data):
    with pytest.raises(ingest.UsageError, match="skip_first_batches"):
        on_ranks(1, "under_accelerate.skip_after_loading", data)


def test_a_prepared_loader_that_is_left_early_goes_on_with_the_next_epoch(data):
    batches = expected(data, 0, 1)
    (logs,) = on_ranks(1, "under_accelerate.loops_left_early", data)
    assert logs == [batches[:2], batches[12:14], batches[24:26], batches[22:24]]
