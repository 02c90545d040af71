"""Streams under Hugging Face's `Trainer`."""

import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate.data_loader import DataLoaderStateMixin
from transformers.trainer_utils import PREFIX_CHECKPOINT_DIR, get_last_checkpoint

from ingest.errors import StateError, UsageError
from ingest.integrations._counts import batch_size, batches_left, len_if_any
from ingest.nodes.pad_rows import IS_PADDING
from ingest.plan.state import VERSION, check_version
from ingest.streams.rank_states import gathered
from ingest.streams.stream import Stream

__all__ = ["Trainer"]

_STATE_FILE = "ingest_state.json"

Batch = dict[str, Any]


class Trainer(transformers.Trainer):
    """`transformers.Trainer`, which also takes streams of dicts that end in `shard().batch(n).torch()` as data sets.

    The stream decides the batches, so `per_device_*_batch_size` and the `dataloader_*` arguments do not apply to it.
    A `data_collator` that you pass gets each batch's rows. Each checkpoint holds the stream's position, and
    `resume_from_checkpoint` goes on from there without replay, also on another number of processes. Shard evaluation
    data with `remainder="pad"`: the copies are left out of the predictions and metrics.

    To combine it with another subclass, write `class Mine(Trainer, Seq2SeqTrainer)`.
    """

    _checkpoint: str | None = None
    _resumes_at: tuple[int, int] | None = None
    """The epoch, and the batches of it that count as done, where a stream with a `len` was resumed."""
    _before_step: tuple[int, dict[str, Any]] | None = None
    """The steps taken, and the stream's state before the batches of the next were fetched."""

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **kwargs: Any) -> Any:
        is_last = resume_from_checkpoint is True
        self._checkpoint = get_last_checkpoint(self.args.output_dir) if is_last else resume_from_checkpoint or None
        self._resumes_at = self._before_step = None
        return super().train(resume_from_checkpoint, *args, **kwargs)

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Stream):
            return super().get_train_dataloader()
        return _Loader(*self._prepared(self.train_dataset))

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if not isinstance(data, Stream):
            return super().get_eval_dataloader(eval_dataset)
        return _EvaluationLoader(*self._prepared(data), self.accelerator)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Stream):
            return super().get_test_dataloader(test_dataset)
        return _EvaluationLoader(*self._prepared(test_dataset), self.accelerator)

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _Loader):
            return dataloader  # The stream goes on from its state, so no batch is skipped.
        return super().get_resumed_dataloader(dataloader, num_batches)

    def get_batch_samples(self, *args: Any, **kwargs: Any) -> Any:
        # A checkpoint on SIGTERM may be saved when these batches have been fetched, but not yet trained on.
        if self.args.enable_jit_checkpoint and isinstance(self.train_dataset, Stream):
            self._before_step = self.state.global_step, self.train_dataset.state_dict()
        return super().get_batch_samples(*args, **kwargs)

    def get_total_train_batch_size(self, args: Any) -> int:
        total = super().get_total_train_batch_size(args)
        size = batch_size(self.train_dataset) if isinstance(self.train_dataset, Stream) else None
        return total // self._train_batch_size * size if size else total

    def num_examples(self, dataloader: Any) -> int:
        if not isinstance(dataloader, _Loader):
            return super().num_examples(dataloader)
        return len(dataloader) * (batch_size(dataloader.stream) or 1) * self._replicas

    def evaluation_loop(self, dataloader: Any, *args: Any, **kwargs: Any) -> Any:
        if not isinstance(dataloader, _EvaluationLoader):
            return super().evaluation_loop(dataloader, *args, **kwargs)
        self.gather_function = dataloader.gather
        return super().evaluation_loop(dataloader, *args, **kwargs)._replace(num_samples=dataloader.rows)

    def set_initial_training_values(self, args: Any, dataloader: Any) -> tuple[Any, ...]:
        values = super().set_initial_training_values(args, dataloader)
        if not isinstance(dataloader, _Loader) or self._checkpoint is None or args.ignore_data_skip:
            return values
        stream, saved = dataloader.stream, _read_state(self._checkpoint)
        check_version(saved)
        stream.load_state_dict(saved["state"])
        if (length := len_if_any(stream)) is None:
            return values
        # The base class works out its place from the number of steps taken, which misleads it once the number of
        # processes or the batch size has changed. Here the place comes from the stream, and the plan is made to fit.
        epochs, steps_per_epoch, *others, max_steps = values
        stream._leave_ended_epoch()
        epoch, left = stream.current_epoch - saved["epoch_offset"], batches_left(stream)
        accumulated = args.gradient_accumulation_steps
        self._resumes_at = epoch, (length - left) // accumulated * accumulated
        steps_at_epoch_end = saved["global_step"] + math.ceil(left / accumulated)
        if args.max_steps > 0:
            epochs = epoch + 1 + math.ceil((max_steps - steps_at_epoch_end) / steps_per_epoch)
        else:
            max_steps += steps_at_epoch_end - (epoch + 1) * steps_per_epoch
        return epochs, steps_per_epoch, *others, max_steps

    def _init_training_state(self, *args: Any, **kwargs: Any) -> tuple[int, int]:
        place = super()._init_training_state(*args, **kwargs)
        return self._resumes_at or place

    def _save_checkpoint(self, model: Any, trial: Any) -> None:
        if isinstance(stream := self.train_dataset, Stream):
            step, state = self._before_step or (None, {})
            saved = {
                "version": VERSION,
                "state": gathered(state if step == self.state.global_step else stream.state_dict()),
                "epoch_offset": stream._position.epoch_offset,
                "global_step": self.state.global_step,
            }
            if self.args.should_save:
                folder = Path(self._get_output_dir(trial), f"{PREFIX_CHECKPOINT_DIR}-{self.state.global_step}")
                folder.mkdir(parents=True, exist_ok=True)
                (folder / _STATE_FILE).write_text(json.dumps(saved))
        super()._save_checkpoint(model, trial)

    @property
    def _replicas(self) -> int:
        """How many different shares the processes need. Those that hold parts of one model need the same."""
        return self.args.world_size // self.get_tp_size() // self.get_cp_size() // self.get_sp_size()

    def _prepared(self, stream: Stream) -> tuple[Stream, Callable[[Batch], Batch]]:
        traits = stream._ranks.bound().traits
        if not traits.batched:
            raise UsageError("the Trainer does not batch a stream; end the chain with shard().batch(n).torch()")
        if (shares := traits.shard.world_size if traits.shard else 1) != self._replicas:
            raise UsageError(
                f"the stream is dealt into {shares} share(s) and the Trainer needs {self._replicas}, so rows would be "
                "repeated or lost. Call shard() before batch or, where processes hold parts of one model, "
                "shard(data_parallel_rank, data_parallel_size)"
            )
        # Without a collator of the user's, the base class has one that would only stack the rows again.
        is_padder = type(self.data_collator) is transformers.DataCollatorWithPadding
        gives_tensors = stream._output_name == ".torch()"
        if self.data_collator is transformers.default_data_collator or (is_padder and gives_tensors):
            return stream if gives_tensors else stream.torch(), self._as_inputs
        return stream if gives_tensors else stream.numpy(), self._collated

    def _used_columns(self, batch: Batch) -> Batch:
        if not self.args.remove_unused_columns:
            return batch
        self._set_signature_columns_if_needed()
        return {name: column for name, column in batch.items() if name in self._signature_columns}

    def _as_inputs(self, batch: Batch) -> Batch:
        """The names that Hugging Face's collators give."""
        columns = self._used_columns(batch).items()
        return {"labels" if name in ("label", "label_ids") else name: column for name, column in columns}

    def _collated(self, batch: Batch) -> Batch:
        batch = self._used_columns(batch)
        return self.data_collator([dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True)])


def _read_state(checkpoint: str) -> dict[str, Any]:
    try:
        return json.loads(Path(checkpoint, _STATE_FILE).read_text())
    except (FileNotFoundError, ValueError):
        raise StateError(
            f"{checkpoint} has no readable {_STATE_FILE}, so the stream's position is not known. With "
            "ignore_data_skip=True the run goes on from the beginning of an epoch"
        ) from None


class _Loader:
    """What the base class takes for a `DataLoader`. Accelerate never sees it, and so does not deal it out again."""

    def __init__(self, stream: Stream, as_inputs: Callable[[Batch], Batch]) -> None:
        self.stream, self._as_inputs = stream, as_inputs

    def __len__(self) -> int:
        return len(self.stream)

    def set_epoch(self, epoch: int) -> None:
        self.stream.set_epoch(epoch)

    def __iter__(self) -> Iterator[Batch]:
        return map(self._as_inputs, map(_checked, self.stream))


class _EvaluationLoader(_Loader, DataLoaderStateMixin):
    """Gives all processes the same number of steps, and gathers only the results of real rows."""

    def __init__(self, stream: Stream, as_inputs: Callable[[Batch], Batch], accelerator: Any) -> None:
        super().__init__(stream, as_inputs)
        self._accelerator, self.gradient_state = accelerator, accelerator.gradient_state
        self._counts: list[int] = []
        self.rows = 0

    def __iter__(self) -> Iterator[Batch]:
        self.begin()
        try:
            # Each evaluation reads the same epoch, and leaves the position of a stream that is also trained on.
            stream = self.stream
            first_epoch = stream._pass_of_its_own(0, None, stream._output, stream._recorder)
            batches = (_without_padding(_checked(batch)) for batch in first_epoch)
            following = next(batches, None)
            batch, counts = None, self._counts_of(following)
            while any(counts):
                # A process whose rows have ended runs its last batch again, since the others wait for it.
                batch = batch if following is None else following[0]
                if batch is None:
                    raise UsageError('this process has no rows to evaluate; use shard(remainder="pad")')
                following = next(batches, None)
                self._counts, counts = counts, self._counts_of(following)
                self.rows += sum(self._counts)
                self.end_of_dataloader = not any(counts)
                yield self._as_inputs(batch)
        finally:
            self.end()

    def gather(self, results: Any) -> Any:
        """All processes' results for the real rows of the step. A loss comes as copies, and then has one for each."""
        if isinstance(results, Mapping):
            return {name: self.gather(each) for name, each in results.items()}
        if isinstance(results, tuple | list):
            return type(results)(map(self.gather, results))
        places = torch.arange(max(self._counts), device=results.device)
        is_real = torch.cat([places < count for count in self._counts])
        return self._accelerator.gather(results[places.clamp(max=len(results) - 1)])[is_real]

    def _counts_of(self, batch: tuple[Batch, int] | None) -> list[int]:
        count = torch.tensor([0 if batch is None else batch[1]], device=self._accelerator.device)
        return self._accelerator.gather(count).tolist()


def _checked(batch: Any) -> Batch:
    if not isinstance(batch, dict):
        raise UsageError("the Trainer passes a batch's columns to the model by name, so the elements must be dicts")
    return batch


def _without_padding(batch: Batch) -> tuple[Batch, int]:
    """A batch and the number of its real rows. Where there is none, the model still gets the copy."""
    if (is_padding := batch.pop(IS_PADDING, None)) is None:
        return batch, len(next(iter(batch.values())))
    count = len(is_padding) - int(is_padding.sum())
    return {name: column[: max(count, 1)] for name, column in batch.items()}, count
