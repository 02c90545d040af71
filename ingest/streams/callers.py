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
    def builds_keras_model(self) -> bool:
        return self._variables_of("trainer.Trainer._symbolic_build") is not None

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

    def check_not_dealt_again(self, stream: object, traits: Traits, resumes: bool) -> None:
        """`resumes` says that the stream is about to go on from a loaded position within an epoch."""
        if (loader := self._accelerate_loader()) is None:
            return
        is_split = type(loader.dataset).__name__ == "IterableDatasetShard"
        is_direct = (loader.dataset.dataset if is_split else loader.dataset) is stream
        is_dispatched = type(loader).__name__ == "DataLoaderDispatcher"
        is_dealt = is_split or (is_dispatched and sys.modules["accelerate"].PartialState().num_processes > 1)
        if is_dealt and (is_direct or (traits.shard and traits.shard.world_size > 1)):
            raise UsageError(
                "Accelerate would deal this stream's batches out among the processes again, which loses or repeats "
                f"rows. {_UNDER_TRANSFORMERS if self._passes_through('transformers.') else _UNDER_ACCELERATE}"
            )
        if is_direct and resumes and getattr(loader, "skip_batches", 0) > 0:
            raise UsageError(
                "this stream goes on from its loaded position, so skipping batches as well would lose them; leave out "
                "skip_first_batches"
            )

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

    def _accelerate_loader(self) -> Any:
        owners = (frame.f_locals.get("self") for name, frame in self._frames if name.startswith("accelerate.data_l"))
        return next((owner for owner in owners if hasattr(owner, "base_dataloader")), None)

    def _variables_of(self, *endings: str) -> dict[str, Any] | None:
        return next((frame.f_locals for name, frame in self._frames if name.endswith(endings)), None)

    def _passes_through(self, *packages: str) -> bool:
        return any(name.startswith(packages) for name, _ in self._frames)
