import math
import shutil

import pytest
from support.ranks import on_ranks
from support.training import (
    BATCH,
    EPOCHS,
    ROWS,
    STORED,
    check_each_copy_once,
    check_each_row_once_an_epoch,
    check_no_replay,
    expected,
)

import ingest

pytestmark = pytest.mark.frameworks


@pytest.mark.parametrize(
    ("ranks", "accumulated", "kind"),
    [(1, 1, "plain"), (2, 1, "plain"), (2, 4, "plain"), (2, 1, "no len"), (1, 5, "no len")],
)
def test_a_resumed_run_sees_the_batches_of_an_unbroken_one(data, tmp_path, ranks, accumulated, kind):
    batches = ROWS // BATCH // ranks
    per_epoch = math.ceil(batches / accumulated)
    steps = [per_epoch + 1, 2 * per_epoch, EPOCHS * per_epoch - (2 if accumulated == 1 else 1)]
    options = {"kind": kind, "gradient_accumulation_steps": accumulated}
    options |= {"max_steps": EPOCHS * per_epoch} if kind == "no len" else {}
    results = on_ranks(ranks, "under_transformers.train_and_resume", data, tmp_path, steps, **options)
    for rank, (run, resumed) in enumerate(results):
        assert run["log"] == expected(data, rank, ranks)
        for step, later in zip(steps, resumed, strict=True):
            assert later["log"] == run["log"][step // per_epoch * batches + step % per_epoch * accumulated :]
            assert (later["steps"], later["bias"]) == (run["steps"], run["bias"])
        check_no_replay(resumed[-1])


@pytest.mark.parametrize("kind", ["plain", "no len"])
def test_a_run_resumes_from_between_epochs(data, tmp_path, kind):
    options = {"kind": kind, "max_steps": 36}
    on_ranks(1, "under_transformers.train", data, tmp_path, **options | {"max_steps": 24}, save_strategy="epoch")
    first, last = on_ranks(1, "under_transformers.resume_each", data, tmp_path, [12, True], **options)[0]
    assert (first["log"], last["log"]) == (expected(data, 0, 1)[12:], expected(data, 0, 1)[24:])


@pytest.mark.parametrize(("before", "after", "accumulated"), [(2, 1, 1), (1, 2, 1), (2, 3, 3)])
def test_a_resume_on_another_number_of_processes_loses_and_repeats_no_row(data, tmp_path, before, after, accumulated):
    per_epoch = ROWS // BATCH // before // accumulated
    steps, options = [1, per_epoch, 2 * per_epoch - 1], {"gradient_accumulation_steps": accumulated}
    runs = on_ranks(before, "under_transformers.train", data, tmp_path, **options)
    resumed = on_ranks(after, "under_transformers.resume_each", data, tmp_path, steps, **options)
    for step, *later in zip(steps, *resumed, strict=True):
        logs = [run["log"][: step * accumulated] for run in runs]
        check_each_row_once_an_epoch(logs, [run["log"] for run in later])
        taken, planned = later[0]["steps"]
        assert taken == planned


def test_ranks_with_states_of_their_own_resume_on_one_process(data, tmp_path):
    runs = on_ranks(2, "under_transformers.train", data, tmp_path, kind="packed", max_steps=5)
    # The 144 tokens make 18 batches, of which the two ranks have taken 6 by step 3.
    (resumed,) = on_ranks(1, "under_transformers.train", data, tmp_path, resume=3, kind="packed", max_steps=15)
    check_each_copy_once(runs, 3, resumed)


def test_a_checkpoint_in_the_middle_of_a_step_does_not_count_its_batches(data, tmp_path):
    options = {"gradient_accumulation_steps": 2, "save_strategy": "no", "enable_jit_checkpoint": True}
    on_ranks(1, "under_transformers.train", data, tmp_path, signal_at=8, **options)
    (run,) = on_ranks(1, "under_transformers.train", data, tmp_path, resume=8, **options)
    assert run["log"] == expected(data, 0, 1)[16:]


def test_a_stored_position_resumes(data, tmp_path):
    on_ranks(1, "under_transformers.train", data, tmp_path, max_steps=17, save_steps=17)
    shutil.copy(STORED / "trainer-checkpoint-2.json", tmp_path / "checkpoint-17" / "ingest_state.json")
    (run,) = on_ranks(1, "under_transformers.train", data, tmp_path, resume=17)
    assert run["log"] == expected(data, 0, 1)[17:]


def test_a_checkpoint_without_the_position_is_refused(data, tmp_path):
    on_ranks(1, "under_transformers.train", data, tmp_path, max_steps=2)
    (tmp_path / "checkpoint-2" / "ingest_state.json").unlink()
    with pytest.raises(ingest.StateError, match="ignore_data_skip"):
        on_ranks(1, "under_transformers.train", data, tmp_path, resume=2)
    (run,) = on_ranks(1, "under_transformers.train", data, tmp_path, resume=2, ignore_data_skip=True)
    assert run["log"][:12] == expected(data, 0, 1)[:12]


@pytest.mark.parametrize(
    ("rows", "remainder", "options"), [(49, "pad", {}), (2, "pad", {}), (49, "keep", {"batch_eval_metrics": True})]
)
def test_evaluation_on_three_processes_gives_the_results_of_one(tmp_path, rows, remainder, options):
    ((alone, *_),) = on_ranks(1, "under_transformers.evaluate", tmp_path, rows, remainder, **options)
    for loss, *counted in on_ranks(3, "under_transformers.evaluate", tmp_path, rows, remainder, **options):
        assert loss == pytest.approx(alone, rel=1e-5)
        assert counted == [rows, list(range(rows)), list(range(rows))]


def test_a_collator_of_the_users_gets_the_rows_of_each_batch(data, tmp_path):
    (seen,) = on_ranks(1, "under_transformers.with_collator", data, tmp_path)
    assert seen == [batch[::-1] for batch in expected(data, 0, 1)[:12]]


@pytest.mark.parametrize("ranks", [1, 2])
def test_each_wrong_way_is_an_error_that_shows_the_right_one(data, tmp_path, ranks):
    for errors in on_ranks(ranks, "under_transformers.refusals", data, tmp_path):
        assert "shard().batch(n).torch()" in errors.pop("no batch")
        assert "Call shard()" in errors.pop("another number of shares")
        assert "must be dicts" in errors.pop("tuples")
        assert len(errors) == 4
        assert all("ingest.integrations.transformers" in error for error in errors.values())
