import itertools

import pytest
from support.ranks import on_ranks
from support.training import ROWS, STORED, check_no_replay, expected

pytestmark = pytest.mark.frameworks

# The runs stop in mid-epoch, on an epoch's last batch, again in mid-epoch, and two batches before the end.
RUNS = {
    "unbroken": {"stages": []},
    "in stages": {"stages": [5, 7, 3, 19]},
    "no len": {"stages": [5, 7, 3, 19], "kind": "no len"},
    "between epochs": {"stages": [12, 12], "save_freq": "epoch"},
    "several steps at once": {"stages": [4, 8], "steps_per_execution": 4},
    "Keras's own backup": {"stages": [12, 12], "handed_as": "with Keras's own backup"},
    "a loader": {"stages": [], "handed_as": "loader", "shuffle": False},
    "endless": {"stages": [8, 2, 2, 5], "kind": "endless", "steps_per_epoch": 6, "epochs": 6},
}


@pytest.mark.parametrize("backend", ["torch", "jax"])
def test_a_resumed_run_sees_the_batches_of_an_unbroken_one(data, tmp_path, backend):
    chosen = (
        RUNS if backend == "torch" else {name: RUNS[name] for name in ("no len", "several steps at once", "endless")}
    )
    (runs,) = on_ranks(1, "under_keras.on_one_process", backend, data, tmp_path, chosen)
    for name, stages in runs.items():
        assert [len(stage["log"]) for stage in stages[:-1]] == list(itertools.accumulate(RUNS[name]["stages"])), name
        if name == "endless":
            rows = [n for batch in stages[-1]["log"] for n in batch]
            assert [sorted(rows[n : n + ROWS]) for n in range(0, len(rows), ROWS)] == [list(range(ROWS))] * 3
        else:
            assert stages[-1]["log"] == expected(data, 0, 1), name
    check_no_replay(runs["no len"][-1])


def test_a_stored_backup_resumes(data, tmp_path):
    (log,) = on_ranks(1, "under_keras.resumed_with_metadata", data, tmp_path, 17, STORED / "keras-backup-2.json")
    assert log == expected(data, 0, 1)


def test_two_jax_processes_train_on_each_row_once_and_resume(data, tmp_path):
    shares = zip(expected(data, 0, 2), expected(data, 1, 2), strict=True)
    global_batches = [first + second for first, second in shares]
    for stages in on_ranks(2, "under_keras.on_jax_processes", data, tmp_path, [4, 8], start_group=False):
        assert [stage["log"] for stage in stages] == [global_batches[:4], global_batches[:12], global_batches]


def test_predicting_validating_and_epochs_of_varying_length(data):
    ((predicted, losses, steps, lengths),) = on_ranks(1, "under_keras.other_uses", data)
    assert predicted == pytest.approx([n / ROWS for n in range(ROWS)])
    assert losses == pytest.approx([sum(predicted) / ROWS] * 4)
    assert max(lengths) > lengths[0] + 1
    assert steps == list(itertools.accumulate(lengths))


def test_each_way_that_would_lose_rows_is_an_error_that_shows_the_right_one(data):
    for errors in on_ranks(1, "under_keras.wrong_ways", data):
        assert "(inputs, targets, sample_weights)" in errors.pop("class weights")
        assert len(errors) == 2
        assert all("ingest.integrations.keras.Dataset(stream)" in error for error in errors.values())
