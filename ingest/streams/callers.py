"""What a stream must know about the trainer that calls it.

Trainers tell a data set nothing: not that they will shard or batch it again, that they fetch ahead, or that they keep
only rank 0's state. Each of these would lose rows in silence, so the stream looks for them on the call stack. That is
done once for a pass, a `len` or a state. tests/integrations/ holds the names below to the real packages.
"""

import importlib
import inspect
import sys
import warnings
from types import FrameType
from typing import Any

from ingest.errors import IngestWarning, UsageError
from ingest.nodes.node import Traits
from ingest.streams.position import Position

_TRAINERS = ("accelerate.", "transformers.", "lightning.", "lightning_fabric.", "pytorch_lightning.", "ray.train.")
_SAVERS_OF_RANK_0 = (
    "accelerate.checkpointing.save_custom_state",
    "combined_loader.CombinedLoader._state_dicts",
    "strategy.Strategy._convert_stateful_objects_in_state",
)
_UNDER_TRANSFORMERS = "Use the Trainer from ingest.integrations.transformers, which takes the stream as it is"
_UNDER_ACCELERATE = (
    "Leave it out of accelerator.prepare: iterate stream.shard().batch(n).torch(accelerator.device) itself, and call "
    "accelerator.register_for_checkpointing on it"
)


class Callers:
    """The functions outside ingest that led to this call, innermost first."""

    def __init__(self) -> None:
        self._frames: list[tuple[str, FrameType]] = []
        frame: FrameType | None = sys._getframe(1)
        while frame is not None:
            module = frame.f_globals.get("__name__") or ""
            if not module.startswith("ingest."):
                self._frames.append((f"{module}.{frame.f_code.co_qualname}", frame))
            frame = frame.f_back

    @property
    def saves_only_rank_0(self) -> bool:
        return self._variables_of(*_SAVERS_OF_RANK_0) is not None

    @property
    def begins_accelerates_loop(self) -> bool:
        return self._variables_of("DataLoaderShard.__iter__", "DataLoaderDispatcher.__iter__") is not None

    @property
    def builds_keras_model(self) -> bool:
        return self._variables_of("_symbolic_build") is not None

    @property
    def keras_fit(self) -> dict[str, Any]:
        """The arguments and variables of Keras's `fit`. Empty outside it."""
        fits = (frame for name, frame in self._frames if name.startswith("keras.") and name.endswith("Trainer.fit"))
        return next((frame.f_locals for frame in fits), {})

    def batches_fetched_ahead(self, stream: object) -> int:
        """Accelerate's and Ray Train's loaders fetch the next batch before they hand one over."""
        if (loader := self._accelerate_loader()) is not None:
            # The stateful kind takes the stream's state before it fetches ahead.
            return int(loader.dataset is stream and not loader.use_stateful_dataloader)
        if ray := self._variables_of("train_loop_utils._WrappedDataLoader.__iter__"):
            inner = ray["self"]._dataloader
            return int(getattr(inner, "dataset", inner) is stream)
        return 0

    def join_lightning(self) -> None:
        """Give a Lightning trainer that is setting up its training data the callback that keeps the position."""
        if setting_up := self._variables_of("loops.fit_loop._FitLoop.setup_data"):
            importlib.import_module("ingest.integrations.lightning")._join(setting_up["self"].trainer)

    def check_not_dealt_again(self, stream: object, traits: Traits) -> None:
        if (loader := self._accelerate_loader()) is None:
            return
        is_split = type(loader.dataset).__name__ == "IterableDatasetShard"
        is_direct = (loader.dataset.dataset if is_split else loader.dataset) is stream
        is_dispatched = type(loader).__name__ == "DataLoaderDispatcher"
        is_dealt = is_split or (is_dispatched and sys.modules["accelerate"].PartialState().num_processes > 1)
        if is_dealt and (is_direct or (traits.shard and traits.shard.world_size > 1)):
            raise UsageError(
                "Accelerate would deal this stream's batches out among the processes again, which loses or repeats "
                f"rows. {self._way_round_accelerate}"
            )

    def check_not_skipped(self, stream: object, position: Position) -> None:
        """Accelerate and the plain `Trainer` resume by skipping batches, and do not tell the stream its epoch."""
        loader = self._accelerate_loader()
        if loader is None or loader.dataset is not stream or not getattr(loader, "skip_batches", None):
            return
        if position.unused_load:
            raise UsageError(
                "this stream goes on from its loaded position, so skipping batches as well would lose them; leave out "
                "skip_first_batches"
            )
        if not position.is_chosen:
            warnings.warn(
                f"skip_first_batches reads the start of this stream's epoch {position.epoch} again. If the run stopped "
                f"in another epoch, rows are lost and repeated. {self._way_round_accelerate}.",
                IngestWarning,
                stacklevel=3,
            )

    def check_not_replayed(self) -> None:
        """Keras keeps the first two batches of a generator, and trains on only those once it has ended."""
        if self._variables_of("generator_data_adapter.peek_and_restore") and (fit := self.keras_fit):
            epochs = self._variables_of("epoch_iterator.EpochIterator.__init__") or {}
            if fit["epochs"] - fit["initial_epoch"] > 1 and not epochs.get("steps_per_epoch"):
                problem = "Keras would read this iterator once, and give each later epoch only its first two batches"
                raise UsageError(f"{problem}. Pass ingest.integrations.keras.Dataset(stream)")

    def check_not_batched_again(self, stream: object) -> None:
        fetcher = self._variables_of("_utils.fetch._IterableDatasetFetcher.__init__")
        if not fetcher or fetcher["dataset"] is not stream or not fetcher["auto_collation"]:
            return
        collate = getattr(fetcher["collate_fn"], "data_collator", fetcher["collate_fn"])
        is_stock = str(getattr(inspect.getmodule(collate), "__name__", "")).startswith(("torch.", "transformers."))
        loader = self._variables_of("._SingleProcessDataLoaderIter.__init__")
        if not is_stock and loader and loader["loader"].batch_size == 1:
            return  # The caller's own function takes each batch out of its list of one.
        problem = "the DataLoader would stack this stream's batches into larger ones"
        if self._passes_through("transformers."):
            raise UsageError(f"{problem}. {_UNDER_TRANSFORMERS}")
        advice = (
            "End the chain with batch(n).torch(), and pass the stream itself or DataLoader(stream, batch_size=None)"
        )
        if self._passes_through(*_TRAINERS, "keras."):
            raise UsageError(f"{problem}. {advice}")
        if is_stock:
            warnings.warn(f"{problem}. {advice}.", IngestWarning, stacklevel=4)

    @property
    def _way_round_accelerate(self) -> str:
        return _UNDER_TRANSFORMERS if self._passes_through("transformers.") else _UNDER_ACCELERATE

    def _accelerate_loader(self) -> Any:
        owners = (frame.f_locals.get("self") for name, frame in self._frames if name.startswith("accelerate."))
        return next((owner for owner in owners if hasattr(owner, "base_dataloader")), None)

    def _variables_of(self, *endings: str) -> dict[str, Any] | None:
        return next((frame.f_locals for name, frame in self._frames if name.endswith(endings)), None)

    def _passes_through(self, *packages: str) -> bool:
        return any(name.startswith(packages) for name, _ in self._frames)
