"""One Ray, in a machine of its own, runs the guide's program and then this page's scenario."""

import json
import os
import runpy
import tempfile
from pathlib import Path
from unittest import mock

import pytest
from support import training
from support.ranks import OFFLINE
from test_guide import program, sample  # noqa: F401

pytestmark = [pytest.mark.frameworks, pytest.mark.slow]

SAVE_AT = 8, 12, 16


def on_worker(config):
    import ray.train.torch
    import torch

    # Ray sets these as well. Without them, only the group can tell the stream its rank.
    del os.environ["RANK"], os.environ["WORLD_SIZE"]
    rank, logs = ray.train.get_context().get_world_rank(), {}
    model = ray.train.torch.prepare_model(torch.nn.Linear(1, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)

    def train(is_prepared, state, save):
        batches = stream = training.batches(config["data"]).torch()
        if is_prepared:
            batches = ray.train.torch.prepare_data_loader(torch.utils.data.DataLoader(stream, batch_size=None))
        if state:
            stream.load_state_dict(state)
        log = []
        for _ in range(stream.current_epoch, training.EPOCHS):
            for batch in batches:
                torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]).backward()
                optimizer.step()
                log.append(batch["id"].tolist())
                save(len(log), stream)
            save(len(log), stream)
        return training.outcome(log, stream)

    def report(step, stream):
        if step in SAVE_AT:
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "data.json").write_text(json.dumps(stream.state_dict()))
                checkpoint = ray.train.Checkpoint.from_directory(folder) if rank == 0 else None
                ray.train.report({"step": step}, checkpoint)

    for is_prepared in False, True:
        run, resumed = train(is_prepared, None, report), []
        for reported in ray.train.get_all_reported_checkpoints()[-4:]:
            state = json.loads(Path(reported.checkpoint.path, "data.json").read_text())
            resumed.append((reported.metrics["step"], train(is_prepared, state, lambda *_: None)))
        logs[is_prepared] = run, resumed
    with mock.patch("torch.distributed.is_initialized", bool):  # As under a trainer of Ray's that has no PyTorch.
        by_ray_alone = [batch["id"].tolist() for batch in training.batches(config["data"]).numpy()]
    Path(config["folder"], f"rank-{rank}.json").write_text(json.dumps([list(logs.values()), by_ray_alone]))


def drive(data, folder, guide):
    # Ray Train waits for a poll of its workers at each report, and by default polls every two seconds.
    os.environ["RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"] = "0.1"
    os.environ.update(OFFLINE, PYTHONPATH=f"{os.environ['PYTHONPATH']}{os.pathsep}{Path(__file__).parent}")
    import ray.train.torch

    # Starting Ray Train's processes is most of the cost, so the scenario runs on the workers of the guide's program.
    def with_scenario(function, **settings):
        def both(config):
            function(config)
            on_worker({"data": data, "folder": folder})

        return trainer(both, **settings)

    ray.init(num_cpus=2, include_dashboard=False, object_store_memory=100 << 20)
    trainer, ray.train.torch.TorchTrainer = ray.train.torch.TorchTrainer, with_scenario
    os.chdir(Path(guide).parent)
    runpy.run_path(guide, run_name="__main__")


def test_workers_get_each_row_once_and_resume(machine, data, sample, tmp_path):  # noqa: F811
    machine.call(drive, data, tmp_path, program("Ray Train", sample, tmp_path / "guide"))
    for rank in range(2):
        runs, by_ray_alone = json.loads((tmp_path / f"rank-{rank}.json").read_text())
        assert len(runs) == 2
        for run, resumed in runs:
            assert run["log"] == training.expected(data, rank, 2)
            assert [(step, later["log"]) for step, later in resumed] == [(n, run["log"][n:]) for n in (8, 12, 12, 16)]
            training.check_no_replay(resumed[-1][1])
        assert by_ray_alone == training.expected(data, rank, 2, epochs=1)
    assert len(list(tmp_path.glob("guide/runs/classifier/checkpoint_*/saved.pt"))) == 2
