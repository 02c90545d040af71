"""Streams under Keras 3's `fit`, `evaluate` and `predict`."""

import contextlib
import itertools
import json
from collections.abc import Iterator
from typing import Any

import keras
from keras.src.trainers.data_adapters.generator_data_adapter import GeneratorDataAdapter
from keras.src.utils import file_utils

from ingest.errors import StateError, UsageError
from ingest.integrations._counts import len_if_any
from ingest.plan.state import VERSION, check_version
from ingest.stats import Recorder
from ingest.streams.callers import Callers
from ingest.streams.position import UNTIL_CONFIRMED, Pass
from ingest.streams.stream import Stream

__all__ = ["BackupAndRestore", "Dataset"]

_ONLY_THIS_EPOCH = object()
"""As `stop_training`, it ends an epoch early. It is then taken back, unless another callback has asked for a stop."""


class Dataset(GeneratorDataAdapter):
    """A batched stream in the form that `fit`, `evaluate`, `predict` and `validation_data` take, on any backend.

    Each epoch of Keras is the stream's next one, from `initial_epoch` on. On several processes, `shard()` the stream:
    Keras does not shard it again.

    Args:
        stream: A stream whose batches are `inputs`, `(inputs, targets)` or `(inputs, targets, sample_weights)`. Make
            them with `map`.
    """

    def __init__(self, stream: Stream) -> None:
        if not isinstance(stream, Stream) or not stream._node.traits.batched:
            raise UsageError("Dataset takes a stream of batches, such as stream.map(to_inputs_and_targets).batch(32)")
        self.stream = stream.numpy()
        self._output_signature = None
        self._pass: Pass | None = None

    @property
    def num_batches(self) -> int:
        # Given None, Keras would count the first epoch's batches and cut each later epoch to as many. 0 is unknown too.
        return len_if_any(self.stream) or 0

    @property
    def _first_batches(self) -> list[Any]:
        """Keras takes the shapes and types from these, and a dimension in which they differ for a varying one."""
        with contextlib.closing(self.stream._pass_of_its_own(0, None, self.stream._output, Recorder())) as batches:
            return list(itertools.islice(batches, 2))

    def on_epoch_begin(self) -> None:
        fit, position = Callers().keras_fit, self.stream._position
        if fit.get("x") is not self:
            return
        # Keras checks these only for its own kinds of data, and would ignore them.
        if refused := [name for name in ("y", "sample_weight", "class_weight") if fit[name] is not None]:
            raise UsageError(f"fit takes no {refused[0]} with a stream; map it to (inputs, targets, sample_weights)")
        if self._pass is None and not position.is_chosen and position.epoch < fit.get("epoch", 0):
            position.start_epoch(fit["epoch"])

    def generator(self) -> Iterator[Any]:
        if Callers().builds_keras_model:
            yield from self._first_batches
            return
        position = self.stream._position
        if position.current is self._pass:  # Keras stops at the last batch, so an epoch of one would seem a peek.
            position.start_epoch(self._pass.epoch + 1)
        batches = iter(self.stream)
        self._pass = position.current
        yield from batches


class BackupAndRestore(keras.callbacks.BackupAndRestore):
    """Keras's callback of this name, which also saves and restores the state of a stream.

    A run that was stopped goes on with the batch after the last one saved, where Keras's own starts the epoch again.
    While it is among the callbacks, the stream's `state_dict()` counts only the batches that have been trained on.

    Args:
        backup_dir: The folder for the backup. Give each process one of its own.
        dataset: The `Dataset` that is passed to `fit`.
        **options: The other arguments of Keras's callback, such as `save_freq=100`.
    """

    def __init__(self, backup_dir: str, dataset: Dataset, **options: Any) -> None:
        if not isinstance(dataset, Dataset):
            raise UsageError("BackupAndRestore takes the ingest.integrations.keras.Dataset that is passed to fit")
        super().__init__(backup_dir, **options)
        self._dataset, self._stream = dataset, dataset.stream
        self._first_step = 0
        self._steps_before = 0
        """The steps of this epoch that were taken before the run was resumed."""
        self._steps = 0

    def on_train_begin(self, logs: Any = None) -> None:
        self._stream._position.ahead = UNTIL_CONFIRMED
        super().on_train_begin(logs)

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._current_epoch = epoch  # Keras's own saves epoch 0 until the first epoch of a resumed run has ended.

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._first_step = batch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        self._stream._position.current.confirm(batch - self._first_step + 1)
        self._steps = self._steps_before + batch + 1
        if self._steps_before and self._has_taken_steps_per_epoch:
            self.model.stop_training = self.model.stop_training or _ONLY_THIS_EPOCH
        super().on_train_batch_end(batch, logs)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.model.stop_training is _ONLY_THIS_EPOCH:
            self.model.stop_training = False
        self._steps_before = self._steps = 0
        super().on_epoch_end(epoch, logs)

    def on_train_end(self, logs: Any = None) -> None:
        self._stream._position.ahead = 0
        super().on_train_end(logs)

    @property
    def _has_taken_steps_per_epoch(self) -> bool:
        """Without `steps_per_epoch`, Keras's count is the `len`, and an epoch ends where the stream's does."""
        steps = self.params["steps"]
        return bool(steps) and self._steps >= steps and steps != self._dataset.num_batches

    def _save_model(self) -> None:
        super()._save_model()
        stream = {"version": VERSION, "state": self._stream.state_dict(), "steps": self._steps}
        metadata = json.dumps(self._metadata() | {"stream": stream})
        with file_utils.File(self._training_metadata_path, "w") as file:
            file.write(metadata)

    def _load_model(self) -> None:
        super()._load_model()
        if not file_utils.exists(self._training_metadata_path):
            return
        if (saved := self._metadata().get("stream")) is None:
            raise StateError(f"the backup in {self.backup_dir} has no stream's position; delete it to start afresh")
        check_version(saved)
        self._stream.load_state_dict(saved["state"])
        self._steps_before = self._steps = saved["steps"]
        # Keras cannot run an epoch that has no batches left.
        has_ended = self._stream._leave_ended_epoch()
        if self._steps and (has_ended or self._has_taken_steps_per_epoch):
            self.model._initial_epoch += 1
            self._steps_before = 0

    def _metadata(self) -> dict[str, Any]:
        with file_utils.File(self._training_metadata_path, "r") as file:
            return json.loads(file.read())
