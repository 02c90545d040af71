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
from ingest.outputs.deliveries import Output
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
        """The columns. If none were given, they are inferred now; a function is run on the first rows."""
        declared = tables.declared_schema(self._node, self._recorder)
        return Schema(tables.probed_schema(self._ranks.bound(), self.current_epoch)) if declared is None else declared

    @property
    def stats(self) -> Stats:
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

        A loaded position that is still unused wins, and later calls count on from it: after loading a state from
        epoch 5, `set_epoch(0)` goes on from that state, and `set_epoch(1)` is then epoch 6. Where nothing is left of
        the loaded epoch and `n` is later, the next epoch takes its place.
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
        """Iterate epoch `n`: from the loaded position if that lies in it, else from its beginning."""
        self._check_process()
        progress = self._position.pass_at(whole_number("the epoch", n))
        return self._iterate(progress, self._output, is_implicit=False, is_loop=True).as_generator()

    @property
    def current_epoch(self) -> int:
        """The epoch of the loaded position or the newest iterator, or the next once that has finished."""
        return self._position.epoch

    def state_dict(self) -> dict[str, Any]:
        """The position after what the caller has received, as a little JSON data.

        Where each rank has its own, Lightning's and Accelerate's checkpoints get those of all ranks.
        """
        rank = self._position.current.rank or self._own_rank
        state = states.encode(*self._position.now(), self._fingerprint, rank, replaying_step(self._node))
        return gathered(state) if state["rank"] and Callers().saves_only_rank_0 else state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a saved position. The batch size, the workers and the number of ranks may have changed.

        Where each rank has its own state, another number of ranks needs `ingest.merge_states` of them all.
        """
        node = self._ranks.bound()
        rank = None if (shard := node.traits.shard) is None else [shard.rank, shard.world_size]
        epoch, cursor = states.decode(own_state(state, rank), self._fingerprint, rank)
        self._position.load(epoch, own_cursor(node, cursor))
        self._position.loaded_as = self._own_rank

    def count(self) -> int:
        """The elements of a whole epoch on this rank. It surveys or reads as it must, and keeps the position."""
        return count_elements(self._ranks.known(), self.current_epoch, self._recorder)

    def __len__(self) -> int:
        Callers().join_lightning()
        return count_batches(self._ranks.known(is_pass=False) if has_len(self._node) else self._node, self._recorder)

    def __bool__(self) -> bool:
        return True

    def close(self) -> None:
        """End all iterators, and free workers and memory. A later pass starts them again.

        Another thread or a signal handler may call it. A loop over the stream then ends, and its position is kept.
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
        parts = self._ranks.known(), output, progress, self._recorder, self._iterators
        return PassIterator(*parts, is_implicit=is_implicit, is_loop=is_loop)

    @functools.cached_property
    def _fingerprint(self) -> dict[str, Any]:
        return fingerprint_of(self._node)

    @property
    def _own_rank(self) -> list[int] | None:
        traits = self._ranks.bound().traits
        return [traits.shard.rank, traits.shard.world_size] if traits.shard and traits.uneven else None
