"""The hash behind every order. Users keep their orders for years, so nothing here may change a result."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

_MASK = 2**64 - 1
_GAMMA, _FIRST, _SECOND = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB
_STEP = 1 << 15  # small enough for the processor's cache


class Purpose(IntEnum):
    BLOCKS = 1
    FILES = 2
    ROWS = 3
    MIX = 4
    TRANSFORM = 5
    IMAGES = 6


def derive(key: int, *numbers: int) -> int:
    """A new key from `key` and each of `numbers` in turn."""
    for number in numbers:
        key = ((key ^ number) + _GAMMA) & _MASK
        key = (key ^ key >> 30) * _FIRST & _MASK
        key = (key ^ key >> 27) * _SECOND & _MASK
        key ^= key >> 31
    return key


def epoch_key(seed: int, epoch: tuple[int, ...]) -> int:
    """`epoch` is the epoch and then the pass of each `repeat`, outermost first. Pass 0 is the epoch's own order."""
    while len(epoch) > 1 and not epoch[-1]:
        epoch = epoch[:-1]
    return derive(0, seed, len(epoch), *epoch)


def permutation(key: int, size: int) -> NDArray[np.int64]:
    """The numbers below `size`, sorted by their hashes."""
    index_mask = np.uint64((1 << max(size - 1, 0).bit_length()) - 1)
    words = np.empty(size, np.uint64)
    for start in range(0, size, _STEP):
        indexes = np.arange(start, min(start + _STEP, size), dtype=np.uint64)
        mixed = indexes * np.uint64(_GAMMA) + np.uint64((key + _GAMMA) & _MASK)
        mixed ^= mixed >> np.uint64(30)
        mixed *= np.uint64(_FIRST)
        mixed ^= mixed >> np.uint64(27)
        mixed *= np.uint64(_SECOND)
        mixed ^= mixed >> np.uint64(31)
        # With the index in the low bits, a plain sort does what a far slower argsort would.
        np.bitwise_or(mixed & ~index_mask, indexes, out=words[start : start + _STEP])
    words.sort()
    words &= index_mask
    return words.view(np.int64)
