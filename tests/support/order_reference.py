"""Order version 1, implemented from docs/internals/order.md alone."""

import math
from fractions import Fraction

G = 0x9E3779B97F4A7C15


def mix(z):
    z %= 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def derive(key, *numbers):
    for number in numbers:
        key = mix((key ^ number) + G)
    return key


def permutation(key, n):
    return sorted(range(n), key=lambda i: (mix(key + (i + 1) * G) >> (n - 1).bit_length(), i))


def epoch_order(files, seed, path, buffer, block_bytes=2**20, selected=slice(None)):
    """Row numbers in the order of an epoch. Each file is (is it compressed, the sizes of its framed records)."""
    key = derive(0, seed, len(path), *path)
    blocks, count = [], 0
    for number, (_, sizes) in enumerate(files):
        own = [(number, min(block_bytes, sum(sizes) - at), []) for at in range(0, sum(sizes), block_bytes)]
        offset = 0
        for size in sizes:
            own[offset // block_bytes][2].append(count)
            offset, count = offset + size, count + 1
        blocks += own
    rows = range(count)[selected]
    used = [n for n, block in enumerate(blocks) if any(row in rows for row in block[2])]
    blocks = blocks[used[0] : used[-1] + 1] if used else []
    order = permutation(derive(key, 1), len(blocks))

    sequential = sorted({file for file, _, _ in blocks if files[file][0]})
    lanes = [[] for _ in range(32)]
    for n in permutation(derive(key, 2), len(sequential)):
        min(lanes, key=len).extend(b for b, block in enumerate(blocks) if block[0] == sequential[n])
    for lane in lanes:
        for place, block in zip([p for p, b in enumerate(order) if b in lane], lane, strict=True):
            order[place] = block

    total, before = sum(size for _, size, _ in blocks), 0
    windows = [[] for _ in range(min(-(-total // buffer), len(blocks)))]
    for block in order:
        windows[before * len(windows) // total] += [row for row in blocks[block][2] if row in rows]
        before += blocks[block][1]
    windows = [sorted(window) for window in windows]
    return [window[i] for j, window in enumerate(windows) for i in permutation(derive(key, 3, j), len(window))]


def mix_sources(weights, seed, stretches):
    quotas = [Fraction(weight) / sum(map(Fraction, weights)) * 65536 for weight in weights]
    for t in range(stretches):
        listed = [s for s, q in enumerate(quotas) for _ in range(math.floor(q * (t + 1)) - math.floor(q * t))]
        yield from (listed[i] for i in permutation(derive(0, seed, 4, t), len(listed)))


def dealt_by_pass(remaining, period, world_size, steps):
    """For each step, the position that each rank takes, where `remaining` lists the untaken positions of a source."""
    dealt = []
    while len(dealt) < steps:
        hand = sum(position // period == remaining[0] // period for position in remaining) // world_size or 1
        dealt += [[remaining[rank * hand + step] for rank in range(world_size)] for step in range(hand)]
        remaining = remaining[hand * world_size :]
    return dealt[:steps]


def _pack(segments, length, padding):
    room = [0] * (length - sum(map(len, segments)))
    return {
        "tokens": [token for segment in segments for token in segment] + [padding] * len(room),
        "segment_ids": [number for number, segment in enumerate(segments, 1) for _ in segment] + room,
        "positions": [position for segment in segments for position in range(len(segment))] + room,
    }


def concatenated_packs(rows, length, separator=None, padding=0, drop_remainder=False):
    packs, room = [], 0
    for row in rows:
        row = [*row, *[separator] * (separator is not None)] if row else []
        while row:
            if not room:
                packs, room = [*packs, []], length
            packs[-1].append(row[:room])
            row, room = row[room:], max(room - len(row), 0)
    return [_pack(each, length, padding) for each in (packs[:-1] if room and drop_remainder else packs)]


def best_fit_packs(rows, length, separator=None, padding=0, overlong="raise", group_rows=4096, group_packs=128):
    end, packs, pieces = [separator] * (separator is not None), [], []
    for count, row in enumerate(rows, 1):
        row = [*(row[: length - len(end)] if overlong == "truncate" else row), *end] if row else []
        pieces += [row[start : start + length] for start in range(0, len(row), length)]
        if count == len(rows) or (not count % group_rows and sum(map(len, pieces)) >= group_packs * length):
            bins = []
            for piece in sorted(range(len(pieces)), key=lambda n: -len(pieces[n])):
                room = {n: length - sum(len(pieces[each]) for each in bin) for n, bin in enumerate(bins)}
                if fitting := [n for n in room if room[n] >= len(pieces[piece])]:
                    bins[min(fitting, key=room.get)].append(piece)
                else:
                    bins.append([piece])
            packs += [_pack([pieces[n] for n in sorted(bin)], length, padding) for bin in sorted(bins)]
            pieces = []
    return packs
