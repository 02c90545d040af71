"""Where an element comes from, in words that mean the same on any rank.

A *place* is a path that ends in a number. A row's place is `(position,)`. Each node above may add to it: `repeat` puts
its pass in front, and `flat_map` appends which of the row's elements it is. A node can fetch elements by their places,
so a state can name the rows that wait in a step without holding their data.
"""

import functools
import itertools
import json
from collections.abc import Iterable
from typing import Any

from ingest.plan.hashing import derive

Place = tuple[Any, ...]


def encode(places: Iterable[Place]) -> list[Any]:
    """JSON data. Neighbours with one path share `[*path, runs]`, where `runs` is `[first, count, first, count...]`."""
    encoded = []
    for path, group in itertools.groupby(places, lambda place: place[:-1]):
        runs: list[int] = []
        for *_, number in group:
            if runs and runs[-2] + runs[-1] == number:
                runs[-1] += 1
            else:
                runs += number, 1
        encoded.append([*json.loads(json.dumps(path)), runs])
    return encoded


def decode(encoded: Iterable[Any]) -> list[Place]:
    places = []
    for *path, runs in map(as_tuples, encoded):
        places += [(*path, first + n) for first, count in zip(runs[::2], runs[1::2], strict=True) for n in range(count)]
    return places


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list | tuple) else value


@functools.lru_cache(16)
def _seed_of_path(path: Place) -> int:
    return derive(2, *(_seed_of_path(each) if isinstance(each, tuple) else each for each in path))


def seed_of(place: Place) -> int:
    """A number below 2^63 for seeding an `rng`."""
    return derive(_seed_of_path(place[:-1]), place[-1]) >> 1
