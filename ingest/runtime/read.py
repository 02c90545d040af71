"""From a node's request to its chunks, in order."""

import contextlib
import functools
import itertools
from collections.abc import Callable, Generator, Iterable
from dataclasses import replace

from ingest.plan.positions import ENDLESS, part
from ingest.plan.totals import Sections, within
from ingest.runtime.budget import Budget
from ingest.runtime.chunk import Chunk
from ingest.runtime.estimate import SizeEstimate
from ingest.runtime.feed import Feed, Preload
from ingest.runtime.filtered import FilteredWindows, RowTest
from ingest.runtime.lazy_windows import LazyWindows
from ingest.runtime.request import Order, Request
from ingest.runtime.run import Run
from ingest.runtime.tasks import Decoded, Recipe, TaskCutter
from ingest.runtime.timing import waiting
from ingest.runtime.windows import LinesBefore, PlannedWindows, ScannedWindows, Windows
from ingest.runtime.workers import Workers
from ingest.sources.kept import KeptRows
from ingest.sources.records import RecordSource


def read(run: Run, request: Request) -> Generator[Chunk, None, None]:
    """The scheduler works ahead on the request. This only waits for its results, and deals with their bad rows."""
    if not len(request.wanted(0)):
        return
    runtime, order, upcoming = run.runtime, request.order, None if run.is_scattered else run.upcoming
    engine, scheduler = runtime.engine(request.workers), runtime.scheduler()
    decoder = order.source.row_decoder(lambda: engine, order.names)
    steps = tuple(step for step, _ in request.steps)
    is_uncertain = decoder.is_size_uncertain or any(step.makes_values for step in steps)
    estimate = runtime.estimates.setdefault((order.source, order.names, *map(id, steps)), SizeEstimate(is_uncertain))
    budget = functools.partial(_budget, run, request)
    cutter = TaskCutter(request, decoder, estimate, run.batch_size, budget().task_bytes, run.rows_cut)
    recipe = engine.share(Recipe(decoder, request.steps, order.key))
    feed = Feed(
        scheduler, engine, _preloaded(run, request) or _windows(run, request), cutter, recipe, budget, run.recorder
    )
    try:
        runtime.call_on_close(feed, functools.partial(scheduler.post, feed.close))
        feed.wake()
        while True:
            with waiting():
                if (submitted := feed.take()) is None:
                    return
                decoded: Decoded = submitted.future.result()
            decoded.chunk.is_pinned = submitted.future.is_pinned
            edges, lines_before = submitted.task.edges, submitted.lines_before
            del submitted
            estimate.note(decoded.chunk.whole, decoded.chunk.slots)
            estimate.row_seconds = sum(decoded.seconds.values()) / max(decoded.chunk.slots, 1) or estimate.row_seconds
            if feed.has_last_window and upcoming is not None:
                feed.successor, upcoming = _successor(run, request, upcoming), None
            feed.release()
            yield from _chunks(run, request, decoded, edges, lines_before)
            del decoded
    finally:
        runtime.forget(feed)
        scheduler.post(feed.close)


def preload(run: Run, upcoming: Callable[[], Iterable[Request]]) -> None:
    """At the end of an epoch, start whatever is still missing of the next epoch's first windows."""
    runtime = run.runtime
    with contextlib.suppress(Exception):  # The next epoch raises it, if it ever begins.
        wanted = {request.order: request for request in upcoming()}
        for order in runtime.preloads.keys() - wanted.keys():
            runtime.scheduler().post(runtime.preloads.pop(order).windows.close)
        for request in wanted.values():
            budget = Budget.of(runtime.engine(request.workers), _buffer(request), 1 / len(wanted))
            if (started := _preload(run, request)) is not None:
                runtime.scheduler().post(functools.partial(started.load, budget, budget.bytes, 1.0))


def _chunks(
    run: Run, request: Request, decoded: Decoded, edges: Iterable[int], lines_before: LinesBefore
) -> Generator[Chunk, None, None]:
    """The rows before a bad row or a function's exception are still delivered, and then it is raised."""
    for stage, seconds in decoded.seconds.items():
        run.recorder.spent(stage, seconds)
    stop, error = decoded.chunk.slots, None if decoded.failure is None else decoded.failure.error
    for slot, bad_row in decoded.bad_rows.items():
        if (
            refusal := request.policy.judge(bad_row.with_lines_before(lines_before(bad_row)), run.recorder)
        ) is not None:
            stop, error = slot, refusal
            break
    for start, end in itertools.pairwise([0, *(edge for edge in edges if edge < stop), stop]):
        if start < end:
            yield decoded.chunk.cut(start, end)
    if error is not None:
        raise error


def _buffer(request: Request) -> int:
    return 0 if request.order.shuffle is None else request.order.shuffle.buffer


def _budget(run: Run, request: Request) -> Budget:
    """It is worked out anew for each use, since a Ray fleet grows and shrinks with its cluster."""
    return Budget.of(run.runtime.engine(request.workers), _buffer(request), run.share)


def _windows(run: Run, request: Request) -> Windows:
    order, engine = request.order, run.runtime.engine(request.workers)
    if (row_filter := order.row_filter) is None:
        # A function of whole chunks must see the rows round the wanted ones too.
        is_scattered = run.is_scattered and not any(step.whole_chunks for step, _ in request.steps)
        return _unfiltered_windows(run, request.workers, order, is_scattered)
    # In file order the positions are the rows' own numbers. A shuffle has already picked its rows.
    rows, sections = order.rows if order.shuffle is None else range(ENDLESS), None
    if row_filter.counts is not None:
        blocks = run.blocks(order.source, request.workers)
        shuffled = part(range(blocks.total_rows), order.rows.start, order.rows.stop)
        all_rows = blocks.rows if order.shuffle is None else within(blocks.rows, shuffled)
        sections = Sections.of(blocks, shuffled, order.shuffle, order.key, [all_rows, row_filter.counts])
        rows = part(sections.whole.rows, rows.start, rows.stop)
    inner = order if order.shuffle is not None else replace(order, rows=range(ENDLESS))
    test = RowTest(order.source.row_decoder(lambda: engine, row_filter.names), row_filter.conditions)
    return FilteredWindows(engine, _unfiltered_windows(run, request.workers, inner, False), test, rows, sections)


def _unfiltered_windows(run: Run, workers: Workers, order: Order, is_scattered: bool) -> Windows:
    engine = run.runtime.engine(workers)
    if order.shuffle is not None and order.rows == range(ENDLESS) and order.source.awaits_survey():
        assert isinstance(order.source, RecordSource)
        return LazyWindows(engine, order.source.lazy_loader(), order.shuffle, order.key)
    loader = order.source.loader(lambda: engine, order.names, order.row_filter.names if order.row_filter else None)
    if order.shuffle is None and order.source.known_blocks is None:
        return ScannedWindows(engine, loader)
    blocks = run.blocks(order.source, workers)
    kept = None if is_scattered or order.shuffle is None or order.row_filter else _kept_rows(run, order)
    return PlannedWindows(engine, loader, order, blocks, run.runtime.tiny_sources, is_scattered, kept)


def _kept_rows(run: Run, order: Order) -> KeptRows | None:
    """What the survey left serves the first pass, and the window that would be loaded ahead for the second."""
    if (kept := run.runtime.kept_rows.get(order.source)) is not None:
        kept.passes += 1
        if kept.passes > 1:
            run.runtime.kept_rows.pop(order.source, None)
    return kept


def _preloaded(run: Run, request: Request) -> Windows | None:
    if run.is_scattered or (started := run.runtime.preloads.pop(request.order, None)) is None:
        return None
    if started.first_position == request.wanted(0)[0] and not started.is_broken:
        return started.windows
    run.runtime.scheduler().post(started.windows.close)
    return None


def _preload(run: Run, request: Request) -> Preload | None:
    preloads = run.runtime.preloads
    if request.order not in preloads and len(positions := request.wanted(0)):
        preloads[request.order] = Preload(_windows(run, request), int(positions[0]))
    return preloads.get(request.order)


def _successor(run: Run, request: Request, upcoming: Callable[[], Iterable[Request]]) -> Preload | None:
    """What is read after `request`. In a mix, each source looks after its own next pass."""
    with contextlib.suppress(Exception):  # The next pass raises it, if it ever begins.
        requests = list(upcoming())
        own = [each for each in requests if each.order.source is request.order.source]
        return _preload(run, (own or requests)[0]) if requests else None
    return None
