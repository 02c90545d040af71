"""Streams under Lightning's `Trainer`. Pass the stream to `fit`, or return it from `train_dataloader`."""

import contextlib
import importlib
import sys
import warnings
from typing import Any

from ingest.errors import IngestWarning, StateError
from ingest.integrations._counts import batches_left, len_if_any
from ingest.streams.position import UNTIL_CONFIRMED, Pass, Position
from ingest.streams.stream import Stream

__all__ = ["StreamCheckpoint"]

# Lightning is published under two names, and a program may have only the older one.
_uses_older_name = "pytorch_lightning" in sys.modules and "lightning.pytorch" not in sys.modules
_lightning: Any = importlib.import_module("pytorch_lightning" if _uses_older_name else "lightning.pytorch")


class StreamCheckpoint(_lightning.Callback):
    """Keeps the training streams in step with the trainer, so that a resumed run sees the batches of an unbroken one.

    A stream adds this callback itself when `fit` sets it up, so passing `callbacks=[StreamCheckpoint()]` is optional.
    It serves streams and `DataLoader(stream, batch_size=None)`, alone or combined with other loaders.

    Lightning saves and loads the streams' states. This callback makes a state count only the batches that have been
    trained on, loads it where Lightning does not (between epochs, and after `estimated_stepping_batches`), and corrects
    Lightning's count of the epoch's batches when the number of processes or the batch size has changed.
    """

    def __init__(self) -> None:
        self._passes: dict[Position, Pass] = {}
        self._stopped_in_mid_epoch = False

    def on_train_start(self, trainer: Any, pl_module: Any) -> None:
        self._stopped_in_mid_epoch = False
        self._take_charge(trainer)
        if not all(stream._ranks.bound().traits.batched for _, stream in _streams(trainer)):
            message = "This stream has no batch(n), so each step gets a chunk of any number of rows, often thousands."
            warnings.warn(f"{message} End the chain with batch(n).torch().", IngestWarning, stacklevel=1)
        if self._passes and trainer.fit_loop.is_resuming:
            _resume(trainer)

    def on_train_batch_end(self, trainer: Any, *_: Any, **__: Any) -> None:
        # Where the data has no `len`, Lightning holds the next batch already.
        fetched_ahead = len(getattr(trainer.fit_loop._data_fetcher, "batches", ()))
        for position in self._passes:
            self._passes[position] = current = position.current
            current.confirm(len(current.unconfirmed) - (0 if current.is_finished else fetched_ahead))

    def on_validation_end(self, trainer: Any, pl_module: Any) -> None:
        # A stream that is also the validation data has just lost its position to that pass.
        if trainer.state.fn == "fit" and not trainer.sanity_checking:
            for position, training in self._passes.items():
                position.current = training if training.received else position.current

    def on_train_epoch_end(self, trainer: Any, pl_module: Any) -> None:
        is_stopping = trainer.should_stop or 0 <= trainer.max_steps <= trainer.global_step
        self._stopped_in_mid_epoch = is_stopping and not trainer.fit_loop.epoch_loop._num_ready_batches_reached()
        if not self._stopped_in_mid_epoch:
            _end_epoch(trainer)
            self._passes = {position: position.current for position in self._passes}

    def on_save_checkpoint(self, trainer: Any, pl_module: Any, checkpoint: dict[str, Any]) -> None:
        # Lightning counts an epoch that `max_steps` or `max_time` cut short as done, and would resume after it.
        if self._stopped_in_mid_epoch:
            for counts in checkpoint["loops"]["fit_loop"]["epoch_progress"].values():
                counts["processed"] = counts["completed"] = counts["started"] - 1

    def on_train_end(self, trainer: Any, pl_module: Any) -> None:
        self._release()

    def on_exception(self, trainer: Any, pl_module: Any, exception: BaseException) -> None:
        self._release()

    def _take_charge(self, trainer: Any) -> None:
        """From now on, a training stream's position moves only when this callback confirms a batch."""
        streams = _streams(trainer)
        for position in self._passes.keys() - {stream._position for _, stream in streams}:
            position.ahead = 0
            del self._passes[position]
        for loader, stream in streams:
            if not hasattr(loader, "state_dict"):
                loader.state_dict, loader.load_state_dict = stream.state_dict, stream.load_state_dict
            if (position := stream._position) not in self._passes:
                position.ahead = UNTIL_CONFIRMED
                # The stream may be built anew for a later epoch, or have served the sanity check.
                was_validated = any(loader is each for each in _loaders(trainer.fit_loop.epoch_loop.val_loop))
                if (was_validated or position.epoch < trainer.current_epoch) and not position.unused_load:
                    position.start_epoch(trainer.current_epoch)
                self._passes[position] = position.current

    def _release(self) -> None:
        for position in self._passes:
            position.ahead = 0
        self._passes = {}


def _join(trainer: Any) -> None:
    """Called by a stream when the trainer asks for its `len`, which is before it loads a state or begins a pass."""
    if tuple(map(int, _lightning.__version__.split(".")[:2])) < (2, 6):
        message = "Before Lightning 2.6, a resumed run may repeat or lose a stream's batches. Upgrade Lightning."
        warnings.warn(message, IngestWarning, stacklevel=1)
        return
    callback = next((each for each in trainer.callbacks if isinstance(each, StreamCheckpoint)), StreamCheckpoint())
    # It comes first, so that the position is right in any other callback that saves.
    trainer.callbacks = [callback, *(each for each in trainer.callbacks if each is not callback)]
    for loader, _ in _streams(trainer):
        if getattr(loader, "batch_size", None) and not loader.num_workers:
            # The stream may refuse this loader. Any later, Lightning would hide that behind its own error.
            iter(loader)
    callback._take_charge(trainer)


def _loaders(loop: Any) -> list[Any]:
    return [] if loop._combined_loader is None else loop._combined_loader.flattened


def _streams(trainer: Any) -> list[tuple[Any, Stream]]:
    """Each training loader that is a stream or wraps one, with that stream."""
    pairs = [(loader, getattr(loader, "dataset", loader)) for loader in _loaders(trainer.fit_loop)]
    return [(loader, stream) for loader, stream in pairs if isinstance(stream, Stream)]


def _end_epoch(trainer: Any) -> None:
    for _, stream in _streams(trainer):
        epoch, cursor = stream._position.now()
        stream._position.start_epoch(epoch + (cursor is not None and not trainer.overfit_batches))


def _resume(trainer: Any) -> None:
    """Make Lightning's counts of epochs and batches agree with where the streams stand after a checkpoint."""
    loop, streams = trainer.fit_loop, _streams(trainer)
    progress = loop.epoch_loop.batch_progress
    if loop._combined_loader_states_to_load:
        _load_states_left_over(trainer)
    # Lightning has not yet counted the batch at whose end it saved, but it has counted the epoch if that was the last.
    uncounted = int(loop.epoch_loop.restarted_on_train_batch_end)
    if not loop.restarting or (progress.is_last_batch and (uncounted or not loop.restarted_mid_epoch)):
        if loop.restarted_on_epoch_end:
            # With `max_steps`, Lightning would go back into the epoch that has ended, and then count it twice.
            loop.epoch_progress.increment_completed()
            for each in loop, loop.epoch_loop, loop.epoch_loop.val_loop:
                each.on_iteration_done()
        _end_epoch(trainer)
        iter(loop._data_fetcher)
        progress.is_last_batch = False
        progress.current.increment_by(-progress.current.completed - uncounted)
        return
    # The epoch ends where Lightning's count reaches the `len`, so it must leave just the batches that remain.
    deciding = [stream for _, stream in streams if len_if_any(stream) == loop.max_batches]
    if deciding:
        done = loop.max_batches - max(batches_left(stream) for stream in deciding)
        progress.current.increment_by(done - progress.current.completed - uncounted)


def _load_states_left_over(trainer: Any) -> None:
    """Lightning has read the loaders' states from the checkpoint, and would never hand them over."""
    loop = trainer.fit_loop
    if loop.restarting:
        loop._load_combined_loader_states()
    else:
        ours = [loader for loader, _ in _streams(trainer)]
        stateful = [each for each in _loaders(loop) if hasattr(each, "state_dict")]
        for loader, state in zip(stateful, loop._combined_loader_states_to_load, strict=False):
            if any(loader is each for each in ours):
                with contextlib.suppress(StateError):  # Between epochs, a run may well go on with other data.
                    loader.load_state_dict(state)
        loop._combined_loader_states_to_load = []
    iter(loop._data_fetcher)
