import pytest
from support.ranks import on_ranks
from support.training import (
    BATCH,
    EPOCHS,
    ROWS,
    check_each_copy_once,
    check_each_row_once_an_epoch,
    check_no_replay,
    expected,
)

import ingest

pytestmark = pytest.mark.frameworks

WAYS = {
    "a stream": {},
    "no len": {"kind": "no len"},
    "a loader": {"handed_as": "loader"},
    "a loader with no len": {"handed_as": "loader", "kind": "no len"},
    "a stateful loader": {"handed_as": "stateful loader"},
    "a stateful loader with no len": {"handed_as": "stateful loader", "kind": "no len"},
    "built anew for each epoch": {"reload_dataloaders_every_n_epochs": 1},
    "built anew with no len": {"reload_dataloaders_every_n_epochs": 1, "kind": "no len"},
    "estimated steps": {"estimates": True},
    "estimated steps with no len": {"estimates": True, "kind": "no len"},
    "validated after epochs": {"validates": True},
    "validated with no len": {"validates": True, "kind": "no len"},
    "validated in epochs": {"validates": True, "val_check_interval": 2},
    "validated on itself": {"validates": "the same", "val_check_interval": 2, "limit_val_batches": 2},
    "accumulated": {"accumulate_grad_batches": 2},
    "max_steps": {"max_steps": 36, "max_epochs": None},
    "max_steps and max_epochs": {"max_steps": 1000},
    "max_steps with no len": {"max_steps": 1000, "kind": "no len"},
}
ON_TWO = ["a stream", "no len", "a loader", "estimated steps", "validated in epochs"]


def check_resumes(run, resumed):
    assert resumed
    for name, (step, later) in resumed.items():
        assert later["log"] == run["log"][step:], name


@pytest.mark.parametrize(("ranks", "way"), [*((1, way) for way in WAYS), *((2, way) for way in ON_TWO)])
def test_a_resumed_run_sees_the_batches_of_an_unbroken_one(data, tmp_path, ranks, way):
    steps = ROWS // BATCH // ranks
    save_at = [steps + 4, 2 * steps, EPOCHS * steps - 2]
    results = on_ranks(ranks, "under_lightning.fit_and_resume", data, tmp_path, save_at, **WAYS[way])
    for rank, (run, resumed) in enumerate(results):
        assert run["log"] == expected(data, rank, ranks)
        assert {f"batch-{steps + 4}", f"batch-{2 * steps}", f"epoch-{2 * steps}"} <= resumed.keys()
        check_resumes(run, resumed)
        if way != "validated on itself":
            check_no_replay(resumed[f"batch-{save_at[-1]}"][1])


@pytest.mark.parametrize(
    "options",
    [
        {"combined": "max_size_cycle"},
        {"combined": "max_size"},
        {"combined": "min_size"},
        {"limit_train_batches": 5},
        {"limit_train_batches": 5, "kind": "endless"},
        {"max_steps": 30, "kind": "endless"},
    ],
    ids=str,
)
def test_epochs_that_are_not_one_whole_pass_resume_too(data, tmp_path, options):
    ((run, resumed),) = on_ranks(1, "under_lightning.fit_and_resume", data, tmp_path, [5, 7, 12], **options)
    assert len({tuple(batch) for batch in run["log"]}) == len(run["log"]) >= 15
    check_resumes(run, resumed)


@pytest.mark.parametrize("kind", ["plain", "no len"])
@pytest.mark.parametrize(
    ("stop", "later"),
    [
        ({"max_steps": 16}, {}),
        ({"max_steps": 16}, {"max_steps": 36}),
        ({"max_steps": 24}, {}),
        ({"max_steps": 24}, {"max_steps": 36}),
        ({"max_epochs": 2}, {}),
        ({"fails_at": 16}, {}),
    ],
    ids=str,
)
def test_a_run_goes_on_where_it_stopped(data, tmp_path, kind, stop, later):
    ((run, resumed),) = on_ranks(
        1, "under_lightning.fit_and_resume", data, tmp_path, [16, 24], stop, kind=kind, **later
    )
    assert {"stopped", "exception"} & {name.split("-")[0] for name in resumed}
    assert run["log"] == expected(data, 0, 1)[: len(run["log"])]
    check_resumes({"log": expected(data, 0, 1)}, resumed)


@pytest.mark.parametrize(("before", "after", "kind"), [(2, 1, "plain"), (3, 2, "plain"), (1, 2, "no len")])
def test_a_resume_on_another_number_of_processes_loses_and_repeats_no_row(data, tmp_path, before, after, kind):
    steps = ROWS // BATCH // before
    options = {"validates": True, "kind": kind}
    runs = on_ranks(before, "under_lightning.fit", data, tmp_path, save_at=[1, steps - 1, steps], **options)
    assert len(runs[0]["saved"]) == 5
    resumed = on_ranks(after, "under_lightning.resume_each", data, tmp_path, dict(runs[0]["saved"]), **options)
    for (name, step), *later in zip(runs[0]["saved"], *resumed, strict=True):
        check_each_row_once_an_epoch([run["log"][:step] for run in runs], [run["log"] for run in later])
        ends = [len(later[0]["log"]) - epochs * ROWS // BATCH // after for epochs in (2, 1, 0)]
        assert [each for each in later[0]["validated_at"] if each] == [each for each in ends if each], name


def test_ranks_with_states_of_their_own_resume_on_one_process(data, tmp_path):
    runs = on_ranks(2, "under_lightning.fit", data, tmp_path, save_at=[3], kind="uneven", max_steps=5)
    (resumed,) = on_ranks(1, "under_lightning.fit", data, tmp_path, "batch-3", kind="uneven", max_epochs=1)
    check_each_copy_once(runs, 3, resumed)


def test_an_older_lightning_trains_and_warns(data, tmp_path):
    assert on_ranks(1, "under_lightning.as_version", data, tmp_path, "2.5.1") == [expected(data, 0, 1)]


def test_a_stream_without_batches_warns():
    assert "End the chain with batch(n)" in on_ranks(1, "under_lightning.without_batches")[0]


def test_a_loader_that_would_batch_again_is_refused(data, tmp_path):
    with pytest.raises(ingest.UsageError, match=r"batch_size=None"):
        on_ranks(1, "under_lightning.fit", data, tmp_path, handed_as="batching loader")


@pytest.mark.parametrize("kind", ["plain", "no len"])
def test_fabric_saves_each_ranks_position(data, tmp_path, kind):
    for rank, (unbroken, resumed) in enumerate(on_ranks(2, "under_lightning.with_fabric", data, tmp_path, kind)):
        assert unbroken == expected(data, rank, 2)
        assert resumed == unbroken[8:]
