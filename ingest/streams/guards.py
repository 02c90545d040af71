"""Noticing mistakes that raise nothing by themselves, and would only show as a worse model."""

import os
import re
import warnings
import weakref
from collections.abc import Sequence
from typing import Any

from ingest import storage
from ingest.errors import IngestWarning, UsageError
from ingest.nodes.node import Node
from ingest.outputs.to_torch import is_loader_worker
from ingest.schema.decoded import Image
from ingest.schema.schema import Schema
from ingest.streams.ranks import running_groups

_SPLIT = re.compile(r"(?<![a-z])(?:(train|training)|test|testing|val|valid|validation|dev|eval)(?![a-z])")
_warned: weakref.WeakSet[Any] = weakref.WeakSet()


def check_not_copied_to_loader_worker(home_process: int) -> None:
    if home_process != os.getpid() and is_loader_worker():
        raise UsageError(
            "each DataLoader worker has a copy of this stream, so each would deliver every row, and the position would "
            "be lost with it. Use DataLoader(stream, batch_size=None, num_workers=0): the stream has workers of its own"
        )


def warn_if_ranks_read_alike(node: Node) -> None:
    if node.traits.shard is not None:
        return
    groups = (group for group in running_groups() if group.size > 1 or group.name == "torch.distributed")
    if group := next(groups, None):
        sources = [leaf.source for leaf in node.leaves() if leaf.traits.addressable and leaf.source not in _warned]
        if sources:
            _warned.update(sources)
            warnings.warn(
                f"{group.name} is running and this stream has no shard, so every rank reads all of the rows. Add "
                "shard() before batch, or shard(0, 1) if that is meant.",
                IngestWarning,
                stacklevel=4,
            )


def warn_if_splits_are_joined(uri: storage.Uri, files: Sequence[storage.File]) -> None:
    """A downloaded folder often holds the test data too. A pattern or a list is taken to be a choice."""
    if not isinstance(uri, str | os.PathLike) or re.search(r"[*?[]", os.fspath(uri)):
        return
    by_is_training = {bool(found[1]): file.name for file in files if (found := _SPLIT.search(file.name.lower()))}
    if len(by_is_training) == 2:
        warnings.warn(
            f"This folder has training and held-out files, such as {by_is_training[True]!r} and "
            f"{by_is_training[False]!r}, and all are read as one stream. Choose with a pattern such as "
            "'folder/**/train*', or pass 'folder/*' if all are meant.",
            IngestWarning,
            stacklevel=4,
        )


def warn_if_mask_is_cut_otherwise(schema: Schema) -> None:
    images = {name: each for name, each in schema.items() if isinstance(each, Image)}
    masks = [name for name, each in images.items() if each.mode == "P" or each.resample == "nearest"]
    cuts = {(each.crop, each.flip): name for name, each in images.items() if name not in masks}
    for name in masks:
        if cuts and (images[name].crop, images[name].flip) not in cuts:
            warnings.warn(
                f"{name!r} seems to be a mask, but its crop= or flip= is not that of {next(iter(cuts.values()))!r}, so "
                "their pixels will not line up. Give both the same.",
                IngestWarning,
                stacklevel=4,
            )


def warn_if_not_batched(node: Node) -> None:
    if not node.traits.batched:
        warnings.warn(
            "This stream has no batch, so each tensor holds however many rows were read together. Add batch(n), or use "
            "as_numpy_iterator() for single rows.",
            IngestWarning,
            stacklevel=1,
        )
