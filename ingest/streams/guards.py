"""Two ways in which a PyTorch program would get each row more than once."""

import os
import warnings
import weakref
from typing import Any

from ingest.errors import IngestWarning, UsageError
from ingest.nodes.node import Node
from ingest.outputs.to_torch import is_distributed, is_loader_worker

_warned: weakref.WeakSet[Any] = weakref.WeakSet()


def check_not_copied_to_loader_worker(home_process: int) -> None:
    if home_process != os.getpid() and is_loader_worker():
        raise UsageError(
            "each DataLoader worker has a copy of this stream, so each would deliver every row, and the position would "
            "be lost with it. Use DataLoader(stream, batch_size=None, num_workers=0): the stream has workers of its own"
        )


def warn_if_ranks_read_alike(node: Node) -> None:
    if node.traits.shard is None and is_distributed():
        sources = [leaf.source for leaf in node.leaves() if leaf.traits.addressable and leaf.source not in _warned]
        if sources:
            _warned.update(sources)
            warnings.warn(
                "torch.distributed is running and this stream has no shard, so every rank reads all of the rows. Add "
                "shard(rank, world_size) before batch, or shard(0, 1) if that is meant.",
                IngestWarning,
                stacklevel=4,
            )
