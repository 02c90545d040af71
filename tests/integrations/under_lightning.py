"""What the ranks of test_lightning.py run."""

import contextlib
import logging
import warnings

import lightning
import pytest
import torch
from support import training
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import ingest

logging.getLogger("lightning.pytorch").setLevel(logging.ERROR)
warnings.simplefilter("ignore")

HANDED_AS = {
    "stream": lambda stream: stream,
    "loader": lambda stream: DataLoader(stream, batch_size=None),
    "stateful loader": lambda stream: StatefulDataLoader(stream, batch_size=None),
    "batching loader": DataLoader,
}


class Model(lightning.LightningModule):
    def __init__(self, estimates, fails_at):
        super().__init__()
        self.layer, self.estimates, self.fails_at = torch.nn.Linear(1, 1), estimates, fails_at
        self.seen, self.validated_at = [], []

    def training_step(self, batch, batch_idx):
        if len(self.seen) == self.fails_at:
            raise InterruptedError
        parts = batch if isinstance(batch, list) else [batch]
        self.seen.append([n for part in parts if part is not None for n in part["id"].tolist()])
        return torch.nn.functional.mse_loss(self.layer(parts[0]["x"]), parts[0]["y"])

    def validation_step(self, batch, batch_idx):
        if batch_idx == 0 and not self.trainer.sanity_checking:
            self.validated_at.append(len(self.seen))

    def configure_optimizers(self):
        if self.estimates:
            assert self.trainer.estimated_stepping_batches
        return torch.optim.SGD(self.parameters(), lr=0.1)


class Data(lightning.LightningDataModule):
    def __init__(self, build):
        super().__init__()
        self.train_dataloader = lambda: build()


class Save(lightning.Callback):
    """A checkpoint at each place where Lightning's own callback can save one, named for the batches seen by then."""

    def __init__(self, folder, steps):
        self.folder, self.steps, self.saved = folder, steps, []

    def save(self, trainer, place):
        if (step := len(trainer.lightning_module.seen)) in self.steps and not trainer.sanity_checking:
            trainer.save_checkpoint(self.folder / f"{place}-{step}")
            self.saved.append((f"{place}-{step}", step))

    def on_train_batch_end(self, trainer, *_):
        self.save(trainer, "batch")

    def on_validation_end(self, trainer, _):
        self.save(trainer, "validation")

    def on_train_epoch_end(self, trainer, _):
        self.save(trainer, "epoch")

    def on_exception(self, trainer, *_):
        self.save(trainer, "exception")


def fit(data, folder, resume=None, save_at=(), kind="plain", handed_as="stream", **options):
    streams = []

    def build():
        streams.append(training.batches(data, kind).torch())
        loader = HANDED_AS[handed_as](streams[-1])
        if mode is None:
            return loader
        short = training.shuffled(data).shard().batch(4).take(5).torch()
        return lightning.pytorch.utilities.CombinedLoader([loader, short], mode)

    mode, validates = options.pop("combined", None), options.pop("validates", None)
    model, save = Model(options.pop("estimates", False), options.pop("fails_at", None)), Save(folder, save_at)
    ranks = torch.distributed.get_world_size() if torch.distributed.is_initialized() else 1
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    options = {"max_epochs": training.EPOCHS, "strategy": "ddp" if ranks > 1 else "auto", **quiet, **options}
    trainer = lightning.Trainer(accelerator="cpu", devices=ranks, callbacks=[save], **options)
    if "reload_dataloaders_every_n_epochs" in options:
        loaders = {"datamodule": Data(build)}
    else:
        loaders = {"train_dataloaders": build()}
    if validates:
        loaders["val_dataloaders"] = streams[0] if validates == "the same" else training.batches(data).take(3).torch()
    with contextlib.suppress(InterruptedError):
        trainer.fit(model, ckpt_path=resume and folder / resume, **loaders)
        save.save(trainer, "stopped")
    return training.outcome(model.seen, streams[-1], saved=save.saved, validated_at=model.validated_at)


def fit_and_resume(data, folder, save_at, first=None, **options):
    """A run, and for each of its checkpoints the batches seen by then and the run that went on from there."""
    run = fit(data, folder, save_at=save_at, **options | (first or {}))
    return run, {name: (step, fit(data, folder, resume=name, **options)) for name, step in run["saved"]}


def resume_each(data, folder, names, **options):
    return [fit(data, folder, resume=name, **options) for name in names]


def as_version(data, folder, version):
    lightning.pytorch.__version__ = version
    with pytest.warns(ingest.IngestWarning, match="Upgrade Lightning"):
        return fit(data, folder)["log"]


def without_batches():
    class Model(lightning.LightningModule):
        def training_step(self, batch):
            pass

        def configure_optimizers(self):
            pass

    trainer = lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True)
    with pytest.warns(ingest.IngestWarning) as caught:
        trainer.fit(Model(), ingest.from_tensor_slices({"id": [1, 2]}).torch())
    return " ".join(str(each.message) for each in caught)


def with_fabric(data, folder, kind):
    fabric = lightning.Fabric(accelerator="cpu", devices=torch.distributed.get_world_size(), strategy="ddp")
    fabric.launch()
    logs = []
    for resumes in False, True:
        stream = training.batches(data, kind).torch()
        loader = fabric.setup_dataloaders(DataLoader(stream, batch_size=None))
        if resumes:
            fabric.load(folder / "saved", {"data": stream})
        logs.append(log := [])
        for _ in range(stream.current_epoch, training.EPOCHS):
            for batch in loader:
                log.append(batch["id"].tolist())
                if len(log) == 8 and not resumes:
                    fabric.save(folder / "saved", {"data": stream})
    return logs
