"""Gathering rows into groups by a key, for `group_by_window` and `bucket_by_sequence_length`.

In their cursors (see uneven.py), a bundle with nothing `used` is rows that wait for their groups to fill. Any other is
a full group, of which `used` batches have been given.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from ingest.elements.to_numpy import row_elements
from ingest.nodes.fetch import source_still_needed
from ingest.nodes.uneven import Input, holding
from ingest.plan.places import Place
from ingest.plan.positions import ENDLESS
from ingest.plan.state import Cursor
from ingest.runtime.chunk import After, Chunk, PlaceOf, concatenated
from ingest.schema.views import taken

_Row = tuple[PlaceOf | None, int, int]
"""A row that waits: its chunk's `place`, its slot in that chunk, and how many rows came before it."""


@dataclass
class _OpenGroup:
    missing: int
    """How many more rows fill it."""
    parts: list[pa.RecordBatch] = field(default_factory=list)
    places: list[_Row] = field(default_factory=list)
    closed: int = ENDLESS
    """How many groups were given before it."""


@dataclass(frozen=True)
class FullGroup:
    key: Any
    rows: pa.RecordBatch
    places: list[_Row]
    after: Callable[[], Cursor]
    """The cursor once all that is made of these rows has been given."""
    used: int = 0
    """How many batches of it were given before a resume."""


class Groups:
    """Gives each group as it fills, and at the end the others in the order of their keys, as tf.data does."""

    def __init__(self, key_of: Callable[[Any], Any], size_of: Callable[[Any], int]) -> None:
        self._key_of, self._size_of = key_of, size_of
        self._open: dict[Any, _OpenGroup] = {}
        self._rows_seen = self._given = 0
        self._log: list[_OpenGroup] = []
        """The groups that were open when it began, and all opened since. It is only appended to, or replaced."""

    def __call__(self, inputs: Iterator[Input]) -> Iterator[FullGroup]:
        end = None
        for each in inputs:
            chunk, end = each.chunk, each.chunk.end()
            if each.used:
                if each.partial is not None:
                    raise source_still_needed("a group")
                places = [(chunk.place, slot, 0) for slot in range(chunk.size)]
                yield FullGroup(
                    self._key_of(next(row_elements(chunk.rows))), chunk.rows, places, self._after(end, 0), each.used
                )
            else:
                yield from self._add(chunk)
        for key in sorted(self._open, key=lambda key: (key is None, key)):
            assert end is not None
            yield self._close(key, [], end, 0)

    def _add(self, chunk: Chunk) -> Iterator[FullGroup]:
        rows, picked = chunk.rows, dict[Any, list[int]]()
        if len(self._log) > 2 * len(self._open):
            self._log = list(self._open.values())
        for slot, element in enumerate(row_elements(rows)):
            if (group := self._open.get(key := self._key_of(element))) is None:
                group = self._open[key] = _OpenGroup(self._size_of(key))
                self._log.append(group)
            picked.setdefault(key, []).append(slot)
            group.places.append((chunk.place, slot, self._rows_seen))
            self._rows_seen += 1
            group.missing -= 1
            if not group.missing:
                yield self._close(key, [taken(rows, picked.pop(key))], chunk.after, slot + 1)
        for key, slots in picked.items():
            self._open[key].parts.append(taken(rows, slots))

    def _close(self, key: Any, last: list[pa.RecordBatch], after: After, slots: int) -> FullGroup:
        group = self._open.pop(key)
        group.closed, self._given = self._given, self._given + 1
        rows, group.parts = concatenated([*group.parts, *last]), []
        return FullGroup(key, rows, group.places, self._after(after, slots))

    def _after(self, after: After, slots: int) -> Callable[[], Cursor]:
        """Few cursors are ever asked for, so the rows that wait now are looked up in the log only then."""
        log, rows_seen, given = self._log, self._rows_seen, self._given

        def cursor() -> Cursor:
            waiting = [
                row for group in list(log) if group.closed >= given for row in group.places if row[2] < rows_seen
            ]
            return holding(after(slots), _places(sorted(waiting, key=lambda row: row[2])))

        return cursor


def _places(rows: Iterable[_Row]) -> Iterator[Place]:
    return (place(slot) for place, slot, _ in rows if place is not None)


def after_batch(full: FullGroup, given: int, is_last: bool = True, notes: Any = None) -> After:
    """The cursor once `given` batches of a group have been given. Until the last, the group's rows still wait."""
    after, places = full.after, full.places

    def cursor(slots: int) -> Cursor:
        found = after() if is_last else holding(after(), _places(places), given)
        return found if notes is None else {**found, "notes": notes}

    return cursor
