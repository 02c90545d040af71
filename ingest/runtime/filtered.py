"""The windows of a source with a counted filter.

Once a window is loaded, tasks decode only the columns that the filter tests. The rows that pass become the window's
positions, in the order that they had, so the others are never decoded in full and leave no gaps.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ingest.engine.future import Future
from ingest.engine.pipeline import merged
from ingest.engine.protocol import Engine, KeptOnWorker
from ingest.errors import StorageError
from ingest.plan.blocks import totals_before
from ingest.plan.positions import Positions, Wanted
from ingest.plan.totals import Sections
from ingest.runtime.budget import Budget
from ingest.runtime.tasks import task_rows
from ingest.runtime.windows import Window, Windows
from ingest.sources.source import RowDecoder
from ingest.transforms.conditions import Condition, all_hold

COUNTS_DIFFER = (
    "the rows no longer give the counts that the index has for them. Either a file changed while its size and time "
    "did not, or a filter's expression is random. Delete the index's folder _counts, and read it again"
)


@dataclass(frozen=True)
class RowTest:
    decoder: RowDecoder
    conditions: Sequence[Condition]


@dataclass
class _Tested:
    window: Window
    tests: list[Future]
    result: Window | None = None


class FilteredWindows(Windows):
    """Its positions count the rows that pass. Those of the `inner` windows count all rows.

    Args:
        rows: The inner positions that take part.
        sections: The rows that pass in each section. Without them every window is loaded, to find out.
    """

    def __init__(self, engine: Engine, inner: Windows, test: RowTest, rows: range, sections: Sections | None) -> None:
        self._engine, self._inner, self._rows, self._sections = engine, inner, rows, sections
        self._decoder, self._test = test.decoder, engine.share(test)
        self._ahead: deque[_Tested] = deque()
        self._position = 0
        self._is_under_way = False
        self._failure: Exception | None = None

    def next(self, wanted: Wanted, budget: Budget) -> Window | None:
        if not self._ahead and self._failure is not None:
            raise self._failure
        if not self._ahead and not self._test_next(wanted, budget):
            self.blocked_on = self._inner.blocked_on
            return None
        if self._is_under_way and self._ahead[0].window.block_rows is not None:
            self._work_ahead(wanted, budget)
        first = self._ahead[0]
        self.blocked_on = next((test for test in reversed(first.tests) if not test.done()), None)
        if self.blocked_on is not None:
            return None
        window = first.result = first.result or self._narrowed(first)
        if isinstance(window.permutation, Future):
            if not window.permutation.done():
                self.blocked_on = window.permutation
                return None
            window.permutation.result()
        self._ahead.popleft()
        self._is_under_way = True
        return window

    def load_ahead(self, wanted: Wanted, budget: Budget, room: int, fraction: float) -> None:
        if self._failure is None:
            room -= sum(each.window.size for each in self._ahead)
            self._inner.load_ahead(self._rows_for(wanted), budget, room, fraction)

    def has_more(self, wanted: Wanted) -> bool:
        return bool(self._ahead) or self._failure is not None or self._inner.has_more(self._rows_for(wanted))

    def close(self) -> None:
        while self._ahead:
            for test in self._ahead.pop().tests:
                test.cancel()
        self._inner.close()

    def _work_ahead(self, wanted: Wanted, budget: Budget) -> None:
        """In file order a window is a single task's work, so several are tested at once to keep the workers busy."""
        try:
            while len(self._ahead) < budget.tasks // 2 and self._inner.has_more(self._rows_for(wanted)):
                if self._failure is not None or not self._test_next(wanted, budget):
                    break
            self.load_ahead(wanted, budget, budget.bytes // 2, 1.0)
        except Exception as error:
            self._failure = error  # The windows before it are still good, so it is raised after them.

    def _rows_for(self, wanted: Wanted) -> Wanted:
        """The inner positions of the sections in which a wanted row passes."""
        sections, rows = self._sections, self._rows

        def rows_from(start: int) -> Positions:
            start = max(start, rows.start)
            if sections is None or start >= rows.stop:
                return range(start, rows.stop if len(wanted(self._position)) else 0)
            positions = wanted(sections.at_row(start).units.start)
            if not len(positions) or positions[0] >= sections.whole.units.stop:
                return range(0)
            found = sections.at_unit(int(positions[0])).rows
            return range(max(start, found.start), found.stop)

        return rows_from

    def _test_next(self, wanted: Wanted, budget: Budget) -> bool:
        if (window := self._inner.next(self._rows_for(wanted), budget)) is None:
            return False
        picks, tests = range(window.unused_rows, window.unused_rows + len(window.positions)), []
        if picks:
            step = task_rows([], self._decoder.row_bytes(window.bytes_per_row))
            step *= merged(self._engine, len(picks) // step)
            parts = [picks[start : start + step] for start in range(0, len(picks), step)]
            tests = [
                self._engine.submit(passing, self._test, each, *window.pieces, about=window.about, picks_of=_numbers)
                for each in parts
            ]
        self._ahead.append(_Tested(window, tests))
        return True

    def _narrowed(self, tested: _Tested) -> Window:
        window, inner = tested.window, tested.window.positions
        passed = np.concatenate([np.zeros(0, bool), *(test.result() for test in tested.tests)])
        passed[: max(self._rows.start - inner.start, 0)] = passed[max(self._rows.stop - inner.start, 0) :] = False
        positions = range(self._position, self._position + np.count_nonzero(passed))
        if self._sections is not None and inner:
            counted = range(self._sections.at_row(inner[0]).units.start, self._sections.at_row(inner[-1]).units.stop)
            if len(counted) != len(positions):
                raise StorageError(f"{window.about}: {COUNTS_DIFFER}")
            positions = counted
        self._position = positions.stop
        result = replace(window, positions=positions)
        if window.block_rows is not None and window.block_sizes is not None:
            result.block_rows = np.diff(totals_before(passed)[totals_before(window.block_rows)])
            result.block_sizes = window.block_sizes * (result.block_rows / np.maximum(window.block_rows, 1))
        if window.permutation is None:
            result.permutation = np.flatnonzero(passed)
        elif isinstance(window.permutation, Future):
            result.permutation = self._engine.submit(_only_passed, window.permutation, passed, about=window.about)
        else:
            result.permutation = _only_passed(window.permutation, passed).value
        return result


def _numbers(test: RowTest, tested: range) -> NDArray[np.int64]:
    return np.arange(tested.start, tested.stop)


def passing(test: RowTest, tested: range, *pieces: Any, picks: NDArray[np.int64] | None = None) -> NDArray[np.bool_]:
    """Runs on a worker. A bad row passes, so that it keeps a position and is reported when it is decoded in full."""
    numbers = _numbers(test, tested)
    picks = numbers if picks is None else picks
    rows, bad_rows = test.decoder(pieces, picks, (0, numbers) if test.decoder.needs_seeds else None)
    passed = np.ones(len(picks), bool)
    passed[np.delete(np.arange(len(picks)), list(bad_rows)) if bad_rows else slice(None)] = all_hold(
        test.conditions, rows
    )
    return passed


def _only_passed(permutation: NDArray[Any], passed: NDArray[np.bool_]) -> KeptOnWorker:
    return KeptOnWorker(permutation[passed[permutation]])
