"""One pass over a chain, as the iterator that the caller holds."""

import contextlib
import functools
import itertools
import threading
import time
import warnings
import weakref
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any

from ingest import native
from ingest.engine.future import closed_error
from ingest.errors import IngestWarning
from ingest.nodes.node import Node
from ingest.nodes.prefetch import Prefetched
from ingest.nodes.rechunk import open_in_fixed_chunks
from ingest.nodes.source import SourceNode
from ingest.nodes.take import Slice
from ingest.outputs.deliveries import Delivery, Output
from ingest.plan.positions import ENDLESS
from ingest.runtime.read import preload
from ingest.runtime.ready import made_ahead
from ingest.runtime.request import Request
from ingest.runtime.run import Run
from ingest.runtime.runtime import Runtime
from ingest.runtime.timing import timed
from ingest.stats import Recorder
from ingest.streams.callers import Callers
from ingest.streams.position import Pass

_MOST_READY_BATCHES, _MOST_READY_BYTES = 256, 8 << 20
_WARNED = ""
"""Among a source's `first_passes`, which are chains in words, it marks that the warning has been given."""


class Iterators:
    """A stream's open iterators, and the runtime in which a finished pass has loaded the start of the next epoch."""

    def __init__(self) -> None:
        self.open: weakref.WeakSet[PassIterator] = weakref.WeakSet()
        self.has_finished_a_pass = False
        self._paused: list[Runtime] = []
        weakref.finalize(self, _close_all, self._paused)

    def __reduce__(self) -> tuple[Any, ...]:
        return Iterators, ()

    def runtime_for(self, epoch: int, recorder: Recorder) -> Runtime:
        with contextlib.suppress(IndexError):
            if (runtime := self._paused.pop()).resume(epoch):
                return runtime
        return Runtime(recorder)

    def keep(self, runtime: Runtime) -> None:
        _close_all(self._paused)
        runtime.pause()
        self._paused.append(runtime)

    def close(self) -> None:
        for iterator in list(self.open):
            iterator.close()
        _close_all(self._paused)


def _close_all(runtimes: list[Runtime]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            runtimes.pop().close(keeps_workers=True)


class PassIterator:
    """Unlike a generator, it can be closed while `next` waits, by another thread or by a signal handler.

    Args:
        is_implicit: The caller chose no epoch and loaded no state.
        is_loop: It feeds a loop of the caller's. Then another epoch may follow, and closing it just ends the loop.
            Otherwise the result, such as a table or a file, would lack rows, so closing it is an error.
    """

    def __init__(
        self,
        node: Node,
        output: Output,
        progress: Pass,
        recorder: Recorder,
        iterators: Iterators,
        *,
        is_implicit: bool,
        is_loop: bool,
    ) -> None:
        self._node, self._output, self._progress, self._recorder = node, output, progress, recorder
        self._iterators, self._is_implicit, self._is_loop = iterators, is_implicit, is_loop
        self._run: Run | None = None
        self._deliveries: Generator[Delivery, None, None] | None = None
        self._is_closed = False
        self._in_next = threading.Lock()
        iterators.open.add(self)

    def __iter__(self) -> "PassIterator":
        return self

    def as_generator(self) -> Generator[Any, None, None]:
        """What a loop gets, since some libraries, such as Keras, take a generator but no other iterator."""
        Callers().check_not_replayed()
        yield from self

    def __next__(self) -> Any:
        asked, progress = time.perf_counter(), self._progress
        self._in_next.acquire()
        try:
            if self._is_closed:
                raise closed_error()
            value, rows, _, after, slots = next(self._deliveries or self._start())
            if self._is_closed:
                raise closed_error()
            if self._output.copies_to_device:
                value = value()
            if progress.received == 1:
                self._warn_if_first_epoch_repeats()
        except BaseException as error:
            was_closed = self._is_closed
            self._end(has_finished=isinstance(error, StopIteration) and not was_closed)
            if was_closed and isinstance(error, Exception):
                raise (StopIteration() if self._is_loop or progress.is_finished else closed_error()) from None
            raise
        finally:
            self._in_next.release()
        progress.receive(after, slots)
        self._recorder.delivered(rows, time.perf_counter() - asked)
        return value

    def close(self) -> None:
        self._is_closed = True
        if self._in_next.acquire(blocking=False):
            try:
                self._end(has_finished=False)
            finally:
                self._in_next.release()
        elif (run := self._run) is not None:
            run.runtime.close()  # That wakes the thread in `next`, which does the rest.

    def __del__(self) -> None:
        self.close()

    def _start(self) -> Generator[Delivery, None, None]:
        node, progress = self._node, self._progress
        self._output = output = self._output.for_pass(node)
        self._run = run = Run(self._iterators.runtime_for(progress.epoch, self._recorder))
        is_first = not self._iterators.has_finished_a_pass
        if self._is_loop and not (is_first and _reads_a_part(node)):
            upcoming = functools.partial(_first_windows, node, run, progress.epoch + 1, is_first)
            self._run = run = replace(run, upcoming=upcoming)
        # A `prefetch` at the end of the chain needs no thread of its own: it sets the size of the queue below.
        prefetch = node if isinstance(node, Prefetched) else None
        if prefetch is not None:
            node, run = prefetch.child, prefetch.run_of_child(run)
        chunks = open_in_fixed_chunks(node, run, (progress.epoch,), progress.start)
        made = timed(output.deliveries(chunks, node.traits), "assembly", self._recorder)
        if prefetch is not None:
            count = prefetch.count
            made = made_ahead(run.runtime, made, lambda each: prefetch.elements_in(each[1]), count, count - 1)
        elif node.traits.on_callers_thread:
            made = _one_ahead(made) if output.copies_to_device else made
        elif output.copies_to_device:
            made = made_ahead(run.runtime, made, lambda _: 1, 1, 0)
        else:
            made = made_ahead(run.runtime, made, _queue_weights(), _MOST_READY_BATCHES, _MOST_READY_BATCHES // 2)
        self._deliveries = made
        return made

    def _end(self, has_finished: bool) -> None:
        self._is_closed = True
        (run, self._run), (deliveries, self._deliveries) = (self._run, None), (self._deliveries, None)
        if run is None:
            return
        if not has_finished:
            run.runtime.close()
            if deliveries is not None:
                deliveries.close()
            native.release_spare_memory()
            return
        self._progress.is_finished = self._iterators.has_finished_a_pass = True
        if run.upcoming is not None:
            preload(run, run.upcoming)
        if run.runtime.preloads and run.upcoming is not None:
            self._iterators.keep(run.runtime)
        else:
            run.runtime.close(keeps_workers=True)
        if self._progress.received < 2:
            self._warn_if_first_epoch_repeats()

    def _warn_if_first_epoch_repeats(self) -> None:
        if not self._is_implicit or self._progress.epoch:
            return
        chain, leaves = self._node.describe(order_only=False), list(self._node.leaves())
        for leaf in leaves:
            if leaf.shuffle is not None and chain in leaf.first_passes and _WARNED not in leaf.first_passes:
                leaf.first_passes.add(_WARNED)
                warnings.warn(
                    "This stream is built anew for each pass, and a new stream starts at epoch 0, so the order of "
                    "epoch 0 is repeating. Build it once outside the loop, or iterate stream.epoch(n).",
                    IngestWarning,
                    stacklevel=3 + self._is_loop + self._progress.is_finished,
                )
                break
        for leaf in leaves:
            leaf.first_passes.add(chain)


def _first_windows(node: Node, run: Run, epoch: int, is_first_pass: bool) -> Iterator[Request]:
    """What is worth loading ahead of an epoch. In file order the first batch needs only one block, so that waits."""
    if any(leaf.shuffle for leaf in node.leaves()):
        for request in node.first_requests(run, (epoch,)):
            # A first look at new data has read it twice already, and is often the only pass.
            source, runtime = request.order.source, run.runtime
            is_free = source in runtime.kept_rows or request.order in runtime.preloads
            if is_free or not (is_first_pass and source.is_first_look):
                yield request


def _reads_a_part(node: Node) -> bool:
    """Whether a window may be large beside all that a pass reads, as on one of many ranks or after `take`.

    Loading one for an epoch that never comes would then cost much, so it waits until a second epoch has begun.
    """
    if node.traits.shard is not None and node.traits.shard.world_size > 1:
        return True
    return any(isinstance(each, Slice | SourceNode) and each.span.stop < ENDLESS for each in node.walk())


def _queue_weights() -> Callable[[Delivery], int]:
    """What each batch counts for in the ready queue, which holds at least two.

    The first batches count for more, so that a look at one or two reads little beyond them.
    """
    numbers, most = itertools.count(1), _MOST_READY_BATCHES
    return lambda each: min(max(each[2] * most // _MOST_READY_BYTES, 2 * most // next(numbers), 1), most // 2)


def _one_ahead(items: Iterator[Delivery]) -> Generator[Delivery, None, None]:
    """Without a thread, making a batch one step early still lets its copy to the device overlap with the step."""
    current = next(items, None)
    while current is not None:
        try:
            following = next(items, None)
        except Exception:
            yield current  # It is still good, so the error is raised after it.
            raise
        yield current
        current = following
