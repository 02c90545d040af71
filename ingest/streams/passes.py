"""The part of a stream that goes through its epochs, and saves and loads its position."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any, Self

from ingest import native
from ingest.arguments import whole_number
from ingest.errors import StateError, UsageError
from ingest.nodes.fingerprint import fingerprint_of
from ingest.nodes.node import Node
from ingest.outputs.deliveries import AsTensors, Output
from ingest.outputs.to_torch import register_as_dataset
from ingest.plan import state as states
from ingest.plan.state import Cursor
from ingest.schema.schema import Schema
from ingest.stats import Recorder, Stats
from ingest.streams import guards, tables
from ingest.streams.callers import Callers
from ingest.streams.count import count_batches, count_elements, has_len
from ingest.streams.describe import stream_repr
from ingest.streams.iterator import Iterators, PassIterator
from ingest.streams.merge import own_cursor, replaying_step
from ingest.streams.position import Pass, Position
from ingest.streams.rank_states import gathered, own_state
from ingest.streams.ranks import Ranks


class Passes:
    def __init__(self, node: Node, *parents: "Passes") -> None:
        self._node = node
        self._output: Output = parents[0]._output if parents else Output()
        self._output_name: str = parents[0]._output_name if parents else ""
        self._ranks = Ranks(node)
        self._position = Position()
        self._recorder: Recorder = Recorder(*(parent._recorder for parent in parents))
        self._iterators = Iterators()
        # How many functions the chain has. Each gets its number, so that its `rng` differs from the others'.
        self._functions: int = max((parent._functions for parent in parents), default=0)
        # The process that the rows are meant for. A DataLoader worker that calls `shard` has a share of its own.
        has_parents_rows = bool(parents) and node.traits.shard == parents[0]._node.traits.shard
        self._process: int = parents[0]._process if has_parents_rows else os.getpid()
        for parent in parents:
            if parent._position.was_loaded:
                raise UsageError("a new stream would lose the loaded position; call load_state_dict on the whole chain")
            if parent._output_name != self._output_name:
                raise UsageError("these streams have different outputs, such as numpy() and torch(); call that last")
        register_as_dataset(type(self))

    @property
    def schema(self) -> Schema:
        """The columns, as an `ingest.Schema`. Asking may infer them, or run functions on the first rows."""
        declared = tables.declared_schema(self._node, self._recorder)
        return Schema(tables.probed_schema(self._ranks.bound(), self.current_epoch)) if declared is None else declared

    @property
    def stats(self) -> Stats:
        """What this stream, and those chained from it, have done so far. Print it to see which stage is the slowest."""
        return self._recorder.stats

    def __iter__(self) -> Iterator[Any]:
        self._check_process()
        callers = Callers()
        self._check_trainer(callers)
        callers.check_not_skipped(self, self._position)
        iterator = self._next_pass(self._output, is_loop=True)
        self._position.current.ahead = self._position.ahead or callers.batches_fetched_ahead(self)
        return iterator.as_generator()

    def set_epoch(self, n: int) -> None:
        """Make the next `for` loop epoch `n`, as PyTorch's `DistributedSampler.set_epoch` does.

        A loop of your own does not need it, since each loop is the next epoch anyway. Some trainers call `set_epoch(0)`
        unasked, so a loaded state that no loop has used yet wins, and later calls count on from it. After loading a
        state from epoch 5, `set_epoch(0)` goes on from that state, and `set_epoch(1)` is then epoch 6. Where nothing is
        left of the loaded epoch and `n` is later, the next epoch takes its place.

        Args:
            n: The number of the epoch, from 0.
        """
        n = whole_number("the epoch", n)
        callers = Callers()
        self._check_trainer(callers)
        if callers.begins_accelerates_loop:
            # Accelerate counts only the loops that ran to their end, so it would repeat one that was left early.
            return
        if (loaded := self._position.unused_load) and not loaded.received and n > loaded.epoch:
            self._leave_ended_epoch()
        self._position.set_epoch(n)

    def epoch(self, n: int) -> Iterator[Any]:
        """Iterate one epoch: from the loaded state if that lies in it, and otherwise from its beginning.

        Args:
            n: The number of the epoch, from 0. The same number always gives the same order.

        Example:
            >>> train = ingest.stream("data/train-*").shuffle().batch(100)
            >>> for epoch in range(train.current_epoch, 2):
            ...     for batch in train.epoch(epoch):
            ...         pass
        """
        self._check_process()
        progress = self._position.pass_at(whole_number("the epoch", n))
        return self._iterate(progress, self._output, is_implicit=False, is_loop=True).as_generator()

    @property
    def current_epoch(self) -> int:
        """The epoch that the stream is in, from 0. It follows a loaded state, and moves on when a loop has finished."""
        return self._position.epoch

    def state_dict(self) -> dict[str, Any]:
        """Return the stream's place as a small dict of JSON data, to save with a checkpoint.

        It stands after the last batch that the loop has received, however far the workers have read ahead. If all ranks
        take equal steps, it is the same on each, and any one of them may save it. After `remainder="keep"`, or a step
        such as `filter(fn)`, save that of every rank. Lightning's and Accelerate's checkpoints do so themselves.

        Example:
            >>> def build():
            ...     return ingest.from_tensor_slices(range(6)).batch(2).numpy()
            >>> train = build()
            >>> first = next(iter(train))
            >>> resumed = build()
            >>> resumed.load_state_dict(train.state_dict())
            >>> [batch.tolist() for batch in resumed]
            [[2, 3], [4, 5]]
        """
        rank = self._position.current.rank or self._own_rank
        state = states.encode(*self._position.now(), self._fingerprint, rank, replaying_step(self._node))
        return gathered(state) if state["rank"] and Callers().saves_only_rank_0 else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next loop go on from a saved place. Call it on the finished chain.

        The batch size, the engine, the workers, the number of ranks and the files' location may have changed. Where
        each rank has its own state, another number of ranks needs `ingest.merge_states` of them all.

        Args:
            state: What `state_dict` or `ingest.merge_states` returned.

        Raises:
            StateError: The state is damaged, or is from other files, another seed or buffer, or other steps.
        """
        node = self._ranks.bound()
        rank = None if (shard := node.traits.shard) is None else [shard.rank, shard.world_size]
        epoch, cursor = states.decode(own_state(state, rank), self._fingerprint, rank)
        self._position.load(epoch, own_cursor(node, cursor))
        self._position.loaded_as = self._own_rank

    def count(self) -> int:
        """Return the number of elements in a whole epoch on this rank. It may read the files, and leaves the state."""
        return count_elements(self._ranks.known(), self.current_epoch, self._recorder)

    def __len__(self) -> int:
        Callers().join_lightning()
        node = self._ranks.known(is_pass=False) if has_len(self._node) else self._node
        # Trainers and `list` ask just before the first pass, which can then use what the survey has read.
        return count_batches(node, self._recorder, keep=self._iterators.keep)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """End all loops over the stream, and free its workers and memory. Leaving a `with` block does the same.

        Another thread or a signal handler may call it. The stream keeps its state, and a later loop starts the workers
        again.
        """
        self._iterators.close()
        for leaf in self._node.leaves():
            leaf.workers.close()
        native.release_spare_memory()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return stream_repr(self._ranks.bound(), self._output_name, self.current_epoch)

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        register_as_dataset(type(self))

    def _check_process(self) -> None:
        guards.check_not_copied_to_loader_worker(self._process)
        guards.warn_if_ranks_read_alike(self._node)

    def _check_trainer(self, callers: Callers) -> None:
        callers.check_not_dealt_again(self, self._ranks.bound().traits)
        callers.check_not_batched_again(self)

    def _leave_ended_epoch(self) -> bool:
        """If nothing is left of the loaded position's epoch, load the start of the next. Says whether it did."""
        epoch, cursor = self._position.now()
        if cursor is None or self._node.traits.endless:
            return False
        if has_len(self._node):
            is_left = count_batches(self._ranks.known(), self._recorder, cursor) > 0
        else:
            with contextlib.closing(self._pass_of_its_own(epoch, cursor, Output(), Recorder())) as rest:
                is_left = next(rest, None) is not None
        if not is_left:
            self._position.load(epoch + 1, None)
        return not is_left

    def _next_pass(self, output: Output | None = None, is_loop: bool = False) -> PassIterator:
        return self._iterate(self._position.next_pass(), output or Output(), not self._position.is_chosen, is_loop)

    def _pass_of_its_own(self, epoch: int, cursor: Cursor, output: Output, recorder: Recorder) -> PassIterator:
        """An iterator that leaves the position where it is."""
        parts = self._ranks.known(), output, Pass(epoch, cursor), recorder, self._iterators
        return PassIterator(*parts, is_implicit=False, is_loop=False)

    def _iterate(self, progress: Pass, output: Output, is_implicit: bool, is_loop: bool) -> PassIterator:
        progress.rank = self._own_rank
        if progress.start is not None and self._position.loaded_as != progress.rank:
            raise StateError("this process had another rank when the state was loaded; load it once the group runs")
        if isinstance(output, AsTensors):
            guards.warn_if_not_batched(self._node)
        parts = self._ranks.known(), output, progress, self._recorder, self._iterators
        return PassIterator(*parts, is_implicit=is_implicit, is_loop=is_loop)

    @functools.cached_property
    def _fingerprint(self) -> dict[str, Any]:
        return fingerprint_of(self._node)

    @property
    def _own_rank(self) -> list[int] | None:
        traits = self._ranks.bound().traits
        return [traits.shard.rank, traits.shard.world_size] if traits.shard and traits.uneven else None
