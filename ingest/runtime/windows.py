"""The windows of an epoch, loaded ahead of their use."""

import functools
import itertools
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from ingest import storage
from ingest.engine.pipeline import Pause, has_room, merged, until_done
from ingest.engine.protocol import Engine, Job, KeptOnWorker
from ingest.errors import IngestWarning, StorageError, printable
from ingest.plan.hashing import permutation
from ingest.plan.order import OPEN_FILES, Epoch, WindowPlan
from ingest.plan.positions import Wanted
from ingest.sources.files import FileSource
from ingest.sources.reader import Reader
from ingest.sources.scan import groups_of, scan
from ingest.sources.survey import Survey
from ingest.sources.surveyed import Range, load_ranges, plan_loads
from ingest.sources.unsurveyed import load

_MOST_BLOCKS_IN_FILE_ORDER = 256


@dataclass(frozen=True)
class Loaded:
    """A window whose encoded rows lie with the workers."""

    positions: range
    size: int
    about: str
    pieces: list[Job]
    block_rows: NDArray[np.int64] | None = None
    """In file order, the rows and the length of each block."""
    block_sizes: NDArray[np.int64] | None = None
    order: Job | None = None
    """Holds the permutation of a shuffled window."""
    unused: int = 0
    line_shift: int = 0
    advance: Callable[[float], None] = lambda _: None
    """To be told what part of the window has been delivered."""


def scanned_windows(
    engine: Engine, reader: Reader, files: Sequence[storage.File], wanted: Wanted
) -> Iterator[Loaded | Pause]:
    """File order with no survey. Rows that are not wanted are still loaded, to count them."""
    reader, position = reader.for_new_pass(), 0
    sizes = itertools.chain([reader.block_bytes], itertools.repeat(reader.piece_bytes))
    scanning = scan(engine, reader, groups_of(engine, reader, files, sizes), load)
    while len(wanted(position)) and (item := next(scanning, None)):
        if isinstance(item, Pause):
            yield item
            continue
        rows = np.concatenate([tally.rows for tally in item.tallies])
        lengths = [
            min(t.stop - at, reader.block_bytes)
            for t in item.tallies
            for at in range(t.start, t.stop, reader.block_bytes)
        ]
        positions = range(position, position := position + int(rows.sum()))
        url = item.tallies[0].file.url
        yield Loaded(positions, sum(lengths), url, [item.job], rows, np.array(lengths), line_shift=item.line_shift)


def plans_in_file_order(reader: Reader, survey: Survey, wanted: Wanted) -> Iterator[WindowPlan]:
    sizes, blocks, position = survey.blocks.sizes(), survey.blocks, 0
    while len(positions := wanted(position)) and positions[0] < blocks.total_rows:
        first, within = blocks.find_row(int(positions[0]))
        ends = np.cumsum(sizes[first : first + _MOST_BLOCKS_IN_FILE_ORDER])
        stop = first + int(np.searchsorted(ends, reader.piece_bytes, "right"))
        start = int(positions[0]) - within
        position = start + int(blocks.rows[first:stop].sum())
        yield WindowPlan(np.arange(first, stop), range(start, position))


def shuffled_plans(epoch: Epoch, wanted: Wanted) -> Iterator[WindowPlan]:
    position = 0
    while len(positions := wanted(position)) and positions[0] < epoch.first_position[-1]:
        plan = epoch.window_at(int(positions[0]))
        position = plan.positions.stop
        yield plan


def warn_of_local_mixing(survey: Survey, buffer: int) -> None:
    sizes = survey.blocks.file_bytes[survey.blocks.is_sequential]
    if (count := np.count_nonzero(sizes)) < OPEN_FILES and sizes.sum() > 4 * buffer:
        warnings.warn(
            f"{count} compressed or transcoded files fill more than four shuffle windows. They can only be read from "
            f"start to end, so their rows mix only locally. Use {OPEN_FILES} or more shards, or plain files.",
            IngestWarning,
            stacklevel=1,
        )


@dataclass
class _Loading:
    plan: WindowPlan
    unsubmitted: deque[list[Range]]
    size: int
    about: str
    pieces: list[Job] = field(default_factory=list)
    order: Job | None = None


class SurveyedWindows:
    """Loads planned windows: in file order a few ahead, and when shuffled the next while this one is delivered."""

    def __init__(self, engine: Engine, dataset: FileSource, survey: Survey, plans: Iterator[WindowPlan]) -> None:
        self._engine, self._dataset, self._survey, self._plans = engine, dataset, survey, plans
        self._reader = dataset.reader.for_new_pass()
        self._ahead: deque[_Loading] = deque()
        self._inflating: dict[str, Job] = {}
        self._sizes = survey.blocks.sizes()
        self._latest = range(0)

    def __iter__(self) -> Iterator[Loaded | Pause]:
        try:
            while self._ahead or self._plan_next():
                window = self._ahead[0]
                while busy := self._submit(window, 1.0):
                    yield from until_done(busy)
                if window.plan.key is None:
                    self._load_ahead_in_file_order()
                for job in window.pieces:
                    yield from until_done(job)
                    self._check(job)
                if window.order is not None:
                    yield from until_done(window.order)
                    window.order.result()
                self._ahead.popleft()
                yield self._loaded(window)
        finally:
            for window in self._ahead:
                for job in window.pieces:
                    job.cancel()
            self._ahead.clear()
            self._reader.end_pass()

    def _loaded(self, window: _Loading) -> Loaded:
        plan = window.plan
        if plan.key is None:
            rows, sizes = (each[plan.blocks].astype(np.int64) for each in (self._survey.blocks.rows, self._sizes))
            return Loaded(plan.positions, window.size, window.about, window.pieces, rows, sizes)

        self._latest = plan.positions
        advance = functools.partial(self._advance, plan.positions)
        return Loaded(
            plan.positions, window.size, window.about, window.pieces, None, None, window.order, plan.unused, 0, advance
        )

    def _advance(self, positions: range, delivered: float) -> None:
        # Local loads take workers' time, so they are spread over the first half of the window before.
        if positions == self._latest and (self._ahead or self._plan_next()):
            self._submit(self._ahead[0], 2 * delivered)

    def _plan_next(self) -> bool:
        if (plan := next(self._plans, None)) is None:
            return False
        pieces = merged(self._engine, int(self._sizes[plan.blocks].sum()) // self._reader.piece_bytes)
        loads = deque(plan_loads(self._reader, self._dataset.files, self._survey, plan.blocks, pieces))
        urls = list(dict.fromkeys(each.file.url for load in loads for each in load))
        about = ", ".join(urls[:3]) + (f" and {len(urls) - 3} more files" if len(urls) > 3 else "")
        self._ahead.append(_Loading(plan, loads, sum(each.size for load in loads for each in load), about))
        return True

    def _load_ahead_in_file_order(self) -> None:
        while not self._submit(self._ahead[-1], 1.0) and has_room(self._engine, len(self._ahead), 0):
            if not self._plan_next():
                return

    def _submit(self, window: _Loading, part: float) -> Job | None:
        """Submit that part of a window's loads. Gives the job to wait for if an inflater is still in use."""
        if window.plan.key is not None and window.order is None:
            size = len(window.plan.positions)
            window.order = self._engine.submit(_permute, window.plan.key, size, about=window.about)
        while window.unsubmitted:
            first = window.unsubmitted[0][0]
            url, waits = first.file.url, not first.file.store.is_local
            if not waits and len(window.pieces) >= part * (len(window.pieces) + len(window.unsubmitted)):
                break
            self._inflating = {key: job for key, job in self._inflating.items() if not job.done()}
            if first.goes_on and url in self._inflating:
                return self._inflating[url]
            ranges, affinity = window.unsubmitted.popleft(), url if first.goes_on else None
            job = self._engine.submit(load_ranges, self._reader, ranges, about=url, affinity=affinity, waits=waits)
            window.pieces.append(job)
            if first.goes_on:
                self._inflating[url] = job
        return None

    def _check(self, job: Job) -> None:
        if (file := job.result()) is not None:
            self._dataset.forget_survey(file)
            raise StorageError(
                f"{printable(file.url)} changed after it was surveyed, though its size and time did not. "
                "Its survey is dropped: read it again"
            )


def _permute(key: int, size: int) -> KeptOnWorker:
    order = permutation(key, size)
    return KeptOnWorker(order.astype(np.uint32) if size < 2**32 else order)
