"""`mix`, which makes one stream of several."""

from __future__ import annotations

import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ingest.arguments import whole_number
from ingest.errors import IngestWarning, UsageError
from ingest.nodes.interleave import Interleaved
from ingest.nodes.join import Join
from ingest.nodes.mix import Mix
from ingest.plan.mixing import Mixture, Pattern, Turns
from ingest.runtime.run import Run
from ingest.schema.schema import some_names
from ingest.stats import Recorder
from ingest.streams.stream import Stream


def mix(
    streams: Sequence[Stream] | Mapping[str, Stream],
    weights: Sequence[float] | Mapping[str, float] | None = None,
    seed: int = 0,
    *,
    pattern: Sequence[int] | Sequence[str] | None = None,
) -> Stream:
    """Make one stream that draws each row from one of several, until any of them ends.

    Shuffle, repeat and shard each stream before the mix, and batch after it. No row of a stream then comes again, on
    any rank, until all its rows have come. The turns are the same in every run, and a state holds the place in each
    stream.

    Args:
        streams: A list of streams with equal schemas, or a dict that names them. Named streams go on where they were
            when, at a resume, the weights have changed or a stream has been added or removed.
        weights: The share of the rows that each stream gives, as a list or by name. They need not sum to 1, and by
            default all are equal.
        seed: A whole number that decides whose turn it is at each step.
        pattern: In place of weights, the streams' numbers or names in the order of their turns, such as `[0, 0, 1]`.

    Example:
        >>> web, code = ingest.from_tensor_slices(["web"] * 4), ingest.from_tensor_slices(["code"] * 2)
        >>> list(ingest.mix([web, code], pattern=[0, 0, 1]).as_numpy_iterator())
        ['web', 'web', 'code', 'web', 'web', 'code']
        >>> sources = {"web": web.shuffle().repeat().shard(), "code": code.shuffle().repeat().shard()}
        >>> train = ingest.mix(sources, weights={"web": 0.7, "code": 0.3}).batch(8)
    """
    names, given = None, streams
    if isinstance(streams, Mapping) and all(isinstance(name, str) for name in streams):
        # The turns must not depend on the order in which a dict happens to list the names.
        names = tuple(sorted(streams))
        given = [streams[name] for name in names]
        if isinstance(weights, Sequence | np.ndarray) and len(weights) == len(names):
            weights = dict(zip(streams, weights, strict=True))
    if not isinstance(given, Sequence) or not given or not all(isinstance(each, Stream) for each in given):
        raise UsageError("mix takes a list of one or more streams, or a dict of them with text for names")
    turns, parts = _turns(len(given), names, weights, seed, pattern), tuple(each._node for each in given)
    is_filtered = any(part.traits.sparse for part in parts)
    node: Join = Mix(parts, turns)
    if names is not None or not all(part.traits.addressable for part in parts) or (is_filtered and pattern is not None):
        node = Interleaved(parts, turns, names)
    elif is_filtered:
        warnings.warn(
            "A stream of this mix has a filter that is not counted ahead, and the weights apply before that filter, so "
            "the stream gives fewer rows than its weight says. To make the weights shares of the rows delivered, name "
            "the streams, as in mix({'a': a, 'b': b}), or shard each before the mix.",
            IngestWarning,
            stacklevel=2,
        )
    with Run.begin(Recorder()) as run:
        node.check_schemas(run, "mix")
    return Stream(node, *given)


def _turns(count: int, names: tuple[str, ...] | None, weights: Any, seed: int, pattern: Any) -> Turns:
    if pattern is not None:
        if weights is not None:
            raise UsageError("mix takes weights or a pattern, not both")
        keys: list[Any] = list(names or range(count))
        if (
            isinstance(pattern, str)
            or not np.iterable(pattern)
            or not (turns := list(pattern))
            or not all(each in keys for each in turns)
        ):
            raise UsageError(f"pattern must be a list of one or more of the streams {some_names(map(str, keys))}")
        return Pattern([keys.index(each) for each in turns], count)
    if isinstance(weights, Mapping):
        if names is None or weights.keys() != set(names):
            raise UsageError(
                f"the weights name {some_names(map(str, weights))}, but the streams are "
                f"{some_names(names) if names else 'a list'}; give each stream a name and a weight, which may be 0"
            )
        weights = [weights[name] for name in names]
    weights = [1] * count if weights is None else list(weights) if np.iterable(weights) else []
    are_numbers = all(isinstance(each, numbers.Real) and 0 <= float(each) < math.inf for each in weights)
    if len(weights) != count or not are_numbers or not sum(weights):
        raise UsageError("mix needs one weight for each stream: numbers of 0 or more, not all 0")
    return Mixture(list(map(float, weights)), whole_number("seed", seed, -(2**63), 2**64 - 1) % 2**64)
