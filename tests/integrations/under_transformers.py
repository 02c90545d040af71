"""What the ranks of test_transformers.py run."""

import contextlib
import io

import torch
import transformers
from support import training

import ingest
from ingest.integrations.transformers import Trainer


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.layer, self.seen = torch.nn.Linear(1, 1), []

    def forward(self, id, x, labels):
        if self.training:
            self.seen.append(id.tolist())
        return {"loss": torch.nn.functional.mse_loss(self.layer(x), labels), "logits": self.layer(x), "id": id}


class Signalled(transformers.TrainerCallback):
    """Asks for a checkpoint in the middle of a step, as SIGTERM does under `enable_jit_checkpoint`."""

    def __init__(self, trainer, step):
        (self.manager,) = [
            each.jit_manager for each in trainer.callback_handler.callbacks if hasattr(each, "jit_manager")
        ]
        self.step = step

    def on_step_begin(self, args, state, control, **_):
        self.manager.is_checkpoint_requested = state.global_step == self.step


def arguments(folder, **options):
    quiet = {"report_to": "none", "disable_tqdm": True, "logging_strategy": "no", "log_level": "error"}
    return transformers.TrainingArguments(folder, use_cpu=True, **quiet, **options)


def named(batch):
    return {"label" if name == "y" else name: column for name, column in batch.items()} | {"unused": batch["id"]}


def train(data, folder, resume=None, kind="plain", signal_at=None, **options):
    stream, model = training.batches(data, kind).map(named).torch(), Model()
    saves = {"save_strategy": "no"} if resume else {"save_steps": 1}
    options = {"num_train_epochs": training.EPOCHS, **saves, **options}
    trainer = Trainer(model, arguments(folder, **options), train_dataset=stream)
    if signal_at:
        trainer.add_callback(Signalled(trainer, signal_at))
    with contextlib.redirect_stdout(io.StringIO()):
        trainer.train(str(folder / f"checkpoint-{resume}") if type(resume) is int else resume)
    trainer.accelerator.wait_for_everyone()
    state = trainer.state
    return training.outcome(
        model.seen, stream, steps=(state.global_step, state.max_steps), bias=model.layer.bias.item()
    )


def resume_each(data, folder, steps, **options):
    return [train(data, folder, step, **options) for step in steps]


def train_and_resume(data, folder, steps, **options):
    return train(data, folder, **options), resume_each(data, folder, steps, **options)


def evaluate(folder, rows, remainder, **options):
    def compute_metrics(outcome, compute_result=True):
        ids.extend(outcome.predictions[1].tolist())
        return {"rows": len(ids)} if compute_result else {}

    ids = []
    stream = ingest.from_tensor_slices({"id": range(rows)}).map(training.features).shard(remainder=remainder)
    stream = stream.batch(8).map(named).torch()
    trainer = Trainer(
        Model(), arguments(folder, **options), eval_dataset={"a": stream}, compute_metrics=compute_metrics
    )
    with contextlib.redirect_stdout(io.StringIO()):
        metrics = trainer.evaluate()
        evaluated = sorted(ids)
        predicted = trainer.predict(stream)
    return metrics["eval_a_loss"], metrics["eval_a_rows"], evaluated, sorted(predicted.predictions[1].tolist())


def with_collator(data, folder):
    def collate(rows):
        return transformers.default_data_collator(rows[::-1]) | {"labels": torch.zeros(len(rows), 1)}

    model, stream = Model(), training.batches(data).numpy()
    Trainer(model, arguments(folder, num_train_epochs=1, save_strategy="no"), collate, stream).train()
    return model.seen


def refusals(data, folder):
    """The error of each wrong way."""
    rows, errors = training.shuffled(data).map(named), {}
    for name, (kind, stream, options) in {
        "plain": (transformers.Trainer, rows.shard().batch(8).torch(), {}),
        "plain, one at a time": (
            transformers.Trainer,
            rows.shard().batch(8).torch(),
            {"per_device_train_batch_size": 1},
        ),
        "plain, with no shard": (transformers.Trainer, rows.batch(8).torch(), {"max_steps": 2}),
        "plain, not dispatched": (
            transformers.Trainer,
            rows.shard().batch(8).torch(),
            {"accelerator_config": {"dispatch_batches": False}},
        ),
        "no batch": (Trainer, rows.shard().torch(), {"max_steps": 2}),
        "another number of shares": (Trainer, rows.shard(0, 3).batch(8).torch(), {}),
        "tuples": (Trainer, rows.map(lambda row: (row["x"], row["id"])).shard().batch(8).torch(), {}),
    }.items():
        try:
            kind(Model(), arguments(folder, save_strategy="no", **options), train_dataset=stream).train()
        except ingest.UsageError as error:
            errors[name] = str(error)
    return errors
