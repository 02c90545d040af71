"""The cursors of `repeat` and `concatenate`, which go through numbered parts one after another."""

import bisect
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ingest.plan.state import FINISHED, Cursor
from ingest.runtime.chunk import Chunk


@dataclass(frozen=True)
class PartCursor:
    """It is saved as `[number, inner]`: the part that is being read, and the cursor in it.

    Ranks that advanced unevenly may have stood in different parts. After their states are merged, some later parts are
    therefore half used, and a third item lists where those start: `{"later": [[first part, cursor], ...]}`. Each
    cursor holds from its part up to the next entry's.
    """

    number: int = 0
    inner: Cursor = None
    later: Sequence[Any] = ()

    @classmethod
    def of(cls, cursor: Cursor) -> "PartCursor":
        return cls() if cursor is None else cls(cursor[0], cursor[1], cursor[2]["later"] if cursor[2:] else ())

    @staticmethod
    def fits(cursor: Cursor, fits_part: Callable[[int, Cursor], bool]) -> bool:
        if not isinstance(cursor, list) or len(cursor) < 2 or not isinstance(cursor[0], int):
            return cursor is None
        return (len(cursor) == 2 or isinstance(cursor[2], dict)) and fits_part(cursor[0], cursor[1])

    def start_of(self, number: int) -> Cursor:
        """The cursor at which a part begins, or `FINISHED`."""
        if number <= self.number:
            return self.inner if number == self.number else FINISHED
        entry = bisect.bisect_right(self.later, number, key=lambda entry: entry[0])
        return self.later[entry - 1][1] if entry else None

    def numbered(self, number: int, chunks: Iterator[Chunk]) -> Iterator[Chunk]:
        """The chunks of a part, with cursors and places of the whole."""
        more = [{"later": list(self.later)}] if self.later and number < self.later[-1][0] else []
        return (chunk.numbered(number, more) for chunk in chunks)

    def saved(self) -> Cursor:
        return [self.number, self.inner, *[{"later": list(self.later)}] * bool(self.later)]


def merged_parts(
    cursors: Sequence[Cursor], parts: int, merge: Callable[[int, list[Cursor]], Cursor], are_alike: bool
) -> Cursor:
    """Merges the ranks' cursors part by part. Where the parts `are_alike`, that is done once for each stretch of parts
    in which no rank's cursor changes."""
    ranks = [PartCursor(parts) if cursor == FINISHED else PartCursor.of(cursor) for cursor in cursors]
    first = min(rank.number for rank in ranks)
    changes = {n for rank in ranks for n in (rank.number, rank.number + 1, *(entry[0] for entry in rank.later))}
    numbers = sorted(n for n in (changes if are_alike else range(max(changes) + 1)) if first <= n < parts)
    starts = ([rank.start_of(number) for rank in ranks] for number in numbers)
    entries = [[n, None if not any(each) else merge(n, each)] for n, each in zip(numbers, starts, strict=True)]
    later = [next(same) for _, same in itertools.groupby(entries[1:], lambda entry: entry[1])]
    if later and later[-1][1] is not None:
        later.append([parts, None])
    return PartCursor(first, entries[0][1], later if len(later) > 1 else ()).saved()
