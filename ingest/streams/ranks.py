"""Which rank this process is, for a `shard()` without arguments. No framework is imported to find out."""

import contextlib
import dataclasses
import os
import sys
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from ingest.errors import IngestWarning, UsageError
from ingest.nodes.node import Node
from ingest.nodes.shard import Sharded, ranks_in_environment
from ingest.plan.shares import Shard

_TASK_COUNTS = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
_WAY_OUT = "Start the process group before the stream is used, set RANK and WORLD_SIZE, or pass both to shard"


class Group(NamedTuple):
    name: str
    rank: int
    size: int


def torch_distributed() -> Any:
    """That module, if its default group is running."""
    module = sys.modules.get("torch.distributed")
    return module if getattr(module, "is_initialized", bool)() else None


def running_groups() -> Iterator[Group]:
    if torch := torch_distributed():
        yield Group("torch.distributed", torch.get_rank(), torch.get_world_size())
    if "jax.distributed" in sys.modules and (jax := sys.modules["jax"]).distributed.is_initialized():
        yield Group("JAX", jax.process_index(), jax.process_count())
    if train := sys.modules.get("ray.train.v2.api.train_fn_utils"):
        # Outside a training worker Ray raises the first of these, and in a function of Ray Tune the second.
        with contextlib.suppress(RuntimeError, DeprecationWarning):
            context = train.get_context()
            yield Group("Ray Train", context.get_world_rank(), context.get_world_size())


class Ranks:
    """A chain whose `shard()` has been given this process's rank. A stream shares it with its outputs."""

    def __init__(self, chain: Node) -> None:
        self._chain = chain
        self._bound: dict[tuple[int, int], Node] = {}
        self._has_warned = False

    def bound(self) -> Node:
        """The chain as it runs now. Before its group has started, a process may still be taken for a lone one."""
        shard = self._chain.traits.shard
        if shard is None or shard.is_fixed:
            return self._chain
        rank, size = ranks = self._look_up(shard)
        if ranks not in self._bound:
            self._bound[ranks] = _with_ranks(self._chain, rank, size)
        return self._bound[ranks]

    def known(self, is_pass: bool = True) -> Node:
        """As `bound`, but it refuses to take one of several processes for a lone one: each would read every row."""
        self._check_is_alone(is_pass)
        return self.bound()

    def _check_is_alone(self, is_pass: bool) -> None:
        shard = self._chain.traits.shard
        if shard is None or not shard.awaits_group or any(running_groups()) or ranks_in_environment():
            return
        name = next((name for name in _TASK_COUNTS if name in os.environ), None)
        if name and os.environ[name] != "1":
            raise UsageError(f"shard() finds no process group, though {name} is {os.environ[name]}. {_WAY_OUT}")
        if is_pass and os.environ.get("WORLD_SIZE", "1") != "1":
            problem = f"shard() finds no process group and no RANK, though WORLD_SIZE is {os.environ['WORLD_SIZE']}"
            if "LOCAL_RANK" not in os.environ:
                raise UsageError(f"{problem}. {_WAY_OUT}")
            # Lightning runs the script again like this for each further rank, and starts the group only in `fit`.
            self._warn(f"{problem}, so this pass reads every row. {_WAY_OUT}")

    def _look_up(self, shard: Shard) -> tuple[int, int]:
        groups = list(running_groups())
        if shard.awaits_group:
            if groups:
                largest = max(groups, key=lambda group: group.size)
                return largest.rank, largest.size
            return ranks_in_environment() or (0, 1)
        for group in groups:
            if group.size == shard.world_size:
                return group.rank, group.size
        for group in groups:
            self._warn(
                f"shard() takes RANK={shard.rank} and WORLD_SIZE={shard.world_size} from the environment, but this is "
                f"rank {group.rank} of a {group.name} group of {group.size}, so rows may be repeated or left out. "
                "Unset the variables to follow the group, or pass shard(rank, world_size) if they are meant."
            )
        return shard.rank, shard.world_size

    def _warn(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(message, IngestWarning, stacklevel=5)


def _with_ranks(value: Any, rank: int, size: int) -> Any:
    """A copy of a node, or of a tuple of nodes, in which each `shard()` without arguments has this rank."""
    if type(value) is tuple:
        return tuple(_with_ranks(each, rank, size) for each in value)
    if not isinstance(value, Node) or value.traits.shard is None:
        return value
    node: Any = value
    if isinstance(node, Sharded):
        if node.shard.is_fixed:
            return node
        return dataclasses.replace(node, shard=dataclasses.replace(node.shard, rank=rank, world_size=size))
    fields = {field.name: _with_ranks(getattr(node, field.name), rank, size) for field in dataclasses.fields(node)}
    return dataclasses.replace(node, **fields)
