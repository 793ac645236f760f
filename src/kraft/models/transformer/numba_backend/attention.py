"""The attention of `torch_backend.attention`, for one position of one stream.

Keys and values lie in tiles of sixteen positions, each a panel for `panel_product`. A block stays
where it was written, and a schedule lists the tiles that a position sees.
"""

import math
from typing import NamedTuple

import numpy as np

from kraft.jit import Array, Record, f32, f64, i16, i32, i64, inline, outline, u64
from kraft.jit.lanes import convert, load, select, splat, store
from kraft.jit.moves import count_true, lane_numbers, total
from kraft.jit.products import greatest, rounded
from kraft.models.transformer.numba_backend.arithmetic import (
    MAX_TERMS,
    exp2,
    make_whole,
    panel_product,
)
from kraft.models.transformer.shape import BYTE_LEVELS, SHARES, WEIGHT_BITS

TILE = 16
_LOW_BITS = 15
"""A share has 17 bits. Few have the upper two, so those take a product of their own."""

SCRATCH = np.dtype(
    [
        # Vectors come first, so that they are aligned if the record is.
        ("state", "f4", MAX_TERMS),
        ("operand", "f4", MAX_TERMS),
        ("result", "f4", 3 * MAX_TERMS),
        ("scores", "f4", MAX_TERMS),
        ("head", "f4", 2 * MAX_TERMS),
        ("wholes", "i2", MAX_TERMS),
        ("upper", "i2", TILE),
        ("sums", "i4", MAX_TERMS),
    ]
)


class KvCache(NamedTuple):
    """One stream's keys and values. The axes are layer and key head together, then tile."""

    keys: Array
    key_steps: Array
    values: Array
    value_steps: Array
    peaks: Array
    """The greatest step that each value head has had."""
    scratch: Array


@outline
def rotate(scratch: Record, row: Array, start: int, size: int, table: Array, place: int) -> None:
    """Turn a head by the cosines from `place` on, which the sines follow."""
    for index in range(0, size, 16):
        channels = load(row, start + index)
        store(scratch.head, index, channels)
        store(scratch.head, size + index, channels)
    for index in range(0, size, 16):
        turned = load(scratch.head, size // 2 + index) * load(table, place + size + index)
        store(row, start + index, turned + load(row, start + index) * load(table, place + index))


@inline
def _key_place(slot: int, channel: int, size: int) -> int:
    return u64(
        (slot & -TILE) * size + (channel & -2) * TILE + (slot & TILE - 1) * 2 + (channel & 1)
    )


@outline
def keep_key(cache: KvCache, row: Array, start: int, size: int, slot: int) -> None:
    wholes = cache.scratch[0].wholes
    cache.key_steps[slot] = make_whole(row, start, size, BYTE_LEVELS, 1, wholes)
    for channel in range(size):
        cache.keys[_key_place(slot, channel, size)] = wholes[channel]


@inline
def keep_value(cache: KvCache, row: Array, start: int, size: int, slot: int) -> float:
    wholes = cache.scratch[0].wholes
    step = cache.value_steps[slot] = make_whole(row, start, size, BYTE_LEVELS, 1, wholes)
    first = (slot & -TILE) * size + (slot & TILE - 2) * TILE + (slot & 1)
    for channel in range(size):
        cache.values[u64(first + (channel & -16) * TILE + (channel & 15) * 2)] = wholes[channel]
    return step


@inline
def move_globals(
    cache: KvCache, source: int, target: int, count: int, size: int, table: Array, place: int
) -> None:
    """Copy `count` slots, with their keys turned by the rotation at `place`."""
    scratch = cache.scratch[0]
    for index in range(0, count * size, 16):
        store(cache.values, target * size + index, load(cache.values, source * size + index))
    for slot in range(count):
        cache.value_steps[target + slot] = cache.value_steps[source + slot]
        for channel in range(size):
            whole = cache.keys[_key_place(source + slot, channel, size)]
            scratch.operand[channel] = f32(whole) * cache.key_steps[source + slot]
        rotate(scratch, scratch.operand, 0, size, table, place)
        keep_key(cache, scratch.operand, 0, size, target + slot)


@inline
def _score(cache: KvCache, base: int, tiles: Array, seen: int, size: int, step: float) -> float:
    """Score each key by the query in `wholes`, and return the greatest score."""
    scratch, best = cache.scratch[0], splat(f32(-math.inf))
    for index in range(0, seen, TILE):
        slot = base + tiles[u64(index // TILE)]
        products = panel_product(cache.keys, slot * size, scratch.wholes, 0, size)
        scores = convert(products, f32) * load(cache.key_steps, slot) * step
        scores = select(lane_numbers() < seen - index, scores, f32(-math.inf))
        store(scratch.scores, index, scores)
        best = max(best, scores)
    return f32(greatest(best))


@inline
def _weigh(scores: Array, seen: int, best: float) -> float:
    """Turn scores into whole weights, and return their sum. No lane adds more than 64."""
    sums = splat(i32(0))
    for index in range(0, seen, TILE):
        weights = rounded(exp2(load(scores, index) - best + WEIGHT_BITS))
        store(scores, index, weights)
        sums += convert(weights, i32)
    return f32(total(convert(sums, f64)))


@inline
def attend(
    cache: KvCache, sizes: Record, start: int, base: int, tiles: Array, seen: int, peak: float
) -> None:
    """Write to `operand` what the query at `start` of `result` draws from `seen` positions."""
    scratch, size = cache.scratch[0], i64(sizes.head_size)
    step = make_whole(scratch.result, start, size, sizes.query_levels, 1, scratch.wholes)
    best = _score(cache, base, tiles, seen, size, step * sizes.score_scale)
    unit = peak * f32(1 / SHARES)
    divisor = _weigh(scratch.scores, seen, best) * unit
    for channel in range(0, size, 16):
        store(scratch.sums, channel, splat(i32(0)))
    for index in range(0, seen, TILE):
        slot = base + tiles[u64(index // TILE)]
        weighed = load(scratch.scores, index) * load(cache.value_steps, slot)
        shares = convert(rounded(weighed / divisor), i32)
        store(scratch.wholes, index, convert(shares & (1 << _LOW_BITS) - 1, i16))
        if count_true(shares >= 1 << _LOW_BITS):
            store(scratch.upper, 0, convert(shares >> _LOW_BITS, i16))
            for channel in range(0, size, 16):
                place = slot * size + channel * TILE
                upper = panel_product(cache.values, place, scratch.upper, 0, TILE)
                store(scratch.sums, channel, load(scratch.sums, channel) + (upper << _LOW_BITS))
    for channel in range(0, size, 16):
        sums = load(scratch.sums, channel)
        for index in range(0, seen, TILE):
            place = (base + tiles[u64(index // TILE)]) * size + channel * TILE
            sums += panel_product(cache.values, place, scratch.wholes, index, TILE)
        store(scratch.operand, start + channel, convert(sums, f32) * unit)
