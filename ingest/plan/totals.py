"""Running totals of something that is counted for each block, such as the rows that a filter keeps, or tokens."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from ingest.plan.blocks import Blocks, totals_before
from ingest.plan.order import Shuffle, plan_epoch
from ingest.plan.positions import ENDLESS


@dataclass(frozen=True)
class Section:
    """Positions that can be read without those before them, and the counted units that their rows hold."""

    rows: range
    units: range

    def moved(self, rows: int, units: int) -> "Section":
        return Section(
            range(self.rows.start + rows, self.rows.stop + rows),
            range(self.units.start + units, self.units.stop + units),
        )


class Totals(Protocol):
    """An epoch as sections, which can be found by a position or by a unit that they hold."""

    @property
    def whole(self) -> Section: ...

    def at_row(self, row: int) -> Section: ...

    def at_unit(self, unit: int) -> Section: ...


@dataclass(frozen=True)
class Sections:
    """One epoch of a source. Its sections are its windows if it is shuffled, and otherwise its blocks."""

    rows_before: NDArray[np.int64]
    units_before: NDArray[np.int64]

    @classmethod
    def of(
        cls, blocks: Blocks, rows: range, shuffle: Shuffle | None, key: int, counts: Sequence[NDArray[Any]]
    ) -> "Sections":
        """`counts` are the rows and the units of each block. `rows` are those that are shuffled, in file order."""
        if shuffle is None or not rows:
            return cls(*map(totals_before, counts))
        epoch = plan_epoch(blocks, rows, key, shuffle.buffer)
        return cls(*(totals_before(each[epoch.order])[epoch.first_in_order] for each in counts))

    @property
    def whole(self) -> Section:
        return Section(range(int(self.rows_before[-1])), range(int(self.units_before[-1])))

    def at_row(self, row: int) -> Section:
        return self._section(int(self.rows_before.searchsorted(row, "right")))

    def at_unit(self, unit: int) -> Section:
        return self._section(int(self.units_before.searchsorted(unit, "right")))

    def _section(self, end: int) -> Section:
        ends = slice(end - 1, end + 1)
        return Section(range(*self.rows_before[ends].tolist()), range(*self.units_before[ends].tolist()))


class Repeated:
    """The totals of several passes, which hold the same rows in different orders."""

    def __init__(self, of_pass: Callable[[int], Totals], passes: int) -> None:
        self._of_pass = functools.lru_cache(4)(of_pass)
        each = self._of_pass(0).whole
        self._rows, self._units = each.rows.stop, each.units.stop
        self.whole = Section(range(min(self._rows * passes, ENDLESS)), range(min(self._units * passes, ENDLESS)))

    def at_row(self, row: int) -> Section:
        number, row = divmod(row, self._rows)
        return self._of_pass(number).at_row(row).moved(number * self._rows, number * self._units)

    def at_unit(self, unit: int) -> Section:
        number, unit = divmod(unit, self._units)
        return self._of_pass(number).at_unit(unit).moved(number * self._rows, number * self._units)


class Joined:
    """The totals of some streams, one after another."""

    def __init__(self, parts: Sequence[Totals]) -> None:
        self._parts, rows, units = [], 0, 0
        for part in parts:
            self._parts.append((part, part.whole.moved(rows, units)))
            rows, units = min(rows + part.whole.rows.stop, ENDLESS), min(units + part.whole.units.stop, ENDLESS)
        self.whole = Section(range(rows), range(units))

    def at_row(self, row: int) -> Section:
        part, span = next((part, span) for part, span in self._parts if row in span.rows)
        return part.at_row(row - span.rows.start).moved(span.rows.start, span.units.start)

    def at_unit(self, unit: int) -> Section:
        part, span = next((part, span) for part, span in self._parts if unit in span.units)
        return part.at_unit(unit - span.units.start).moved(span.rows.start, span.units.start)


def within(counts: NDArray[Any], span: range) -> NDArray[np.int64]:
    """How many of each block's units lie in `span`, where the units are numbered through all blocks."""
    return np.diff(totals_before(counts).clip(span.start, span.stop))
