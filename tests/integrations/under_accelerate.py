"""What the ranks of test_accelerate.py run."""

import itertools

import accelerate
import pytest
import torch
from support import training
from torch.utils.data import DataLoader

import ingest


def accelerator_with(**settings):
    return accelerate.Accelerator(cpu=True, dataloader_config=accelerate.DataLoaderConfiguration(**settings))


def train(data, folder, resume=None, save_at=(), kind="plain", loader=None):
    """`loader` has the settings of a prepared `DataLoader`. Without it, the stream is iterated itself."""
    accelerator, stream, log = accelerator_with(**loader or {}), training.batches(data, kind).torch(), []
    model = torch.nn.Linear(1, 1)
    batches = stream if loader is None else DataLoader(stream, batch_size=None)
    model, optimizer, batches = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.1), batches)
    accelerator.register_for_checkpointing(stream)
    if resume:
        accelerator.load_state(folder / resume)
    for _ in range(stream.current_epoch, training.EPOCHS):
        for batch in batches:
            with accelerator.accumulate(model):
                accelerator.backward(torch.nn.functional.mse_loss(model(batch["x"]), batch["y"]))
                optimizer.step()
            log.append(batch["id"].tolist())
            if len(log) in save_at:
                accelerator.save_state(folder / f"batch-{len(log)}")
        if len(log) in save_at:
            accelerator.save_state(folder / f"epoch-{len(log)}")
    accelerator.wait_for_everyone()
    return training.outcome(log, stream)


def train_and_resume(data, folder, save_at, **options):
    run = train(data, folder, save_at=save_at, **options)
    return run, {path.name: train(data, folder, path.name, **options) for path in sorted(folder.iterdir())}


class Wrapped(torch.utils.data.IterableDataset):
    def __init__(self, stream):
        self.stream = stream

    def __iter__(self):
        return iter(self.stream)


def prepared_loaders(data):
    """For each way of preparing a loader, the rows that this rank got, or the error."""
    outcomes = {}
    for dispatches in None, True, False:
        for shards in True, False:
            for batch_size in None, 1, 2:
                rows = training.shuffled(data)
                loader = DataLoader((rows.shard() if shards else rows).batch(8).torch(), batch_size)
                outcomes[dispatches, shards, batch_size] = rows_or_error(
                    accelerator_with(dispatch_batches=dispatches), loader
                )
    wrapped = DataLoader(Wrapped(training.batches(data).torch()), 1)
    outcomes["wrapped"] = rows_or_error(accelerator_with(dispatch_batches=False), wrapped)
    return outcomes


def rows_or_error(accelerator, loader):
    try:
        return [n for batch in accelerator.prepare(loader) for n in batch["id"].flatten().tolist()]
    except ingest.UsageError as error:
        return str(error)


def skip_after_loading(data):
    saved, stream, accelerator = training.batches(data).torch(), training.batches(data).torch(), accelerator_with()
    next(iter(saved))
    stream.load_state_dict(saved.state_dict())
    list(accelerator.skip_first_batches(accelerator.prepare(DataLoader(stream, batch_size=None)), 1))


def loops_left_early(data):
    """A peek, three loops of two batches, and one after `set_epoch`. Then the warning of skipping with no position."""
    stream, accelerator = training.batches(data).torch(), accelerator_with()
    loader = accelerator.prepare(DataLoader(stream, batch_size=None))
    next(iter(loader))
    logs = [[batch["id"].tolist() for batch in itertools.islice(loader, 2)] for _ in range(3)]
    with pytest.warns(ingest.IngestWarning, match="epoch 4 again.*register_for_checkpointing"):
        list(loader)
        list(accelerator.skip_first_batches(loader, 1))
    loader.set_epoch(1)
    return [*logs, [batch["id"].tolist() for batch in accelerator.skip_first_batches(loader, 10)]]
