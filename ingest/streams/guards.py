"""Noticing two mistakes that give each row more than once: a stream in DataLoader workers, and ranks with no shard."""

import os
import warnings
import weakref
from typing import Any

from ingest.errors import IngestWarning, UsageError
from ingest.nodes.node import Node
from ingest.outputs.to_torch import is_loader_worker
from ingest.streams.ranks import running_groups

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
